"""Writing files so that a crash leaves the old state or the new one, never a part."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from heatlight.errors import DiskFullError, OutputError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write; on success it is synced and becomes `path`."""
    temporary = _temporary_name(path.parent, path.name)
    with explained_write_errors(path):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            yield temporary
            _sync_file(temporary)
            temporary.replace(path)
            sync_directory(path.parent)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def staged_directory(path: Path, *, last: str | None = None) -> Iterator[Path]:
    """Yield an empty folder to fill; its entries appear in `path` only if all were written.

    In a `path` that exists, entries of the same names are replaced and all others are kept.
    The file named `last` goes first and comes back last, so it never stands among a mixture.
    """
    with explained_write_errors(path):
        exists = path.exists()
        # Staging inside an existing folder keeps the renames on its file system.
        staging = _temporary_name(path if exists else path.parent, path.name)
        try:
            staging.mkdir(parents=True)
            yield staging
            for file in staging.rglob("*"):
                if file.is_file():
                    _sync_file(file)
            if exists:
                if last:
                    (path / last).unlink(missing_ok=True)
                _move_entries(staging, path, last)
            else:
                staging.rename(path)
            sync_directory(path if exists else path.parent)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def explained_write_errors(path: Path) -> Iterator[None]:
    """Turn the system's errors on writing `path` into ours."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(
                f"The disk is full, so {path} was not written. Free some space or use another disk."
            ) from error
        raise OutputError(
            f"Cannot write {path}: {error.strerror or error}. Choose a place that you can write to."
        ) from error


def sync_directory(path: Path) -> None:
    """Make a rename in this folder survive a power cut. Windows has no such call."""
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _sync_file(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _move_entries(source: Path, target: Path, last: str | None = None) -> None:
    for entry in sorted(source.iterdir(), key=lambda entry: (entry.name == last, entry)):
        if entry.is_dir() and (target / entry.name).is_dir():
            _move_entries(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)


def _temporary_name(folder: Path, name: str) -> Path:
    return folder / f".{name}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}"
