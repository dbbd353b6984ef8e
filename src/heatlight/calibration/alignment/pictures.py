"""A shot's two pictures less their borders, and where a search for their alignment starts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from heatlight.calibration.mapping import apply_homography
from heatlight.imaging.borders import SceneArea, photograph_area, thermal_area
from heatlight.model.arrays import FloatImage, Pixels, Points, size_of
from heatlight.model.calibration import Calibration, Origin
from heatlight.model.shot import Shot


@dataclass(frozen=True, slots=True, eq=False)
class Pictures:
    visible: FloatImage
    visible_area: SceneArea
    thermal: Pixels  # NaN off the scene
    thermal_area: SceneArea

    @classmethod
    def of(cls, shot: Shot, visible: FloatImage) -> "Pictures":
        """Only files can have been drawn on, and nothing is drawn on temperatures."""
        camera, thermal = shot.thermal_camera, shot.thermal.pixels_dn
        is_file = camera.backend in ("file", "replay")
        area = thermal_area(thermal, overlays=is_file and camera.radiometry is None)
        if area.mask is not None:
            thermal = np.where(area.mask, thermal.astype(np.float32), np.float32("nan"))
        return cls(visible, photograph_area(visible, overlays=is_file), thermal, area)

    def same_views(self) -> list[Calibration]:
        """The ways for the two to cover one view, the likelier first.

        A border may have been added to one picture, or be padding that keeps the two in line.
        """
        sizes = size_of(self.visible), size_of(self.thermal)
        whole, inner = (
            [(0, 0, *size) for size in sizes],
            [self.visible_area.box_px, self.thermal_area.box_px],
        )
        views = [_box_to_box(*boxes) for boxes in (whole, inner)]
        corners = np.array([[0, 0], sizes[1]], float)
        if np.abs(np.subtract(*(apply_homography(view, corners) for view in views))).max() < 2:
            del views[1]
        else:
            stretches = [abs(np.log(view[0, 0] / view[1, 1])) for view in views]
            if sizes[0] != sizes[1] and stretches[1] < stretches[0] + 0.01:
                views.reverse()
        return [self.calibration(view, "exact") for view in views]

    def fitted_inside(self) -> Calibration:
        """The thermal scene in the middle of the visible one, as large as fits, unstretched."""
        visible, thermal = (
            np.reshape(area.box_px, (2, 2)) for area in (self.visible_area, self.thermal_area)
        )
        scale = (np.ptp(visible, axis=0) / np.ptp(thermal, axis=0)).min()
        x, y = visible.mean(axis=0) - 0.5 - scale * (thermal.mean(axis=0) - 0.5)
        return self.calibration(np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]]), "estimate")

    def calibration(self, visible_from_thermal: Points, origin: Origin) -> Calibration:
        return Calibration.from_homography(
            visible_from_thermal,
            visible_size_px=size_of(self.visible),
            thermal_size_px=size_of(self.thermal),
            origin=origin,
        )


def _box_to_box(visible: Sequence[int], thermal: Sequence[int]) -> Points:
    """The homography that lays one (left, top, right, bottom) on the other, edge to edge."""
    (visible_xy, visible_end), (thermal_xy, thermal_end) = np.reshape([visible, thermal], (2, 2, 2))
    scale = (visible_end - visible_xy) / (thermal_end - thermal_xy)
    x, y = visible_xy - 0.5 - scale * (thermal_xy - 0.5)
    return np.array([[scale[0], 0, x], [0, scale[1], y], [0, 0, 1]])
