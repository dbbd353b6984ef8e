"""What a field day is asked for, and what it tells its user."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from heatlight.errors import UsageError
from heatlight.model.calibration import check_distance
from heatlight.model.decomposition import Verdict
from heatlight.model.frame import Band
from heatlight.model.shot import Concern
from heatlight.rigs.rig_config import LONGEST_TRANSIENT_S
from heatlight.rigs.shooting import check_duration

LONGEST_BURST_S = 3600.0
LONGEST_INTERVAL_S = 7 * 24 * 3600


@dataclass(frozen=True, slots=True)
class ShotPlan:
    note: str = ""
    tags: Sequence[str] = ()
    distance_m: float | None = None  # None: the rig file's
    transient_s: float | None = None  # with each shot, record the scene warming under a lamp
    burst_s: float | None = None  # a burst of this length in place of each shot
    shots: int | None = 1  # of a series; None: without end
    interval_s: float = 0.0  # from the start of one to the next

    def __post_init__(self) -> None:
        check_distance(self.distance_m)
        check_duration("burst", self.burst_s, LONGEST_BURST_S)
        check_duration("transient", self.transient_s, LONGEST_TRANSIENT_S)
        if self.transient_s is not None and self.burst_s is not None:
            raise UsageError("A transient is part of a shot, not of a burst. Ask for one of them.")
        if self.shots is not None and self.shots < 1:
            raise UsageError(f"There is no taking {self.shots} shots. Ask for 1 or more.")
        if not 0 <= self.interval_s <= LONGEST_INTERVAL_S:
            raise UsageError(f"An interval lasts from 0 s to a week, not {self.interval_s:g} s.")


@dataclass(frozen=True, slots=True)
class ShotReport:
    """A shot that is safe on disk, and whether it is any good."""

    shot_id: str
    retake: bool  # the pair is unusable, or a concern is bad enough
    concerns: tuple[Concern, ...]  # the rig's, and those about its alignment, note and mirror
    verdict: Verdict | None  # None: not checked
    shots_that_fit: int | None


@dataclass(frozen=True, slots=True)
class BurstReport:
    burst_id: str
    frames: dict[Band, int]
    lost_frames: dict[Band, int]
    finished: bool
    retake: bool = False
    concerns: tuple[Concern, ...] = ()


@dataclass(kw_only=True)
class CaptureReport:
    """One run of capture. A resumed session's earlier shots are not in it."""

    session: Path
    shots: list[str] = field(default_factory=list)
    reports: list[ShotReport] = field(default_factory=list)
    bursts: list[BurstReport] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # shots not taken, notes not written
    mirror_problem: str | None = None
    results: dict[str, Path] = field(default_factory=dict)
    not_decomposed: dict[str, str] = field(default_factory=dict)

    @property
    def partly_failed(self) -> bool:
        return bool(self.failures or self.mirror_problem or self.not_decomposed)


class CaptureListener:
    """Told of each event as it happens, on the thread that shoots. Inherit to hear only some."""

    def prompted(self, instruction: str) -> None:
        """The person at the rig should do this now, such as switch the lamp on."""

    def saving(self, taken_at: datetime) -> None:
        """The shot or burst that bears this time is about to be written."""

    def saved(self, shot_id: str) -> None:
        """The shot is safe on disk. It has not been mirrored or checked yet."""

    def checked(self, report: ShotReport) -> None:
        """The quick check of a saved shot is over."""

    def burst_saved(self, report: BurstReport) -> None:
        """The burst, or as much of it as was recorded, is safe on disk."""

    def warned(self, message: str) -> None:
        """Something failed or needs attention, and the day goes on."""


NOBODY = CaptureListener()
