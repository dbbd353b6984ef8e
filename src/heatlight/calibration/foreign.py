"""Stereo calibrations from OpenCV's FileStorage and Kalibr's camera chains.

Each raises ValueError, with what is wrong, for a file that it cannot use.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from heatlight.calibration.mapping import inside, mesh
from heatlight.model.arrays import Points, Size
from heatlight.model.calibration import Calibration
from heatlight.model.lens import Lens

_THERMAL_NAME = re.compile(r"therm|lwir|boson|lepton|infra|(?<![a-z])t?ir(?![a-z])", re.IGNORECASE)
_MOST_LENS_ERROR = 0.005  # RMS, as a share of the width
_MOST_METRES, _LEAST_MM = 1, 20  # OpenCV's baseline has no unit; between these it stays unknown


@dataclass(frozen=True, slots=True, eq=False)
class _Camera:
    name: str
    matrix: Points
    distortion: Points
    is_fisheye: bool
    given_px: Size | None

    @property
    def size_px(self) -> Size:
        """Where none is given, the lens's centre is taken for the picture's."""
        x, y = self.matrix[:2, 2]
        return self.given_px or (round(2 * x) + 1, round(2 * y) + 1)


def parse_yaml(text: str) -> Any:
    """Values stay text, and tags such as !!opencv-matrix are ignored."""
    import yaml

    text = re.sub(r"\A\s*%YAML.*", "", text)  # OpenCV's first line is not YAML
    try:
        if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text)):
            raise ValueError("it uses YAML aliases")  # which can expand without limit
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from error


def convert(fields: dict[str, Any]) -> Calibration:
    """A stereo calibration for infinity. The thermal camera is the one named so, or the smaller."""
    cameras, rotation, translation = (_kalibr if "cam0" in fields else _opencv)(fields)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3):
        raise ValueError("the rotation between its cameras is no rotation")
    first, second = ((bool(_THERMAL_NAME.search(c.name)), -math.prod(c.size_px)) for c in cameras)
    if first > second:
        cameras, rotation, translation = cameras[::-1], rotation.T, -rotation.T @ translation
    (visible, visible_turn), (thermal, thermal_turn) = map(_nearest_lens, cameras)
    baseline = 0 if "cam0" in fields else np.linalg.norm(translation)
    calibration = Calibration.from_stereo(
        visible,
        thermal,
        rotation=thermal_turn @ rotation @ visible_turn.T,
        translation=thermal_turn @ translation / (1000 if baseline >= _LEAST_MM else 1),
        unit="square" if _MOST_METRES < baseline < _LEAST_MM else "m",
        working_distance=math.inf,
        visible_size_px=cameras[0].size_px,
        thermal_size_px=cameras[1].size_px,
        origin="boards",
    )
    is_guess = None in (camera.given_px for camera in cameras)
    return calibration.model_copy(update={"sizes_are_guessed": is_guess or None})


def _kalibr(fields: dict[str, Any]) -> tuple[list[_Camera], Points, Points]:
    if "cam1" not in fields or "cam2" in fields:
        raise ValueError("its chain must have just two cameras, cam0 and cam1")
    cameras = []
    for entry in fields["cam0"], fields["cam1"]:
        model, distortion = entry["camera_model"], entry["distortion_model"]
        if model != "pinhole" or distortion not in ("radtan", "equidistant", "none"):
            raise ValueError(f"it has {model}-{distortion}, not pinhole-radtan or pinhole-equi")
        fx, fy, cx, cy = _numbers(entry["intrinsics"])
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        width, height = map(int, _numbers(entry["resolution"]))
        name, coefficients = entry.get("rostopic", ""), _numbers(entry.get("distortion_coeffs"))
        is_fisheye = distortion == "equidistant"
        cameras.append(_Camera(name, matrix, coefficients, is_fisheye, (width, height)))
    motion = _numbers(fields["cam1"]["T_cn_cnm1"]).reshape(4, 4)
    return cameras, motion[:3, :3], motion[:3, 3]


def _opencv(fields: dict[str, Any]) -> tuple[list[_Camera], Points, Points]:
    """Every program names the keys its own way, so they are told by shape and first letters."""
    arrays = {key: a for key, value in fields.items() if (a := _numbers(value)).size}

    def named(pattern: str, *sizes: int) -> list[Points]:
        keys = filter(re.compile(pattern, re.IGNORECASE).search, arrays)
        return [arrays[key] for key in keys if arrays[key].size in sizes]

    names = [k for k, a in arrays.items() if a[6:].tolist() == [0, 0, 1] and a[0] > 10]
    distortions = named(r"dist|(^|_)d(\d|[lr]?$|_)", 4, 5, 8, 12, 14)
    rotations, translations = named(r"^(r|rvec|rot.*)$", 3, 9), named(r"^(t|tvec|trans.*)$", 3)
    if len(names) < 2 or len(distortions) < 2 or not (rotations and translations):
        raise ValueError("it lacks two camera matrices, their distortions, R or T")
    lengths = zip(named("width", 1), named("height", 1), strict=False)
    sizes = named("size|resolution", 2) or [np.append(*each) for each in lengths]
    is_fisheye = bool(re.search("fisheye|equidistant", " ".join(map(str, fields.values()))))
    cameras = []
    for index, name in enumerate(names[:2]):
        matrix = arrays[name].reshape(3, 3)
        # One size may be given for both, and a size may be (rows, columns).
        own = [each[::way] for each in sizes[index:] + sizes for way in (1, -1)]
        size = min(own, key=lambda s: float(np.abs(s / 2 - matrix[:2, 2]).sum()), default=None)
        fits = size is not None and (np.abs(matrix[:2, 2] / size - 0.5) < 0.12).all()
        size_px = (int(size[0]), int(size[1])) if size is not None and fits else None
        cameras.append(_Camera(name, matrix, distortions[index], is_fisheye, size_px))
    turn = rotations[0] if rotations[0].size == 9 else cv2.Rodrigues(rotations[0])[0]
    return cameras, turn.reshape(3, 3), translations[0]


def _numbers(value: Any) -> Points:
    """A matrix, list or number as a flat array; empty for anything else."""
    try:
        numbers = np.array(value["data"] if isinstance(value, dict) else value, float).ravel()
    except (KeyError, TypeError, ValueError):
        return np.zeros(0)
    return numbers if np.isfinite(numbers).all() else np.zeros(0)


def _nearest_lens(camera: _Camera) -> tuple[Lens, Points]:
    """Our lens has only k1 and k2. With a small rotation, it imitates the other terms closely."""
    from scipy.optimize import least_squares  # slow to load, and every command imports this file

    matrix, size_px = camera.matrix, camera.size_px
    distortion = camera.distortion if camera.distortion.size else np.zeros(4)
    model = cv2.fisheye if camera.is_fisheye else cv2
    grid = mesh(np.zeros(2), np.subtract(size_px, 1.0), 15)[:, None]
    rays = cv2.convertPointsToHomogeneous(model.undistortPoints(grid, matrix, distortion))
    pixels = model.projectPoints(rays, np.zeros(3), np.zeros(3), matrix, distortion)[0]
    rays, pixels = rays.reshape(-1, 3), pixels.reshape(-1, 2)
    in_view = inside(pixels, size_px)
    start = np.array([*matrix.diagonal()[:2], *matrix[:2, 2], 0, 0, 0, 0])

    def parts(values: Points) -> tuple[Lens, Points]:
        fx, fy, cx, cy, k1, k2, *turn = values.tolist()
        return Lens((fx, fy), (cx, cy), k1, k2), cv2.Rodrigues(np.array([*turn, 0]))[0]

    def residuals_px(values: Points) -> Points:
        lens, turn = parts(values)
        residuals = lens.project(rays[in_view] @ turn.T) - pixels[in_view]
        return np.append(residuals, 100 * values[6:])  # a depth map needs the axis to stay put

    fit = least_squares(residuals_px, start, x_scale="jac")
    if not in_view.any() or np.sqrt(2 * fit.cost / in_view.sum()) > _MOST_LENS_ERROR * max(size_px):
        raise ValueError("a lens distorts more than two radial terms can describe")
    return parts(fit.x)
