"""Each measurement in words, with what to do about it."""

from collections.abc import Iterator

from heatlight.model.camera_info import CameraInfo
from heatlight.model.frame import Band
from heatlight.model.radiometry import LinearRadiometry
from heatlight.rigs.measuring.delay import Delay
from heatlight.rigs.measuring.response import ExposureLag, Linearity
from heatlight.rigs.measuring.timing import ShutterFreeze, StreamTiming
from heatlight.rigs.measuring.uniformity import Uniformity
from heatlight.workflows.diagnosing.checks import Check, Status, passed

_LOSS_SHARES = (0.005, 0.2)  # a warning, a problem
_RATE_TOLERANCE = 0.05
_CREEP_MS = 5.0
_POOR_CLOCK_PPM = 500.0
_GAMMA_TOLERANCE = 0.08
_WORST_ERROR = 0.03
_DELAY_MS = 3.0
_DEAD_SHOWN = 5
_REPORT_IT = "Please send us the report."


def of_timing(band: Band, _: str, timing: StreamTiming) -> Iterator[Check]:
    rate, stated = f"{timing.rate_hz:.2f} Hz", timing.stated_rate_hz
    if stated and abs(timing.rate_hz / stated - 1) > _RATE_TOLERANCE:
        cure = "Check frame_rate_hz in the rig file, and the link's bandwidth."
        message = f"{rate}, though the camera states {stated:.4g} Hz. {cure}"
        yield Check(f"{band} rate", "warning", "wrong_rate", message)
    else:
        yield passed(f"{band} rate", f"{rate}.")
    total = timing.frames + timing.lost_frames
    share = timing.lost_frames / total
    lost = f"{timing.lost_frames} of {total} frames were lost ({share:.1%})."
    if share > _LOSS_SHARES[0]:
        cure = "Give it a port of its own and a short cable, and close other programs."
        status: Status = "problem" if share > _LOSS_SHARES[1] else "warning"
        yield Check(f"{band} frames", status, "frame_loss", f"{lost} {cure}")
    else:
        yield passed(f"{band} frames", lost)
    if pauses_s := timing.pauses_s:
        message = (
            f"Unasked pauses, as for its shutter: {len(pauses_s)}, of up to {max(pauses_s):.2f} s."
        )
        yield Check(f"{band} pauses", "note", "pauses", message)
    yield _of_clock(f"{band} clock", timing)


def _of_clock(subject: str, timing: StreamTiming) -> Check:
    drift_ppm, creep_ms = timing.clock_drift_ppm, timing.stamp_creep_ms
    own = "It gives no times of its own, or the test was too short to use them."
    if drift_ppm is not None:
        own = f"Its own runs {abs(drift_ppm):.0f} ppm {'fast' if drift_ppm > 0 else 'slow'}."
    if abs(creep_ms) > _CREEP_MS or abs(drift_ppm or 0) > _POOR_CLOCK_PPM:
        message = (
            f"{own} The stamps moved by {creep_ms:+.1f} ms against the frames' arrival, so pairs "
            f"may be further apart than recorded. If the computer was idle: {_REPORT_IT.lower()}"
        )
        return Check(subject, "warning", "clock_drift", message)
    return passed(subject, f"{own} The stamps kept step to {abs(creep_ms):.1f} ms.")


def of_shutter(subject: str, freeze: ShutterFreeze) -> Iterator[Check]:
    yield passed(subject, f"It freezes the picture for {freeze.seconds:.2f} s.")


def of_exposure_lag(subject: str, lag: ExposureLag) -> Iterator[Check]:
    message = f"A change takes {lag.frames} frames ({lag.seconds * 1e3:.0f} ms)."
    if lag.stale_frames:
        message += (
            f" Up to {lag.stale_frames} frames claim the new exposure and have the old, so "
            f"brackets would be merged wrongly. {_REPORT_IT}"
        )
        yield Check(subject, "problem", "stale_exposure", message)
    else:
        yield passed(subject, message)


def of_linearity(subject: str, found: Linearity) -> Iterator[Check]:
    message = f"Gamma is {found.gamma:.2f}; the counts stray {found.worst_error:.1%} from a line."
    cure = "Switch off gamma, look-up tables and HDR modes, under [visible.nodes] in the rig file."
    if abs(found.gamma - 1) > _GAMMA_TOLERANCE:
        yield Check(subject, "problem", "gamma", f"{message} Albedos would be wrong. {cure}")
    elif found.worst_error > _WORST_ERROR:
        yield Check(
            subject, "warning", "not_linear", f"{message} If no lamp flickered: {cure.lower()}"
        )
    else:
        yield passed(subject, message)


def of_uniformity(camera: CameraInfo, subject: str, found: Uniformity) -> Iterator[Check]:
    scale, unit = 1.0, "counts"
    if isinstance(camera.radiometry, LinearRadiometry):
        scale, unit = 1e3 * camera.radiometry.kelvin_per_count, "mK"
    yield passed(
        f"{camera.band} noise",
        f"{scale * found.noise_dn:.1f} {unit} from frame to frame, and a fixed pattern of "
        f"{scale * found.fixed_pattern_dn:.1f} {unit}.",
    )
    if not found.dead_pixels:
        yield passed(subject, "None is dead.")
        return
    places = ", ".join(map(str, found.dead_xy[:_DEAD_SHOWN]))
    more = ", ..." if found.dead_pixels > _DEAD_SHOWN else ""
    message = (
        f"Dead pixels: {found.dead_pixels}, at (x, y) = {places}{more}. They show as specks in "
        "results. The maker's software can add them to the camera's own correction."
    )
    yield Check(subject, "warning", "dead_pixels", message)


def of_delay(subject: str, delay: Delay) -> Iterator[Check]:
    late_ms = delay.thermal_late_ms
    message = (
        f"The thermal camera stamps an event {abs(late_ms):.1f} ± {delay.uncertainty_ms:.1f} ms "
        f"{'later' if late_ms > 0 else 'earlier'} than the visible one."
    )
    if is_worth_correcting(delay):
        yield Check(subject, "warning", "delay", f"{message} Setting latency_ms corrects it.")
    elif delay.uncertainty_ms > _DELAY_MS:
        yield Check(subject, "note", "not_measured", f"{message} Wave faster for a better figure.")
    else:
        yield passed(subject, message)


def is_worth_correcting(delay: Delay) -> bool:
    return abs(delay.thermal_late_ms) > max(_DELAY_MS, 3 * delay.uncertainty_ms)
