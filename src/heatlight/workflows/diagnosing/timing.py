"""Measuring time: frame rates, lost frames, clocks, the shutter, and the delay between cameras."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize_scalar
from scipy.stats import theilslopes

from heatlight.errors import CameraTimeoutError
from heatlight.imaging.colour import grey
from heatlight.model.arrays import FloatImage, Points
from heatlight.model.frame import Band, Frame, host_now_ns
from heatlight.rigs.thermal_stream import SHORTEST_FREEZE_S, ThermalStream
from heatlight.rigs.thumbnails import whole_blocks
from heatlight.workflows.diagnosing.checks import Checks, Figures, NotMeasuredError

_FEWEST_FRAMES = 9
_LEAST_CLOCK_SPAN_S = 5.0  # a driver's own estimate of the drift needs three seconds
_CLOCK_SAMPLES = 200
_LOSS_SHARES = (0.005, 0.2)  # a warning, a problem
_RATE_TOLERANCE = 0.05
_CREEP_MS = 5.0
_POOR_CLOCK_PPM = 500.0

LONGEST_DELAY_S = 0.3
_SEARCH_STEP_S = 0.004
_BLOCKS_ACROSS = 64
_NOISE_SIGMAS = 5.0
_LEAST_SWING = 0.03  # the position's standard deviation, as a share of the picture's width
_FEWEST_SAMPLES = 24
_WORST_MISFIT = 0.3
_RIVAL_MARGIN = 1.3
_PARTS = 4
_NEGLIGIBLE_MS = 3.0
_Indices = NDArray[np.signedinteger[Any]]


class Arrival(NamedTuple):
    """A frame without its pixels."""

    frame_id: int | None
    host_time_ns: int
    device_time_ns: int | None
    arrived_ns: int


def stream_timing(
    checks: Checks, band: Band, arrivals: list[Arrival], stated_hz: float | None
) -> Figures:
    """From every frame of one camera for some seconds. The rate includes the frames lost."""
    if len(arrivals) < _FEWEST_FRAMES:
        raise CameraTimeoutError(
            f"Only {len(arrivals)} frames came. Run `heatlight doctor`, or test for longer."
        )
    steps_s = np.diff([each.host_time_ns for each in arrivals]) / 1e9
    usual_s = float(np.median(steps_s))
    ids = [each.frame_id for each in arrivals if each.frame_id is not None]
    # With no counter, count periods. A late frame lengthens one gap and shortens the next.
    periods = np.diff(ids) if len(ids) == len(arrivals) else np.round(steps_s / usual_s)
    paused = (steps_s > max(SHORTEST_FREEZE_S, 4.5 * usual_s)) & (band == "thermal")
    taken = int(periods[~paused].sum())
    rate_hz, pauses_s = taken / float(steps_s[~paused].sum()), steps_s[paused].tolist()
    found = f"{rate_hz:.2f} Hz" + (f"; the camera states {stated_hz:.4g} Hz." if stated_hz else ".")
    is_off = stated_hz and abs(rate_hz / stated_hz - 1) > _RATE_TOLERANCE
    checks.add(f"{band} rate", found, wrong_rate=is_off)

    lost = max(taken - int(np.count_nonzero(~paused)), 0)
    share = lost / (len(arrivals) + lost)
    found = f"{lost} of {len(arrivals) + lost} frames were lost ({share:.1%})."
    checks.add(f"{band} frames", found, frame_loss=share > _LOSS_SHARES[0])
    if share > _LOSS_SHARES[1]:
        checks[-1] = replace(checks[-1], status="problem")
    if pauses_s:
        found = f"It paused unasked {len(pauses_s)} times, for up to {max(pauses_s):.2f} s."
        checks.add(f"{band} pauses", found, pauses=True)

    # Load only ever makes a frame later, so the least lag is the stamps' own.
    lags_ms = np.array([each.arrived_ns - each.host_time_ns for each in arrivals]) / 1e6
    first, _, last = np.array_split(lags_ms, 3)
    creep_ms = float(last.min() - first.min())
    drift_ppm = _clock_drift_ppm(arrivals) if steps_s.sum() > _LEAST_CLOCK_SPAN_S else None
    found = f"Its timestamps moved by {creep_ms:+.1f} ms against the frames' arrival."
    if drift_ppm is not None:
        found += f" Its clock runs {abs(drift_ppm):.0f} ppm {'fast' if drift_ppm > 0 else 'slow'}."
    drifts = abs(creep_ms) > _CREEP_MS or abs(drift_ppm or 0) > _POOR_CLOCK_PPM
    checks.add(f"{band} clock", found, clock_drift=drifts)
    return {
        "rate_hz": rate_hz,
        "stated_rate_hz": stated_hz,
        "frames": len(arrivals),
        "lost_frames": lost,
        "pauses_s": pauses_s,
        "clock_drift_ppm": drift_ppm,
        "stamp_creep_ms": creep_ms,
    }


def shutter_freeze(checks: Checks, thermal: ThermalStream) -> Figures:
    if not thermal.commandable:
        raise NotMeasuredError("This camera's shutter cannot be commanded.")
    frames = thermal.frames()
    times_ns = [next(frames).host_time_ns]
    thermal.call(thermal.run_shutter)
    # A while longer, in case the picture is still frozen when the camera says it is done.
    until_ns = host_now_ns() + 0.5e9
    while times_ns[-1] < until_ns:
        times_ns.append(next(frames).host_time_ns)
    seconds = float(np.diff(times_ns).max()) / 1e9
    checks.add("shutter freeze", f"It freezes the picture for {seconds:.2f} s.")
    return {"seconds": seconds}


def _clock_drift_ppm(arrivals: list[Arrival]) -> float | None:
    later = arrivals[len(arrivals) // 2 :]
    sampled = later[:: 1 + len(later) // _CLOCK_SAMPLES]
    pairs_ns = [(a.host_time_ns, a.device_time_ns) for a in sampled if a.device_time_ns is not None]
    if len(pairs_ns) < len(sampled):
        return None
    host_ns, device_ns = (np.array(pairs_ns) - pairs_ns[0]).T
    return float(theilslopes(device_ns - host_ns, host_ns)[0]) * 1e6


@dataclass(slots=True)
class Film:
    """One camera's frames, shrunk as they come."""

    band: Band
    times_ns: list[int] = field(default_factory=list)
    pictures: list[FloatImage] = field(default_factory=list)

    def add(self, frame: Frame) -> None:
        pixels, size = whole_blocks(frame.pixels_dn, frame.pixels_dn.shape[1] / _BLOCKS_ACROSS)
        shrunk = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        self.pictures.append(grey(shrunk))
        self.times_ns.append(frame.host_time_ns)


def delay_between(checks: Checks, visible: Film, thermal: Film) -> Figures:
    """The delay between the cameras' time stamps, from a hand that waves in front of both.

    Each camera gives the hand's position along its swing. The delay is the shift in time at which
    one position is most nearly a function of the other. That needs no calibration: a mirror, a
    lens, parallax and a patchy background all change the function, and none the shift.
    """
    origin_ns = min((*visible.times_ns, *thermal.times_ns), default=0)
    tracks = [_track(film, origin_ns) for film in (visible, thermal)]
    # The faster camera is the one to interpolate.
    thermal_is_faster = len(tracks[1][0]) > len(tracks[0][0])
    shift_s, error_s = _best_shift_s(*(tracks[::-1] if thermal_is_faster else tracks))
    late_ms, error_ms = (-1e3 if thermal_is_faster else 1e3) * shift_s, 1e3 * error_s
    found = (
        f"The thermal camera stamps an event {abs(late_ms):.1f} ± {error_ms:.1f} ms "
        f"{'later' if late_ms > 0 else 'earlier'} than the visible one."
    )
    if is_rough := error_ms > _NEGLIGIBLE_MS:
        found += " Wave faster for a better figure."
    is_late = abs(late_ms) > max(_NEGLIGIBLE_MS, 3 * error_ms)
    checks.add("delay", found, delay=is_late, not_measured=is_rough)
    return {"thermal_late_ms": late_ms, "uncertainty_ms": error_ms}


def _track(film: Film, origin_ns: int) -> tuple[Points, Points]:
    """Times in seconds, and the position along the swing in standard deviations."""
    no_hand = NotMeasuredError(
        f"The {film.band} camera saw no hand wave. Keep it in view, against a still background."
    )
    if len(film.pictures) < _FEWEST_SAMPLES:
        raise no_hand
    pictures = np.stack(film.pictures)
    background = np.maximum(np.median(pictures, axis=0), 1)
    # A gain for each frame takes out flicker, a webcam's exposure and a thermal camera's drift.
    gains = np.median(pictures / background, axis=(1, 2), keepdims=True)
    change = np.abs(pictures / np.maximum(gains, 1e-6) - background)
    # Saturating weights find the hand's outline, whatever stands behind it.
    floor = max(_NOISE_SIGMAS * 1.48 * np.median(change), 0.1 * np.percentile(change, 99.5), 1e-6)
    weights = np.clip(change / floor - 1, 0, 1)
    area = weights.sum(axis=(1, 2))
    seen = area > max(0.3 * np.percentile(area, 75), 4)
    if np.count_nonzero(seen) < _FEWEST_SAMPLES:
        raise no_hand
    grid = np.indices(background.shape) / background.shape[1]
    centres = np.einsum("nyx,cyx->nc", weights[seen], grid) / area[seen, None]
    centres -= centres.mean(axis=0)
    along = centres @ np.linalg.svd(centres, full_matrices=False)[2][0]
    if along.std() < _LEAST_SWING:
        raise no_hand
    return (np.array(film.times_ns)[seen] - origin_ns) / 1e9, along / along.std()


def _best_shift_s(fast: tuple[Points, Points], slow: tuple[Points, Points]) -> tuple[float, float]:
    """The shift at which the fast track best predicts the slow one, and its standard error."""
    (times_s, positions), curve = slow, CubicSpline(*fast)
    gaps_s = np.diff(fast[0], prepend=-np.inf, append=np.inf)
    is_bridged = gaps_s < 2.5 * np.median(gaps_s[1:-1])

    def covered(shift_s: float, samples: _Indices) -> _Indices:
        """Those at which the fast camera saw the hand just before and just after."""
        return samples[is_bridged[np.searchsorted(fast[0], times_s[samples] - shift_s)]]

    def misfit(shift_s: float, samples: _Indices) -> float:
        if len(samples) < _FEWEST_SAMPLES // _PARTS:
            return np.inf
        design, wanted = np.vander(curve(times_s[samples] - shift_s), 4), positions[samples]
        errors = design @ np.linalg.lstsq(design, wanted, rcond=None)[0] - wanted
        return float(np.mean(np.sqrt(errors**2 + 0.02**2) - 0.02))  # a stray frame counts little

    def refined(shift_s: float, reach_s: float, samples: _Indices) -> float:
        if np.isinf(misfit(shift_s, samples := covered(shift_s, samples))):
            raise NotMeasuredError("The hand was out of one view for too long. Keep it in both.")
        bounds = (shift_s - reach_s, shift_s + reach_s)
        return float(minimize_scalar(misfit, bounds=bounds, args=(samples,)).x)

    every = np.arange(len(times_s))
    shifts_s = np.arange(-LONGEST_DELAY_S, LONGEST_DELAY_S, _SEARCH_STEP_S)
    misfits = np.array([misfit(each, covered(each, every)) for each in shifts_s])
    best = int(np.argmin(misfits))
    if misfits[best] > _WORST_MISFIT or best in (0, len(misfits) - 1):
        raise NotMeasuredError(
            f"The cameras did not see one movement within {LONGEST_DELAY_S:g} s of each other. "
            "Keep the hand in both views, and let nothing else move.",
            code="unrelated",
        )
    # A steady wave fits again half a swing later.
    if misfits[np.abs(shifts_s - shifts_s[best]) > 0.1].min() < _RIVAL_MARGIN * misfits[best]:
        raise NotMeasuredError("The wave was too slow or regular. Vary its speed.", code="regular")
    shift_s = refined(shifts_s[best], 3 * _SEARCH_STEP_S, every)
    parts_s = [refined(shift_s, 10 * _SEARCH_STEP_S, p) for p in np.array_split(every, _PARTS)]
    return shift_s, float(np.std(parts_s, ddof=1) / np.sqrt(_PARTS))
