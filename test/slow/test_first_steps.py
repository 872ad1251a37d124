"""What a newcomer does first, on a pretrained model: the demo of the README, and the tutorial."""

from pathlib import Path

import manual
from helpers import ROOT, inspect


def test_the_demo(monkeypatch):
    monkeypatch.chdir(ROOT)
    manual.follow(ROOT / "README.md", "make test-ecosystem")
    folder = ROOT / "build/demo"
    assert (folder / "out.pt2").stat().st_size < 0.3 * (folder / "minilm.pt2").stat().st_size


def test_the_tutorial():
    manual.follow(ROOT / "docs/tutorial.md", "make test-ecosystem")
    assert Path("int8.pt2").stat().st_size < 0.27 * Path("minilm.pt2").stat().st_size
    assert Path("resnet.pte").stat().st_size < 30e6
    assert inspect("smollm.pt2", "--for", "xnnpack")["target"]["delegated_flops"] > 0.99
