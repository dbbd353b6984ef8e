"""The page's files and its routes. Each route parses, calls one workflow, and answers."""

import json
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_jsonable_python

from heatlight.errors import HeatlightError
from heatlight.model.board import Board
from heatlight.viewer.forms import AnnotationForm, BoardForm, DecomposeForm, DistanceForm, LabelForm
from heatlight.viewer.live.frame import STREAM_PX, PreviewLayer, StreamLayer
from heatlight.viewer.review.gallery import Show
from heatlight.viewer.review.shot import Layer
from heatlight.viewer.state import PageState
from heatlight.workflows.capturing.plan import ShotPlan
from heatlight.workflows.decomposing.options import DecomposeOptions

# Not from `mimetypes`, which on Windows may call a script plain text.
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}


def make_app(state: PageState) -> FastAPI:
    """It checks nobody's rights: serve it behind a `Guard`."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    for routes in (_rig_routes, _calibration_routes, _review_routes):
        app.include_router(routes(state), prefix="/api")
    static = {
        file.name: (file.read_bytes(), _MEDIA_TYPES[suffix])
        for file in (files("heatlight.viewer") / "static").iterdir()
        if (suffix := file.name.rpartition(".")[2]) in _MEDIA_TYPES
    }

    @app.get("/")
    async def page() -> Response:
        return await static_file("index.html")

    @app.get("/static/{name}")
    async def static_file(name: str) -> Response:
        if name not in static:
            return _json({"error": "There is no such file."}, 404)
        return Response(static[name][0], media_type=static[name][1])

    @app.get("/api/status")
    def status() -> Response:
        return _json(state.status())

    @app.exception_handler(HeatlightError)
    async def refused(_: Request, error: HeatlightError) -> Response:
        return _json({"error": str(error)}, 400)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _json({"error": f"Check the {first['loc'][-1]}. {first['msg']}."}, 422)

    return app


def _rig_routes(state: PageState) -> APIRouter:
    router = APIRouter()

    @router.get("/live")
    def stream(
        layer: Annotated[list[StreamLayer], Query()],
        after: int = 0,
        metered: bool = False,
        side_px: Annotated[int, Query(ge=128, le=STREAM_PX)] = STREAM_PX,
    ) -> Response:
        viewer = state.instrument.viewer
        return _json(viewer.stream(layer, after=after, metered=metered, side_px=side_px))

    @router.get("/preview")
    def preview(layer: Annotated[list[PreviewLayer], Query()]) -> Response:
        return _json(state.instrument.viewer.preview(layer))

    # It waits for nothing, and so needs none of the threads that slow requests may be using.
    @router.post("/shoot")
    async def shoot(form: LabelForm) -> Response:
        rig = state.instrument
        plan = ShotPlan(note=form.note or "", tags=form.tag_list() or (), distance_m=rig.distance_m)
        return _json({"started": rig.shutter.press(plan)})

    @router.post("/distance", status_code=204)
    async def distance(form: DistanceForm) -> None:
        state.instrument.distance_m = form.distance

    return router


def _calibration_routes(state: PageState) -> APIRouter:
    router = APIRouter(prefix="/calibration")

    @router.post("/start", status_code=204)
    def start(form: BoardForm) -> None:
        rig, board = state.instrument, Board.parse(form.board, form.pattern, form.square)
        rig.calibrator.start(board, distance_m=rig.distance_m)

    @router.post("/look")
    def look() -> Response:
        return _json(state.instrument.calibrator.look())

    @router.post("/finish", status_code=204)
    def finish() -> None:
        state.instrument.calibrator.finish()

    @router.post("/cancel", status_code=204)
    def cancel() -> None:
        state.instrument.calibrator.cancel()

    return router


def _review_routes(state: PageState) -> APIRouter:
    router, review = APIRouter(prefix="/shots"), state.review

    @router.get("")
    def gallery(
        page: int = 0, show: Show = "all", search: Annotated[str, Query(max_length=200)] = ""
    ) -> Response:
        return _json(review.gallery(page, show=show, search=search))

    @router.get("/{shot_id}")
    def card(shot_id: str) -> Response:
        return _json(review.card(shot_id))

    @router.get("/{shot_id}/details")
    def details(shot_id: str) -> Response:
        return _json(review.open(shot_id).details())

    @router.get("/{shot_id}/thumbnail")
    def thumbnail(shot_id: str) -> Response:
        return Response(review.thumbnail(shot_id), media_type="image/jpeg")

    @router.get("/{shot_id}/layers/{layer}")
    def picture(shot_id: str, layer: Layer) -> Response:
        return Response(review.open(shot_id).jpeg(layer), media_type="image/jpeg")

    @router.get("/{shot_id}/pixel")
    def pixel(shot_id: str, x: int, y: int) -> Response:
        return _json(review.open(shot_id).readings(x, y))

    @router.post("/{shot_id}/annotation", status_code=204)
    def annotate(shot_id: str, form: AnnotationForm) -> None:
        state.annotate(shot_id, note=form.note, tags=form.tag_list(), rejected=form.rejected)

    @router.post("/{shot_id}/decompose", status_code=204)
    def decompose(shot_id: str, form: DecomposeForm) -> None:
        state.decompose(shot_id, DecomposeOptions(method=form.method, force=form.force))

    return router


def _json(record: object, status_code: int = 200) -> Response:
    """Bytes become URL-safe base64. Not pydantic's `to_json`, which refuses some file names."""
    body = json.dumps(to_jsonable_python(record, bytes_mode="base64", inf_nan_mode="null"))
    return Response(body, status_code, media_type="application/json")
