"""The verdict on a shot, which needs both its alignment and the method's own test."""

from dataclasses import replace

import numpy as np

from heatlight.calibration.alignment import align_shot
from heatlight.decompose.verdict import judge_pair
from heatlight.model.decomposition import Verdict
from heatlight.model.pair import AlignedPair, AlignmentReport
from heatlight.model.shot import Shot

_CHECK_SIDE_PX = 640
_CHECK_TAKES = 4


def check_shot(shot: Shot) -> tuple[Verdict, AlignmentReport]:
    """A verdict while the shot can still be retaken. It loads no torch."""
    chosen = np.linspace(0, len(shot.visible) - 1, min(len(shot.visible), _CHECK_TAKES))
    brief = replace(shot, visible=tuple(shot.visible[round(index)] for index in chosen))
    pair, report = align_shot(brief, longest_side_px=_CHECK_SIDE_PX)
    return judge_aligned(pair, report), report


def judge_aligned(pair: AlignedPair, report: AlignmentReport) -> Verdict:
    """The verdict on what `align_shot` gave. Only a camera that took both brings an estimate."""
    return judge_pair(pair, same_scene=report.source == "estimate")
