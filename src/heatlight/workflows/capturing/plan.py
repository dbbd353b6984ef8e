"""What a press of the shutter asks for. A plan that exists has been checked."""

from collections.abc import Sequence
from dataclasses import dataclass

from heatlight.errors import UsageError
from heatlight.model.distance import check_distance
from heatlight.rigs.shots.transient import check_transient

LONGEST_BURST_S = 3600.0


@dataclass(frozen=True, slots=True, kw_only=True)
class ShotPlan:
    note: str = ""
    tags: Sequence[str] = ()
    distance_m: float | None = None  # None: the rig file's
    transient_s: float | None = None  # with each shot, record the scene warming under a lamp
    burst_s: float | None = None  # a burst of this length in place of each shot

    def __post_init__(self) -> None:
        check_distance(self.distance_m)
        if self.burst_s is not None and not 0 < self.burst_s <= LONGEST_BURST_S:
            raise UsageError(
                f"A burst cannot last {self.burst_s:g} s. "
                f"Give over 0 and up to {LONGEST_BURST_S:g}."
            )
        if self.transient_s is not None and self.burst_s is not None:
            raise UsageError("A transient is part of a shot, not of a burst. Ask for one of them.")
        check_transient(self.transient_s)
