"""One attempt at a shot's frames: meter, take the bracket, and pair its shortest exposure."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from heatlight.model.arrays import FloatImage
from heatlight.model.frame import Frame, host_now_ns
from heatlight.model.progress import Progress
from heatlight.model.shot import Take
from heatlight.rigs.config.recipe import ShotRecipe
from heatlight.rigs.light import metering
from heatlight.rigs.light.thumbnail import (
    Thumbnail,
    brightness_ratio,
    comparable,
    light_ratio,
    moved_share,
    thumbnail_of,
)
from heatlight.rigs.shots.averaging import Average
from heatlight.rigs.streams.pairing import FramePair, nearest_pairs, pairs_in_step, reachable_skew_s
from heatlight.rigs.streams.thermal_stream import ThermalStream
from heatlight.rigs.streams.visible_stream import VisibleStream


@dataclass(frozen=True, slots=True, kw_only=True)
class Bracket:
    visible: tuple[Take, ...]  # shortest first
    thermal: Take  # frame i is the partner of frame i of the shortest exposure
    skew_s: float
    tolerance_s: float
    moved_share: float  # of the view, at worst
    light_ratio: float  # from the first frame to the last, at one exposure


class BracketTaker:
    """Use once, while the visible stream is held."""

    def __init__(
        self, visible: VisibleStream, thermal: ThermalStream, recipe: ShotRecipe, progress: Progress
    ) -> None:
        self._visible, self._thermal = visible, thermal
        self._recipe, self._progress = recipe, progress
        self._count = 1 if visible.replayed else recipe.frames_averaged
        self._first: Thumbnail | None = None
        self._reference: Thumbnail | None = None
        self._last: Thumbnail | None = None
        self._moved_share = 0.0

    def take(self) -> Bracket:
        shortest_s, *longer_s = self._plan()
        # Longest first: metering ends there, and the last frames can be compared with its first.
        takes: list[Take] = []
        for exposure_s in reversed(longer_s):
            self._progress("Exposures", len(takes), len(longer_s) + 1)
            with self._visible.frames_at(exposure_s) as frames:
                takes.insert(0, self._average(frames))
        self._progress("Exposures", len(takes), len(longer_s) + 1)
        bracket = self._finish_with_pairs(shortest_s, takes)
        self._progress("Exposures", len(longer_s) + 1, len(longer_s) + 1)
        return bracket

    def _plan(self) -> list[float] | list[None]:
        range_s = self._visible.exposure_range_s
        if range_s is None:
            return [None]
        self._progress("Metering", 0, 1)
        self._visible.find_white_level()
        start_s = self._visible.exposure_s or range_s[0]
        levels, highlights_s = metering.meter_highlights(self._expose, start_s, range_s)
        self._first = self._last
        shadows_s = highlights_s
        if self._recipe.max_exposures > 1:
            shadows_s = metering.meter_shadows(self._expose, levels, highlights_s, range_s[1])
        self._progress("Metering", 1, 1)
        return metering.plan_bracket(highlights_s, shadows_s, range_s, self._recipe)

    def _expose(self, exposure_s: float) -> tuple[FloatImage, float]:
        with self._visible.frames_at(exposure_s) as frames:
            frame = next(frames)
        camera = self._visible.info
        self._last = thumbnail_of(frame, camera)
        return metering.sample_levels(frame.pixels_dn, camera), self._visible.exposure_s or 0.0

    def _finish_with_pairs(self, exposure_s: float | None, longer: list[Take]) -> Bracket:
        """The shortest exposure is the one to pair, since its frames come fastest."""
        thermal: Average | None = None
        skew_s = 0.0

        def visible_halves(pairs: Iterator[FramePair]) -> Iterator[Frame]:
            nonlocal thermal, skew_s
            for pair in pairs:
                if thermal is None:
                    thermal = Average(pair.thermal)
                else:
                    thermal.add(pair.thermal)
                skew_s = max(skew_s, pair.skew_s, key=abs)
                yield pair.visible

        with (
            self._thermal.frames(from_ns=host_now_ns()) as thermal_frames,
            self._visible.frames_at(exposure_s) as visible_frames,
        ):
            tolerance_s = (self._recipe.max_skew_ms or 0) / 1e3
            tolerance_s = tolerance_s or reachable_skew_s(self._visible, self._thermal)
            pairs = nearest_pairs(visible_frames, thermal_frames)
            pairs = pairs_in_step(pairs, tolerance_s, self._recipe.pairing_timeout_s)
            shortest = self._average(visible_halves(pairs))
        assert thermal
        ratio = self._compare_ends()
        if self._last and exposure_s:
            self._visible.light.see(self._last)
        return Bracket(
            visible=(shortest, *longer),
            thermal=thermal.take(),
            skew_s=skew_s,
            tolerance_s=tolerance_s,
            moved_share=self._moved_share,
            light_ratio=ratio,
        )

    def _average(self, frames: Iterator[Frame]) -> Take:
        first = next(frames)
        self._inspect(first)
        self._reference = self._last
        average = Average(first)
        for frame in islice(frames, self._count - 1):
            self._inspect(frame)
            average.add(frame)
        return average.take()

    def _inspect(self, frame: Frame) -> None:
        """Compare with this exposure's first frame, and that with the previous exposure's."""
        self._thermal.check_undisturbed()
        if self._visible.replayed:
            return
        self._last = thumbnail_of(frame, self._visible.info)
        self._first = self._first or self._last
        if self._reference:
            self._moved_share = max(self._moved_share, moved_share(self._reference, self._last))

    def _compare_ends(self) -> float:
        if not (self._first and self._last and comparable(self._first, self._last)):
            return 1.0
        first, last = self._first, self._last
        self._moved_share = max(self._moved_share, moved_share(first, last))
        if not self._moved_share and first.exposure_s == last.exposure_s:
            return brightness_ratio(first, last)  # needs no edges, so serves a blank wall too
        return light_ratio(first, last) or 1.0
