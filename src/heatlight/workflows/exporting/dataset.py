"""Shots as training data. Torch's `DataLoader` needs only `__len__` and `__getitem__`."""

import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from heatlight.decompose.filters import resized
from heatlight.decompose.tiling import cropped, resized_pair
from heatlight.errors import InputError, UsageError
from heatlight.imaging.reading import read_pixels
from heatlight.model.arrays import (
    Box,
    FloatImage,
    Mask,
    Pixels,
    Size,
    as_rgb,
    scaled_size,
    size_of,
    window_of,
)
from heatlight.model.pair import AlignedPair
from heatlight.storage.freshness import Freshness
from heatlight.storage.layout import SHOT_ID
from heatlight.storage.result import LAYERS, MASK_NAME, RECORD_NAME, read_result
from heatlight.storage.session import Session
from heatlight.workflows.exporting.folder import DESCRIPTION_NAME, INDEX_NAME
from heatlight.workflows.exporting.manifest import MANIFEST_NAME, read_table
from heatlight.workflows.exporting.shot import confident_labeller, prepare_shot, seen_and_clipped


class SessionDataset:
    """A session's shots that are not rejected, or an export's, as dicts of arrays, channels first.

        loader = DataLoader(SessionDataset("day-1", size_px=(320, 240)), batch_size=8)

    `size_px` crops each shot's middle to that shape and scales it, so that shots of different
    sizes can share a batch. `results` keeps only decomposed shots, and adds their results.
    """

    def __init__(
        self,
        session: str | Path,
        *,
        size_px: Size | None = None,
        point_pairs: int = 1024,
        results: bool = False,
    ) -> None:
        if point_pairs < 0 or (size_px and min(size_px) < 1):
            raise UsageError("size_px and point_pairs count pixels and pairs. Make them positive.")
        self._size_px, self._point_pairs, self._results = size_px, point_pairs, results
        self._path = Path(session).absolute()
        self._session = None if (self._path / INDEX_NAME).exists() else Session.open(session)
        if self._session:
            self.shot_ids = _kept_shots(self._session, decomposed=results)
        else:
            self.shot_ids = _exported_shots(self._path, decomposed=results)

    def __len__(self) -> int:
        return len(self.shot_ids)

    def __getitem__(self, index: int) -> dict[str, Any]:
        shot_id = self.shot_ids[index]
        if self._session:
            prepared = prepare_shot(self._session, shot_id)
            pair, has_labels, folder = prepared.pair, prepared.has_labels, prepared.result
        else:
            pair, has_labels, folder = _read_exported(self._path / shot_id)
        if self._results and not folder:
            raise InputError(f"The result of {shot_id} is another shot's. Decompose it again.")
        size_px = self._size_px or size_of(pair.visible)
        box = _middle(size_of(pair.visible), size_px)
        pair, layers = _scaled(cropped(pair, box), size_px), {}
        if folder:
            result = read_result(folder)
            layers = {x: resized(getattr(result, x)[window_of(box)], size_px) for x in LAYERS}
        confidence = layers.get("confidence") if has_labels else np.zeros(pair.thermal.shape)
        labeller = confident_labeller(pair, confidence)
        images = {"visible": pair.visible, "thermal": pair.thermal}
        if self._results:
            images |= layers | {"shading": as_rgb(layers["shading"])}
        return {
            "shot_id": shot_id,
            **{name: _channels_first(image) for name, image in images.items()},
            **seen_and_clipped(pair),
            **labeller.for_batching(self._point_pairs, np.random.default_rng(0)),
        }


def _kept_shots(session: Session, *, decomposed: bool) -> list[str]:
    session.require_every_note()
    present = set(session.shot_ids())
    kept = [shot_id for shot_id in session.kept_shot_ids() if shot_id in present]
    if not decomposed:
        return kept
    if outdated := ", ".join(filter(Freshness(session).why_outdated, kept)):
        warnings.warn(f"These results are outdated: {outdated}. Decompose again.", stacklevel=3)
    return list(filter(session.latest_result, kept))


def _exported_shots(path: Path, *, decomposed: bool) -> list[str]:
    """Those in the manifest, so deleting a row there leaves a shot out."""
    if not (path / MANIFEST_NAME).exists():
        raise InputError(
            f"{path} has no {MANIFEST_NAME}: it is unfinished, or holds only images. "
            "Run `heatlight export` without --images."
        )
    listed = dict.fromkeys(row["shot_id"] for row in read_table(path / MANIFEST_NAME))
    shot_ids = filter(SHOT_ID.fullmatch, listed)
    return [i for i in shot_ids if not decomposed or (path / i / RECORD_NAME).exists()]


def _read_exported(folder: Path) -> tuple[AlignedPair, bool, Path | None]:
    """A shot's images, whether it has labels, and the folder if it has a result."""
    try:
        described = json.loads((folder / DESCRIPTION_NAME).read_bytes())
        visible = tifffile.imread(folder / "visible.tiff")
        # The earliest exports did not write it down.
        ratio = visible.shape[1] / described["thermal_camera"]["size_px"][0]
        pair = AlignedPair(
            visible=visible,
            thermal=tifffile.imread(folder / "thermal_aligned.tiff"),
            seen=read_pixels(folder / "seen.png") > 0,
            clipped=read_pixels(folder / "clipped.png") > 0,
            ignored=read_pixels(folder / MASK_NAME) > 0 if (folder / MASK_NAME).exists() else None,
            thermal_pixel_px=described.get("thermal_pixel_px", ratio),
        )
        return pair, described["has_labels"], folder if (folder / RECORD_NAME).exists() else None
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{folder} cannot be read ({error}). Export it again.") from error


def _middle(whole_px: Size, shape_px: Size) -> Box:
    """The largest centred box with the proportions of `shape_px`."""
    width, height = scaled_size(shape_px, np.divide(whole_px, shape_px).min())
    return (whole_px[0] - width) // 2, (whole_px[1] - height) // 2, width, height


def _scaled(pair: AlignedPair, size_px: Size) -> AlignedPair:
    """Stricter than for a solver: a pixel is unseen, clipped or masked if any part of it is."""

    def touched(mask: Mask) -> Mask:
        return resized(mask.astype(np.float32), size_px) > 0

    return replace(
        resized_pair(pair, size_px),
        seen=None if pair.seen is None else ~touched(~pair.seen),
        clipped=None if pair.clipped is None else touched(pair.clipped),
        ignored=None if pair.ignored is None else touched(pair.ignored),
    )


def _channels_first(image: Pixels) -> FloatImage:
    finite = np.nan_to_num(np.atleast_3d(image), posinf=0, neginf=0)
    return np.ascontiguousarray(finite.transpose(2, 0, 1), np.float32)
