"""Every way of installing, each used from a folder of its own. It builds what is committed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT, SAMPLE, operators, rewrite

BIN = Path(sys.executable).parent
BARE = {"PATH": "/usr/bin:/bin"}
# The builds below use the system's compiler, without optimisation to save time.
BUILDING = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
    "CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count()),
    "CMAKE_BUILD_TYPE": "None",
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
}


def call(*command, env=BUILDING):
    subprocess.run(list(map(str, command)), check=True, env=env)


def does_the_main_job(tool, may_use=()):
    """It also loads no library from the checkout."""
    shutil.copy(SAMPLE, "in.pt2")
    command = [tool, "rewrite", "in.pt2", "-o", "got.pt2", "--check"]
    done = subprocess.run(command, env={**BARE, "LD_DEBUG": "libs"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    loaded = [line.split()[-1] for line in done.stderr.splitlines() if "calling init:" in line]
    assert any("libtorch_cpu" in path for path in loaded)
    assert [
        path for path in loaded if path.startswith(str(ROOT)) and not path.startswith(may_use)
    ] == []
    assert Path("got.pt2").read_bytes() == rewrite(SAMPLE).read_bytes()


def builds_the_cmake_example(*options):
    shutil.copytree(ROOT / "examples", "examples")
    call(BIN / "cmake", "-S", "examples/cmake", "-B", "example", *options)
    call(BIN / "cmake", "--build", "example")
    assert operators("example/model.pt2") == {"mm", "add"}
    call("example/own_pass", "example/model.pt2", "own.pt2", env=BARE)
    assert operators("own.pt2") == {"matmul", "add"}


@pytest.fixture(autouse=True)
def _frees_the_disk(tmp_path):
    yield
    shutil.rmtree(tmp_path)


def test_make_install_can_be_moved_and_found_by_cmake():
    call("make", "-C", ROOT, "install", f"PREFIX={Path('first').resolve()}")
    prefix = Path("first").rename("moved here").resolve()
    does_the_main_job(prefix / "bin/pt2opt")
    assert (prefix / "share/pt2opt/schemas/program.schema.json").exists()
    builds_the_cmake_example(f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_cpack_archive_carries_its_libraries():
    call(BIN / "cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", "packed")
    call("tar", "xf", next(Path("packed").glob("*.tar.gz")))
    shutil.rmtree("packed")
    does_the_main_job(next(Path().glob("pt2opt-*/bin/pt2opt")))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_pip_uses_the_installed_pytorch(origin):
    call(sys.executable, "-m", "venv", "--system-site-packages", "venv")
    source = f"git+file://{ROOT}"
    if origin == "wheel":
        call("git", "clone", "--quiet", ROOT, "clone")
        call("venv/bin/pip", "wheel", "--no-deps", "-w", "wheels", "./clone")
        source = next(Path("wheels").glob("*.whl"))
    call("venv/bin/pip", "install", source)
    does_the_main_job("venv/bin/pt2opt", may_use=(str(BIN.parent),))

    Path("other/torch").mkdir(parents=True)
    Path("other/torch/__init__.py").touch()
    Path("other/torch/version.py").write_text("__version__ = '2.9.1'")
    done = subprocess.run(
        ["venv/bin/pt2opt", "passes"], env={"PYTHONPATH": "other"}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (4, 1)
    assert "this is 2.9.1" in done.stderr


def test_fetch_content():
    builds_the_cmake_example(f"-DPT2OPT_GIT=file://{ROOT}")
    # CMake finds the LibTorch of the environment that it runs from.
    does_the_main_job(next(Path("example").rglob("bin/pt2opt")), may_use=(str(BIN.parent),))
