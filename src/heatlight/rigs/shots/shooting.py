"""Taking a shot's frames, again if need be, and recording what went with them."""

from dataclasses import replace
from datetime import datetime, timezone

from heatlight.errors import CameraLostError, ShotError
from heatlight.model.camera_info import Setting
from heatlight.model.progress import Progress
from heatlight.model.shot import Shot, Transient
from heatlight.rigs.config.recipe import ShotRecipe
from heatlight.rigs.person import Person
from heatlight.rigs.shots import concerns
from heatlight.rigs.shots.bracket import BracketTaker
from heatlight.rigs.shots.transient import record_transient
from heatlight.rigs.streams.thermal_stream import DisturbedError, ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream


def shoot(
    visible: VisibleStream, thermal: ThermalStream, recipe: ShotRecipe, progress: Progress
) -> Shot:
    """Start again after a shutter or a dropout; nothing from before it is kept."""
    for _ in range(recipe.retakes + 1):
        wait_for_cameras(visible, thermal)
        try:
            thermal.get_ready(progress)
            return _attempt(visible, thermal, recipe, progress)
        except (DisturbedError, CameraLostError) as error:
            cause = str(error)
    wait_for_cameras(visible, thermal)
    tries = f"{recipe.retakes + 1} tries" if recipe.retakes else "one try"
    raise ShotError(f"No shot after {tries}. {cause}")


def shoot_warming(
    visible: VisibleStream,
    thermal: ThermalStream,
    recipe: ShotRecipe,
    progress: Progress,
    *,
    duration_s: float,
    person: Person,
) -> Shot:
    """A transient, then the usual frames with the lamp on. Not retaken: the scene is now warm."""
    if visible.replayed:
        raise ShotError("A replay rig has no lamp. Shoot it without a transient.")
    wait_for_cameras(visible, thermal)
    try:
        person.prompt("stay_dark")
        thermal.get_ready(progress)
        transient = record_transient(visible, thermal, duration_s, person, progress)
        return _attempt(visible, thermal, recipe, progress, transient)
    finally:
        person.prompt("lamp_off")
        visible.light.forget()


def wait_for_cameras(visible: VisibleStream, thermal: ThermalStream) -> None:
    # Thermal first: when it gives the trigger, its loss silences both.
    thermal.wait_until_live()
    visible.wait_until_live()


def _attempt(
    visible: VisibleStream,
    thermal: ThermalStream,
    recipe: ShotRecipe,
    progress: Progress,
    transient: Transient | None = None,
) -> Shot:
    taken_at = datetime.now(timezone.utc)
    shutter, seconds_since_shutter = thermal.shutter, thermal.seconds_since_shutter
    bracket = BracketTaker(visible, thermal, recipe, progress).take()
    camera = visible.info
    timing: dict[str, Setting] = {"trigger": recipe.trigger, "max_skew_s": bracket.tolerance_s}
    light_change = None if transient else visible.light.unsettled_change()
    return Shot(
        visible=bracket.visible,
        thermal=bracket.thermal,
        visible_camera=replace(camera, settings=camera.settings | timing),
        thermal_camera=thermal.info,
        taken_at=taken_at,
        skew_s=bracket.skew_s,
        shutter=shutter,
        seconds_since_shutter=seconds_since_shutter,
        sensor_temperature_k=thermal.sensor_temperature_k,
        transient=transient,
        concerns=(
            *concerns.exposure_concerns(bracket, camera, thermal.info),
            *concerns.scene_concerns(bracket, light_change, recipe.light_settle_s),
            *concerns.camera_concerns(
                camera,
                drift_k_per_min=thermal.drift_k_per_min,
                missing_dark_frame=visible.missing_dark_frame,
            ),
        ),
    )
