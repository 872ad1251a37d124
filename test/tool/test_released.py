"""What users wrote for a release, and what they stored with it, still works."""

import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from helpers import FIXTURES, SAMPLE, assert_same, pt2opt, refusal, rewrite, run
from manual import run_command
from safetensors.torch import save_file

RELEASED = FIXTURES / "released"
FIRST, LAST = RELEASED / "29d17b1", RELEASED / "f0d03ab"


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
            json.loads((folder / f"{name}.json").read_text()) for folder in (FIRST, Path())
        )
        assert places_in(then) <= places_in(now), name


@pytest.mark.parametrize("written", [FIRST, LAST], ids=lambda path: path.name)
def test_options_keep_their_defaults_and_reasons_their_codes(written):
    def options(table):
        return {
            (entry["name"], option["name"], option["type"], option["default"])
            for entry in json.loads(table)["passes"]
            for option in entry["options"]
        }

    assert options((written / "passes.json").read_text()) <= options(
        pt2opt("passes", "--json").stdout
    )
    codes = re.findall(r"^\| `([a-z-]+)` \|", pt2opt("passes", "--markdown").stdout, re.MULTILINE)
    assert set((written / "reasons.txt").read_text().split()) <= set(codes)


@pytest.mark.parametrize(
    "name",
    ["29d17b1/out.pt2", "29d17b1/pair.json", "29d17b1/folded.json", "f0d03ab/text.ir"],
)
def test_a_stored_program_opens_whole(name):
    opened = rewrite(RELEASED / name, "-p", "none")
    assert_same(SAMPLE, opened, torch.randn(2, 8))
    pt2opt("diff", opened, SAMPLE if Path(name).stem in ("pair", "text") else RELEASED / name)
    rewrite(RELEASED / name, "--check")


@pytest.mark.parametrize("name", ["fast.pt2", "fast.json", "half.pt2"])
def test_a_stored_program_that_rounds_still_computes_its_model(name):
    x = torch.randn(2, 8)
    opened = rewrite(LAST / name, "--check")
    torch.testing.assert_close(run(opened, x), run(SAMPLE, x), rtol=0, atol=1e-2)


def test_a_stored_quantized_program_still_computes_its_model():
    pt2opt("verify", SAMPLE, rewrite(LAST / "quantized.pt2", "--check"), "--min-snr", 20)


def test_stored_weight_notes_still_tell_what_was_tied_and_folded():
    state = torch.export.load(SAMPLE).state_dict
    save_file({k: v.clone() for k, v in state.items() if k != "b.weight"}, "state.safetensors")
    passes = ("-p", "set-weights:file=state.safetensors")
    assert_same(SAMPLE, rewrite(LAST / "stripped.pt2", *passes), torch.randn(2, 8))
    assert "were folded or merged" in refusal(LAST / "fast.pt2", *passes)
