"""The routes of Review."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response

from heatlight.viewer.answers import answer
from heatlight.viewer.forms import CorrectionForm, DecomposeForm, RejectionForm, TextForm
from heatlight.viewer.identity import require_present
from heatlight.viewer.review.bursts import burst_details
from heatlight.viewer.review.gallery import Show, Step
from heatlight.viewer.review.notes import TextField
from heatlight.viewer.review.shot import Layer
from heatlight.viewer.state import PageState
from heatlight.workflows.decomposing.options import DecomposeOptions

Search = Annotated[str, Query(max_length=200)]


def reading_routes(state: PageState) -> APIRouter:
    router, review = _router(state), state.review

    @router.get("/shots")
    def gallery(page: int = 0, show: Show = "all", search: Search = "") -> Response:
        return answer(review.gallery(page, show=show, search=search))

    @router.get("/shots/{shot_id}")
    def card(shot_id: str) -> Response:
        return answer(review.card(shot_id))

    @router.get("/shots/{shot_id}/neighbour")
    def neighbour(shot_id: str, step: Step, show: Show = "all", search: Search = "") -> Response:
        return answer(review.neighbour(shot_id, step, show=show, search=search))

    @router.get("/shots/{shot_id}/details")
    def details(shot_id: str) -> Response:
        return answer(review.details(shot_id))

    @router.get("/bursts/{burst_id}")
    def burst(burst_id: str) -> Response:
        return answer(burst_details(state.session.read_burst(burst_id)))

    @router.get("/shots/{shot_id}/thumbnail")
    def thumbnail(shot_id: str) -> Response:
        return Response(review.thumbnail(shot_id), media_type="image/jpeg")

    @router.get("/shots/{shot_id}/layers/{layer}")
    def picture(shot_id: str, layer: Layer) -> Response:
        return Response(review.open(shot_id).jpeg(layer), media_type="image/jpeg")

    @router.get("/shots/{shot_id}/pixel")
    def pixel(shot_id: str, x: int, y: int, quick: bool = False) -> Response:
        return answer(review.open(shot_id).readings(x, y, quick=quick))

    return router


def changing_routes(state: PageState) -> APIRouter:
    router = _router(state)

    @router.post("/shots/{shot_id}/rejection", status_code=204)
    def reject(shot_id: str, form: RejectionForm) -> None:
        state.notes.reject(shot_id, form.rejected)

    @router.post("/shots/{shot_id}/corrections")
    def correct(shot_id: str, form: CorrectionForm) -> Response:
        return answer({"version": state.correct(shot_id, form)})

    @router.post("/shots/{shot_id}/decompose")
    def decompose(shot_id: str, form: DecomposeForm) -> Response:
        options = DecomposeOptions(method=form.method, force=form.force)
        return answer(state.decompose(shot_id, options))

    @router.post("/shots/{shot_id}/{field}")
    def write(shot_id: str, field: TextField, form: TextForm) -> Response:
        return answer(state.notes.write(shot_id, field, form.text, form.version))

    @router.post("/jobs/{job_id}/cancel", status_code=204)
    def cancel(job_id: str) -> None:
        state.jobs.cancel(job_id)

    return router


def _router(state: PageState) -> APIRouter:
    return APIRouter(dependencies=[Depends(lambda: require_present(state.session))])
