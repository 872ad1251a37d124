"""What a newcomer does first, on a pretrained model: the demo of the README, and the tutorial."""

from pathlib import Path

import manual
from helpers import ROOT


def test_the_demo(monkeypatch):
    monkeypatch.chdir(ROOT)
    manual.follow(ROOT / "README.md", "make test-ecosystem")
    folder = ROOT / "build/demo"
    assert (folder / "out.pt2").stat().st_size < 0.3 * (folder / "minilm.pt2").stat().st_size


def test_the_tutorial():
    manual.follow(ROOT / "docs/tutorial.md", "make test-ecosystem")
    assert Path("minilm.pte").stat().st_size < 0.27 * Path("minilm.pt2").stat().st_size
    assert not Path("int4.pt2").exists()
    assert Path("resnet.pte").stat().st_size < 0.3 * Path("resnet.pt2").stat().st_size
