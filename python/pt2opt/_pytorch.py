"""Finds the installed PyTorch without importing it, which would take seconds.

Run as a script, it prints the folder of its LibTorch, or nothing if none is installed. That is how
the build finds it.
"""

from __future__ import annotations

import importlib.util
import re
import sys
from dataclasses import dataclass
from pathlib import Path

OLDEST_SERIES = (2, 12)


class SetupError(Exception):
    """Why pt2opt cannot start, and what to do about it, in one line."""


@dataclass(frozen=True)
class PyTorch:
    version: str
    libraries: Path


def find() -> PyTorch:
    oldest = ".".join(map(str, OLDEST_SERIES))
    remedy = f"pip install 'torch>={oldest}'"
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise SetupError(f"needs PyTorch, which is not installed: {remedy}")
    package = Path(spec.origin).parent
    found = re.search(r"__version__ = .((\d+)\.(\d+)[^'\"]*)", (package / "version.py").read_text())
    if found is None or (int(found[2]), int(found[3])) < OLDEST_SERIES:
        version = found[1] if found else "unknown"
        raise SetupError(f"needs PyTorch {oldest} or later, and this is {version}: {remedy}")
    # conda keeps the libraries elsewhere, and links to them.
    return PyTorch(found[1], (package / "lib" / "libtorch_cpu.so").resolve().parent)


if __name__ == "__main__" and importlib.util.find_spec("torch"):
    try:
        print(find().libraries)
    except SetupError as error:
        sys.exit(f"pt2opt {error}")
