"""Buildings, street furniture, cars and people."""

import numpy as np
from numpy.typing import ArrayLike

from training.scenes.stage import Kind, Stage


def building(stage: Stage, width: float, depth: float, height: float) -> None:
    """Its front lies along x and faces -y."""
    chance = stage.chance
    wall = stage.material(Kind.WALL, reuse=0.3)
    trim = (
        wall if chance.happens(0.3) else stage.material(chance.choice([Kind.WALL, Kind.TRIM]), 0.3)
    )
    stage.boxes((0, depth / 2, height / 2), (width, depth, height), wall)
    for quarter, (x, y) in enumerate([(0, 0), (0.5, 0.5), (0, 1), (-0.5, 0.5)]):
        if quarter == 0 or chance.happens(0.6):
            with stage.at([x * width, y * depth], quarter * np.pi / 2):
                _facade(stage, depth if quarter % 2 else width, height, trim)
    eaves = chance.scale(0.03, 1.3)
    x, y = width / 2 + eaves, depth / 2 + eaves
    with stage.at([0, depth / 2, height]):
        edging = trim if chance.happens(0.5) else stage.material(Kind.TRIM, reuse=0.5)
        stage.boxes((0, 0, 0), (2 * x, 2 * y, chance.scale(0.15, 1.4)), edging)
        if chance.happens(0.6 if height < 8 else 0.2):
            roof(stage, x, y, stage.material(Kind.ROOF, reuse=0.4))


def roof(stage: Stage, x: float, y: float, material: int) -> None:
    ridge, top = x * stage.chance.choice([0.02, 0.5, 1]), y * stage.chance.uniform(0.3, 0.9)
    eaves = np.array([[-x, -y, 0.1], [x, -y, 0.1], [x, y, 0.1], [-x, y, 0.1], [-x, -y, 0.1]])
    peak = np.array([[side * ridge, 0, top] for side in (-1, 1, 1, -1, -1)])
    stage.sheet(np.stack([eaves, peak]), material, creased=True)


def _facade(stage: Stage, width: float, height: float, trim: int) -> None:
    chance = stage.chance
    bays, floors = max(1, round(width / chance.scale(2, 7))), max(1, round(height / 3.3))
    bay, storey = width / bays, height / floors
    posts, slabs = np.arange(bays + 1) * bay - width / 2, np.arange(floors + 1) * storey
    x, z = (v.ravel() for v in np.meshgrid(posts[:-1] + bay / 2, slabs[:-1] + 0.6 * storey))
    if chance.happens(0.4):
        panel = stage.material(chance.choice([Kind.WALL, Kind.WALL, Kind.TRIM]), reuse=0.2)
        size = (bay * chance.uniform(0.7, 1), 0.02, storey * chance.uniform(0.3, 1))
        stage.boxes((x, 0, z - storey * chance.uniform(0.1, 0.4)), size, panel)
    if chance.happens(0.5):
        size = (chance.uniform(0.25, 0.9), chance.scale(0.03, 1.6), height)
        stage.boxes((posts, 0, height / 2), size, trim)
    if chance.happens(0.6):
        stage.boxes((0, 0, slabs), (width, chance.scale(0.035, 2.2), chance.scale(0.15, 1.1)), trim)
    if chance.happens(0.75):
        kept = chance.random(len(x)) < chance.uniform(0.4, 1.5)
        wide, tall = bay * chance.uniform(0.2, 0.85), storey * chance.uniform(0.3, 0.65)
        _windows(stage, x[kept], z[kept], wide, tall, trim)
    for _ in chance.count(0, 4):
        size = (chance.scale(0.3, 3), chance.scale(0.05, 2), chance.scale(0.15, 2))
        kind = chance.choice([Kind.TRIM, Kind.PAINTED, Kind.POST, Kind.WALL])
        centre = (chance.uniform(-0.45, 0.45) * width, 0, chance.uniform(0.5, height - 0.5))
        stage.boxes(centre, size, stage.material(kind, reuse=0.6))
    if chance.happens(0.2):
        jut, low = chance.uniform(1, 3), chance.uniform(0.3, 0.6) * height
        size = (width * chance.uniform(0.4, 1), 2 * jut, chance.scale(0.1, 1) * (height - low))
        stage.boxes((0, 0, low + size[2] / 2), size, stage.material(Kind.WALL, reuse=0.6))


def _windows(
    stage: Stage, x: np.ndarray, z: np.ndarray, wide: float, tall: float, trim: int
) -> None:
    chance = stage.chance
    frame = trim if chance.happens(0.3) else stage.material(Kind.TRIM, reuse=0.6)
    bar, jut = chance.uniform(0.05, 0.16), chance.scale(0.08, 0.4)
    stage.boxes((x, 0, z), (wide, 0.05, tall), stage.material(Kind.GLASS, reuse=0.6))
    bars = np.linspace(-0.5, 0.5, chance.integers(2, 5))[:, None]
    stage.boxes((x + bars * wide, 0, z), (bar, jut, tall), frame)
    stage.boxes(
        (x, 0, z + bars[[0, -1]] * tall), (wide + bar, jut * chance.scale(1, 3), bar), frame
    )
    if chance.happens(0.25):
        stage.boxes((x[::2] + 0.3, 0, z[::2] - 0.8 * tall), (0.8, 0.7, 0.55), frame)


def railing(stage: Stage, length: float, slope: float = 0.0) -> None:
    """Along x, from the origin."""
    chance = stage.chance
    metal, top = stage.material(Kind.POST, reuse=0.4), chance.uniform(0.8, 1.6)
    radius = chance.scale(0.012, 0.05)
    for gap, thickness in ((chance.uniform(1, 2.5), 1.3), (chance.scale(0.12, 1.5), 0.5)):
        feet = np.arange(0, length, gap)[:, None] * [1, 0, slope]
        stage.rods(feet, feet + np.array([0, 0, top]), radius * thickness, metal)
    rails = np.linspace(top, 0.15, chance.integers(1, 5))[:, None] * [0, 0, 1]
    stage.rods(rails, rails + np.array([length, 0, slope * length]), radius, metal)


def stairs(stage: Stage) -> None:
    chance = stage.chance
    treads, width = np.arange(chance.integers(2, 9)), chance.uniform(1.5, 6)
    stone = stage.material(chance.choice([Kind.PAVING, Kind.WALL]), reuse=0.6)
    stage.boxes((0, 0.32 * treads, 0), (width, 0.32, 0.34 * (treads + 1)), stone)
    if chance.happens(0.6):
        with stage.at([chance.sign() * width / 2, 0, 0.17], np.pi / 2):
            railing(stage, 0.32 * len(treads), 0.53)


def doorway(stage: Stage) -> None:
    """A panelled door under a lintel, on a wall that lies along x and faces -y."""
    chance = stage.chance
    stone = stage.material(chance.choice([Kind.WALL, Kind.WALL, Kind.TRIM]), reuse=0.7)
    leaf = stage.material(chance.choice([Kind.POST, Kind.TRIM, Kind.GLASS]))
    wide, tall, jut = chance.uniform(1, 2.2), chance.uniform(2.1, 3), chance.scale(0.25, 1.2)
    stage.boxes((0, 0, tall / 2), (wide, 0.2, tall), leaf)
    heights = np.linspace(0.2, 0.8, chance.integers(2, 5))[:, None] * tall
    stage.boxes(([-wide / 4, wide / 4], 0, heights), (0.3 * wide, 0.27, 0.13 * tall), leaf)
    stage.boxes(([-wide / 2, wide / 2], 0, tall / 2), (chance.uniform(0.1, 0.5), jut, tall), stone)
    stage.boxes((0, 0, tall), (1.4 * wide, jut * chance.scale(1, 3), chance.scale(0.1, 0.5)), stone)
    treads = np.arange(chance.integers(1, 4))
    stage.boxes((0, 0, 0), (2 * wide, 2.8 - 0.6 * treads, 0.3 * (treads + 1)), stone)


def bench(stage: Stage) -> None:
    chance = stage.chance
    slats = stage.material(chance.choice([Kind.BARK, Kind.POST, Kind.TRIM]))
    long, rows = chance.uniform(1.2, 2.2), np.arange(4) * 0.12
    stage.boxes((0, -rows, 0.45), (long, 0.1, 0.04), slats)
    stage.boxes((0, 0.08, 0.55 + rows), (long, 0.04, 0.09), slats)
    legs = stage.material(Kind.POST, reuse=0.5)
    stage.boxes(([-0.4 * long, 0.4 * long], [[-0.33], [0.05]], 0.22), (0.06, 0.06, 0.44), legs)


def shelter(stage: Stage, position: ArrayLike) -> None:
    """A roof on posts, whose shade touches no wall."""
    chance = stage.chance
    x, y, top = chance.scale(1.2, 4), chance.scale(1.2, 3), chance.uniform(2, 3)
    with stage.at(position, chance.uniform(0, 7)):
        posts = stage.material(Kind.POST, reuse=0.5)
        stage.boxes(([-x, x], [[-y], [y]], top / 2), (0.1, 0.1, top), posts)
        cover = stage.material(chance.choice([Kind.ROOF, Kind.PAINTED]))
        with stage.at([0, 0, top]):
            stage.boxes((0, 0, 0), (2 * x, 2 * y, 0.2), cover)
            roof(stage, x, y, cover)


def statue(stage: Stage, size: float) -> None:
    """An ornament on a plinth, and perhaps on legs."""
    chance = stage.chance
    top = chance.scale(0.08, 0.7)
    sides = size * chance.uniform([1.5, 1.2], [3.2, 2.2])
    stage.boxes((0, 0, 0), (*sides, 2 * top), stage.material(Kind.PAVING, reuse=0.3))
    lift = size * chance.uniform(0.3, 0.9) * chance.happens(0.6)
    ornament(stage, [0, 0, top + lift], size)
    if lift:
        feet = size * np.array([[x, y, 0] for x in (-0.5, 0.5) for y in (-0.3, 0.3)])
        hips = feet * 0.7 + [0, 0, top + lift + 0.5 * size]
        stage.rods(feet, hips, size * chance.scale(0.06, 0.2), stage.material(Kind.PAINTED, 1.0))


def pole(stage: Stage, position: ArrayLike) -> None:
    chance = stage.chance
    metal, top = stage.material(Kind.POST, reuse=0.6), chance.scale(1, 10)
    with stage.at(position, chance.uniform(0, 7)):
        stage.rods([0, 0, 0], [0, 0, top], chance.scale(0.03, 0.17), metal)
        if chance.happens(0.5):
            size = (chance.scale(0.3, 2), chance.scale(0.03, 0.5), chance.scale(0.1, 1))
            stage.boxes((0, 0, top), size, stage.material(Kind.PAINTED, reuse=0.6))
        if top > 6 and chance.happens(0.5):
            ends = np.array([[-0.6, 0, top], [0, 0, top - 0.7], [0.6, 0, top]])
            stage.rods(ends - np.array([0, 40, 0]), ends + np.array([0, 40, 0]), 0.02, metal)


def car(stage: Stage, position: ArrayLike, heading: float) -> None:
    chance = stage.chance
    body, is_moving = stage.material(Kind.CAR, reuse=0.2), chance.happens(0.5)
    tyres = stage.material(Kind.ENGINE if is_moving else Kind.BARK, reuse=1.0)
    cabin, tall = chance.uniform(1.1, 1.9), chance.uniform(0.45, 0.8)
    with stage.at(position, heading, size=chance.uniform(0.9, 1.2), moving=is_moving):
        stage.blob([0, 0, 0.62], [0.9, 2.2, 0.4], body, squareness=4.5, rows=14)
        glass = stage.material(Kind.GLASS, reuse=0.8)
        stage.blob([0, -0.2, 0.95], [0.8, cabin, tall], glass, squareness=3.5)
        stage.blob([0, -0.2, 0.88 + tall], [0.66, 0.75 * cabin, 0.1], body, squareness=4)
        stage.boxes((0, 0, 0.3), (1.5, 4.1, 0.2), tyres)
        for x, y in ((-0.8, -1.35), (0.8, -1.35), (-0.8, 1.35), (0.8, 1.35)):
            stage.blob([x, y, 0.33], [0.13, 0.33, 0.33], tyres, squareness=2.4, rows=6)
        lamps = stage.material(Kind.TRIM, reuse=0.8)
        stage.boxes(([-0.6, 0, 0.6], [[-2.13], [2.13]], 0.7), (0.35, 0.15, 0.13), lamps)


def person(stage: Stage, position: ArrayLike) -> None:
    chance = stage.chance
    shirt, trousers = (stage.material(Kind.CLOTH, reuse=0.4) for _ in range(2))
    skin, stride = stage.material(Kind.SKIN, reuse=0.8), chance.uniform(0, 0.3)
    with stage.at(position, chance.uniform(0, 7), size=chance.uniform(0.85, 1.1), moving=True):
        stage.blob([0, 0, 1.18], [0.21, 0.14, 0.36], shirt, squareness=3, lumps=0.06)
        stage.blob([0, 0, 1.64], [0.09, 0.1, 0.12], skin, rows=6)
        for side in (-1, 1):
            stage.rods([side * 0.1, 0, 0.95], [side * 0.12, side * stride, 0], 0.075, trousers)
            hand = [side * 0.3, -side * stride, 0.8]
            stage.rods([side * 0.22, 0, 1.42], hand, 0.045, chance.choice([skin, shirt]))


def ornament(stage: Stage, position: ArrayLike, size: float) -> None:
    """A painted thing of no particular shape, about 2 * `size` across."""
    chance = stage.chance
    paint, shape = stage.material(Kind.PAINTED, reuse=0.1), chance.random()
    radii = np.exp(chance.normal(0, 0.3, 3))
    with stage.at(position, chance.uniform(0, 7), size=size):
        if shape < 0.3:
            stage.boxes((0, 0, radii[2]), tuple(1.6 * radii * [1, 1, 1.25]), paint)
        elif shape < 0.42:
            stage.blob([0, 0, 1], [1, 1, 1], paint, rows=32)
        elif shape < 0.5:
            stage.blob([0, 0, radii[2]], radii, paint, squareness=chance.uniform(3, 8), rows=32)
        elif shape < 0.6:
            flat = np.dstack(np.meshgrid(*[np.linspace(-1.2, 1.2, chance.integers(4, 24))] * 2))
            flat += chance.normal(0, 0.6 / len(flat), flat.shape)
            points = np.dstack([flat, chance.scale(0.05, 0.25) * stage.waves(flat, 1, 9)])
            with stage.at([0, 0, 0.9], tilt=chance.uniform(0, 1.4)):
                stage.sheet(points, paint, creased=len(flat) < 16)
        else:
            stage.blob([0, 0, radii[2]], radii, paint, lumps=chance.scale(0.05, 0.3), rows=40)
            for _ in chance.count(0, 5):
                centre = chance.normal(0, 0.55, 3) * radii + [0, 0, radii[2]]
                stage.blob(
                    centre, 0.33 * np.exp(chance.normal(0, 0.5, 3)), paint, lumps=0.1, rows=16
                )
