"""The folders of examples/ that need no other package."""

import re
import shutil
import subprocess
from pathlib import Path

import torch
from helpers import ROOT, operators, pt2opt, rewrite, run
from manual import run_command

TINY = ROOT / "examples/tiny/model.json"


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
    subprocess.run([ROOT / "build/bin/own_pass", TINY, "own.pt2"], check=True)
    assert operators("own.pt2") == {"new_zeros", "addmm", "add"}
    pt2opt("verify", TINY, "own.pt2")


def checked_pass(passes, least_snr):
    command = [ROOT / "build/bin/checked_pass", TINY, "own.pt2", passes, str(least_snr)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_pass_for_one_target_replaces_a_layer_by_five_calls():
    assert checked_pass("xnnpack,round-inputs", 10).returncode == 0
    assert operators("own.pt2") - {"t", "add"} == {"div", "round", "clamp", "mul", "mm"}
    x = torch.tensor([[0.3, -9.0]])
    expected = run(rewrite(TINY, "-p", "none"), torch.tensor([[5 / 16, -8.0]]))
    torch.testing.assert_close(run("own.pt2", x), expected)


def test_that_pass_leaves_a_program_for_another_target():
    assert "equal bit for bit" in checked_pass("default,round-inputs", 10).stdout
    assert operators("own.pt2") == {"mm", "add"}


def test_a_check_on_a_batch_in_memory_can_fail():
    done = checked_pass("xnnpack,round-inputs", 80)
    assert done.returncode == 1
    assert "my batch" in done.stdout and "the SNR is below 80 dB" in done.stdout
    assert not Path("own.pt2").exists()


def test_the_architecture_page_shows_that_very_pass():
    shown = re.search(r"```cpp\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    assert "roundInputs" in shown[1]
    assert shown[1] in (ROOT / "examples/cmake/checked_pass.cpp").read_text()
