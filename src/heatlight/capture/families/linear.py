"""Settings that make a colour camera's counts proportional to light, and the same each day."""

from heatlight.capture.families.features import Features
from heatlight.capture.families.gain import set_gain
from heatlight.capture.families.pixel_format import PixelFormat
from heatlight.model.arrays import Size

_AUTOMATICS = ("ExposureAuto", "GainAuto", "BalanceWhiteAuto", "BlackLevelAuto")
_GAMMA_SWITCHES = ("GammaEnable", "GammaEnabled")
_PROCESSING = (
    "ColorTransformationEnable",
    "ColorCorrectionMode",
    "ColorAdjustmentEnable",
    "SaturationEnable",
    "SaturationEnabled",
    "SharpeningEnable",
    "SharpnessEnabled",
    "HueEnabled",
    "BslColorSpace",
    "BslLightSourcePreset",
    "LightSourcePreset",
    "LightSourceSelector",
)
_FLIPS = ("ReverseX", "ReverseY")
_SIDES = (("Width", "OffsetX"), ("Height", "OffsetY"))
RECORDED = ("AdcBitDepth", "BlackLevel", "Gain", "GainRaw", "Gamma", "PixelColorFilter")


def frame_sensor(features: Features, size_px: Size | None) -> None:
    """The whole sensor, unflipped, or a centred crop that keeps the Bayer pattern."""
    for flip in _FLIPS:
        features.insist(flip, False)
    for scaling in ("Binning", "Decimation"):
        features.offer(f"{scaling}Horizontal", 1)
        features.offer(f"{scaling}Vertical", 1)
    for axis, (side, offset) in enumerate(_SIDES):
        features.offer(offset, 0)
        full_px = features.approach(side, features.number(f"Sensor{side}") or float("inf"))
        if size_px:
            features.set(side, size_px[axis])
            if full_px and (feature := features.describe(offset)):
                step = 2 * feature.step
                features.approach(offset, (full_px - size_px[axis]) // 2 // step * step)


def make_linear(features: Features, gain_db: float | None) -> None:
    """Turn off all that is automatic or bends the counts, and fix the gain at `gain_db`."""
    for automatic in _AUTOMATICS:
        features.insist(automatic, "Off")
    features.offer("ExposureMode", "Timed")
    for switch in (*_GAMMA_SWITCHES, "LUTEnable"):
        features.insist(switch, False)
    if not features.first(*_GAMMA_SWITCHES):
        features.insist("Gamma", 1.0)
    for step in _PROCESSING:
        features.offer(step, "Off")
    features.offer("BslColorSpaceMode", "RGB")  # a Basler dart's sRGB is a gamma of its own
    set_gain(features, gain_db)


def check_usable(features: Features, pixel_format: PixelFormat) -> None:
    """Refuse rig-file settings that would give wrong counts or colours with no sign of it."""
    for name in (*_AUTOMATICS, *_GAMMA_SWITCHES, "LUTEnable"):
        if features.get(name) not in (None, False, "Off"):
            raise features.error(f"is not linear with {name} on")
    if not features.first(*_GAMMA_SWITCHES) and abs((features.number("Gamma") or 1) - 1) > 0.02:
        raise features.error("is not linear unless Gamma is 1")
    if pixel_format.bayer_pattern:
        # Some cameras rename the pattern, some shift it back, and some do neither.
        for name in (*_FLIPS, "OffsetX", "OffsetY"):
            if (features.number(name) or 0) % 2:
                raise features.error(
                    f"may swap its colours with this {name}: keep offsets even, and leave "
                    "flips to the calibration, which finds a mirrored camera"
                )


def white_level_dn(features: Features, pixel_format: PixelFormat) -> float:
    """A converter with fewer bits than the format fills the top ones."""
    stated = "".join(filter(str.isdigit, str(features.get("AdcBitDepth"))))
    converter_bits = min(int(stated or 12), pixel_format.bits)
    return float(2**pixel_format.bits - 2 ** (pixel_format.bits - converter_bits))
