"""Builds the manylinux wheel. `make wheel` installs what it needs, and runs it in that environment.

It is for the systems that PyTorch's own wheels are for: glibc 2.28, and the libstdc++ of GCC 8.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build" / "wheel"
PREFIX = Path(sys.prefix)
MACHINE = platform.machine()
COMPILER = PREFIX / "bin" / f"{MACHINE}-conda-linux-gnu-g++"
# Code of these ends up in the wheel, so their licences go with it.
CARRIED = "cli11 fmt libdeflate mimalloc miniz nlohmann_json simdjson simdutf spdlog"


def run(*command: str | Path) -> None:
    path = f"{PREFIX / 'bin'}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(command, check=True, env={**os.environ, "PATH": path})


def linking_flags(old_libstdcxx: Path) -> str:
    """Links the old shared libstdc++, and from the new static one only what that lacks.

    So the process has one C++ runtime, the system's, as with the compilers of the manylinux images.
    The compiler has to be GCC 12: the headers of later ones leave it to the shared library to set
    up the standard streams, which an old one does not do.
    """
    asking = [str(COMPILER), "-print-file-name=libstdc++.a"]
    static = subprocess.check_output(asking, text=True).strip()
    folder = BUILD / "runtime"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "libstdc++.so").write_text(f'INPUT("{old_libstdcxx}" "{static}")\n')
    return f"-L{folder} -Wl,--exclude-libs,libstdc++.a"


def compile_wheel(libtorches: list[Path], old_libstdcxx: Path, folder: Path) -> Path:
    first, *others = libtorches
    settings = {
        "CMAKE_CXX_COMPILER": COMPILER,
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_CXX_FLAGS": f"-ffile-prefix-map={ROOT}/=",
        "CMAKE_PREFIX_PATH": PREFIX,
        "PT2OPT_BUNDLE": "OFF",
        "PT2OPT_FETCH": "OFF",
        "PT2OPT_TORCH_CPU": first / "lib" / "libtorch_cpu.so",
        # CMake would keep the headers that it found for an earlier first series.
        "PT2OPT_TORCH_INCLUDE": first / "include",
        "PT2OPT_OTHER_LIBTORCHES": ";".join(map(str, others)),
    }
    for kind in ("EXE", "SHARED", "MODULE"):
        settings[f"CMAKE_{kind}_LINKER_FLAGS"] = linking_flags(old_libstdcxx)
    options = [f"-Ccmake.define.{name}={value}" for name, value in settings.items()]
    building = [sys.executable, "-m", "build", "--wheel", "--no-isolation", f"-Cbuild-dir={BUILD}"]
    run(*building, "--skip-dependency-check", "--outdir", folder, *options, ROOT)
    return next(folder.glob("*.whl"))


def add_licences(wheel: Path) -> None:
    with zipfile.ZipFile(wheel, "a") as archive:
        for name in CARRIED.split():
            record = json.loads(next(PREFIX.glob(f"conda-meta/{name}-[0-9]*.json")).read_text())
            folder = Path(record["extracted_package_dir"], "info", "licenses")
            for path in filter(Path.is_file, sorted(folder.rglob("*"))):
                archive.write(path, f"pt2opt/share/licenses/{name}/{path.relative_to(folder)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old_libstdcxx", type=Path)
    parser.add_argument("libtorches", type=Path, nargs="+", help="a folder for each series")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        plain = compile_wheel(given.libtorches, given.old_libstdcxx, Path(scratch, "plain"))
        add_licences(plain)
        # It copies the other libraries in, and fails if anything needs a newer system.
        repairing = ["auditwheel", "repair", "--plat", f"manylinux_2_28_{MACHINE}", "--only-plat"]
        of_pytorch = ["--exclude=libtorch_cpu.so", "--exclude=libc10.so"]
        run(*repairing, *of_pytorch, "--wheel-dir", scratch, plain)
        wheel = next(Path(scratch).glob("*.whl"))
        run("twine", "check", "--strict", wheel)
        (ROOT / "dist").mkdir(exist_ok=True)
        print(shutil.copy(wheel, ROOT / "dist"))


if __name__ == "__main__":
    main()
