"""Keeps a `.pt2` readable after its name is gone, without holding it in memory."""

from __future__ import annotations

import os
import tempfile
import weakref
from pathlib import Path
from typing import Any

from pt2opt._errors import Error


class Archive:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._origin = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self._stamp = self._current_stamp()

    @staticmethod
    def of_bytes(content: bytes) -> Archive:
        with tempfile.NamedTemporaryFile(prefix="pt2opt-") as file:
            Path(file.name).write_bytes(content)
            return Archive(file.name)

    def path(self) -> Path:
        """Each reader opens this anew, and so has a position of its own. The tool can, too."""
        if self._current_stamp() != self._stamp:
            raise Error(f"{self._origin}: has been overwritten, and with it this result", 4)
        return Path(f"/proc/{os.getpid()}/fd/{self._descriptor}")

    def _current_stamp(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive.of_bytes, (self.path().read_bytes(),)
