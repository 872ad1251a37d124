"""PyTorch's own samples of its higher-order operators: each that it can save either runs, or is
listed in docs/reference/operators.md as one that does not."""

import re
import sys
import types
import unittest

import pytest
import torch
from helpers import ROOT, assert_runs_as_in_pytorch, export, inspect, refusal
from modules import net

sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
from torch.testing._internal.hop_db import hop_db  # noqa: E402

TABLE = (ROOT / "docs/reference/operators.md").read_text().partition("## Higher-order operators")[2]
RUN, NOT_RUN = (set(re.findall(r"`(\w+)`", part)) for part in TABLE.split("| Not run"))


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("strict", [False, True], ids=["traced", "strict"])
@pytest.mark.parametrize("entry", hop_db, ids=lambda entry: entry.full_name)
def test_sample(entry, strict, core):
    try:
        sample = next(iter(entry.sample_inputs("cpu", torch.float32)))
        args = (*(sample.input if type(sample.input) is tuple else [sample.input]), *sample.args)
        source = export(net(lambda m, *args: entry.op(*args)), *args, strict=strict, core=core)
        torch.export.load(source).module()
    except Exception:
        pytest.skip("PyTorch cannot save and load it")
    called = [op.split(".") for op in inspect(source)["operators"]]
    names = {name for namespace, name, *_ in called if namespace == "higher_order"}
    if not names:
        pytest.skip("export leaves no higher-order operator of it")
    assert names <= RUN | NOT_RUN
    if names & NOT_RUN or entry.name == "auto_functionalize":  # Its sample wraps Python.
        assert "not an operator that pt2opt can run" in refusal(source, "--check")
    else:
        assert_runs_as_in_pytorch(source, *args)
