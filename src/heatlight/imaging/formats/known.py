"""The table of file formats. A new one is a module that reads it, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from heatlight.errors import InputError
from heatlight.imaging.formats import (
    arrays,
    csv_file,
    dji,
    extras,
    flir,
    infiray,
    jpeg,
    plain,
    png,
    tiff,
    uni_t,
)
from heatlight.imaging.formats.flir_container import FFF_MAGIC
from heatlight.imaging.formats.guards import OpenFile
from heatlight.imaging.formats.pictures import Picture, Recording
from heatlight.imaging.formats.thermogram import Thermogram
from heatlight.model.frame import Band
from heatlight.model.reading_options import Basis, FileReading, ReadingOptions
from heatlight.model.text import printable

Contents = Picture | Recording | Thermogram


@dataclass(frozen=True, slots=True)
class FileFormat:
    name: str
    suffixes: tuple[str, ...]  # looked for in folders
    sniff: Callable[[OpenFile], bool]
    read: Callable[[OpenFile], Contents]
    band: Band | Literal["both"] | None = None  # None: either kind of camera writes it


def _starts(*magics: bytes) -> Callable[[OpenFile], bool]:
    return lambda file: file.head.startswith(magics)


def _named(*suffixes: str) -> Callable[[OpenFile], bool]:
    return lambda file: file.path.suffix.lower() in suffixes


def _refuse_heic(file: OpenFile) -> Contents:
    raise _unknown(file.path, "HEIC, AVIF or video")


# The first that fits is used, so a maker's variant stands before the format that it extends.
FORMATS = (
    FileFormat("camera RAW", extras.RAW, _named(*extras.RAW), extras.read_raw, "visible"),
    FileFormat("FLIR radiometric JPEG", (), flir.is_flir_jpeg, flir.read_flir_jpeg, "both"),
    FileFormat("FLIR FFF", (".fff",), flir.is_fff, flir.read_frames, "both"),
    FileFormat("FLIR SEQ", (".seq", ".csq"), _starts(FFF_MAGIC), flir.read_frames, "thermal"),
    FileFormat("InfiRay JPEG", (), infiray.is_ijpeg, infiray.read_ijpeg, "thermal"),
    FileFormat("InfiRay IRG", (), _starts(infiray.IRG_MAGIC), infiray.read_irg, "both"),
    FileFormat("InfiRay IRG", (".irg",), _named(".irg"), infiray.refuse, "thermal"),
    FileFormat("UNI-T BMP", (), uni_t.is_uni_t, uni_t.read_uni_t, "thermal"),
    FileFormat("DJI R-JPEG", (), dji.is_dji, dji.read_dji),
    FileFormat("JPEG", (".jpg", ".jpeg"), _starts(jpeg.JPEG_MAGIC), jpeg.read_jpeg),
    FileFormat("PNG", (".png",), _starts(png.PNG_MAGIC), png.read_png),
    FileFormat("TIFF", (".tif", ".tiff"), _starts(*tiff.TIFF_MAGICS), tiff.read_tiff),
    FileFormat("OpenEXR", (".exr",), _starts(extras.EXR_MAGIC), extras.read_exr),
    FileFormat("NumPy", (".npy",), _starts(arrays.NPY_MAGIC), arrays.read_arrays),
    FileFormat("NumPy", (".npz", ".zst"), _starts(*arrays.PACKED), arrays.read_arrays, "thermal"),
    FileFormat("CSV", (".csv", ".tsv"), _named(".csv", ".tsv", ".txt"), csv_file.read, "thermal"),
    FileFormat("BMP", (".bmp",), _starts(b"BM"), plain.read_bmp),
    FileFormat("Netpbm", (".pgm", ".ppm"), _starts(b"P2", b"P3", b"P5", b"P6"), plain.read_netpbm),
    FileFormat("WebP", (".webp",), lambda file: file.head[8:12] == b"WEBP", plain.read_webp),
    # Listed so that its owner learns that it cannot be read.
    FileFormat("HEIC", (".heic", ".heif"), lambda file: file.head[4:8] == b"ftyp", _refuse_heic),
)
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


@dataclass(frozen=True, slots=True, eq=False)
class ImageFile:
    path: Path
    format: FileFormat
    contents: Contents

    def reading(self, stored_as: str, read_as: str, basis: Basis) -> FileReading:
        return FileReading(
            file=printable(self.path.name),
            format=self.format.name,
            stored_as=stored_as,
            read_as=read_as,
            basis=basis,
        )


def format_of(file: OpenFile) -> FileFormat:
    """By the file's content wherever that tells, whatever the file is called."""
    if found := next((each for each in FORMATS if each.sniff(file)), None):
        return found
    raise _unknown(file.path, "damaged, or not an image file of a known kind")


def read_file(path: str | Path, options: ReadingOptions | None = None) -> ImageFile:
    file = OpenFile(Path(path), options or {})
    found = format_of(file)
    return ImageFile(file.path, found, found.read(file))


def band_of_suffix(path: Path) -> Band | None:
    """The band, for suffixes that only one kind of camera writes."""
    found = BY_SUFFIX.get(path.suffix.lower())
    return None if found is None else "thermal" if found.band == "both" else found.band


def _unknown(path: Path, what: str) -> InputError:
    return InputError(f"{path} is {what}. Give a PNG, JPEG, TIFF, OpenEXR or camera RAW file.")
