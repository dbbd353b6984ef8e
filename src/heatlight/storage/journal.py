"""An append-only file of JSON lines, in which a torn line costs only itself."""

import errno
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ValidationError

from heatlight.atomic import explained_write_errors, sync_descriptor, sync_directory
from heatlight.storage.layout import unreadable

Entry = TypeVar("Entry", bound=BaseModel)


class Journal(Generic[Entry]):
    def __init__(self, path: Path, entry_type: type[Entry]) -> None:
        self.path = path
        self._entry_type = entry_type

    def content(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise unreadable(self.path, error) from error

    def parse(self, content: bytes) -> tuple[list[Entry], list[int]]:
        """The entries, and the numbers of the lines that are not entries."""
        entries, broken = [], []
        for number, line in enumerate(content.decode("utf-8-sig", "replace").split("\n"), start=1):
            try:
                entries.append(self._entry_type.model_validate_json(line))
            except ValidationError:
                broken += [number] if line.strip() else []
        return entries, broken

    def read(self) -> list[Entry]:
        return self.parse(self.content())[0]

    def append(self, entries: Sequence[Entry]) -> None:
        """Add entries in one write, so that two processes can share the file, and sync it."""
        if not entries:
            return
        text = "".join(entry.model_dump_json(exclude_none=True) + "\n" for entry in entries)
        with explained_write_errors(self.path):
            with self.path.open("ab+", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                after_torn_line = file.read(1) not in (b"", b"\n")
                lines = b"\n" * after_torn_line + text.encode()
                if (written := file.write(lines)) < len(lines):
                    file.truncate(file.tell() - written)  # half a line would look like damage
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                sync_descriptor(file.fileno())
            if size == 0:
                sync_directory(self.path.parent)
