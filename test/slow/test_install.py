"""Every way of installing, each used from a folder of its own. It builds what is committed."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import pytest
from helpers import ROOT, SAMPLE, operators, pt2opt, rewrite

BIN = Path(sys.executable).parent
BARE = {"PATH": "/usr/bin:/bin"}
# The builds below use the system's compiler, without optimisation to save time.
BUILDING = {
    **{name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
    "PIP_CACHE_DIR": os.environ.get("PIP_CACHE_DIR", str(Path.home() / ".cache/pip")),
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


def has_the_man_page_and_completions(prefix):
    for path, words in [
        ("man/man1/pt2opt.1", ["man"]),
        ("bash-completion/completions/pt2opt", ["completion", "bash"]),
        ("zsh/site-functions/_pt2opt", ["completion", "zsh"]),
    ]:
        assert (prefix / "share" / path).read_text() == pt2opt(*words).stdout


def builds_the_cmake_example(*options):
    shutil.copytree(ROOT / "examples", "examples")
    call(BIN / "cmake", "-S", "examples/cmake", "-B", "example", *options)
    call(BIN / "cmake", "--build", "example")
    assert operators("example/model.pt2") == {"mm", "add"}
    call("example/own_pass", "example/model.pt2", "own.pt2", env=BARE)
    assert operators("own.pt2") == {"new_zeros", "addmm", "add"}


@pytest.fixture(autouse=True)
def _leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.setitem(BUILDING, "XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield
    shutil.rmtree(tmp_path)


def test_make_install_can_be_moved_and_found_by_cmake():
    call("make", "-C", ROOT, "install", f"PREFIX={Path('first').resolve()}")
    prefix = Path("first").rename("moved here").resolve()
    does_the_main_job(prefix / "bin/pt2opt")
    assert (prefix / "share/pt2opt/schemas/program.schema.json").exists()
    has_the_man_page_and_completions(prefix)
    builds_the_cmake_example(f"-DCMAKE_PREFIX_PATH={prefix}")


def test_the_cpack_archive_carries_its_libraries():
    call(BIN / "cpack", "--config", ROOT / "build/CPackConfig.cmake", "-B", "packed")
    call("tar", "xf", next(Path("packed").glob("*.tar.gz")))
    shutil.rmtree("packed")
    does_the_main_job(next(Path().glob("pt2opt-*/bin/pt2opt")))


def pip(*arguments):
    call("venv/bin/pip", "install", "--quiet", "--no-compile", *arguments)


def output_of(*command):
    return subprocess.check_output(command, env=BUILDING, text=True)


def test_a_wheel_uses_the_pytorch_that_is_there_or_brings_one():
    call(sys.executable, "-m", "venv", "--system-site-packages", "venv")
    call("git", "clone", "--quiet", ROOT, "clone")
    call("venv/bin/pip", "wheel", "--no-deps", "-w", "wheels", "./clone")
    wheel = next(Path("wheels").glob("*.whl"))
    pip(wheel)
    does_the_main_job("venv/bin/pt2opt", may_use=(str(BIN.parent),))
    has_the_man_page_and_completions(Path("venv"))

    Path("other/torch").mkdir(parents=True)
    Path("other/torch/__init__.py").touch()
    for version, cause in [("2.9.1", "this is 2.9.1"), ("3.0.0", "cannot compile its back end")]:
        Path("other/torch/version.py").write_text(f"__version__ = '{version}'")
        env = {**BARE, "PYTHONPATH": "other", "XDG_CACHE_HOME": BUILDING["XDG_CACHE_HOME"]}
        command = ["venv/bin/pt2opt", "verify", SAMPLE, SAMPLE]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (4, 1)
        assert cause in done.stderr and "pip install" in done.stderr

    call(sys.executable, "-m", "venv", "--clear", "venv")
    pip(wheel)
    checks_with_the_installed_pytorch()


def checks_with_the_installed_pytorch():
    version = output_of("venv/bin/python", "-c", "import torch; print(torch.__version__)").strip()
    verdict = json.loads(output_of("venv/bin/pt2opt", "verify", SAMPLE, rewrite(SAMPLE), "--json"))
    assert (verdict["equal"], verdict["libtorch_version"]) == (True, version)


@pytest.mark.parametrize("series", ["2.12", "2.16"])
def test_pip_beside_the_oldest_and_the_newest_pytorch(series):
    call(sys.executable, "-m", "venv", "venv")
    pip(f"torch=={series}.*", "torchvision", "transformers==5.9.*", "jsonschema")
    before = set(output_of("venv/bin/pip", "freeze").splitlines())
    pip(f"git+file://{ROOT}")
    changed = before ^ set(output_of("venv/bin/pip", "freeze").splitlines())
    assert [line.split()[0] for line in changed] == ["pt2opt"]

    conformance = ROOT / "test/conformance"
    judging = {**BUILDING, "PYTHONPATH": f"{ROOT / 'test'}:{conformance}", "CXX": "false"}
    python = ("venv/bin/python", "-B", "-W", "ignore")
    cases = [conformance / "cases_rules.py", conformance / "cases_models.py"]
    options = ["--tool", "venv/bin/pt2opt", "--cache", "exports"]
    call(*python, conformance / "run.py", *cases, *options, env=judging)

    detector = ROOT / "test/slow/detector.py"
    call(*python, detector, "detector.pt2", env=judging)
    for flags in (["--load-ops", "torchvision"], ["--stub-op", "torchvision.*"]):
        for vouching in ([], ["--pure-op", "torchvision.*"]):
            command = ["rewrite", "detector.pt2", "-o", "out.pt2", "--check", *flags, *vouching]
            call("venv/bin/pt2opt", *command)
            assert "arange" not in operators("out.pt2")
            call(*python, detector, "detector.pt2", "out.pt2", env=judging)

    activated = {**judging, "PATH": f"{Path('venv/bin').resolve()}:{BARE['PATH']}"}
    manual.follow(ROOT / "docs/operators.md", "make test-install", activated)

    if series == "2.12":
        pip("torch==2.15.*")
        checks_with_the_installed_pytorch()


def test_plain_cmake_with_ones_own_libraries(monkeypatch):
    call("git", "clone", "--quiet", ROOT, "clone")
    monkeypatch.chdir("clone")
    env = {**BUILDING, "PREFIXES": str(BIN.parent), "PATH": f"{BARE['PATH']}:{BIN}"}
    manual.follow(ROOT / "docs/install.md", "make test-install", env)
    does_the_main_job("build-own/bin/pt2opt", may_use=(str(BIN.parent),))


def test_fetch_content():
    builds_the_cmake_example(f"-DPT2OPT_GIT=file://{ROOT}")
    # CMake finds the LibTorch of the environment that it runs from.
    does_the_main_job(next(Path("example").rglob("bin/pt2opt")), may_use=(str(BIN.parent),))
