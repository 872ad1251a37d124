"""Provides the back end, the one library of pt2opt that is compiled against LibTorch.

LibTorch's C++ interface changes with each series. A wheel carries a back end for each series that
it knows, and the sources from which one for any other is compiled on first need.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from pt2opt._pytorch import PyTorch, SetupError

PACKAGE = Path(__file__).parent
LIBRARIES = PACKAGE / "lib" / "pt2opt"
SOURCES = PACKAGE / "share" / "pt2opt" / "backend"
HEADERS = PACKAGE / "include" / "pt2opt"
NAME = "libpt2opt_aten.so"


def ready_backends() -> dict[str, Path]:
    """By series."""
    return {path.stem.partition("-")[2]: path for path in LIBRARIES.glob("libpt2opt_aten-*.so")}


def backend_for(torch: PyTorch) -> Path:
    ready = ready_backends()
    # A nightly build has no series whose interface it keeps to.
    release = re.fullmatch(r"(\d+\.\d+)\.\d+(\.post\d+)?(\+.*)?", torch.version)
    if release and release[1] in ready:
        return ready[release[1]]
    folder = cache_folder(torch)
    if (folder / NAME).exists():
        return folder / NAME
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # A parallel build may start many of us at once, and one is enough to compile.
        with open(folder / "build.log", "a") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            if not (folder / NAME).exists():
                build(torch, folder, log.fileno())
    except (OSError, subprocess.CalledProcessError) as error:
        cause = error if isinstance(error, OSError) else f"see {folder / 'build.log'}"
        newest = max(ready, key=lambda series: [int(part) for part in series.split(".")])
        raise SetupError(
            f"cannot compile its back end for PyTorch {torch.version} ({cause}); it needs GCC 12 "
            f"or later, or else run: pip install 'torch=={newest}.*'"
        ) from error
    return folder / NAME


def cache_folder(torch: PyTorch) -> Path:
    """Named after all that goes into the back end, so that none is ever stale."""
    digest = hashlib.sha256()
    for path in sorted(filter(Path.is_file, [*SOURCES.rglob("*"), *HEADERS.rglob("*")])):
        digest.update(path.read_bytes())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "pt2opt" / f"torch-{torch.version}-{digest.hexdigest()[:16]}"


def build(torch: PyTorch, folder: Path, log: int) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        command = [
            *shlex.split(os.environ.get("CXX") or "c++"),
            *["-std=c++20", "-O1", "-shared", "-fPIC", "-fvisibility=hidden"],
            *[f"-I{path}" for path in (SOURCES, HEADERS, torch.libraries.parent / "include")],
            *map(str, sorted(SOURCES.glob("aten/*.cpp"))),
            *[f"-L{LIBRARIES}", f"-L{torch.libraries}", "-lpt2opt", "-ltorch_cpu", "-lc10"],
            *["-o", f"{scratch}/{NAME}"],
        ]
        # It explains a wait, and so is not shown if the compiler fails at once.
        text = f"pt2opt: compiling its back end for PyTorch {torch.version}, once"
        notice = threading.Timer(3, print, [text], {"file": sys.stderr})
        notice.start()
        try:
            subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
        finally:
            notice.cancel()
        Path(scratch, NAME).rename(folder / NAME)
