"""The folders of examples/ that need no other package."""

import shutil
import subprocess

from helpers import ROOT, operators, pt2opt
from manual import run_command


def test_a_makefile_rule():
    shutil.copytree(ROOT / "examples", "examples")
    run_command("make -C examples/make")
    assert operators("examples/make/optimized.pt2") == {"mm", "add"}


def test_a_gate_in_ci():
    shutil.copytree(ROOT / "examples", "examples")
    gate = "examples/ci/check-model.sh examples/tiny/model.json aten.t"
    run_command(f"{gate} aten.nonzero")
    assert "aten.mm" in run_command(f"{gate} aten.mm # exits with 1")


def test_a_pass_of_ones_own():
    model = ROOT / "examples/tiny/model.json"
    subprocess.run([ROOT / "build/bin/own_pass", model, "own.pt2"], check=True)
    assert operators("own.pt2") == {"new_zeros", "addmm", "add"}
    pt2opt("verify", model, "own.pt2")
