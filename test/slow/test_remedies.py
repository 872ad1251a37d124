"""ExecuTorch has the faults that pt2opt finds, and no longer has them after the remedy."""

from importlib.metadata import version

import pytest
import torch
import torch.utils._pytree as pytree
from helpers import export, rewrite, run
from late_faults import ATTENTION, LATE_FAULTS, REPLACED, assess, cured, saved_attention, with_ties
from modules import net
from outcome import outcome_of, prepare_process
from torch.export import Dim

prepare_process()
LAYERS = {"aten.convolution", "aten.mm", "aten.addmm"}


def real(path, target, *calls):
    calls = [([x], pytree.tree_leaves(expected)) for x, expected in calls]
    return outcome_of(torch.export.load(path), target, calls)


@pytest.mark.parametrize("build", LATE_FAULTS)
def test_a_late_fault_is_real_and_the_remedy_cures_it(build):
    late = build()
    source, call = late.save(), (late.input(), late.expected())
    before = real(source, "xnnpack", call)
    if late.severity == "slow":
        assert not before.fault and before.kernels
    else:
        # From 1.6 on, the Python runtime reorders an input by itself.
        is_hidden = late.kind == "input-layout" and not version("executorch").startswith("1.5")
        assert before.fault or is_hidden
    if late.is_curable:
        finding = assess(source, status=int(late.severity != "slow"))["findings"][0]
        after = real(cured(finding["remedy"]), "xnnpack", call)
        assert not after.fault, after
        assert LAYERS.isdisjoint(after.kernels)


@pytest.mark.parametrize("target", ["portable", "xnnpack"])
@pytest.mark.parametrize("name", REPLACED)
def test_what_the_rules_make_runs(name, target):
    module = net(lambda m, x: REPLACED[name](x))
    shapes = ({0: Dim("batch", max=256)},) if name != "median of all" else None
    source = export(module, with_ties(3, 6), dynamic_shapes=shapes)
    inputs = [with_ties(batch, 6) for batch in ((3, 1, 200) if shapes else (3,))]
    calls = [(x, module(x)) for x in inputs]
    assert real(source, target, *calls).fault
    after = real(cured(assess(source, target, status=1)["findings"][0]["remedy"]), target, *calls)
    assert not after.fault, after


@pytest.mark.parametrize("target", ["portable", "xnnpack"])
@pytest.mark.parametrize("name", ATTENTION)
def test_attention_that_is_spelt_out_runs(name, target):
    source, inputs = saved_attention(name)
    result = rewrite(source, "-p", "fast", "--for", target)
    after = real(result, target, *((x, run(source, x)) for x in inputs))
    assert not after.fault, after
    assert "aten.eq" not in after.kernels
