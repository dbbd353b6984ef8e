"""A real server on loopback, and what its tests do to it."""

import secrets
import socket
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urljoin

import httpx

from heatlight.capture.sim.settings import SMALL
from heatlight.rigs.rig_config import RigConfig
from heatlight.viewer.guard import PAGE_HEADER
from heatlight.viewer.server import open_page

PATIENCE_S = 120
BOARD_SIZES = {"visible_size_px": (320, 240), "thermal_size_px": (160, 128)}


def small_rig(shot=None, **sim):
    recipe = {"frames_averaged": 1, "max_exposures": 1, "light_settle_s": 0} | (shot or {})
    return RigConfig.model_validate({"sim": SMALL.model_copy(update=sim), "shot": recipe})


def until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.02)
    return result


class Api(httpx.Client):
    """Asks as the page does."""

    def __init__(self, url):
        headers = {PAGE_HEADER: httpx.URL(url).params["token"]}
        api = urljoin(url, "api/")
        super().__init__(base_url=api, headers=headers, timeout=60, trust_env=False)

    def read(self, path, **params):
        return self.get(path, params=params).raise_for_status().json()

    def send_form(self, path, **form):
        return self.post(path, json=form).raise_for_status()

    def rig(self):
        return self.read("status")["instrument"]

    def press(self, press_id=None, **form):
        form = {"run": self.read("status")["run"]} | form
        return self.send_form(f"presses/{press_id or secrets.token_hex(4)}", **form).json()

    def shoot(self, **form):
        return self.outcome(self.press(**form)["id"])

    def outcome(self, press_id):
        def ended():
            press = self.send_form(f"presses/{press_id}/outcome").json()
            return press["state"] not in ("taking", "saved") and press

        return until(ended)

    def write(self, shot_id, field, value):
        version = self.read(f"shots/{shot_id}")[field]["version"]
        return self.send_form(f"shots/{shot_id}/{field}", value=value, version=version).json()

    def correct(self, **step):
        """The first shot's details after this step, or the refusal."""
        response = self.post("shots/shot-00001/corrections", json={"step": step})
        return response.json()[1] if response.is_success else response.json()

    def calibrator(self):
        return self.rig()["calibrator"]

    def live(self, *layers, path="live", **params):
        params["layers"] = ",".join(layers)
        return until(lambda: (got := self.read(path, **params)).get("jpegs") and got)


@contextmanager
def serving(session, rig=None, **options):
    with open_page(session, rig, **options) as page, Api(page.url) as api:
        yield page, api


@contextmanager
def another_site(folder):
    handler = partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def raw_request(url, text):
    """A connection that has sent this and reads nothing."""
    url = httpx.URL(url)
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.settimeout(PATIENCE_S)
    connection.connect((url.host, url.port))
    connection.sendall(text.replace("TOKEN", url.params["token"]).encode())
    return connection


def request_text(method, path, *, body="", headers=None):
    lines = {"host": "localhost", PAGE_HEADER: "TOKEN", "content-type": "application/json"}
    lines |= {"content-length": len(body)} if headers is None else headers
    head = "".join(f"{name}: {value}\r\n" for name, value in lines.items())
    return f"{method} {path} HTTP/1.1\r\n{head}\r\n{body}"
