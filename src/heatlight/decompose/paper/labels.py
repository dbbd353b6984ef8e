"""The ordinal labels of VT-Intrinsic (arXiv:2509.10388), Eq. 14 to 18.

Where the photograph and the thermal image change in the same direction, the shading changed.
Where they change in opposite directions, the albedo did. The paper gives no thresholds, so these
are ours.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from heatlight.decompose.filters import blur, filled
from heatlight.decompose.inputs import checked_pair, prepare_photograph, usable_thermal
from heatlight.decompose.sampling import PixelPoints, partners, poisson_disk
from heatlight.decompose.tensors import as_image, is_tensor
from heatlight.errors import InputError
from heatlight.imaging.colour import grey, percentiles
from heatlight.model.arrays import FloatImage, Mask, Pixels, size_of
from heatlight.model.pair import AlignedPair

SHADING_EDGE = 1
ALBEDO_EDGE = -1
_LEAST_SLOPE = 0.03  # ε_m, as a share of the pixel's brightness
_LEAST_COSINE = 0.7  # ε_p
_LEAST_DIFFERENCE = 0.05  # ε_d, as a share of each image's range
_POINTS_ALONG_SIDE = 70
_REACH = (0.01, 0.25)  # of a pair, as shares of the longer side


def ordinal_labels(
    visible: Any, thermal: Any, seen: Any = None, *, point_pairs: int = 1024, seed: int = 0
) -> dict[str, Any]:
    """Label images that are already on the same pixels, as `SessionDataset` labels shots.

    `visible` is (B, 3, H, W) or (B, H, W, 3), linear or uint8 sRGB. `thermal` is (B, 1, H, W) or
    (B, H, W), in any units, higher for hotter. Pixels where `seen` is false get no label. The
    result has `edge_labels` (B, H, W), `point_pairs` (B, N, 2, 2) and `point_pair_labels` (B, N):
    tensors on `visible`'s device if that is a tensor. One image with no B gives labels with none.
    """
    is_batch, rng = np.ndim(visible) == 4, np.random.default_rng(seed)
    seen = [None] * len(visible) if is_batch and seen is None else seen
    images = (visible, thermal, seen) if is_batch else ([visible], [thermal], [seen])
    if len(set(map(len, images))) > 1 or not len(images[0]):
        raise InputError(
            f"The batch has {len(visible)} photographs. Give a thermal image for each.",
            code="batch_mismatch",
        )
    rows = []
    for photograph, temperatures, mask in zip(*images, strict=True):
        pair = AlignedPair(
            visible=as_image(photograph, "visible image"),
            thermal=as_image(temperatures, "thermal image"),
            seen=None if mask is None else as_image(mask, "mask"),
        )
        rows.append(Labeller(checked_pair(pair)).for_batching(point_pairs, rng))
    labels = {key: np.stack([row[key] for row in rows]) for key in rows[0]} if is_batch else rows[0]
    if not is_tensor(visible):
        return labels
    import torch

    return {name: torch.from_numpy(array).to(visible.device) for name, array in labels.items()}


def edge_labels(pair: AlignedPair) -> NDArray[np.int8]:
    """`SHADING_EDGE`, `ALBEDO_EDGE` or 0 for each pixel."""
    return Labeller(pair).edges()


class Labeller:
    """One pair's labels. Clipped, black, unseen and masked pixels get none."""

    def __init__(self, pair: AlignedPair) -> None:
        photograph = prepare_photograph(pair)
        has_thermal = usable_thermal(pair)
        self._usable = has_thermal & ~photograph.unmeasured
        self._visible = _unit_range(grey(photograph.inpainted), self._usable)
        self._brightness = grey(photograph.inpainted) + photograph.floor()
        thermal = filled(_unit_range(pair.thermal, has_thermal), has_thermal)
        self._thermal = blur(thermal, max(1.0, pair.thermal_pixel_px / 2))

    def edges(self) -> NDArray[np.int8]:
        """Eq. 16, but with the cosine's sign kept, as Eq. 14 needs."""
        visible_x, visible_y = _slopes(self._brightness)
        thermal_x, thermal_y = _slopes(self._thermal)
        visible_slope = cv2.magnitude(visible_x, visible_y)
        thermal_slope = cv2.magnitude(thermal_x, thermal_y)
        product = visible_x * thermal_x + visible_y * thermal_y
        is_clear = np.abs(product) > _LEAST_COSINE * visible_slope * thermal_slope
        is_edge = visible_slope > _LEAST_SLOPE * self._brightness
        return (np.sign(product) * (is_edge & is_clear & self._usable)).astype(np.int8)

    def point_pairs(self, rng: np.random.Generator) -> tuple[PixelPoints, NDArray[np.int8]]:
        """Eq. 18, on a fresh Poisson-disk sample: a few thousand pairs, in random order.

        The (N, 2, 2) points have the visibly brighter first. Each of the (N,) labels names the
        layer that is higher there.
        """
        size_px = size_of(self._visible)
        side_px = max(size_px)
        first = poisson_disk(size_px, max(3.0, side_px / _POINTS_ALONG_SIDE), rng)
        second = partners(first, size_px, (side_px * _REACH[0], side_px * _REACH[1]), rng)
        at_first, at_second = (first[:, 1], first[:, 0]), (second[:, 1], second[:, 0])
        brighter_by = self._visible[at_first] - self._visible[at_second]
        hotter_by = self._thermal[at_first] - self._thermal[at_second]
        is_clear = np.minimum(np.abs(brighter_by), np.abs(hotter_by)) > _LEAST_DIFFERENCE
        kept = is_clear & self._usable[at_first] & self._usable[at_second]
        points = np.stack([first, second], axis=1)
        points[brighter_by < 0] = points[brighter_by < 0, ::-1]
        return points[kept], np.sign(brighter_by * hotter_by)[kept].astype(np.int8)

    def for_batching(self, count: int, rng: np.random.Generator) -> dict[str, Pixels]:
        """The edges, and just `count` point pairs. Rows that are left over have the label 0."""
        points, labels = (array[:count] for array in self.point_pairs(rng))
        spare = (0, count - len(labels))
        return {
            "edge_labels": self.edges(),
            "point_pairs": np.pad(points, [spare, (0, 0), (0, 0)]),
            "point_pair_labels": np.pad(labels, spare),
        }


def _slopes(image: FloatImage) -> list[FloatImage]:
    """Central differences along x and y."""
    return [
        cv2.Sobel(image, -1, *order, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    ]


def _unit_range(image: FloatImage, where: Mask) -> FloatImage:
    low, high = percentiles(image, [1, 99], where)
    return ((image - low) / ((high - low) or 1.0)).astype(np.float32, copy=False)
