"""Starts the pt2opt executable on the LibTorch of the installed PyTorch, without importing that.

Run as a script, it prints that LibTorch's folder: the build looks for it in the same way.
"""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from pathlib import Path

TORCH_SERIES = "2.14"


def libtorch_folder() -> Path:
    """Raises LookupError, with one line for the user, unless PyTorch is the right one."""
    remedy = f"pip install 'torch=={TORCH_SERIES}.*'"
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        raise LookupError(f"needs PyTorch {TORCH_SERIES}, which is not installed: {remedy}")
    package = Path(spec.origin).parent
    found = re.search(r"__version__ = .([^'\"]+)", (package / "version.py").read_text())
    version = found[1] if found else "unknown"
    if not version.startswith(f"{TORCH_SERIES}."):
        raise LookupError(f"was built for PyTorch {TORCH_SERIES}, and this is {version}: {remedy}")
    # conda keeps the libraries elsewhere, and links to them.
    return (package / "lib" / "libtorch_cpu.so").resolve().parent


def main() -> None:
    try:
        folders = [str(libtorch_folder()), os.environ.get("LD_LIBRARY_PATH", "")]
    except LookupError as error:
        print(f"pt2opt: error: {error}", file=sys.stderr)
        sys.exit(4)
    environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
    os.execve(Path(__file__).parent / "bin" / "pt2opt", ["pt2opt", *sys.argv[1:]], environment)


if __name__ == "__main__":
    print(libtorch_folder())
