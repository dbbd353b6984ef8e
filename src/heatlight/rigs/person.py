"""What a person does at the rig: cap the lens, show the board, switch the lamp."""

from collections.abc import Callable
from dataclasses import dataclass

from heatlight.capture.sim.simulator import Simulator

INSTRUCTIONS = {
    "cover_lens": "Cap the visible camera's lens.",
    "show_grey_card": (
        "Uncap the lens, and fill the middle of its view with an evenly lit grey card."
    ),
    "show_blank": (
        "Cap the thermal camera's lens. Fill the visible camera's view with a blank sheet, "
        "out of focus and in steady light: daylight, since lamps flicker."
    ),
    "wave_hand": (
        "Uncap the lens, take the sheet away, and face the rig towards something still and cool. "
        "Wave a bare hand from side to side, an arm's length in front of both cameras, now fast "
        "and now slowly, until you are told to stop."
    ),
    "show_scene": "That is done. Take away any hand, lens cap, card or board.",
    "stay_dark": "Leave the lamp off until you are asked.",
    "lamp_on": "Switch the lamp on now.",
    "lamp_off": "Switch the lamp off, and let the scene cool.",
}


def _say_nothing(instruction: str) -> None:
    """Show nothing, for a caller who needs no instructions."""


@dataclass(frozen=True, slots=True)
class Human:
    """`say` shows an instruction. `confirm` shows one, and returns once it has been followed."""

    say: Callable[[str], None] = _say_nothing
    confirm: Callable[[str], None] = _say_nothing
    simulator: Simulator | None = None  # set by `Rig.person`: it follows instructions by itself

    def ask(self, task: str) -> None:
        """Return once the task, a key of `INSTRUCTIONS`, is done."""
        if self.simulator:
            self.prompt(task)
        else:
            self.confirm(INSTRUCTIONS[task])

    def prompt(self, task: str) -> int | None:
        """Returns the host time in ns at which a simulated lamp was switched."""
        if self.simulator is None:
            self.say(INSTRUCTIONS[task])
            return None
        if task in ("lamp_on", "lamp_off", "stay_dark"):
            return self.simulator.switch_lamp(task == "lamp_on", settled=task != "lamp_on")
        return getattr(self.simulator, task)()  # its other methods have the tasks' names

    def hold_board(self, pose_number: int, *, square_mm: float | None = None) -> None:
        """A real person chooses the poses, guided by what the calibration still lacks."""
        if self.simulator:
            self.simulator.hold_board(pose_number, square_mm=square_mm)


UNPROMPTED = Human()
