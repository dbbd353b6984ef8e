"""Shooting from the keyboard: Enter takes a shot, and a letter before it does something else."""

import sys
from dataclasses import replace
from pathlib import Path

from heatlight.cli.capture_output import Printer
from heatlight.cli.console import explained
from heatlight.errors import HeatlightError, UsageError
from heatlight.workflows.capturing.field_day import FieldDay
from heatlight.workflows.capturing.measure_colour import keep_dark_frame, keep_grey_card
from heatlight.workflows.capturing.plan import ShotPlan

KEYS = """\
Enter      take a shot                   n TEXT     note on the last shot
d METRES   distance for the next shots   t A, B     tags for the next shots
b SECONDS  record a burst                r / k      reject / keep the last shot
c          dark frame (cap the lens)     w          white balance (show a grey card)
q          finish"""


def shoot_by_keys(day: FieldDay, rig_name: str, plan: ShotPlan, printer: Printer) -> None:
    """Read lines until `q` or the end of input. No failure ends the day."""
    keys = _Keys(day, rig_name, plan, printer)
    printer.say(KEYS)
    if day.rig.missing_dark_frame:
        printer.say("The visible camera needs a dark frame. Cap its lens, and enter c.")
    heard = False
    while sys.stdin and (line := sys.stdin.buffer.readline()):
        heard = True
        key, _, value = line.decode(sys.stdin.encoding, "replace").strip().partition(" ")
        if key.lower() in ("q", "quit"):
            return
        try:
            keys.press(key.lower(), value.strip())
        except UsageError as error:
            printer.say(str(error))
        except Exception as caught:
            if not isinstance(failure := explained(caught), HeatlightError):
                raise
            day.record_failure(failure)
    if not heard and not (sys.stdin and sys.stdin.isatty()):
        raise UsageError("There is no terminal to take key presses from. Give --shots N.")


def split_tags(text: str) -> tuple[str, ...]:
    return tuple(tag.strip() for tag in text.split(",") if tag.strip())


class _Keys:
    def __init__(self, day: FieldDay, rig_name: str, plan: ShotPlan, printer: Printer) -> None:
        self._day = day
        self._rig_name = rig_name
        self._plan = plan
        self._printer = printer

    def press(self, key: str, value: str) -> None:
        day, say, progress = self._day, self._printer.say, self._printer.progress
        match key:
            case "":
                day.take(self._plan, progress=progress)
            case "b":
                burst = replace(self._plan, burst_s=_number(value), transient_s=None)
                day.take(burst, progress=progress)
            case "d":
                self._plan = replace(self._plan, distance_m=_number(value))
                say(f"The next shots are at {self._plan.distance_m:g} m.")
            case "t":
                self._plan = replace(self._plan, tags=split_tags(value))
                say(f"The next shots' tags: {', '.join(self._plan.tags) or 'none'}.")
            case "n" if value:
                shot_id = self._last_id()
                earlier = day.session.annotations().get(shot_id)
                day.annotate(shot_id, note=f"{earlier.note if earlier else ''} {value}".strip())
                say(f"Noted on {shot_id}.")
            case "r" | "k" if not value:
                day.annotate(shot_id := self._last_id(), rejected=key == "r")
                say(f"{shot_id} is {'rejected, and stays on disk' if key == 'r' else 'kept'}.")
            case "c" if not value:
                dark = keep_dark_frame(day.rig, self._rig_name)
                say(f"The black level is {dark.black_level_dn:.1f}. Uncap the lens.")
                self._say_kept(dark.saved_to)
            case "w" if not value:
                card = keep_grey_card(day.rig, self._rig_name)
                gains = card.white_balance or ()
                say(f"The white balance is {', '.join(f'{gain:.3f}' for gain in gains)}.")
                self._say_kept(card.saved_to)
            case _:
                say(KEYS)

    def _say_kept(self, rig_file: Path | None) -> None:
        if rig_file:
            self._printer.say(f"It is kept in {rig_file}.")

    def _last_id(self) -> str:
        if not (last := self._day.last_saved_id):
            raise UsageError("There is no shot yet. Take one with Enter.")
        return last


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{text!r} is not a number. Type one like 2.5 after the letter.") from None
