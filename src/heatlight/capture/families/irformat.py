"""FLIR cameras with an IRFormat feature: the A50, A70, A400, A700, A315, A615 and A6x5."""

import re

from heatlight.capture.families.thermal import ShutteredCamera
from heatlight.model.radiometry import LinearRadiometry, PlanckRadiometry, Radiometry

_CONSTANTS = ("R", "B", "F", "J0", "J1")


class IrFormatCamera(ShutteredCamera):
    recorded = ("CurrentCase", "IRFrameRate", "LensName", *_CONSTANTS)

    def _select_signal(self) -> None:
        features = self._features
        features.offer("VideoSourceSelector", "IR")
        features.offer("ImageMode", "Thermal")
        features.set("PixelFormat", "Mono16")
        linear = [entry for entry in features.entries("IRFormat") if _kelvin_per_count(entry)]
        features.set("IRFormat", min(linear, key=_kelvin_per_count, default="Radiometric"))
        features.insist("NUCMode", "Off")

    def _frame_rate_hz(self) -> float | None:
        if self._features.has("IRFrameRate"):
            return self._listed_rate_hz("IRFrameRate")
        return super()._frame_rate_hz()

    def _radiometry(self) -> Radiometry | None:
        features = self._features
        for name, wanted in (("VideoSourceSelector", "IR"), ("ImageMode", "Thermal")):
            if wanted in features.entries(name) and features.get(name) != wanted:
                raise features.error(f"measures nothing unless {name} is {wanted}")
        signal = str(features.get("IRFormat"))
        if scale := _kelvin_per_count(signal):
            return LinearRadiometry(scale)
        r, b, f, j0, j1 = map(features.number, _CONSTANTS)
        if signal != "Radiometric" or not r or not b or not j1 or f is None or j0 is None:
            return None
        return PlanckRadiometry(r1=r, r2=1 / j1, b=b, f=f, o=-j0)


def _kelvin_per_count(entry: str) -> float:
    """0 for an entry that is not temperature-linear."""
    match = re.search(r"linear\D*(\d+)mk", entry.lower())
    return int(match[1]) / 1000 if match else 0.0
