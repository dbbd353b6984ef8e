"""How the trained network's answers are laid out. Training shares this."""

from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

    from heatlight.model.arrays import FloatImage

    _Values = TypeVar("_Values", FloatImage, Tensor)

NAMES = ("edges", "regions", "lighting")
STRIDE_PX = 32  # the sides of its input are multiples of this

# `edges` is at half size. Each of its five fields has 2 directions x 2 x 2 pixels.
# Of a gradient, the first two give the shares of its sharp and slow parts that are shading. The
# third adds light that changes unseen, and the fourth is how far to use the closed form instead.
EDGE_FIELDS = 5
SHARP_LOGIT, SLOW_LOGIT, HIDDEN_GRADIENT, CLOSED_FORM_LOGIT, LOG_GRADIENT_ERROR = range(EDGE_FIELDS)
CLOSED_FORM_OFFSET = -1.5
HIDDEN_SCALE = 0.04
LOG_GRADIENT_ERROR_OFFSET = -4.0

# `regions` is at quarter size.
LEVEL, SKY_LOGIT, OWN_HEAT_LOGIT, LOG_ERROR = range(4)
TINT, DESCRIPTION = slice(4, 6), slice(6, 22)
TINT_SCALE = 0.2
LOG_ERROR_OFFSET = -2.0

# The solve, which the network is trained through.
SOLVE_ROUNDS = 6  # few, since training runs each one backwards too
FIRMNESS = 0.001  # a gradient yields once it misses by this over the doubt in it (tuned)
# The level guides it only over distances of more than about 1 / sqrt(this) pixels (tuned).
LEVEL_WEIGHT = 1 / 50**2

# A point of a pair is its description, then log grey, log shading, the closed form, two of
# chroma, two of the albedo's chroma, heat, x and y.
POINT_VALUES = 16 + 10
POINT_UNIT_PX = 32


def equal_within(contrast: "_Values") -> "_Values":
    """How far two points of this contrast may differ in a layer, and still be labelled equal."""
    return 0.06 + 0.12 * abs(contrast)
