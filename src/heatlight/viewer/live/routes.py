"""The routes of Live and Calibrate."""

from asyncio import to_thread
from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response

from heatlight.errors import UsageError
from heatlight.viewer import typed
from heatlight.viewer.answers import answer
from heatlight.viewer.forms import (
    BoardForm,
    CalibrationForm,
    DistanceForm,
    OutcomeForm,
    PressForm,
    Short,
)
from heatlight.viewer.live.calibration_in_use import report_picture
from heatlight.viewer.live.frame import STREAM_PX, PreviewLayer, StreamLayer
from heatlight.viewer.state import PageState

PressId = Annotated[str, Path(pattern=r"^[\w-]{1,64}$")]


def picture_routes(state: PageState) -> APIRouter:
    router = APIRouter()

    @router.get("/live")
    def stream(
        layer: Annotated[list[StreamLayer], Query()],
        after: int = 0,
        metered: bool = False,
        side_px: Annotated[int, Query(ge=128, le=STREAM_PX)] = STREAM_PX,
        distance: Short = "",
    ) -> Response:
        viewer, distance_m = state.instrument.viewer, state.instrument.distance_m(distance)
        return answer(
            viewer.stream(
                layer, after=after, metered=metered, side_px=side_px, distance_m=distance_m
            )
        )

    @router.get("/preview")
    def preview(layer: Annotated[list[PreviewLayer], Query()], distance: Short = "") -> Response:
        rig = state.instrument
        return answer(rig.viewer.preview(layer, distance_m=rig.distance_m(distance)))

    @router.post("/distance")
    async def check_distance(form: DistanceForm) -> Response:
        try:
            typed.distance_m(form.distance)
        except UsageError as error:
            return answer({"problem": str(error)})
        return answer({"problem": None})

    return router


def press_routes(state: PageState) -> APIRouter:
    """They run on asyncio's threads, since slow requests may be using all of the server's."""
    router = APIRouter(prefix="/presses/{press_id}")

    @router.post("")
    async def press(press_id: PressId, form: PressForm) -> Response:
        return answer(await to_thread(state.press, press_id, form))

    @router.post("/outcome")
    async def outcome(press_id: PressId, form: OutcomeForm) -> Response:
        known = await to_thread(state.outcome, press_id, form.kind, was_accepted=form.was_accepted)
        return answer(known)

    @router.post("/stop", status_code=204)
    async def stop(press_id: PressId) -> None:
        state.instrument.shutter.stop_burst(press_id)

    return router


def calibration_routes(state: PageState) -> APIRouter:
    router = APIRouter(prefix="/calibration")

    @router.post("/start", status_code=204)
    def start(form: BoardForm) -> None:
        rig = state.instrument
        board = typed.board(form.board, form.pattern, form.square)
        rig.calibrator.start(board, distance_m=rig.distance_m(form.distance, "Distance, in Live,"))

    @router.get("/look")
    async def look(after: int = 0) -> Response:
        return answer(state.instrument.calibrator.look(after=after))

    @router.post("/{action}", status_code=204)
    def act(action: Literal["resume", "finish", "cancel"], form: CalibrationForm) -> None:
        getattr(state.instrument.calibrator, action)(form.id)

    @router.get("/reports/{which}")
    def report(which: Literal["in-use", "latest"]) -> Response:
        rig = state.instrument
        path = rig.calibration.path if which == "in-use" else rig.calibrator.latest_path
        if path is None or not report_picture(path).is_file():
            raise UsageError("This calibration's pictures are no longer beside it.")
        return Response(report_picture(path).read_bytes(), media_type="image/png")

    return router
