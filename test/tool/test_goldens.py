"""Each pass alone on small programs: text in, text out. `make goldens` writes the files anew."""

import json
import os
import re

import pytest
import torch
from goldens.cases import GOLDENS
from helpers import ROOT, assert_same, export, plain_pair, pt2opt, read_json, rewrite

FOLDER = ROOT / "test/goldens"


def describe(pass_name, name, build):
    torch.manual_seed(0)
    golden = build()
    original = source = export(golden.module, *golden.args, **golden.export)
    if golden.edit:
        source = plain_pair(original, golden.edit)
    flags = ("-p", pass_name + golden.options, *golden.flags)
    result = rewrite(source, *flags, "--report", "report.json", to="out.json")
    if golden.runs:
        converted = rewrite(result, "-p", "none")
        # A constant that an edit made inline has no name to keep.
        assert_same(original, converted, *golden.args, keeps_names=not golden.edit)
    before, after = (pt2opt("inspect", path, "--graph").stdout for path in (source, result))
    remarks = [
        " ".join(
            filter(
                None,
                (
                    r["action"],
                    r["node"],
                    r["reason"] and f"({r['reason']})",
                    ",".join(r["sources"]),
                ),
            )
        )
        for r in read_json("report.json", "report")["remarks"]
    ]
    return f"== {name}: {' '.join(flags)}\n{before}-- after\n{after}-- remarks\n" + "".join(
        f"{r}\n" for r in remarks
    )


@pytest.mark.parametrize("pass_name", GOLDENS)
def test_pass_matches_its_golden(pass_name):
    text = "\n".join(describe(pass_name, *entry) for entry in GOLDENS[pass_name].items())
    path = FOLDER / f"{pass_name}.txt"
    if os.environ.get("UPDATE_GOLDENS"):
        path.write_text(text)
    assert text == path.read_text()


def test_every_pass_and_every_reason_has_a_golden():
    passes = {entry["name"] for entry in json.loads(pt2opt("passes", "--json").stdout)["passes"]}
    assert passes - set(GOLDENS) == {"trace"}
    table = pt2opt("passes", "--markdown").stdout.partition("## Reasons")[2]
    reasons = set(re.findall(r"^\| `([a-z-]+)`", table, re.MULTILINE))
    text = "".join(path.read_text() for path in FOLDER.glob("*.txt"))
    assert set(re.findall(r"^kept \S+ \(([a-z-]+)\)", text, re.MULTILINE)) == reasons
