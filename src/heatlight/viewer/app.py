"""The page's files and its routes. Each route parses, calls one part of the state, and answers."""

from importlib.resources import files

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError

from heatlight.errors import HeatlightError
from heatlight.viewer.answers import answer
from heatlight.viewer.live.routes import calibration_routes, picture_routes, press_routes
from heatlight.viewer.review.routes import changing_routes, reading_routes
from heatlight.viewer.state import PageState

SESSION_HEADER = "x-heatlight-session"
# Not from `mimetypes`, which on Windows may call a script plain text.
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


class _OtherSessionError(HeatlightError):
    pass


def make_app(state: PageState) -> FastAPI:
    """It checks nobody's rights: serve it behind a `Guard`."""

    async def require_own_session(request: Request) -> None:
        if request.headers.get(SESSION_HEADER, state.session_key) != state.session_key:
            raise _OtherSessionError(
                f"heatlight now serves another session, {state.session_name}. This window "
                "changes nothing there, and carries on when its own session is served again."
            )

    api = APIRouter(prefix="/api", dependencies=[Depends(require_own_session)])
    for routes in (
        picture_routes,
        press_routes,
        calibration_routes,
        reading_routes,
        changing_routes,
    ):
        api.include_router(routes(state))

    @api.get("/status")
    def status() -> Response:
        return answer(state.status())

    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.include_router(api)
    app.include_router(_file_routes())

    @app.exception_handler(HeatlightError)
    async def refused(_: Request, error: HeatlightError) -> Response:
        return answer({"error": str(error)}, 409 if isinstance(error, _OtherSessionError) else 400)

    # Whatever a user can type is read by `typed`, so only a page of another release gets here.
    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        name = error.errors()[0]["loc"][-1]
        return answer({"error": f"heatlight cannot use that {name}. Reload the page."}, 422)

    return app


def _file_routes() -> APIRouter:
    router = APIRouter()
    static = {
        file.name: (file.read_bytes(), _MEDIA_TYPES[suffix])
        for file in (files("heatlight.viewer") / "static").iterdir()
        if (suffix := file.name.rpartition(".")[2]) in _MEDIA_TYPES
    }

    @router.get("/")
    async def page() -> Response:
        return await static_file("index.html")

    @router.get("/static/{name}")
    async def static_file(name: str) -> Response:
        if name not in static:
            return answer({"error": "There is no such file."}, 404)
        return Response(static[name][0], media_type=static[name][1])

    return router
