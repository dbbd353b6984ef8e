"""A stored burst, as far as Review shows it. It has no layers until shots are made of it."""

from dataclasses import dataclass

from heatlight.errors import SessionError
from heatlight.imaging.quick_look import develop_quickly, quick_jpeg, quick_srgb
from heatlight.storage import layout
from heatlight.storage.burst_file import Burst
from heatlight.storage.session import Session
from heatlight.viewer.readings import Reading


@dataclass(frozen=True, slots=True, kw_only=True)
class BurstDetails:
    reasons: tuple[str, ...]
    facts: tuple[Reading, ...]


def is_burst(name: str) -> bool:
    return layout.BURST_ID.fullmatch(name) is not None


def require_stored(session: Session, name: str) -> None:
    """Raise SessionError unless the session has this shot or burst."""
    if not (is_burst(name) and name in session.burst_ids()):
        (session.read_burst if is_burst(name) else session.shot_path)(name)


def burst_details(burst: Burst) -> BurstDetails:
    summary = burst.summary
    facts = [Reading(f"{band.title()} frames", f"{n:,}") for band, n in summary.frames.items()]
    return BurstDetails(
        reasons=() if summary.finished else ("It was stopped early, or is still being recorded.",),
        facts=(*facts, Reading("Lost frames", f"{sum(summary.lost_frames.values()):,}")),
    )


def burst_thumbnail(burst: Burst, side_px: int) -> bytes:
    """Its first photograph."""
    for frame in burst.frames("visible"):
        camera = burst.summary.setup.cameras["visible"]
        return quick_jpeg(quick_srgb(develop_quickly(frame.pixels_dn, camera, side_px)[0]))
    raise SessionError(f"{burst.summary.burst_id} holds no photograph.")
