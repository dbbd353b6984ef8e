"""What an import did."""

from dataclasses import dataclass, field
from pathlib import Path

from heatlight.imaging.pairing.by_name import Unmatched


@dataclass(frozen=True, slots=True)
class ImportedShot:
    shot_id: str
    name: str
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()  # what was assumed in reading the files


@dataclass(frozen=True, slots=True)
class FailedImport:
    name: str
    files: tuple[Path, ...]
    error: str


@dataclass(frozen=True, slots=True)
class ImportReport:
    session: Path
    unmatched: list[Unmatched]
    imported: list[ImportedShot] = field(default_factory=list)
    already_present: list[ImportedShot] = field(default_factory=list)
    failed: list[FailedImport] = field(default_factory=list)
