"""Disparity between the two bands, from a cost volume of edge agreement and a smoothness prior.

OpenCV's stereo matchers compare intensities, which the two bands do not share. A dense warp can
make any two images agree, so a region is moved only if it passes the tests in `_tested`.
"""

from functools import partial

import cv2
import numpy as np

from heatlight.calibration.alignment.pictures import Overlap, gradients, improves
from heatlight.calibration.mapping import Indices
from heatlight.calibration.upsample import fill_nearest
from heatlight.imaging.agreement import LEVEL_FLOOR, strength, z_score
from heatlight.model.arrays import FloatImage, Mask, Points, size_of

_CELLS_PX = 4, 2  # that share one label: to find the surfaces, and then their outlines
# The prior, in units of one pixel's agreement: a step of one disparity, and any larger jump.
_STEP_COST, _JUMP_COST, _JUMP_COST_AT_EDGE = 2.0, 7.0, 1.0
# With these, a textureless region stays put, and a repeating pattern takes its nearest match.
_MOVING_COST, _COST_PER_PX = 0.02, 0.0002
_SLOPE_COST = 0.05  # of a step in the ground's disparity from one row to the next
_NEAR_PX, _MATCHED_COST, _CHANCE = 2, 2.0, 0.15
_CALIBRATED_TRUST = 2.5  # such a rig is known to have parallax, and which way
_SWEEPS = 3
_ADJACENT_LABELS, _RULED_OUT = np.ones((3, 1), np.uint8), 1e3
_TILE_PX = 12
_LEAST_SIDE_PX = 12
# What a region's gain in agreement must reach: a z-score over tiles; a share of the region's
# agreement; and a strength, which is z-score times agreement.
_LEAST_Z, _LEAST_SHARE, _LEAST_STRENGTH = 2.0, 0.5, 0.8
_MOST_PEAK = 0.25  # of that gain: a region with a sharper match where it was is a repeating pattern
# One region must be highly significant, and lie farther off than spreading heat can put an edge.
_SIGNIFICANT_Z, _SIGNIFICANT_PX = 5.0, 3.0
# Of the gain on edges that no shadow can have made, over all regions.
_LEAST_ALBEDO_Z, _LEAST_OPPOSITE_SHARE = 2.5, 0.2
_LEAST_TINT = 0.2  # the step in green, less that in grey, over that in grey
# Of the whole view. The warp brings unrelated scenes to an agreement of 0.1 to 0.3, so some of the
# view must agree without it, unless the rig is calibrated and the result is clearly better.
_LEAST_STRENGTH_BEFORE, _CLEAR_AGREEMENT, _LEAST_GAIN = 0.45, 0.35, 0.07


def find_direction(view: Overlap, reach: float) -> FloatImage:
    """The unit vector along which most tiles agree better than they do in place."""
    scores, shifts = view.tile_correlation(reach)
    for _ in range(2):  # over neighbouring tiles: down, and then across
        lines = scores.reshape(len(scores), -1)
        lines = cv2.GaussianBlur(lines, (1, 9), 1, borderType=cv2.BORDER_REFLECT)
        scores = lines.reshape(scores.shape).swapaxes(0, 1)
    middle, angles = len(shifts) // 2, np.radians(np.arange(0, 180, 3))
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    x, y = np.rint(middle + directions.T[..., None] * np.arange(-middle, middle + 1)).astype(int)
    best = scores[:, :, y, x].max(axis=3)
    gains = np.maximum(best - np.maximum(scores[:, :, middle, middle, None], 0), 0)
    totals = np.pad((best * gains).sum(axis=(0, 1)), 4, "wrap")
    smooth = np.convolve(totals, cv2.getGaussianKernel(9, 1).ravel(), "valid")
    return directions[smooth.argmax()].astype(np.float32)


def find_disparity(
    view: Overlap, step: FloatImage, range_px: Points, *, is_known: bool
) -> tuple[FloatImage, FloatImage] | None:
    """`step`, refined unless it is known, and the disparity in its units. None if nothing moves."""
    before = view.tiles(0)
    is_pair = strength(before) > _LEAST_STRENGTH_BEFORE
    if not (is_pair or is_known):
        return None
    labels = np.arange(int(range_px[0]) - 1, int(range_px[1]) + 2, dtype=np.float32)
    trust = _CALIBRATED_TRUST if is_known else 1.0
    disparity = _match(view, step, labels, trust, _CELLS_PX[0])
    if not disparity.any():
        return None
    if not is_known:
        weight = disparity[..., None] / np.abs(disparity).max()
        flow = view.fit((weight * [-step[1], step[0]])[None], disparity[..., None] * step)
        step = (flow * weight).sum(axis=(0, 1)) / (disparity[..., None] * weight).sum()
    # Outlines come out better among only the disparities that passed, and in smaller cells.
    labels = labels[(labels >= disparity.min() - 1) & (labels <= disparity.max() + 1)]
    disparity = _match(view, step, labels, trust, _CELLS_PX[1])
    tiles = view.tiles(disparity[..., None] * step)
    is_pair = is_pair or tiles.sum() > _CLEAR_AGREEMENT
    if not (is_pair and improves(tiles, before, _LEAST_GAIN / trust)):
        return None
    return step, _subpixel(view, step, disparity)


def _match(
    view: Overlap, step: FloatImage, labels: FloatImage, trust: float, cell_px: int
) -> FloatImage:
    """Each pixel's disparity, in whole steps."""
    step = np.broadcast_to(step, view.xy.shape).astype(np.float32, order="C")
    scale = 1 / cell_px
    cells = partial(cv2.resize, dsize=None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    # Where the images already match sharply, another match must be that much better. Otherwise a
    # row of tiles could slide by one tile. The erosion spares a near thing's outline.
    peak = view.score(0) - (view.score(_NEAR_PX * step) + view.score(-_NEAR_PX * step)) / 2
    around = cv2.erode(cv2.GaussianBlur(peak, (0, 0), 4), np.ones((9, 9), np.uint8))
    matched = _MATCHED_COST * np.maximum(cells(around) - _CHANCE, 0)

    def cost_of(disparity: FloatImage) -> tuple[FloatImage, FloatImage]:
        """Of each cell and of each row, for one disparity a row."""
        prior = np.float32(_MOVING_COST) * (disparity != 0) + _COST_PER_PX * abs(disparity)
        cost = prior[:, None] - view.score(disparity[:, None, None] * step)
        is_far = cv2.resize(abs(disparity), (1, len(matched))) > _NEAR_PX
        return cells(cost) + is_far * matched, cost.mean(axis=1)

    flat = np.repeat(labels[:, None], len(step), axis=1)
    costs, rows = zip(*map(cost_of, flat), strict=True)
    # The ground is too steep for the prior, so it is one more label, with a disparity for each row.
    ground = labels[_ground_profile(np.transpose(rows))]
    best = _minimise(trust * cell_px * np.array([*costs, cost_of(ground)[0]]), cells(view.colour))
    index = cv2.resize(best.astype(np.uint8), size_of(step), interpolation=cv2.INTER_NEAREST_EXACT)
    index = cv2.medianBlur(index, 2 * cell_px - 1)
    disparity = np.take_along_axis(np.vstack([flat, ground]).T, index, axis=1)
    return _tested(view, step, disparity, peak, trust**0.5)


def _ground_profile(cost: FloatImage) -> Indices:
    """The cheapest path through (rows, labels) that only climbs, or only falls, by single steps."""
    paths = []
    for way in (1, -1):
        total = cost[:, ::way].copy()
        climbs = np.zeros(total.shape, bool)
        for row in range(1, len(total)):
            climbed = np.append(np.float64(np.inf), total[row - 1, :-1] + _SLOPE_COST)
            climbs[row] = climbed < total[row - 1]
            total[row] += np.minimum(climbed, total[row - 1])
        path = [int(total[-1].argmin())]
        for climb in climbs[:0:-1]:
            path.append(path[-1] - int(climb[path[-1]]))
        paths.append((total[-1].min(), np.arange(cost.shape[1])[::way][path[::-1]]))
    return min(paths, key=lambda each: each[0])[1]


def _tested(
    view: Overlap, step: FloatImage, disparity: FloatImage, peak: FloatImage, trust: float
) -> FloatImage:
    """The disparity, less the regions whose gain may be chance, or a shadow that has moved.

    `peak` is how sharply each pixel matches with no move, and `trust` lowers the limits.
    """
    if np.abs(disparity).max() <= 1:
        return 0 * disparity
    flow = disparity[..., None] * step
    after, before = view.score(flow), view.score(0)
    gain, (opposite, tinted) = after - before, albedo_gains(view, flow)
    rows, columns = np.indices(disparity.shape) // _TILE_PX
    tiles = rows * disparity.shape[1] + columns

    def z_in(values: FloatImage, region: Mask) -> float:
        return z_score(np.bincount(tiles[region], values[region]).astype(float))

    regions, kept, is_significant = _regions(disparity), disparity == 0, False
    for number in np.unique(regions[np.abs(disparity) > 1]):
        region = (regions == number) & (np.abs(disparity) > 1)
        size_px = np.abs(disparity[region]).mean()
        # The farther a small patch may move, the likelier it is to match by chance.
        if np.sqrt(region.sum()) < _LEAST_SIDE_PX + size_px:
            continue
        z, agreement, gained = z_in(gain, region), after[region].mean(), gain[region].mean()
        if (
            z > _LEAST_Z
            and trust * gained > _LEAST_SHARE * agreement
            and trust * z * agreement > _LEAST_STRENGTH
            and peak[region].mean() < _MOST_PEAK * gained
            and (opposite + tinted)[region].sum() > 0
        ):
            kept |= regions == number
            is_significant |= trust * z > _SIGNIFICANT_Z and trust * size_px > _SIGNIFICANT_PX
    moved = kept & (regions > 0)
    # Any search gains a little on opposite edges, since it can choose which edges those are.
    has_opposite = trust * opposite[moved].sum() > _LEAST_OPPOSITE_SHARE * gain[moved].sum()
    albedo_z = max(z_in(tinted, moved), has_opposite * z_in(opposite, moved))
    if not is_significant or trust * albedo_z < _LEAST_ALBEDO_Z:
        return 0 * disparity
    # A rejected region returns to zero disparity, but a speck takes its surroundings'.
    is_speck = np.bincount(regions.ravel())[regions] < _LEAST_SIDE_PX**2
    return fill_nearest(disparity * kept, kept | ~is_speck)


def albedo_gains(view: Overlap, flow: FloatImage) -> tuple[FloatImage, FloatImage]:
    """Each pixel's gain in agreement on the two kinds of edge that no shadow makes.

    In the first kind, the darker side is the hotter. The second changes between green and magenta,
    where a shadow in daylight changes only between blue and yellow.
    """
    colour, thermal = gradients(view.colour, 1.2), gradients(view.thermal, 1.2)[:, 0]
    # The floor under the logarithm flattens dark channels, which would tint a shadow's edge.
    slope = 1 - LEVEL_FLOOR * np.exp(-cv2.GaussianBlur(view.colour, (0, 0), 1.2))
    colour /= cv2.split(np.maximum(slope, 0.1))
    light = colour.mean(axis=1)
    light_size, tint_size = (np.linalg.norm(g, axis=0) for g in (light, colour[:, 1] - light))
    is_edge = light_size + tint_size > light_size.mean() / 2
    after, before = is_edge * view.score(flow), is_edge * view.score(0)
    moved = np.array([view.warp(along, flow) for along in thermal])
    is_opposite = [(light * each).sum(axis=0) < 0 for each in (moved, thermal)]
    is_tinted = tint_size > _LEAST_TINT * light_size
    return after * is_opposite[0] - before * is_opposite[1], (after - before) * is_tinted


def _regions(disparity: FloatImage) -> Indices:
    """Numbers for the moved surfaces, which end where disparity jumps. 0 is what has not moved."""
    joined = np.zeros(2 * np.array(disparity.shape) - 1, bool)
    joined[::2, ::2] = disparity != 0
    joined[1::2, ::2], joined[::2, 1::2] = (np.abs(np.diff(disparity, axis=a)) <= 1 for a in (0, 1))
    return cv2.connectedComponents(joined.view(np.uint8), connectivity=4)[1][::2, ::2]


def _subpixel(view: Overlap, step: FloatImage, whole: FloatImage) -> FloatImage:
    """Smooth the steps within each surface, and fit a parabola to the agreement around them."""
    disparity = cv2.bilateralFilter(whole, 15, 1.2, 5)
    scores = (view.score((disparity[..., None] + side) * step) for side in (-1, 0, 1))
    before, at, after = (cv2.GaussianBlur(each * (whole != 0), (0, 0), 16) for each in scores)
    fraction = (after - before) / (2 * np.maximum(2 * at - before - after, 0) + 0.02)
    return disparity + fraction.clip(-0.7, 0.7) * (whole != 0)


def _minimise(cost: FloatImage, guide: FloatImage) -> Indices:
    """The (H, W) labels of least (labels, H, W) cost plus prior.

    It is sequential tree-reweighted message passing (Kolmogorov, 2006). No two cells of an
    anti-diagonal are neighbours, so a whole one sends its messages at once.
    """
    count, height, width = cost.shape
    y, x = np.indices((height, width))
    belief = np.zeros((height + width - 1, count, height), np.float32)
    belief[x + y, :, y] = np.moveaxis(cost, 0, 2)
    jumps = [_jump_costs(guide, axis) for axis in (1, 0)]
    links = []  # two views of the beliefs, the cost of a jump between them, and both messages
    for diagonal, down in np.ndindex(len(belief) - 1, 2):
        top, end = max(0, diagonal - width + 2 - down), min(height - down, diagonal + 1)
        rows, first = np.arange(top, end), belief[diagonal, :, top:end]
        second = belief[diagonal + 1, :, top + down : end + down]
        sent = [np.zeros((1, 1), np.float32)] * 2
        links.append((first, second, jumps[down][rows, diagonal - rows], sent))

    def message(costs: FloatImage, jump: FloatImage) -> FloatImage:
        costs = costs - costs.min(axis=0)
        stepped = cv2.erode(costs, _ADJACENT_LABELS) + _STEP_COST
        return np.minimum(np.minimum(costs, stepped), jump)

    for way in (0, 1) * _SWEEPS:
        for *ends, jump, sent in links[::-1] if way else links:
            new = message(ends[way] / 2 - sent[1 - way], jump)
            ends[1 - way] += new - sent[way]
            sent[way] = new
    # Beliefs can tie, so each cell's choice is passed on as certain.
    for first, second, jump, sent in links:
        is_other = np.arange(count)[:, None] != first.argmin(axis=0)
        second += message(np.float32(_RULED_OUT) * is_other, jump) - sent[0]
    return belief.argmin(axis=1)[x + y, y]


def _jump_costs(guide: FloatImage, axis: int) -> FloatImage:
    """Between each cell and the next. An outline is likelier where the colour changes."""
    change = np.linalg.norm(np.diff(guide, axis=axis), axis=2)
    flatness = np.exp(-change / (2 * change.mean() + 1e-9))
    return _JUMP_COST_AT_EDGE + (_JUMP_COST - _JUMP_COST_AT_EDGE) * flatness
