"""Who gets an answer. test_page.py tries the same from another site in a real browser."""

import socket
import stat
import sys
from collections import defaultdict
from types import SimpleNamespace
from urllib.parse import urljoin

import httpx
import psutil
import pytest

from heatlight.errors import HeatlightError
from heatlight.rigs.rig_file import users_folder
from heatlight.viewer.guard import MAX_BODY_BYTES, PAGE_HEADER
from heatlight.viewer.routes import api_routes
from heatlight.viewer.server import phone_address
from tests.storage.shots import save_shots
from tests.viewer.serving import raw_request, request_text, serving

NOTE_PATH = "/api/shots/shot-00001/rejected"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="127.0.0.2 is loopback on Linux only")


@pytest.fixture
def page(tmp_path):
    with serving(save_shots(tmp_path, 1).path) as (page, _):
        yield page


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, timeout=60) as client:
        yield client


def test_another_user_of_the_computer_sees_nothing_and_changes_nothing(served, client):
    token = httpx.URL(served.url).params["token"]
    for wrong in ("", "1", token[:-1], "é"):
        refused = client.get(urljoin(served.url, "/"), params={"token": wrong})
        assert (refused.status_code, refused.cookies) == (401, httpx.Cookies())
        cookie = f"heatlight-{httpx.URL(served.url).port}={wrong}".encode()
        for method, url in every_route(served):
            headers = {PAGE_HEADER: wrong.encode(), "cookie": cookie}
            assert client.request(method, url, headers=headers, json={}).status_code == 401, url


def test_the_token_becomes_a_cookie_that_outlives_the_server_and_the_token(tmp_path, client):
    with serving(save_shots(tmp_path, 1).path) as (first, _):
        assert "HttpOnly" in client.get(first.url).headers["set-cookie"]
    with serving(tmp_path, port=httpx.URL(first.url).port) as (second, _):
        status = urljoin(second.url, "/api/status")
        assert client.get(status, headers={PAGE_HEADER: "1"}).status_code == 200
        assert httpx.get(first.url, trust_env=False).status_code == 401
    key = users_folder() / "page-key"
    assert sys.platform == "win32" or stat.S_IMODE(key.stat().st_mode) == 0o600
    key.unlink()
    with serving(tmp_path, port=httpx.URL(first.url).port):
        assert client.get(status, headers={PAGE_HEADER: "1"}).status_code == 401


def test_a_home_that_cannot_be_written_still_serves_the_link(tmp_path, client, monkeypatch):
    monkeypatch.setenv("HEATLIGHT_HOME", __file__)
    with serving(save_shots(tmp_path, 1).path) as (page, _):
        assert client.get(page.url).status_code == 200
        assert client.get(urljoin(page.url, "/")).status_code == 200


@pytest.mark.parametrize(
    "host", ["127.0.0.1:8710", "localhost", "LOCALHOST:9000", "[::1]:1", "[::1]"]
)
def test_loopback_is_served_under_each_of_its_names(page, client, host):
    response = client.get(page.url, headers={"host": host})
    assert response.status_code == 200
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


@pytest.mark.parametrize("path", ["", "static/main.js", "api/status"])
@pytest.mark.parametrize(
    "host", ["other.example", "localhost.other.example:80", "127.0.0.1:80@other.example", ""]
)
def test_a_request_that_names_another_host_is_refused(page, client, host, path):
    headers = {"host": host, PAGE_HEADER: httpx.URL(page.url).params["token"]}
    assert client.get(urljoin(page.url, path), headers=headers).status_code == 403


def every_route(page):
    names = defaultdict(lambda: "shot-00001")
    routes = map(str.split, api_routes(page.state))
    return [(verb, urljoin(page.url, f"api/{path.format_map(names)}")) for verb, path in routes]


def test_every_route_but_a_video_needs_the_header_as_well_as_the_cookie(served, client):
    assert client.get(served.url).cookies
    for method, url in every_route(served):
        refused = client.request(method, url, json={})
        assert refused.status_code == (400 if url.endswith(".mp4") else 403), url
    assert client.post(urljoin(served.url, "api/presses/a.mp4"), json={}).status_code == 403


@pytest.mark.parametrize("origin", ["http://other.example", "http://127.0.0.1:1", "null"])
def test_another_origin_is_refused_and_granted_nothing(page, client, origin):
    assert client.get(page.url).cookies
    for method in ("OPTIONS", "POST"):
        headers = {"origin": origin, PAGE_HEADER: "1"}
        response = client.request(
            method, urljoin(page.url, NOTE_PATH), headers=headers, json={"value": True}
        )
        assert response.status_code == 403
        assert not any(name.startswith("access-control") for name in response.headers)
    assert page.state.review.session.annotations() == {}


@pytest.mark.parametrize(
    "size", [{"content-length": MAX_BODY_BYTES + 1}, {"transfer-encoding": "chunked"}]
)
def test_a_large_or_unsized_body_is_refused_before_it_is_sent(page, size):
    with raw_request(page.url, request_text("POST", NOTE_PATH, headers=size)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    "path",
    ["/static/../routes.py", "/static/..%2Froutes.py", "/api/shots/..%2Fsession.json/thumbnail"],
)
def test_a_path_reaches_no_other_file(page, path):
    with raw_request(page.url, request_text("GET", path)) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 404")


@on_linux
def test_without_the_phone_option_it_listens_on_one_address(page):
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", httpx.URL(page.url).port)).close()


@pytest.mark.parametrize(
    ("interfaces", "expected"),
    [
        ({"eth0": "169.254.3.4", "en0": "192.168.1.20"}, "192.168.1.20"),
        ({"docker0": "172.17.0.1", "wlan0": "10.0.0.7"}, "10.0.0.7"),
        ({"eth0": "10.1.0.2", "tun0": "10.8.0.3"}, r"--address: 10.1.0.2 \(eth0\), 10.8.0.3"),
        ({"eth0": "11.0.0.2"}, "Give --address"),  # never a public address unasked
        ({}, "on no network"),
    ],
)
def test_the_phones_address_is_chosen_only_where_it_is_clear(monkeypatch, interfaces, expected):
    addresses = {
        name: [SimpleNamespace(family=socket.AF_INET, address=address)]
        for name, address in ({"lo": "127.0.0.1"} | interfaces).items()
    }
    states = dict.fromkeys(addresses, SimpleNamespace(isup=True))
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: addresses)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    if expected in interfaces.values():
        assert phone_address(None) == expected
    else:
        with pytest.raises(HeatlightError, match=expected):
            phone_address(None)


@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1", "laptop.local"])
def test_an_address_that_no_link_could_hold_is_refused(address):
    with pytest.raises(HeatlightError, match="A phone cannot reach"):
        phone_address(address)
