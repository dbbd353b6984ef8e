"""The guided dark frame and grey card, whose results are kept in the rig file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from heatlight.errors import HeatlightError, UsageError
from heatlight.rigs.person import UNPROMPTED, Human
from heatlight.rigs.references import Gains, Reference
from heatlight.rigs.rig import Rig, open_rig
from heatlight.rigs.rig_file import keep_in_rig_file


@dataclass(frozen=True, slots=True)
class MeasuredColour:
    black_level_dn: float | None = None
    white_balance: Gains | None = None
    saved_to: Path | None = None  # None: the rig has no file to keep them in

    def __str__(self) -> str:
        lines = []
        if self.black_level_dn is not None:
            lines.append(f"The black level is {self.black_level_dn:.1f} counts.")
        if self.white_balance:
            lines.append(f"The white balance is {', '.join(map(str, self.white_balance))}.")
        else:
            lines.append("Now measure the grey card, since its gains rest on the black level.")
        no_file = "Not saved: this rig has no file. `heatlight rig new` writes one."
        return "\n".join([*lines, f"Saved in {self.saved_to}" if self.saved_to else no_file])


def measure_colour(
    rig: str | Path, *, ask: Callable[[str], None], only: Reference | None = None
) -> MeasuredColour:
    """`ask` returns once the user has done what it says. The simulator does that by itself.

    Each result is saved at once, so a failed grey card does not cost the dark frame.
    """
    human, measured = Human(confirm=ask), MeasuredColour()
    with open_rig(rig, calibrated=False) as opened:
        if only != "grey-card":
            measured = keep_dark_frame(opened, rig, human)
        if only != "dark-frame":
            card = keep_grey_card(opened, rig, human)
            measured = replace(card, black_level_dn=measured.black_level_dn)
    return measured


def _keep(
    reference: Reference, opened: Rig, rig: str | Path, human: Human = UNPROMPTED
) -> MeasuredColour:
    """Measure it. It is used only once it is in the file of `rig`, if there is one."""
    if opened.visible.replayed:
        raise UsageError("A replay rig has no camera to measure. Give a real or simulated rig.")
    if not opened.info("visible").linear:
        raise UsageError(
            "A webcam sets its own black level and white balance, so there is nothing to "
            "measure. Capture without them.",
            code="not_linear",
        )
    person, source = opened.person(human), reference.replace("-", " ")
    person.ask("cover_lens" if reference == "dark-frame" else "show_grey_card")
    try:
        keys = opened.measure(reference)
    finally:
        person.prompt("show_scene")
    try:
        file = keep_in_rig_file(rig, "visible", keys, source=source)
    except HeatlightError as error:
        message = f"The {source} could not be saved, so nothing has changed. {error}"
        raise type(error)(message, code="not_kept") from error
    opened.visible.use(keys)
    return MeasuredColour(keys.get("black_level_dn"), keys.get("white_balance"), file)


keep_dark_frame, keep_grey_card = partial(_keep, "dark-frame"), partial(_keep, "grey-card")
