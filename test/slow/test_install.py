"""Every way of installing, each used from a folder of its own. It builds what is committed."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import manual
import pytest
from helpers import ROOT, SAMPLE, operators, pt2opt, rewrite
from manual_files import make_files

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


def pip(*arguments, env=BUILDING):
    call("venv/bin/pip", "install", "--quiet", "--no-compile", *arguments, env=env)


def output_of(*command):
    return subprocess.check_output(command, env=BUILDING, text=True)


def wheel():
    """As `make wheel` has left it."""
    version = pt2opt("--version").stdout.split()[1]
    [path] = ROOT.glob(f"dist/pt2opt-{version}-*manylinux*.whl")
    return path


def without_compiler():
    """The environment of a user who has activated the venv."""
    return {**BUILDING, "CXX": "false", "PATH": f"{Path('venv/bin').resolve()}:{BARE['PATH']}"}


def checks_with_the_installed_pytorch(env):
    """PyTorch has to agree with a fold that the back end has computed."""
    script = f"""if True:
        import torch, pt2opt
        model = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(8, 8))
        x = torch.randn(2, 8)
        result = pt2opt.rewrite(torch.export.export(model, (x,)), check=True)
        assert result.report["after"]["calls"] == 1
        assert torch.equal(result.program.module()(x), model(x))
        verdict = pt2opt.verify({str(SAMPLE)!r}, {str(SAMPLE)!r})
        assert verdict["libtorch_version"] == torch.__version__"""
    call("venv/bin/python", "-W", "ignore", "-c", script, env=env)


def test_the_wheel_is_small_and_names_no_folder_of_its_build():
    assert wheel().stat().st_size < 30e6
    with zipfile.ZipFile(wheel()) as archive:
        assert [name for name in archive.namelist() if bytes(ROOT) in archive.read(name)] == []
        assert "pt2opt/py.typed" in archive.namelist()


@pytest.mark.parametrize("way", ["wheel", "git URL"])
def test_pip_uses_the_pytorch_that_is_there(way):
    call(sys.executable, "-m", "venv", "--system-site-packages", "venv")
    pip(wheel() if way == "wheel" else f"git+file://{ROOT}")
    does_the_main_job("venv/bin/pt2opt", may_use=(str(BIN.parent),))
    has_the_man_page_and_completions(Path("venv"))
    checks_with_the_installed_pytorch(without_compiler())

    Path("other/torch").mkdir(parents=True)
    Path("other/torch/__init__.py").touch()
    for version, cause in [("2.9.1", "this is 2.9.1"), ("3.0.0", "cannot compile its back end")]:
        Path("other/torch/version.py").write_text(f"__version__ = '{version}'")
        env = {**BARE, "PYTHONPATH": "other", "XDG_CACHE_HOME": BUILDING["XDG_CACHE_HOME"]}
        command = ["venv/bin/pt2opt", "verify", SAMPLE, SAMPLE]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr.count("\n")) == (4, 1)
        assert cause in done.stderr and "pip install" in done.stderr


@pytest.mark.parametrize(("series", "later"), [("2.12", ["2.13", "2.15"]), ("2.16", [])])
def test_the_wheel_needs_no_compiler_beside_the_oldest_and_the_newest_pytorch(series, later):
    call(sys.executable, "-m", "venv", "venv")
    activated = without_compiler()
    pip(f"torch=={series}.*")
    before = set(output_of("venv/bin/pip", "freeze").splitlines())
    Path("dist").mkdir()
    shutil.copy(wheel(), "dist")
    manual.follow(ROOT / "README.md", "make test-install", {**activated, "PIP_NO_INDEX": "1"})
    changed = before ^ set(output_of("venv/bin/pip", "freeze").splitlines())
    assert [line.split()[0] for line in changed] == ["pt2opt"]

    make_files()
    manual.follow(ROOT / "README.md", None, activated)
    manual.follow(ROOT / "docs/python.md", None, activated)

    pip(f"torch=={series}.*", "torchvision", "transformers==5.9.*", "jsonschema")
    conformance = ROOT / "test/conformance"
    judging = {**activated, "PYTHONPATH": f"{ROOT / 'test'}:{conformance}"}
    python = ("venv/bin/python", "-B", "-W", "ignore")
    cases = [conformance / "cases_rules.py", conformance / "cases_models.py"]
    options = ["--tool", "venv/bin/pt2opt", "--cache", "exports"]
    call(*python, conformance / "run.py", *cases, *options, env=judging)

    detector = ROOT / "test/slow/detector.py"
    call(*python, detector, "detector.pt2", env=judging)
    for flags in (["--load-ops", "torchvision"], ["--stub-op", "torchvision.*"]):
        for vouching in ([], ["--pure-op", "torchvision.*"]):
            command = ["rewrite", "detector.pt2", "-o", "out.pt2", "--check", *flags, *vouching]
            call("venv/bin/pt2opt", *command, env=activated)
            assert "arange" not in operators("out.pt2")
            call(*python, detector, "detector.pt2", "out.pt2", env=judging)
    manual.follow(ROOT / "docs/reference/operators.md", "make test-install", judging)

    for upgrade in later:
        pip(f"torch=={upgrade}.*")
        checks_with_the_installed_pytorch(activated)
    assert not Path(BUILDING["XDG_CACHE_HOME"], "pt2opt").exists()


def test_the_wheel_brings_pytorch_and_compiles_for_a_series_that_it_does_not_know():
    call(sys.executable, "-m", "venv", "venv")
    pip(wheel())
    checks_with_the_installed_pytorch(without_compiler())

    [version] = Path("venv").glob("lib/*/site-packages/torch/version.py")
    version.write_text(re.sub(r"(__version__ = .)2\.\d+", r"\g<1>2.99", version.read_text()))
    checks_with_the_installed_pytorch(BUILDING)
    checks_with_the_installed_pytorch(without_compiler())
    assert len(list(Path(BUILDING["XDG_CACHE_HOME"]).glob("pt2opt/torch-2.99*/*.so"))) == 1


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
