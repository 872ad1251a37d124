"""What users wrote for the last release, and what they stored with it, still works."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, ROOT, SAMPLE, assert_same, operators, pt2opt, rewrite
from manual import run_command
from safetensors.torch import save_file

RELEASED = FIXTURES / "released"
WRITTEN = RELEASED / "written"


def places_in(document, path=""):
    """Each path of keys with the kind of value that it leads to."""
    if isinstance(document, dict):
        return {p for key, value in document.items() for p in places_in(value, f"{path}.{key}")}
    if isinstance(document, list):
        return {p for item in document for p in places_in(item, f"{path}[]")}
    return {(path, "number" if type(document) in (int, float) else type(document).__name__)}


def test_a_script_runs_unchanged_and_finds_its_keys():
    shutil.copy(SAMPLE, "model.pt2")
    Path("batches").mkdir()
    save_file({"x": torch.randn(2, 8)}, "batches/0.safetensors")
    run_command(str(RELEASED / "script.sh"))
    for name in ("report", "stats", "inspect", "verify", "diff", "passes"):
        then, now = (
            json.loads((folder / f"{name}.json").read_text()) for folder in (WRITTEN, Path())
        )
        assert places_in(then) <= places_in(now), name


def test_options_keep_their_defaults_and_reasons_their_codes():
    def options(table):
        return {
            (entry["name"], option["name"], option["type"], option["default"])
            for entry in json.loads(table)["passes"]
            for option in entry["options"]
        }

    assert options((WRITTEN / "passes.json").read_text()) <= options(
        pt2opt("passes", "--json").stdout
    )
    codes = re.findall(r"^\| `([a-z-]+)` \|", pt2opt("passes", "--markdown").stdout, re.MULTILINE)
    assert set((WRITTEN / "reasons.txt").read_text().split()) <= set(codes)


@pytest.mark.parametrize("name", ["out.pt2", "pair.json", "folded.json"])
def test_a_stored_program_opens_whole(name):
    opened = rewrite(WRITTEN / name, "-p", "none")
    assert_same(SAMPLE, opened, torch.randn(2, 8))
    pt2opt("diff", opened, SAMPLE if name == "pair.json" else WRITTEN / name)
    rewrite(WRITTEN / name, "--check")


def test_a_program_builds_and_runs_unchanged():
    model = ROOT / "examples/tiny/model.json"
    subprocess.run([ROOT / "build/bin/released_pass", model, "own.pt2"], check=True)
    assert operators("own.pt2") == {"matmul", "add"}
    pt2opt("verify", model, "own.pt2")
