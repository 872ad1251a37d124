"""Where a wheel keeps the back end that it compiles for another series of PyTorch."""

import importlib
import shutil
from pathlib import Path

from helpers import ROOT


def test_a_change_to_any_source_or_header_gives_another_folder(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "python")
    backend = importlib.import_module("pt2opt.backend")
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
