"""Key frames, whose model passes are averaged along the optical flow, and those between."""

import math
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import cv2
import numpy as np
import scipy  # which loads each of its slow parts only when that is used

from heatlight.decompose import reflectance
from heatlight.decompose.default.finish import confidence_of, full_size_layers
from heatlight.decompose.default.grid import grid_size, working_grid
from heatlight.decompose.default.trained import Runner, embedding_of, predict, run_exported
from heatlight.decompose.filters import blur, filled, grow, resized
from heatlight.decompose.inputs import prepare_photograph
from heatlight.decompose.video.motion import Match, View, carriable, relit_shading
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Pixels, size_of
from heatlight.model.pair import AlignedPair

_KEY_INTERVALS = (12, 24)  # frames: while there is much to learn, and once all is known and still
_KNOWN_SHARE, _LEAST_MOVING = 0.75, 0.003  # of a frame: that its key frame shows, and that moves
_LEAST_LIKENESS = 0.65  # a frame less like its key frame must become one
_CUT_LIKENESS = 0.45
_FIRST_ZOOM = 0.7  # of the model's grid: as in `ddip`, a small pass gives the next one a start
_MOST_WEIGHT = 10.0  # of the passes that a pixel remembers, so that an early mistake fades
_UNSEEN_WEIGHT = 0.05  # of a pass, where it had no thermal image
_SEAM_PX = 5  # over which what is remembered fades into what is new
_SETTLED_WEIGHT = 2.0  # over that of any one pass
_OTHER_HEAT = (0.2, 0.35)  # of a range of about 2: where the brightness changed too, and elsewhere
_NEW_SHADOW = 0.25  # of log shading
_COOLING_FRAMES = 300  # in about so many, the ground under a new shadow cools
_LEAST_LOST = 0.001  # of a frame: less is not worth looking up by its colour
_BINS, _BIN_WIDTH = 28, 0.25  # for each channel's logarithm, up from the floor
_SCALE_LIMITS, _SCALE_EASING = (0.4, 10.0), 1 / 1500  # of log albedo a frame: see `_eased`
_UNSET = np.empty(0, np.float32)


class _Pass(NamedTuple):
    zoom: float  # of the model's grid
    weight: float  # for what that grid resolves
    detail_weight: float  # for what is finer


# Key frames take these in turn, every other one mirrored. As in `ddip`, all decide the large
# shapes, and the finest pass decides thin shadows.
_PASSES = (_Pass(2.0, 1.0, 10.0), _Pass(1.0, 1.5, 0.5), _Pass(1.0, 1.5, 0.5))


class Key(NamedTuple):
    """All that later frames need of a key frame. Layers are natural logarithms of RGB."""

    view: View
    shading: FloatImage  # at full size, and on the clip's scale
    carried: FloatImage  # see `carriable`
    # These are on the view's grid.
    thermal: FloatImage  # about -1 to 1; NaN where unseen
    confidence: FloatImage
    weight: FloatImage  # of the passes that lie behind each pixel
    darkened: FloatImage  # the depth of a new shadow that the thermal image does not show yet
    colours: FloatImage  # see `_shading_by_colour`
    full_light: float  # the shading of a sunlit surface on the first frame, and after every cut
    number: int  # since then
    is_trusted: bool  # its thermal image is usable


class Layers(NamedTuple):
    visible: FloatImage
    albedo: FloatImage  # linear RGB, from 0 to 1
    shading: FloatImage  # times the albedo, it is the photograph
    confidence: FloatImage  # on the view's grid
    thermal: FloatImage  # likewise, as the key frames saw it


def frames_allowed(key: Key, match: Match) -> int:
    """How far the next key frame may lie from this one, given the newest frame's match with it."""
    if match.likeness < _LEAST_LIKENESS:
        return 0
    # Only a key frame's thermal image tells a grey walker from a shadow, so either needs more.
    is_changed = (grey(np.abs(match.change)) > _NEW_SHADOW) & (match.in_view > 0.99)
    is_still = cv2.erode(is_changed.view(np.uint8), np.ones((5, 5))).mean() < _LEAST_MOVING
    is_known = key.is_trusted and key.number >= len(_PASSES) and match.same.mean() > _KNOWN_SHARE
    return _KEY_INTERVALS[bool(is_known and is_still)]


def next_key(
    last: Key | None,
    pair: AlignedPair,
    view: View,
    match: Match | None,
    frames: int,
    *,
    is_trusted: bool = True,
    white: float | None = None,
    encoder: bool = False,
    run: Runner = run_exported,
) -> Key:
    """`match` is with the last key frame, which was so many `frames` ago.

    `white` is the brightest that the clip gets, if known. A pair that is not trusted counts only
    where nothing better is remembered.
    """
    is_afresh = not (last and match and match.likeness > _CUT_LIKENESS)
    number = last.number + 1 if last and not is_afresh else 0
    chosen, photograph = _PASSES[number % len(_PASSES)], prepare_photograph(pair)
    grid, is_outlier = working_grid(pair, photograph.inpainted, chosen.zoom)
    previous, embedding, is_mirrored = None, None, number % 2 == 1
    # A later fine pass is for thin shadows, which the encoder's patches are too large to help with.
    if is_afresh or (encoder and chosen.zoom == 1):
        small = grid.resized(grid_size(size_of(grid.valid), _FIRST_ZOOM))
        embedding = embedding_of(grid.visible, run) if encoder else None
        previous = predict(small, mirrored=not is_mirrored, run=run).shading[0]
    estimate = predict(grid, previous, embedding, mirrored=is_mirrored, run=run)
    albedo, shading = full_size_layers(photograph, estimate, run)
    thermal, confidence, seen = (
        resized(image.astype(np.float32), size_of(view.texture))
        for image in (estimate.thermal[0], confidence_of(estimate, is_outlier), grid.valid)
    )
    thermal, seen = np.where(seen > 0.99, thermal, np.float32("nan")), seen * is_trusted
    if last:
        full_light = last.full_light
    else:
        gain = reflectance.relative_gain(albedo, resized(confidence * seen, size_of(albedo)))
        full_light = -math.log(min(gain, reflectance.WHITEST_ALBEDO / white) if white else gain)
    key = Key(
        view=view,
        shading=np.log(shading) + full_light,
        thermal=thermal,
        confidence=confidence * seen,
        weight=(chosen.weight + is_afresh * _PASSES[1].weight) * np.maximum(seen, _UNSEEN_WEIGHT),
        darkened=np.zeros_like(seen),
        carried=_UNSET,  # these two follow from the final shading
        colours=_UNSET,
        full_light=full_light,
        number=number,
        is_trusted=is_trusted,
    )
    log_grey = np.log(grey(photograph.measured) + view.floor)
    if last and match and not is_afresh:
        last = last._replace(darkened=last.darkened * math.exp(-frames / _COOLING_FRAMES))
        key = _eased(_remembering(key, log_grey, chosen, last, match), frames)
    return key._replace(carried=carriable(log_grey, key.shading), colours=_shading_by_colour(key))


class LiveLayers:
    """Layers with no delay, for aiming. A thread makes the next key frame meanwhile."""

    def __init__(self) -> None:
        self._key: Key | None = None
        self._coming: Future[Key] | None = None
        self._since_key, self._pool = 0, ThreadPoolExecutor(1)

    def of(self, pair: AlignedPair) -> Layers:
        if self._coming and self._coming.done():
            coming, self._coming = self._coming, None
            self._key = coming.result()
        view, key = View.of(pair.visible), self._key
        is_same_size = key and key.shading.shape == pair.visible.shape
        match = Match.of(view, key.view) if key and is_same_size else None
        self._since_key += 1
        if not (key and match and (allowed := frames_allowed(key, match))):
            last = key if match and match.likeness > _CUT_LIKENESS else None  # a cut sets the scale
            self._key = next_key(last, pair, view, match, self._since_key, white=1.0)
            self._coming, self._since_key = None, 0
            return layers_of(pair.visible, self._key)
        if self._since_key >= allowed and not self._coming:
            self._coming = self._pool.submit(next_key, key, pair, view, match, self._since_key)
            self._since_key = 0
        return layers_from(pair.visible, view, [(key, match, 1.0)])


def layers_from(
    visible: FloatImage, view: View, keys: Sequence[tuple[Key, Match, float]]
) -> Layers:
    """Any frame's layers, from one or two key frames, each with its match and its nearness.

    Each pixel follows the key frame that shows it better, as one before or behind a walker does.
    One of them may lie across a cut.
    """
    keys = [each for each in keys if each[1].likeness > _CUT_LIKENESS]
    colours = np.add.reduce([nearness * key.colours for key, _, nearness in keys])
    bins = _colour_bins(view)
    # A plain walker can look like a shadow, but on key frames most of its colour was new.
    is_new = np.clip(3 * colours[:, 4] / colours[:, 5] - 1, 0, 1).take(bins)
    weights, lost = [], np.ones(view.texture.shape, np.float32)
    for _, match, nearness in keys:
        change, other = grey(np.abs(match.change)), 1 - match.same
        lost *= np.maximum(other, is_new) * np.minimum(grow(change, 1) / _NEW_SHADOW, 1)
        unlike = cv2.blur(change, (5, 5)) + 0.3 * other + 0.03
        weights.append(nearness / (unlike * unlike * unlike))

    def blended(carried: Iterable[list[FloatImage]]) -> list[FloatImage]:
        first, *others = carried
        if not others:
            return first
        share = resized(weights[0] / sum(weights), size_of(first[0]))
        return [cv2.blendLinear(*x, share, 1 - share) for x in zip(first, *others, strict=True)]

    (carried,) = blended(match.warped(key.carried) for key, match, _ in keys)
    confidence, thermal, light = blended(
        [*match.warped(key.confidence, key.thermal), match.light] for key, match, _ in keys
    )
    shading = relit_shading(np.log(grey(visible) + view.floor), carried, light)
    if lost.mean() > _LEAST_LOST:
        guess = (colours[:, :3] / colours[:, 3:4] + math.log(view.floor)).take(bins, axis=0)
        guess, lost = (resized(image, size_of(visible)) for image in (guess, lost))
        shading = cv2.blendLinear(guess, shading, lost, 1 - lost)
    return _layers(visible, shading, confidence, thermal)


def layers_of(visible: FloatImage, key: Key) -> Layers:
    """A key frame's own."""
    return _layers(visible, key.shading, key.confidence, key.thermal)


def _layers(visible: FloatImage, log_shading: FloatImage, *coarse: FloatImage) -> Layers:
    shading = np.exp(log_shading)
    return Layers(visible, *reflectance.capped(visible / shading, shading), *coarse)


def _remembering(new: Key, log_grey: FloatImage, chosen: _Pass, last: Key, match: Match) -> Key:
    """The new pass, averaged with what the last key frame knew of the same surfaces."""
    thermal, confidence, weight, darkened = match.warped(
        last.thermal, last.confidence, last.weight, last.darkened
    )
    relit = grey(match.change)
    is_relit = np.abs(relit) > _NEW_SHADOW
    # Ground that a quick walker has left may pass for that walker in shadow.
    is_other = is_relit & (weight < _SETTLED_WEIGHT)
    if new.is_trusted and last.is_trusted:
        is_other |= _heat_change(new.thermal, thermal) > np.where(is_relit, *_OTHER_HEAT)
    match = match._replace(same=match.same * (grow(is_other.view(np.uint8), 1) == 0))
    (carried,) = match.warped(last.carried, interpolation=cv2.INTER_CUBIC)
    difference = relit_shading(log_grey, carried, match.light) - new.shading
    darkened = darkened - relit
    # Where more light comes than was ever seen, a shadow had been taken for albedo.
    is_known = (match.same > 0.5) & (grow(-darkened, 1) < _NEW_SHADOW)
    darkened, weight = darkened * is_known, weight * is_known
    # The model would take a shadow that is not cold yet for albedo.
    added = new.weight * np.exp(-np.square(grow(darkened, 2).clip(0, 1) / _NEW_SHADOW))
    around = blur(weight, _SEAM_PX)
    kept = around / (around + added)
    detail_kept = weight / (weight + added * (chosen.detail_weight / chosen.weight))
    # The model's shading is 1 in full light, so all of it moves as the view or the exposure does.
    shapes = resized(difference, size_of(weight))
    is_counted = is_known[::4, ::4] | ~is_known[::4, ::4].any()
    offset = np.median(shapes[::4, ::4][is_counted], axis=0)
    change = offset + kept[..., None] * filled(shapes - offset, is_known)
    detail = difference - resized(shapes, size_of(log_grey))
    detail *= cv2.merge([resized(detail_kept, size_of(log_grey))] * 3)
    return new._replace(
        shading=new.shading + resized(change, size_of(log_grey)) + detail,
        thermal=np.where(np.isnan(new.thermal).all(), thermal, new.thermal),
        confidence=new.confidence + kept * is_known * (confidence - new.confidence),
        weight=np.minimum(weight + added, _MOST_WEIGHT),
        darkened=darkened,
    )


def _shading_by_colour(key: Key) -> FloatImage:
    """(bins, 6): each colour's weighted shading and weight, and its new pixels and all of them.

    The newest surfaces weigh most. The flow loses a quick walker, who is new on every key frame,
    but has the same colours between.
    """
    weight, bins = (1 / np.maximum(key.weight, 1) ** 4).ravel(), _colour_bins(key.view).ravel()
    shading = resized(key.shading, size_of(key.weight)).reshape(-1, 3) - math.log(key.view.floor)
    columns = (*shading.T * weight, weight, key.weight.ravel() < _SETTLED_WEIGHT, None)
    sums = np.stack([np.bincount(bins, x, _BINS**3) for x in columns], 1, dtype="f")
    smooth = scipy.ndimage.gaussian_filter(sums.reshape(*[_BINS] * 3, -1), (0.6, 0.6, 0.6, 0))
    return smooth.reshape(sums.shape) + 1e-4 * sums.mean(axis=0)


def _colour_bins(view: View) -> Pixels:
    steps = (view.photograph - math.log(view.floor)) / _BIN_WIDTH
    red, green, blue = cv2.split(np.clip(steps, 0, _BINS - 1).astype(np.int32))
    return (red * _BINS + green) * _BINS + blue


def _heat_change(now: FloatImage, before: FloatImage) -> FloatImage:
    """A new surface is at once warmer or colder. Levels are matched first, for automatic gain."""
    both = np.isfinite(now + before)
    if not both.any():
        return np.zeros_like(now)
    knots = (np.percentile(x[both][::5], [2, 15, 50, 85, 98]) for x in (before, now))
    slope, level = np.linalg.lstsq(np.vander(next(knots), 2), next(knots), rcond=None)[0]
    change = np.nan_to_num(np.abs(now - slope * before - level)).astype(np.float32)
    return grow(cv2.medianBlur(change, 5), 1)


def _eased(key: Key, frames: int) -> Key:
    """Over minutes the scale can wander. It is eased back before all is white or black."""
    albedo = np.exp(key.view.photograph - resized(key.shading, size_of(key.weight)))
    gain = reflectance.relative_gain(albedo[::4, ::4], key.confidence[::4, ::4])
    easing = frames * _SCALE_EASING * np.sign(np.clip(gain, *_SCALE_LIMITS) - gain)
    return key._replace(shading=key.shading + np.float32(easing))
