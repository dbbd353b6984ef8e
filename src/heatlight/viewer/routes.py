"""The page's files and routes. A route is a method, whose type hints check what a request gives."""

import json
import mimetypes
from asyncio import to_thread
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import ValidationError, validate_call
from pydantic_core import to_jsonable_python
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from heatlight.errors import HeatlightError
from heatlight.viewer import typed
from heatlight.viewer.state import PageState
from heatlight.viewer.stored import require_present

SESSION_HEADER = "x-heatlight-session"
_STATIC = Path(__file__).with_name("static")
# Windows' registry may call these something else, and a browser then refuses them.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def api_routes(state: PageState) -> dict[str, Callable[..., object]]:
    """A method gets its arguments by name from the path, the query and the JSON body."""
    review, rig = state.review, state.instrument
    routes: dict[str, Callable[..., object]] = {
        "GET status": state.status,
        "POST presses/{press_id}/outcome": state.presses.outcome,
        "GET shots": review.gallery,
        "GET shots/{name}": review.card,
        "GET shots/{name}/details": review.details,
        "GET shots/{name}/refused": review.is_refused,
        "GET shots/{name}/thumbnail": review.thumbnail,
        "GET shots/{name}/layers/{layer}": review.jpeg,
        "GET shots/{name}/videos/{video}.mp4": review.video,
        "GET shots/{name}/pixel": review.readings,
        "POST shots/{name}/corrections": review.correct,
        "POST shots/{name}/decompose": state.decompose,
        "POST shots/{name}/{field}": review.write,
        "POST jobs/{job_id}/cancel": state.jobs.cancel,
    }
    if rig is None:
        return routes
    return routes | {
        "GET live": rig.view.stream,
        "GET preview": rig.view.preview,
        "GET distance": typed.check_distance,
        "POST presses/{press_id}": rig.shutter.press,
        "POST presses/{press_id}/stop": rig.shutter.stop_burst,
        "GET calibration/look": rig.calibrator.look,
        "GET calibration/reports/{which}": rig.calibrator.report_picture,
        "POST calibration/start": rig.calibrator.start,
        "POST calibration/resume": rig.calibrator.resume,
        "POST calibration/finish": rig.calibrator.finish,
        "POST calibration/cancel": rig.calibrator.cancel,
    }


def make_app(state: PageState) -> Starlette:
    """It checks nobody's rights: serve it behind a `Guard`."""
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    routes = [
        Route("/", lambda _: FileResponse(_STATIC / "index.html", media_type="text/html")),
        Mount("/static", StaticFiles(directory=_STATIC)),
        *(_route(state, name, action) for name, action in api_routes(state).items()),
    ]
    absent = _json({"error": "No rig is open, or this page is out of date. Reload it."}, 404)
    handlers = {404: lambda *_: absent, ClientDisconnect: lambda *_: Response(status_code=400)}
    return Starlette(routes=routes, exception_handlers=handlers)


def _route(state: PageState, name: str, action: Callable[..., object]) -> Route:
    (method, path), checked = name.split(), validate_call(action)

    def answer(request: Request, body: bytes) -> Response:
        if request.headers.get(SESSION_HEADER, state.session_key) != state.session_key:
            error = (
                f"heatlight now serves another session, {state.session_name}. This window "
                "changes nothing there, and carries on when its own session is served again."
            )
            return _json({"error": error}, 409)
        try:
            if path.startswith("shots"):
                require_present(state.session)
            given = {**request.query_params, **json.loads(body or "{}"), **request.path_params}
            found = checked(**given)
        except HeatlightError as error:
            return _json({"error": str(error), "code": error.code}, 400)
        # Whatever a user can type is read by `typed`, so only a page of another release gets here.
        except (ValidationError, json.JSONDecodeError):
            return _json({"error": "heatlight cannot use that request. Reload the page."}, 422)
        if isinstance(found, Path):
            return FileResponse(found)
        if isinstance(found, bytes):
            return Response(found, media_type="image/jpeg")
        return _json(found)

    async def endpoint(request: Request) -> Response:
        body = await request.body()
        if path.startswith("presses"):  # on other threads than those that slow requests may fill
            return await to_thread(answer, request, body)
        return await run_in_threadpool(answer, request, body)

    return Route(f"/api/{path}", endpoint, methods=[method])


def _json(record: object, status_code: int = 200) -> Response:
    """Bytes become URL-safe base64. Not pydantic's `to_json`, which refuses some file names."""
    plain = to_jsonable_python(
        record, bytes_mode="base64", inf_nan_mode="null", fallback=np.ndarray.tolist
    )
    return Response(json.dumps(plain), status_code, media_type="application/json")
