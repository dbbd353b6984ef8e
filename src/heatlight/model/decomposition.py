"""What a method makes of a pair, and how far a pair can be trusted."""

from dataclasses import dataclass, field
from typing import Literal

from heatlight.model.arrays import Box, FloatImage
from heatlight.model.camera_info import Setting


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Decomposition:
    """Albedo times shading is the photograph. Only a reference can tell the scale of each."""

    albedo: FloatImage  # (H, W, 3) linear RGB, from 0 to 1
    shading: FloatImage  # (H, W) grey or (H, W, 3) RGB, linear
    confidence: FloatImage  # (H, W), from 0 (a guess) to 1
    method: str
    seed: int = 0
    device: str = "cpu"
    settings: dict[str, Setting] = field(default_factory=dict)
    loss_history: tuple[float, ...] = ()
    is_absolute: bool = False  # the albedo is reflectance; else only its ratios count


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    level: Literal["good", "weak", "unusable"]
    reasons: tuple[str, ...] = ()  # each says what was seen, then what to do
    measures: dict[str, float] = field(default_factory=dict)
    areas: dict[str, list[Box]] = field(default_factory=dict)  # a tiled scene's parts, by level

    def rank(self) -> int:
        """For sorting: the worst comes first."""
        return ("unusable", "weak", "good").index(self.level)
