"""A CSV file as a thermal image, with the unit that it states."""

import re

import numpy as np

from heatlight.errors import InputError
from heatlight.imaging.formats.csv_grid import read_table
from heatlight.imaging.formats.guards import OpenFile
from heatlight.imaging.formats.thermogram import UNITS, Thermogram, last_frames_mean, roughness
from heatlight.imaging.radiometry import to_kelvin
from heatlight.model.arrays import Pixels
from heatlight.model.reading_options import ThermalUnit
from heatlight.model.shot import Concern

_BEFORE = r"(?:[°º˚\ufffd(\[]\s*|\bdeg(?:rees?)?[ ._]*|\bunits?\W+|\d\s)"
_NOT_A_PATH = r"\b(?!:[\\/]|\)?\.\w)"
_UNIT_PATTERNS: dict[ThermalUnit, str] = {
    "celsius": f"celsius|℃|{_BEFORE}C{_NOT_A_PATH}",
    "fahrenheit": f"fahrenheit|℉|{_BEFORE}F{_NOT_A_PATH}",
    "kelvin": f"kelvin|{_BEFORE}K{_NOT_A_PATH}",
    "counts": r"\bunits?\W+(?:raw|counts|signal|radiance|dn\b)|[(\[](?:counts|dn)[)\]]",
}
_EVERYDAY_MEDIAN_K = (200.0, 500.0)
_NO_UNIT = Concern(
    "unit-not-stated",
    "The CSV file states no unit, so its values are not shown as temperatures. The albedo is not "
    "affected. If they are temperatures, add --thermal-unit celsius, fahrenheit or kelvin.",
)


def read(file: OpenFile) -> Thermogram:
    """The user's unit applies where the file states none. Numbers cannot tell °C from °F."""
    path, unit = file.path, file.options.get("thermal_unit")
    table = read_table(path)
    values, concerns = last_frames_mean(table.frames, len(table.frames))
    with np.errstate(over="ignore"):
        values = values.astype(np.float32)
    readings = values[np.isfinite(values)]
    if not readings.size:
        raise InputError(f"{path} holds no numbers. Export it again.")
    is_whole = bool(np.all(np.nan_to_num(table.frames[-1]) % 1 == 0))
    if is_whole and _alternates(values):
        raise InputError(
            f"{path} seems to use commas both as decimal marks and between cells. Export it "
            "again with semicolons between the cells."
        )
    unit = _stated_unit(table.notes) or unit
    if unit is None and not is_whole:
        unit = _unit_of_settings(table.notes, readings)
    if unit is None:
        return Thermogram(values, concerns=(*concerns, _NO_UNIT))
    return Thermogram(values, radiometry=UNITS[unit], concerns=concerns)


def _stated_unit(notes: list[str]) -> ThermalUnit | None:
    """From a line about units, or a title. A line with a number is about something else."""
    about_units = [line for line in notes if re.search(r"\bunits?\b", line, re.I)]
    titles = [line for line in notes if not re.search(r"\d", line)]
    return _only_unit(about_units) or _only_unit(titles)


def _unit_of_settings(notes: list[str], readings: Pixels) -> ThermalUnit | None:
    """FLIR Tools gives its settings in the grid's unit, but loggers put them above counts too."""
    unit = _only_unit(notes)
    if unit and (radiometry := UNITS[unit]):
        median = np.percentile(readings, [50], method="lower")
        if not _EVERYDAY_MEDIAN_K[0] < to_kelvin(median, radiometry)[0] < _EVERYDAY_MEDIAN_K[1]:
            return None
    return unit


def _only_unit(lines: list[str]) -> ThermalUnit | None:
    text = "\n".join(line[:500] for line in lines)
    found = [unit for unit, rule in _UNIT_PATTERNS.items() if re.search(rule, text, re.I)]
    return found[0] if len(found) == 1 else None


def _alternates(values: Pixels) -> bool:
    """Whether every other column is whole degrees, and the ones between are their decimals."""
    values = np.clip(np.nan_to_num(values), -1e9, 1e9)
    if values.shape[1] < 8 or values.shape[1] % 2:
        return False
    return roughness(values) > 5 * roughness(values[:, ::2]) + 0.5
