"""The field page's server: `with open_page("day-1", "sim") as page: print(page.url)`."""

import asyncio
import errno
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import psutil
import uvicorn

from heatlight.errors import HeatlightError, UsageError
from heatlight.model.calibration import check_distance
from heatlight.rigs.rig_config import RigConfig
from heatlight.rigs.rig_file import load_rig
from heatlight.storage.session import Session
from heatlight.viewer.guard import Guard, local_access, phone_access
from heatlight.viewer.routes import make_app
from heatlight.viewer.state import Instrument, PageState
from heatlight.viewer.stored import Document
from heatlight.workflows.capturing.field_day import open_field_day

_PLAIN_HTTP: Document = {"http": "h11", "ws": "none", "lifespan": "off", "proxy_headers": False}
_WIRELESS_NAMES = ("wl", "wi-fi", "wifi")


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldPage:
    url: str  # each link holds its token
    phone_url: str | None
    state: PageState
    thread: threading.Thread

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        while self.thread.is_alive():
            threading.Event().wait(0.5)  # Windows lets no Ctrl-C into a longer wait
        raise HeatlightError("The page's server stopped. Run `heatlight view` again.")


@contextmanager
def open_page(
    session: str | Path,
    rig: str | Path | RigConfig | None = None,
    *,
    port: int = 0,
    phone: bool = False,
    address: str | None = None,
    distance_m: float | None = None,
    **day_options: Any,
) -> Iterator[FieldPage]:
    """Serve in a thread, by default on any free port. `day_options` go to `open_field_day`.

    With a rig, the session is created or resumed, and locked. Without, no shot is added.
    Leaving the block waits for a shot that is under way, and abandons decompositions.
    """
    check_distance(distance_m)
    for name in ("calibration", "mirror", "distance"):
        if rig is None and {**day_options, "distance": distance_m}.get(name):
            raise UsageError(f"--{name} is for new shots. Add --rig, or leave it out.")
    if address is not None and not phone:
        raise UsageError("--address is where a phone finds the page. Add --phone.")
    local = local_access()
    remote = phone_access(phone_address(address)) if phone else None
    accesses = [local, remote] if remote else [local]
    with ExitStack() as stack:
        # The port comes first, so that one in use leaves no session made and no camera opened.
        listeners = []
        for access in accesses:
            listeners.append(stack.enter_context(_listen(access.host_names[0], port)))
            port = listeners[0].getsockname()[1]
        instrument = None
        if rig is not None:
            config, rig_name = (rig, "") if isinstance(rig, RigConfig) else (load_rig(rig), rig)
            config = config.model_copy(update={"distance_m": distance_m or config.distance_m})
            # Not strict, since the page is where a stale calibration is replaced.
            opened = open_field_day(session, config, strict_calibration=False, **day_options)
            instrument = Instrument(stack.enter_context(opened), rig_name)
            stack.callback(instrument.calibrator.close)
        stored = instrument.day.session if instrument else Session.open(session)
        state = PageState(stored, instrument)
        stack.callback(state.jobs.close)
        app = Guard(make_app(state), accesses)
        server = _Server(uvicorn.Config(app, **_PLAIN_HTTP, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=(listeners,), name="page", daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        if instrument:  # closed while the server answers, so that a window hears its press end
            stack.callback(instrument.shutter.close)
        phone_url = remote.url(port) if remote else None
        yield FieldPage(url=local.url(port), phone_url=phone_url, state=state, thread=thread)


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: Any = None) -> None:
        """Hang up first: uvicorn would wait for a stalled browser, and then print a traceback.

        Go on doing so, since a connection that was being accepted is listed only later.
        """
        ending = asyncio.create_task(super().shutdown(sockets))
        while not ending.done():
            for connection in list(self.server_state.connections):
                connection.transport.abort()
            await asyncio.wait([ending], timeout=0.05)
        await ending


def _listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise HeatlightError(
                f"Port {port} is in use, perhaps by another `heatlight view`. "
                "Close that, or choose another with --port."
            ) from error
        raise HeatlightError(
            f"Cannot listen on {address}, port {port}: {os.strerror(error.errno or 0)}. "
            "Check --port and --address."
        ) from error
    # Else each answer's body waits up to 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def phone_address(given: str | None) -> str:
    """The address given, or this computer's only private one, or its only wireless one."""
    if given is not None:
        return _checked(given)
    up = {name for name, state in psutil.net_if_stats().items() if state.isup}
    found = [
        (name, address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up and entry.family == socket.AF_INET
        # A link-local address is most likely a GigE camera's cable.
        if not ((address := IPv4Address(entry.address)).is_loopback or address.is_link_local)
    ]
    private = [each for each in found if each[1].is_private]
    wireless = [each for each in private if each[0].lower().startswith(_WIRELESS_NAMES)]
    for candidates in (wireless, private):
        if len(candidates) == 1:
            return str(candidates[0][1])
    if not found:
        raise HeatlightError(
            "This computer is on no network. Join the phone's hotspot or its Wi-Fi, and try again."
        )
    choices = ", ".join(f"{address} ({name})" for name, address in found)
    raise UsageError(f"It is not clear which network the phone is on. Give --address: {choices}.")


def _checked(given: str) -> str:
    with suppress(ValueError):
        if (address := str(IPv4Address(given.strip()))) not in ("0.0.0.0", "127.0.0.1"):
            return address
    raise UsageError(
        f"A phone cannot reach {given!r}. Give this computer's IPv4 address on the phone's "
        "network, such as 192.168.1.20."
    )
