import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT, SAMPLE, TOOL, operators, plain_pair, pt2opt, rewrite
from safetensors.torch import save_file
from torch import randn

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = ["rewrite", "inspect", "run", "trace", "bench", "verify", "diff", "passes"]
FINDS_A_DIFFERENCE = r"^pt2opt diff model.pt2 out.pt2|model.pt2 .*--exit-code"
ON_PATH = {"PATH": f"{Path(TOOL).parent}:{os.environ['PATH']}"}


def test_the_pass_reference_is_current():
    assert (ROOT / "docs/passes.md").read_text() == pt2opt("passes", "--markdown").stdout, (
        "run `make docs`"
    )


def test_the_command_reference_has_exactly_the_flags():
    helps = "".join(
        pt2opt(*command, "--help").stdout for command in ([], *([name] for name in COMMANDS))
    )
    flag = r"--[a-z][a-z-]+"
    assert set(re.findall(flag, (ROOT / "docs/commands.md").read_text())) == set(
        re.findall(flag, helps)
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_commands_in_the_manual_run():
    shutil.copy(SAMPLE, "model.pt2")
    plain_pair(SAMPLE)
    rewrite(SAMPLE)
    Path("batches").mkdir()
    save_file({"x": randn(2, 8)}, "batches/0.safetensors")
    commands = [
        c
        for page in PAGES
        for c in re.findall(rf"^pt2opt (?:{'|'.join(COMMANDS)}) .*", page.read_text(), re.MULTILINE)
        if " | " not in c
    ]
    assert len(commands) > 10
    for command in dict.fromkeys(commands):
        done = subprocess.run(command, shell=True, env=ON_PATH, capture_output=True, text=True)
        assert done.returncode == (1 if re.search(FINDS_A_DIFFERENCE, command) else 0), (
            command + done.stderr
        )


def test_the_recipes():
    shutil.copytree(ROOT / "examples", "examples")
    subprocess.run(["make", "-C", "examples/make"], env=ON_PATH, check=True)
    assert operators("examples/make/optimized.pt2") == {"mm", "add"}

    gate = ["examples/ci/check-model.sh", "examples/tiny/model.json"]
    assert subprocess.run([*gate, "aten.t", "aten.nonzero"], env=ON_PATH).returncode == 0
    assert subprocess.run([*gate, "aten.t", "aten.mm"], env=ON_PATH).returncode == 1

    subprocess.run([ROOT / "build/bin/own_pass", "examples/tiny/model.json", "own.pt2"], check=True)
    assert operators("own.pt2") == {"new_zeros", "addmm", "add"}
    pt2opt("verify", "examples/tiny/model.json", "own.pt2")


def test_a_program_written_for_a_release_builds_and_runs_unchanged():
    model = ROOT / "examples/tiny/model.json"
    subprocess.run([ROOT / "build/bin/released_pass", model, "own.pt2"], check=True)
    assert operators("own.pt2") == {"matmul", "add"}
    pt2opt("verify", model, "own.pt2")
