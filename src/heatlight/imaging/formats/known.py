"""The table of file formats. A new one is a module that reads it, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from heatlight.errors import InputError
from heatlight.imaging.formats import arrays, flir, makers, pictures, tables, tiff
from heatlight.imaging.formats.base import OpenFile, Picture, Recording
from heatlight.imaging.formats.pictures import RAW
from heatlight.model.frame import Band


@dataclass(frozen=True, slots=True)
class FileFormat:
    name: str
    suffixes: tuple[str, ...]  # looked for in folders
    sniff: Callable[[OpenFile], object]  # true for a file in this format
    read: Callable[[OpenFile], Picture | Recording]
    band: Band | Literal["both"] | None = None  # None: either kind of camera writes it


def _starts(*magics: bytes, at: int = 0) -> Callable[[OpenFile], bool]:
    return lambda file: file.head.startswith(magics, at)


def _named(*suffixes: str) -> Callable[[OpenFile], bool]:
    return lambda file: file.path.suffix.lower() in suffixes


def _refuse(file: OpenFile) -> Picture:
    what, advice = "damaged, or not an image file", "Give a PNG, JPEG, TIFF, OpenEXR or RAW file"
    if file.head.startswith(b"ftyp", 4):
        what = "HEIC, AVIF or video"
        advice += ", or two videos as `heatlight decompose VISIBLE.mp4 THERMAL.mp4`"
    raise InputError(f"is {what}. {advice}.", code="unknown_format")


# The first that fits is used, so a maker's variant stands before the format that it extends.
FORMATS = [
    FileFormat("camera RAW", RAW, _named(*RAW), pictures.read_raw, "visible"),
    FileFormat("FLIR radiometric JPEG", (), flir.is_flir_jpeg, flir.read_flir_jpeg, "both"),
    FileFormat("FLIR FFF", (".fff",), _named(".fff"), flir.read_frames, "both"),
    FileFormat("FLIR SEQ", (".seq", ".csq"), _starts(flir.FFF_MAGIC), flir.read_frames, "thermal"),
    FileFormat("HTI JPEG", (), makers.hti_parts, makers.read_hti, "both"),
    FileFormat("InfiRay JPEG", (), makers.ijpeg_header, makers.read_ijpeg, "thermal"),
    FileFormat("InfiRay IRG", (), makers.irg_photograph, makers.read_irg, "both"),
    FileFormat("InfiRay IRG", (".irg",), _named(".irg"), makers.read_irg, "thermal"),
    FileFormat("UNI-T BMP", (), makers.is_uni_t, makers.read_uni_t, "thermal"),
    FileFormat("DJI R-JPEG", (), makers.is_dji, makers.read_dji),
    FileFormat("JPEG", (".jpg", ".jpeg"), _starts(pictures.JPEG_MAGIC), pictures.read_jpeg),
    FileFormat("PNG", (".png",), _starts(pictures.PNG_MAGIC), pictures.read_png),
    FileFormat("TIFF", (".tif", ".tiff"), _starts(*tiff.TIFF_MAGICS), tiff.read_tiff),
    FileFormat("OpenEXR", (".exr",), _starts(pictures.EXR_MAGIC), pictures.read_exr),
    FileFormat("NumPy", (".npy",), _starts(arrays.NPY_MAGIC), arrays.read_arrays),
    FileFormat("NumPy", (".npz", ".zst"), _starts(*arrays.PACKED), arrays.read_arrays, "thermal"),
    FileFormat("CSV", (".csv", ".tsv"), _named(".csv", ".tsv", ".txt"), tables.read_csv, "thermal"),
    FileFormat("BMP", (".bmp",), _starts(b"BM"), pictures.read_bmp),
    FileFormat("Netpbm", (".pgm", ".ppm"), _starts(*pictures.NETPBM_MAGICS), pictures.read_netpbm),
    FileFormat("WebP", (".webp",), _starts(b"WEBP", at=8), pictures.read_webp),
    # Last, since any file fits. HEIC is listed so that its owner learns that it cannot be read.
    FileFormat("unknown", (".heic", ".heif"), bool, _refuse),
]


def format_of(file: OpenFile) -> FileFormat:
    """By the file's content wherever that tells, whatever the file is called."""
    return next(each for each in FORMATS if each.sniff(file))


def format_of_name(name: str) -> FileFormat | None:
    name = name.lower()
    return next((each for each in FORMATS if name.endswith(each.suffixes)), None)


def band_of_suffix(path: Path) -> Band | None:
    """The band, for suffixes that only one kind of camera writes."""
    band = (format_of_name(path.name) or FORMATS[-1]).band
    return "thermal" if band == "both" else band
