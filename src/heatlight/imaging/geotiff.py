"""Where a raster lies on the ground, and opening and writing one through rasterio.

rasterio is imported on first use, so that reading other files never loads GDAL.
"""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from heatlight.imaging.formats.base import decoding
from heatlight.model.arrays import Box, FloatImage, Mask, Pixels, Points, Size
from heatlight.model.camera_info import Setting

_PLACING_TAGS = (33550, 34264)  # ModelPixelScale and ModelTransformation
_WORLD_FILES = (".tfw", ".TFW", ".tifw", ".tiffw", ".wld")
# GDAL's own cache is a twentieth of the computer's memory, in each process.
_GDAL = {"GDAL_CACHEMAX": 256 << 20, "GDAL_TIFF_INTERNAL_MASK": True}
_NOWHERE_PX = -1e9


@dataclass(frozen=True, slots=True)
class Georeference:
    crs: str  # as well-known text; empty for a local system
    transform: tuple[float, ...]  # the affine from pixels to coordinates, row by row

    @classmethod
    def of(cls, file: Any) -> "Georeference | None":
        crs = file.crs.to_wkt() if file.crs else ""
        return None if file.transform.is_identity else cls(crs, file.transform[:6])

    @classmethod
    def from_location(cls, location: Mapping[str, Setting]) -> "Georeference | None":
        if "transform" not in location:
            return None
        return cls(str(location["crs"]), tuple(json.loads(str(location["transform"]))))

    def as_location(self) -> dict[str, Setting]:
        """For `Shot.location`, which an export leaves out unless it is asked for."""
        return {"crs": self.crs, "transform": json.dumps(self.transform)}

    def carry(self, points_xy: Points, other: "Georeference") -> Points:
        """(N, 2) points in this raster's pixels, in another's."""
        from rasterio._err import CPLE_BaseError
        from rasterio.warp import transform

        ground = self._matrix() @ np.vstack([points_xy.T, np.ones(len(points_xy))])
        if self.crs and other.crs and self.crs != other.crs:
            try:
                ground[:2] = transform(self.crs, other.crs, *ground[:2])
            except CPLE_BaseError:  # the other system is a local one, or does not reach so far
                return np.full_like(points_xy, _NOWHERE_PX)
        return np.linalg.solve(other._matrix(), ground)[:2].T

    def _matrix(self) -> Points:
        return np.reshape([*self.transform, 0, 0, 1], (3, 3))

    def __str__(self) -> str:
        name = self.crs.split('"')[1] if self.crs else "no coordinate system"
        return f"its corner at {self.transform[2]:.9g}, {self.transform[5]:.9g} in {name}"


def tiff_size(path: Path) -> Size | None:
    """None for any other file."""
    with suppress(Exception), tifffile.TiffFile(path) as tiff:  # reading it then names the fault
        return tiff.pages.first.imagewidth, tiff.pages.first.imagelength
    return None


def georeference_of(path: Path) -> Georeference | None:
    """A TIFF's, from its tags or from a file beside it. GDAL is loaded only if there is either."""
    if not tiff_size(path):
        return None
    beside = [*map(path.with_suffix, _WORLD_FILES), Path(f"{path}.aux.xml")]
    with tifffile.TiffFile(path) as tiff:
        has_tags = any(tag in tiff.pages.first.tags for tag in _PLACING_TAGS)
    if not (has_tags or any(map(os.path.exists, beside))):
        return None
    with open_raster(path) as file:
        return Georeference.of(file)


def with_gaps(pixels: Pixels, missing: Mask | None) -> Pixels:
    """NaN where there is no data, which black would not tell from a shadow."""
    if missing is not None:
        pixels = pixels.astype(np.float32)
        pixels[missing] = np.nan
    return pixels


@contextmanager
def open_raster(path: Path) -> Iterator[Any]:
    import rasterio

    with (
        decoding(path),
        rasterio.Env(**_GDAL),
        rasterio.open(path.absolute(), driver="GTiff") as file,
    ):
        yield file


def write_geotiff(
    path: Path,
    pieces: Iterable[tuple[Box, FloatImage]],
    shape: tuple[int, ...],
    place: Georeference | None,
) -> None:
    """A float32 cloud-optimised GeoTIFF of (H, W) or (H, W, 3), from pieces that cover it.

    NaN is no data. It is stored as 0 under a mask, so that a plain TIFF reader gets numbers.
    """
    import rasterio
    import rasterio.shutil
    from rasterio._err import CPLE_BaseError
    from rasterio.windows import Window

    count, draft = 3 if len(shape) == 3 else 1, path.with_suffix(".draft")
    profile = {"height": shape[0], "width": shape[1], "count": count, "dtype": "float32"}
    profile |= {"tiled": True, "photometric": "RGB" if count == 3 else "MINISBLACK"}
    if place:
        profile |= {"crs": place.crs or None, "transform": rasterio.Affine(*place.transform)}
    packing = {"compress": "DEFLATE", "level": 1, "predictor": "YES", "num_threads": "ALL_CPUS"}
    layout = {"blocksize": 256, "overview_resampling": "AVERAGE", "bigtiff": "IF_SAFER"}
    try:
        with warnings.catch_warnings(), rasterio.Env(**_GDAL):
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            # GDAL writes this layout only as a copy.
            with rasterio.open(draft, "w", driver="GTiff", bigtiff="IF_SAFER", **profile) as file:
                for box, pixels in pieces:
                    planes, window = np.moveaxis(np.atleast_3d(pixels), 2, 0), Window(*box)
                    file.write(np.where(np.isnan(planes), np.float32(0), planes), window=window)
                    file.write_mask(~np.isnan(planes[0]), window=window)
            rasterio.shutil.copy(draft, path, driver="COG", **packing, **layout)
    except (CPLE_BaseError, rasterio.errors.RasterioError) as error:
        raise OSError(
            f"GDAL failed, perhaps on a full disk ({error.__cause__ or error})"
        ) from error
    finally:
        draft.unlink(missing_ok=True)
