"""From a shot to a pair on the same pixels. These names are the only way in.

Calls run down this list: `aligner` (one shot), `pictures` (where to start), `refine` (how widely to
search), `register` (which placing to believe), `search` (coarse placings), `edge_match` (one fit).
"""

from heatlight.calibration.alignment.aligner import Aligner, align_shot

__all__ = ["Aligner", "align_shot"]
