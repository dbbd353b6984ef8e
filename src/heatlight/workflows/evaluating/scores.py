"""One method's measures on each scene, and over the whole set."""

from dataclasses import dataclass, field

import numpy as np

from heatlight.decompose import metrics
from heatlight.imaging.colour import grey
from heatlight.model.arrays import Points
from heatlight.workflows.evaluating.contenders import Answer
from heatlight.workflows.evaluating.scenes import KnownScene

Measures = dict[str, float]
_NO_CONFIDENCE = 0.1


@dataclass(frozen=True, slots=True)
class Scores:
    scenes: dict[str, Measures]  # NaN where a scene cannot give a measure
    mean: Measures  # over the scenes that have each measure
    confidence: Measures  # over the points of all the scenes together


@dataclass(slots=True)
class Tally:
    """Collects one method's scenes, and keeps no pictures."""

    _rows: dict[str, Measures] = field(default_factory=dict)
    _samples: list[Points] = field(default_factory=list)  # each (N, 2): confidence, then error
    _sky: list[float] = field(default_factory=list)  # the confidence at each point

    def add(self, name: str, scene: KnownScene, answer: Answer) -> None:
        self._rows[name] = _measures(scene, answer)
        albedo, confidence, points = answer.albedo, answer.confidence, scene.points
        if confidence is None:
            return
        if points:
            self._samples.append(metrics.pair_errors(scene.photograph, albedo, confidence, points))
            self._sky += confidence[points.sky[:, 1], points.sky[:, 0]].tolist()
        elif scene.albedo is not None:
            self._samples.append(metrics.pixel_errors(scene.albedo, albedo, confidence, scene.mask))

    def scores(self) -> Scores:
        rows = self._rows.values()
        mean: Measures = {}
        for key in dict.fromkeys(key for row in rows for key in row):
            known = [row[key] for row in rows if not np.isnan(row.get(key, np.nan))]
            mean[key] = float(np.mean(known)) if known else np.nan
        if "mixup" in mean:  # so that a scene with one kind of pair counts
            mean["mixup"] = mean["shadow"] + mean["change"]
        confidence = metrics.confidence_measures(np.vstack([np.empty((0, 2)), *self._samples]))
        if self._sky:
            confidence["sky"] = float(np.mean(np.less(self._sky, _NO_CONFIDENCE)))
        return Scores(self._rows, mean, confidence)


def _measures(scene: KnownScene, answer: Answer) -> Measures:
    """Every measure that this scene's truth or points allow."""
    albedo, shading, pairs = answer.albedo, answer.shading, scene.points
    measures = metrics.point_measures(scene.photograph, albedo, pairs) if pairs else {}
    if scene.albedo is not None and scene.shading is not None:
        measures["albedo"] = metrics.si_mse(albedo, scene.albedo, scene.mask)
        measures["shading"] = metrics.si_mse(grey(shading), scene.shading, scene.mask)
        pairs = metrics.pairs_from_truth(scene.albedo, scene.shading, scene.mask)
    if pairs:
        measures["ordinal"] = metrics.ordinal_accuracy(albedo, shading, pairs)
    measures["residual"] = metrics.residual(scene.photograph, albedo, shading, scene.mask)
    return measures if answer.solve_s is None else measures | {"solve_s": answer.solve_s}
