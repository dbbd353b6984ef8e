"""The two places that training data is read from: a session, and an export of one."""

import json
from pathlib import Path
from typing import NamedTuple

import tifffile

from heatlight.errors import InputError
from heatlight.imaging.reading import read_pixels
from heatlight.model.arrays import Mask
from heatlight.model.pair import AlignedPair
from heatlight.storage.layout import SHOT_ID
from heatlight.storage.result import MASK_NAME, RECORD_NAME
from heatlight.storage.session import Session
from heatlight.workflows.exporting.manifest import MANIFEST_NAME
from heatlight.workflows.exporting.shot import DESCRIPTION_NAME
from heatlight.workflows.exporting.source import prepare_shot
from heatlight.workflows.exporting.user_cells import read_table


class Sample(NamedTuple):
    pair: AlignedPair
    has_labels: bool
    result: Path | None


class StoredSamples:
    def __init__(self, path: Path) -> None:
        self._session = Session.open(path)

    def shot_ids(self, *, decomposed: bool) -> list[str]:
        self._session.require_every_note()
        rejected = {key for key, notes in self._session.annotations().items() if notes.rejected}
        kept = [shot_id for shot_id in self._session.shot_ids() if shot_id not in rejected]
        return list(filter(self._session.latest_result, kept)) if decomposed else kept

    def read(self, shot_id: str) -> Sample:
        prepared = prepare_shot(self._session, shot_id)
        return Sample(prepared.pair, prepared.has_labels, prepared.result)


class ExportedSamples:
    def __init__(self, path: Path) -> None:
        self._path = path.absolute()

    def shot_ids(self, *, decomposed: bool) -> list[str]:
        """Those in the manifest, so deleting a row there leaves a shot out."""
        if not (self._path / MANIFEST_NAME).exists():
            raise InputError(
                f"{self._path} has no {MANIFEST_NAME}: it is unfinished, or holds only images. "
                "Run `heatlight export` without --images."
            )
        listed = (row["shot_id"] for row in read_table(self._path / MANIFEST_NAME)[1])
        shot_ids = list(dict.fromkeys(filter(SHOT_ID.fullmatch, listed)))
        return [i for i in shot_ids if not decomposed or (self._path / i / RECORD_NAME).exists()]

    def read(self, shot_id: str) -> Sample:
        folder = self._path / shot_id

        def mask(name: str) -> Mask:
            return read_pixels(folder / name) > 0

        try:
            described = json.loads((folder / DESCRIPTION_NAME).read_bytes())
            visible = tifffile.imread(folder / "visible.tiff")
            # 0.1.0 did not write it down.
            ratio = visible.shape[1] / described["thermal_camera"]["size_px"][0]
            pair = AlignedPair(
                visible=visible,
                thermal=tifffile.imread(folder / "thermal_aligned.tiff"),
                seen=mask("seen.png"),
                clipped=mask("clipped.png"),
                ignored=mask(MASK_NAME) if (folder / MASK_NAME).exists() else None,
                thermal_pixel_px=described.get("thermal_pixel_px", ratio),
            )
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{folder} cannot be read ({error}). Export it again.") from error
        result = folder if (folder / RECORD_NAME).exists() else None
        return Sample(pair, described["has_labels"], result)
