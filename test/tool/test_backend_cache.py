"""Which back end a wheel takes, and where it keeps one that it compiles for another series."""

import shutil
from pathlib import Path

import pytest
from helpers import ROOT
from pt2opt import _backend as backend
from pt2opt._launcher import may_run_operators


def test_a_change_to_any_source_or_header_gives_another_folder(monkeypatch):
    shutil.copytree(ROOT / "build/installed-headers", "headers")
    shutil.copytree(ROOT / "lib/aten", "sources/aten")
    monkeypatch.setattr(backend, "HEADERS", Path("headers"))
    monkeypatch.setattr(backend, "SOURCES", Path("sources"))
    torch = backend.PyTorch("2.12.0", Path())

    files = [path for path in Path().rglob("*") if path.is_file()]
    folders = {backend.cache_folder(torch)}
    for path in files:
        path.write_text(path.read_text() + "\n")
        folders.add(backend.cache_folder(torch))
    assert len(folders) == len(files) + 1


def test_only_an_unknown_series_is_compiled_for(monkeypatch):
    for series in ("2.12", "2.16"):
        Path(f"libpt2opt_aten-{series}.so").touch()
    monkeypatch.setattr(backend, "LIBRARIES", Path())
    monkeypatch.setenv("XDG_CACHE_HOME", "cache")
    monkeypatch.setenv("CXX", "false")

    for version in ("2.12.0", "2.12.1+cpu", "2.12.1.post100"):
        assert backend.backend_for(backend.PyTorch(version, Path())).stem == "libpt2opt_aten-2.12"
    for version in ("2.13.0", "2.120.0", "2.16.0.dev20270101", "2.16.0a0+git123"):
        with pytest.raises(backend.SetupError, match=r"pip install 'torch==2\.16\.\*'"):
            backend.backend_for(backend.PyTorch(version, Path()))


def test_inspect_gets_a_back_end_only_to_try_remedies():
    assert not may_run_operators(["inspect", "model.pt2"])
    assert may_run_operators(["inspect", "model.pt2", "--for=xnnpack"])
