"""Two lenses, the motion between them and every board pose, fitted together.

OpenCV's `stereoCalibrate` cannot take a mirrored camera, nor priors. Without priors, boards that
were never tilted, or never reached the picture's edge, give absurd lenses.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from heatlight.calibration.fit.views import Views
from heatlight.model.arrays import Mask, Points, Size
from heatlight.model.calibration import Calibration
from heatlight.model.lens import Lens

# The shared parameters: each lens as (log focal, log aspect, centre x, centre y, k1, k2), with
# lengths in longer sides of its picture; then a rotation vector, and a translation in squares.
_VISIBLE, _THERMAL = slice(0, 6), slice(6, 12)
_ROTATION, _TRANSLATION, _MOTION = slice(12, 15), slice(15, 18), slice(12, 18)
_LENS_PRIOR = (0.5, 0.02, 0.03, 0.03, 0.3, 0.3)
_PRIOR_SIGMA = np.array([*_LENS_PRIOR, *_LENS_PRIOR, 1.0, 1.0, 1.0, 20.0, 20.0, 5.0])
FIT_FAILURES = (ValueError, cv2.error)  # a singular system, or a lens that cannot exist
_LEAST_NOISE_PX = 0.01
_SETTLED = 0.05  # a gain in chi-squared too small to matter
# Which shared parameters a fit may vary. k1 and k2 go together: the boards seldom tell whether k2
# is needed, but the picture's corners need it.
FULL = np.ones(18, bool)
NO_PARALLAX = np.arange(18) < _TRANSLATION.start
NO_DISTORTION = ~np.isin(np.arange(18), (4, 5, 10, 11))


@dataclass(frozen=True, eq=False)
class Bundle:
    views: Views
    mirrored: bool
    shared: Points  # (18,)
    prior: Points
    poses: Points  # (views, 6): each board in the visible camera's frame
    noise_px: Points  # of one visible point, and of one thermal point
    free: Mask

    @classmethod
    def first_guess(cls, views: Views) -> "Bundle":
        (mirrored, angle), scales = views.turn(), np.linalg.norm(views.linear_part(), axis=0)
        shared = np.zeros(18)
        shared[6] = np.log(max(views.visible_size_px) / max(views.thermal_size_px) / scales[0])
        if abs(np.log(scales[0] / scales[1])) > 0.06:  # a picture stretched to another shape
            shared[7] = np.log(scales[0] / scales[1])
        shared[14], noise_px = -angle, np.array([1.0, 1 / scales[0]])
        return cls(views, mirrored, shared, shared, np.zeros((0, 6)), noise_px, FULL).on(views)

    def on(self, views: Views) -> "Bundle":
        """The same cameras, with poses for other views from their visible points."""
        points, lens = _squares(views), self.lenses()[0]
        poses = np.array([board_pose(points, lens, xy) for xy in views.visible_xy])
        return replace(self, views=views, poses=poses)

    def only(self, chosen: ArrayLike) -> "Bundle":
        return replace(self, views=self.views.only(chosen), poses=self.poses[np.asarray(chosen)])

    def lenses(self) -> tuple[Lens, Lens]:
        return (
            _lens(self.shared[_VISIBLE], self.views.visible_size_px, False),
            _lens(self.shared[_THERMAL], self.views.thermal_size_px, self.mirrored),
        )

    def calibration(self, distance: float | None = None) -> Calibration:
        """For this working distance, or else for the boards' usual one."""
        calibration = Calibration.from_stereo(
            *self.lenses(),
            rotation=cv2.Rodrigues(self.shared[_ROTATION])[0],
            translation=self.shared[_TRANSLATION] * self.views.board.pitch,
            working_distance=distance or self.usual_distance(),
            unit="m" if self.views.board.square_mm else "square",
            visible_size_px=self.views.visible_size_px,
            thermal_size_px=self.views.thermal_size_px,
            origin="boards",
        )
        has_parallax = self.shared[_TRANSLATION].any()
        return calibration if has_parallax else calibration.model_copy(update={"stereo": None})

    def board_distances(self) -> Points:
        """The depth of each board's middle, in the board's unit."""
        return self._placed[..., 2].mean(axis=1) * self.views.board.pitch

    def usual_distance(self) -> float:
        return float(np.median(self.board_distances()))

    def board_tilts_deg(self) -> Points:
        """(views, 2): how far each board is turned to the side, and tipped up or down."""
        normals = Rotation.from_rotvec(self.poses[:, :3]).as_matrix()[:, :, 2]
        return np.degrees(np.arcsin(normals[:, :2] * np.sign(normals[:, 2:])))

    def settled(self, free: Mask = FULL) -> "Bundle":
        """Fit these parameters, weighting each camera by the noise that its residuals show."""
        bundle = replace(self, shared=np.where(free, self.shared, 0.0), free=free).fitted()
        for _ in range(2):
            noise_px = np.sqrt(np.square(bundle._errors_px).mean(axis=(0, 2, 3))) + _LEAST_NOISE_PX
            bundle = replace(bundle, noise_px=noise_px).on(self.views).fitted()
        return bundle

    def fitted(self) -> "Bundle":
        """Levenberg-Marquardt, with the poses eliminated by the Schur complement."""
        bundle, cost, damping = self, self._cost(), 1e-6
        for _ in range(40):
            system = bundle._normal_equations()
            while damping < 1e6:
                trial = bundle._stepped(damping, *system)
                if (trial_cost := trial._cost()) <= cost:
                    break
                damping *= 30
            else:
                break
            bundle, gain, cost = trial, cost - trial_cost, trial_cost
            damping /= 30
            if gain < _SETTLED:
                break
        return bundle

    @cached_property
    def _placed(self) -> Points:
        """(views, points, 3) in the visible camera's frame."""
        rotations = Rotation.from_rotvec(self.poses[:, :3]).as_matrix()
        return _squares(self.views) @ rotations.swapaxes(1, 2) + self.poses[:, None, 3:]

    @cached_property
    def _errors_px(self) -> Points:
        """(views, camera, points, 2)."""
        moved = (
            self._placed @ cv2.Rodrigues(self.shared[_ROTATION])[0].T + self.shared[_TRANSLATION]
        )
        found = list(map(Lens.project, self.lenses(), (self._placed, moved)))
        return np.subtract(found, [self.views.visible_xy, self.views.thermal_xy]).swapaxes(0, 1)

    def _residuals(self) -> Points:
        return (self._errors_px / self.noise_px[:, None, None]).reshape(len(self.poses), -1, 1)

    def _cost(self) -> float:
        with np.errstate(all="ignore"):  # a wild step costs NaN, and is not taken
            data = np.square(self._residuals()).sum()
        return float(data + np.square((self.shared - self.prior) / _PRIOR_SIGMA).sum())

    def _normal_equations(self) -> tuple[Points, Points]:
        """Each view's JᵀJ and Jᵀr, with a small turn and shift of its board first."""
        placed, lenses = self._placed, self.lenses()
        visible = _jacobian(placed, np.zeros(6), lenses[0], self.views.visible_size_px)
        thermal = _jacobian(placed, self.shared[_MOTION], lenses[1], self.views.thermal_size_px)
        jacobian = np.zeros((len(placed), 2, placed.shape[1], 2, 24))
        pose, shared = jacobian[..., :6], jacobian[..., 6:]
        pose[:, 0, ..., 3:], shared[:, 0, ..., _VISIBLE] = visible[..., 3:6], visible[..., 6:]
        shared[:, 1, ..., _MOTION], shared[:, 1, ..., _THERMAL] = thermal[..., :6], thermal[..., 6:]
        pose[:, 1, ..., 3:] = thermal[..., 3:6] @ cv2.Rodrigues(self.shared[_ROTATION])[0]
        arm = placed - self.poses[:, None, 3:]
        pose[..., :3] = np.cross(arm[:, None, :, None], pose[..., 3:])
        jacobian /= self.noise_px[:, None, None, None]
        rows = jacobian.reshape(len(placed), -1, 24)[..., np.append([True] * 6, self.free)]
        return rows.swapaxes(1, 2) @ rows, rows.swapaxes(1, 2) @ self._residuals()

    def _stepped(self, damping: float, normal: Points, gradient: Points) -> "Bundle":
        normal = normal + (damping * normal + 1e-9) * np.eye(normal.shape[1])
        free, cross = self.free, normal[:, 6:, :6]
        weight, pull = _PRIOR_SIGMA[free] ** -2, (self.prior - self.shared)[free]
        solved = np.linalg.solve(normal[:, :6, :6], np.dstack([normal[:, :6, 6:], gradient[:, :6]]))
        reduced = (np.dstack([normal[:, 6:, 6:], gradient[:, 6:]]) - cross @ solved).sum(axis=0)
        step = np.linalg.solve(reduced[:, :-1] + np.diag(weight), weight * pull - reduced[:, -1])
        shared = self.shared.copy()
        shared[free] += np.clip(step, -20, 20)
        change = -solved @ np.append(step, 1)
        turned = Rotation.from_rotvec(change[:, :3]) * Rotation.from_rotvec(self.poses[:, :3])
        # Depth grows by a factor, as focal length does: the two trade along a narrow valley.
        depth = self.poses[:, 5:] * np.exp(np.clip(change[:, 5:] / self.poses[:, 5:], -3, 3))
        poses = np.hstack([turned.as_rotvec(), self.poses[:, 3:5] + change[:, 3:5], depth])
        return replace(self, shared=shared, poses=poses)


def board_pose(points_xyz: Points, lens: Lens, image_xy: Points) -> Points:
    """A rotation vector and a translation that put the board where this camera sees it."""
    rays = np.ascontiguousarray(lens.unproject(image_xy)[:, :2])
    # Pixels of a nominal size, since OpenCV's tolerances assume them.
    _, rotation, translation = cv2.solvePnP(points_xyz, rays * 1e3, np.diag([1e3, 1e3, 1]), None)
    return np.append(rotation, translation)


def _jacobian(points_xyz: Points, motion: Points, lens: Lens, size_px: Size) -> Points:
    """(..., 2, 12): how each pixel moves with its camera's motion, and then with its lens."""
    camera = motion[:3], motion[3:], lens.matrix(), np.array([lens.k1, lens.k2, 0, 0])
    jacobian = cv2.projectPoints(points_xyz.reshape(-1, 3), *camera)[1][:, :12]
    # From OpenCV's fx, fy and centre in pixels, to our parameters.
    jacobian[:, 6:10] *= [*lens.focal_px, max(size_px), max(size_px)]
    jacobian[:, 6] += jacobian[:, 7]
    return jacobian.reshape(*points_xyz.shape[:-1], 2, 12)


def _squares(views: Views) -> Points:
    return views.board.points() / views.board.pitch


def _lens(parameters: Points, size_px: Size, mirrored: bool) -> Lens:
    log_focal, log_aspect, x, y, k1, k2 = parameters.tolist()
    side = max(size_px)
    focal_x, focal_y = side * np.exp([log_focal, log_focal + log_aspect])
    centre = ((size_px[0] - 1) / 2 + x * side, (size_px[1] - 1) / 2 + y * side)
    return Lens((float(-focal_x if mirrored else focal_x), float(focal_y)), centre, k1, k2)
