"""Unpacks the headers and the CPU's libraries of a PyTorch from PyPI, for any kind of machine."""

from __future__ import annotations

import argparse
import platform
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

WANTED = re.compile(r"torch/(include/|lib/(?!.*(cuda|nvshmem|nvrtc|python)))|nvidia/cu\d+/lib/")


def unpack(requirement: str, machine: str, folder: Path) -> None:
    """Nothing of Python is taken, so any version of Python will do."""
    tags = [f"--platform=manylinux_2_{glibc}_{machine}" for glibc in range(17, 29)]
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", scratch]
        subprocess.run([*pip, *tags, "--python-version=3.12", requirement], check=True)
        with zipfile.ZipFile(next(Path(scratch).glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if WANTED.match(name)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("requirements", nargs="+", help="torch, and any of CUDA that it loads")
    parser.add_argument("--machine", default=platform.machine())
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    for requirement in given.requirements:
        unpack(requirement, given.machine, given.folder)


if __name__ == "__main__":
    main()
