"""A result to look at while correcting a shot. Nothing is stored."""

from dataclasses import replace

import numpy as np

from heatlight.decompose.methods import decompose_pair
from heatlight.imaging.sheets import shrink_to_fit
from heatlight.model.arrays import Mask, Size, size_of
from heatlight.model.corrections import Corrections
from heatlight.model.decomposition import Decomposition
from heatlight.model.pair import AlignedPair
from heatlight.model.reference import Reference


def quick_result(
    pair: AlignedPair, corrections: Corrections, *, longest_side_px: int = 480
) -> Decomposition:
    """The `direct` method on a shrunk copy. `corrections` are in the full-size pair's pixels."""
    pair = corrections.on(pair)
    visible = shrink_to_fit(pair.visible, longest_side_px)
    full_px, small_px = size_of(pair.visible), size_of(visible)

    def covering(mask: Mask | None, least: float) -> Mask | None:
        return None if mask is None else shrink_to_fit(mask.astype("f4"), longest_side_px) > least

    small = replace(
        pair,
        visible=visible,
        thermal=shrink_to_fit(pair.thermal, longest_side_px),
        seen=covering(pair.seen, 0.99),
        clipped=covering(pair.clipped, 0.25),
        ignored=covering(pair.ignored, 0.25),
        thermal_pixel_px=pair.thermal_pixel_px * small_px[0] / full_px[0],
        temperature_c=None,
        hints=pair.hints.scaled(full_px, small_px) if pair.hints else None,
    )
    reference = corrections.reference and _scaled(corrections.reference, full_px, small_px)
    return decompose_pair(small, method="direct", reference=reference)


def _scaled(reference: Reference, from_px: Size, to_px: Size) -> Reference:
    corner, size = np.reshape(reference.box_px, (2, 2)) * np.divide(to_px, from_px)
    return Reference([*np.floor(corner), *np.maximum(np.floor(size), 1)], reference.albedo)
