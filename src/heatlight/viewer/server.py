"""The field page's server: `with open_page("day-1", "sim") as page: print(page.url)`."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn

from heatlight.errors import HeatlightError, UsageError
from heatlight.rigs.config.rig_file import RigConfig
from heatlight.viewer.app import make_app
from heatlight.viewer.guard import Guard, PhoneAccess
from heatlight.viewer.network import LOOPBACK, listen, phone_address
from heatlight.viewer.state import PageState, open_state


@dataclass(frozen=True, slots=True, kw_only=True)
class FieldPage:
    url: str
    phone_url: str | None  # it holds the token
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
    **state_options: Any,
) -> Iterator[FieldPage]:
    """Serve in a thread, by default on any free port. `state_options` go to `open_state`."""
    if address is not None and not phone:
        raise UsageError("--address is where a phone finds the page. Add --phone.")
    access = PhoneAccess(phone_address(address), secrets.token_urlsafe(16)) if phone else None
    with ExitStack() as stack:
        # The port comes first, so that one in use leaves no session made and no camera opened.
        listeners = [stack.enter_context(listen(LOOPBACK, port))]
        port = listeners[0].getsockname()[1]
        if access:
            listeners.append(stack.enter_context(listen(access.address, port)))
        state = stack.enter_context(open_state(session, rig, **state_options))
        config = uvicorn.Config(
            Guard(make_app(state), access),
            http="h11",
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            access_log=False,
        )
        server = _Server(config)
        thread = threading.Thread(target=server.run, args=(listeners,), name="page", daemon=True)
        thread.start()
        try:
            yield FieldPage(
                url=f"http://{LOOPBACK}:{port}/",
                phone_url=f"http://{access.address}:{port}/?token={access.token}"
                if access
                else None,
                state=state,
                thread=thread,
            )
        finally:
            try:
                state.finish_presses()
            finally:
                server.should_exit = True
                thread.join()


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: Any = None) -> None:
        """Hang up first: uvicorn would wait for a stalled browser, and then print a traceback."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)
