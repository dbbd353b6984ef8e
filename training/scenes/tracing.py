"""Ray traces a scene into a view: what each pixel sees, and how much of each light reaches it."""

import cv2
import numba
import numpy as np
from embreex import mesh_construction, rtcore_scene
from numpy.typing import NDArray

from training.chance import Chance
from training.scenes.layouts import Outlook, lay_out
from training.scenes.stage import Stage, turn, unit
from training.scenes.views import HEIGHT_PX, VIEW, WIDTH_PX

_GOLDEN_ANGLE = 2.399963
_SHADOW_RAYS = 6
_SKY_RAYS = 2
_ORDER = np.array([[0, 8, 2, 10], [12, 4, 14, 6], [3, 11, 1, 9], [15, 7, 13, 5]])


class _Tracer:
    def __init__(self, stage: Stage) -> None:
        corners, self.normals = (
            np.concatenate(parts, dtype=np.float32).reshape(-1, 3, 3)
            for parts in (stage.triangles, stage.normals)
        )
        self.faces = unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))
        self.materials = np.concatenate(stage.materials)
        self.is_moving = np.concatenate(stage.is_moving)
        self.scene = rtcore_scene.EmbreeScene()
        mesh_construction.TriangleMesh(self.scene, corners)

    def cast(self, origins: NDArray, directions: NDArray, **options: object) -> NDArray:
        rays = np.broadcast_arrays(origins, directions)
        return self.scene.run(*(np.ascontiguousarray(x, np.float32) for x in rays), **options)

    def is_clear(self, origins: NDArray, directions: NDArray) -> NDArray:
        return self.cast(origins, directions, query="OCCLUDED") < 0


def trace_view(seed: int, number: int) -> NDArray:
    """One record of `VIEW`."""
    chance = Chance(1, seed, number)
    while True:
        stage = Stage(chance)
        outlook = lay_out(stage)
        tracer, view = _Tracer(stage), np.zeros((), VIEW)
        rays = _aim(view, outlook, chance)
        if _is_worth_tracing(tracer, view["eye"], rays[::20, ::20].reshape(-1, 3), outlook):
            break
    view["kinds"][: len(stage.kinds)] = stage.kinds
    view["light"], view["is_outdoors"] = outlook.light, outlook.is_outdoors
    points, normals = _surfaces(view, tracer, rays.reshape(-1, 3))
    guides = points, normals, view["distance_m"]
    sun = _direct_light(view, tracer, points, normals, outlook)
    if (blur := outlook.light_radius_m / np.linalg.norm(outlook.light)) > 0.03:
        sun = _gather(sun[..., None], *guides, 1, 1 + int(blur > 0.08))[..., 0]
    halved = [np.ascontiguousarray(guide[::2, ::2]) for guide in guides]
    slow = _slow_light(tracer, *halved[:2], outlook, chance)
    slow = _gather(_gather(slow, *halved, 1, 1), *halved, 1, 1)
    view["light_shares"] = np.dstack([sun, _gather(slow, *guides, 2, 0)]).clip(0, 1) * 255 + 0.5
    return view


def _is_worth_tracing(tracer: _Tracer, eye: NDArray, rays: NDArray, outlook: Outlook) -> bool:
    """Not if the camera stands inside something, or sees nearly nothing that is lit."""
    distance = tracer.cast(eye, rays, query="DISTANCE")
    is_hit = distance < 2000
    points = eye + rays[is_hit] * (distance[is_hit, None] - 0.05)
    lit = tracer.is_clear(points, unit(outlook.light - points)).sum()
    return np.mean(distance < 2.2) < 0.15 and lit > max(0.15 * len(points), 10)


def _aim(view: NDArray, outlook: Outlook, chance: Chance) -> NDArray:
    forward = unit(np.subtract(outlook.target, outlook.eye))
    right = unit(np.cross(forward, [chance.normal(0, 0.03), chance.normal(0, 0.03), 1]))
    focal_px = WIDTH_PX / 2 / np.tan(np.radians(outlook.field_of_view_deg / 2))
    view["eye"], view["focal_px"] = outlook.eye, focal_px
    view["axes"] = right, np.cross(forward, right), forward
    x, y = np.meshgrid(np.arange(WIDTH_PX) - WIDTH_PX / 2, np.arange(HEIGHT_PX) - HEIGHT_PX / 2)
    return unit(np.dstack([x, y, np.full_like(x, focal_px)]).astype(np.float32) @ view["axes"])


def _surfaces(view: NDArray, tracer: _Tracer, rays: NDArray) -> tuple[NDArray, NDArray]:
    """Fill in what the camera sees. Returns points just off the surfaces, and normals."""
    hits = tracer.cast(view["eye"], rays, output=1)
    triangle = hits["primID"]
    is_hit = triangle >= 0
    distance = np.where(is_hit, hits["tfar"], 0)
    face = tracer.faces[triangle]
    face *= -np.sign(np.einsum("ni,ni->n", face, rays))[:, None]
    is_curved = is_hit & tracer.normals[:, 0].any(axis=1)[triangle]
    u, v = hits["u"][is_curved], hits["v"][is_curved]
    corners = tracer.normals[triangle[is_curved]]
    smooth = unit(np.einsum("kn,nki->ni", np.stack([1 - u - v, u, v]), corners))
    # A closed surface may be wound either way. Leaves have normals of their own, off their faces.
    smooth[np.einsum("ni,ni->n", smooth, face[is_curved]) < -0.8] *= -1
    normals = face.copy()
    normals[is_curved] = smooth
    normals[~is_hit] = 0
    shape = (HEIGHT_PX, WIDTH_PX)
    view["distance_m"], view["normal"] = distance.reshape(shape), normals.reshape(*shape, 3) * 32767
    view["material"] = np.where(is_hit, tracer.materials[triangle], 0).reshape(shape)
    view["is_curved"] = is_curved.reshape(shape)
    points = view["eye"] + rays * distance[:, None] + face * (0.008 + 2e-4 * distance[:, None])
    return points.reshape(*shape, 3), normals.reshape(*shape, 3)


def _disc(count: int) -> tuple[NDArray, NDArray]:
    radius, angle = np.sqrt((np.arange(count) + 0.5) / count), _GOLDEN_ANGLE * np.arange(count)
    return np.float32(radius * np.cos(angle)), np.float32(radius * np.sin(angle))


def _direct_light(
    view: NDArray, tracer: _Tracer, points: NDArray, normals: NDArray, outlook: Outlook
) -> NDArray:
    """The share of the light's disc that each pixel sees. Only penumbrae get many rays."""
    across = unit(np.cross(outlook.light, [0, 0, 1]))
    axes = np.stack([across, unit(np.cross(outlook.light, across))]) * outlook.light_radius_m
    spots = np.float32(outlook.light + np.stack(_disc(4 * _SHADOW_RAYS), 1) @ axes)
    turns = np.tile([[0, 2], [3, 1]], (HEIGHT_PX // 2, WIDTH_PX // 2))

    def sees(where: NDArray, ray: int) -> NDArray:
        origins = points[where]
        return tracer.is_clear(origins, unit(spots[4 * ray + turns[where]] - origins))

    wanted = (view["material"] > 0) & (normals @ unit(view["light"]) > -0.35)
    share = np.zeros(wanted.shape, np.float32)
    share[wanted] = sees(wanted, _SHADOW_RAYS - 1)
    is_mixed = wanted & (cv2.morphologyEx(share, cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0)
    share[is_mixed] += sum(sees(is_mixed, ray) for ray in range(_SHADOW_RAYS - 1))
    share[is_mixed] /= _SHADOW_RAYS
    # Neighbours looked at different parts of the disc.
    return _gather(share[..., None], points, normals, view["distance_m"], 1, 0)[..., 0]


def _slow_light(
    tracer: _Tracer, points: NDArray, normals: NDArray, outlook: Outlook, chance: Chance
) -> NDArray:
    """(H, W, 4), noisy: skylight, bounced light, and direct light minutes and hours ago."""
    height, width = points.shape[:2]
    is_hit = normals.any(axis=2)
    order = np.tile(_ORDER, (height // 4, width // 4))[is_hit]
    points, normals = points[is_hit], normals[is_hit]
    light = np.float32(unit(outlook.light))
    shares = np.zeros((4, len(points)), np.float32)
    across = unit(np.cross(normals, np.float32([0.13, 0.21, 0.97])))
    other, (disc_x, disc_y) = np.cross(normals, across), _disc(16 * _SKY_RAYS)
    for ray in range(_SKY_RAYS):
        x, y = disc_x[order + 16 * ray, None], disc_y[order + 16 * ray, None]
        directions = across * x + other * y + normals * np.sqrt(1 - x * x - y * y)
        hits = tracer.cast(points, directions, output=1)
        is_met = hits["primID"] >= 0
        shares[0] += ~is_met / _SKY_RAYS
        face, directions = tracer.faces[hits["primID"][is_met]], directions[is_met]
        face *= -np.sign(np.einsum("ni,ni->n", face, directions))[:, None]
        met = points[is_met] + directions * hits["tfar"][is_met, None] + 0.01 * face
        shares[1, is_met] += (face @ light).clip(0) * tracer.is_clear(met, light) / _SKY_RAYS
    way, climb = chance.sign(), chance.uniform(-0.6, 0.4)
    for index, (soonest, latest) in enumerate([(0, chance.scale(0.02, 0.25)), (0.15, 0.9)]):
        angles = np.linspace(soonest, latest, 16) * outlook.is_outdoors
        suns = np.float32(
            unit(np.array([turn(way * a) @ light + [0, 0, climb * a] for a in angles]))
        )
        blocker = tracer.cast(points, suns[order])
        is_lit = (blocker < 0) | tracer.is_moving[blocker]
        shares[2 + index] = is_lit * np.einsum("ni,ni->n", normals, suns[order]).clip(0)
    image = np.zeros((height, width, 4), np.float32)
    image[is_hit] = shares.T
    return image


@numba.njit(cache=True, fastmath=True)
def _gather(
    values: NDArray, points: NDArray, normals: NDArray, distance: NDArray, stride: int, size: int
) -> NDArray:
    """Average (H / stride, W / stride, C) values over each pixel's own surface.

    The window spans whole periods of the rays' pattern: 2 values for `size` 0, or else 4 * `size`.
    """
    height, width = distance.shape
    out = np.zeros((height, width, values.shape[2]), np.float32)
    reach = max(1, 2 * size)
    for y, x in np.ndindex(height, width):
        if distance[y, x] == 0:
            continue
        total, row, column = 0.0, y // stride, x // stride
        for j in range(max(0, row - reach), min(len(values), row + reach + 1)):
            for i in range(max(0, column - reach), min(values.shape[1], column + reach + 1)):
                facing = off_plane = 0.0
                for k in range(3):
                    facing += normals[y, x, k] * normals[j * stride, i * stride, k]
                    off_plane += normals[y, x, k] * (
                        points[j * stride, i * stride, k] - points[y, x, k]
                    )
                is_near = abs(off_plane) < 0.006 * distance[y, x]
                weight = 1.0 if is_near and facing > 0.85 else 0.003 * (facing != 0)
                weight *= (0.5 if abs(j - row) == reach else 1) * (
                    0.5 if abs(i - column) == reach else 1
                )
                total += weight
                for k in range(values.shape[2]):
                    out[y, x, k] += weight * values[j, i, k]
        for k in range(values.shape[2]):
            out[y, x, k] /= total + 1e-9
    return out
