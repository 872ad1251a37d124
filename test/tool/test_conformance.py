"""The conformance cases, with PyTorch as the referee. `make conformance` tries more pipelines."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

import derived_types
import pytest
import referee
import run as suite
import safetensors.torch
import torch
import torch.utils._pytree as pytree
from helpers import (
    ROOT,
    TOOL,
    assert_same_bits,
    bench,
    cost,
    counted_flops,
    inspect,
    pt2opt,
    rewrite,
)

FILES = [ROOT / f"test/conformance/cases_{kind}.py" for kind in ("rules", "models")]
CASES = {name: (file, build) for file in FILES for name, build in suite.load_cases(file)[0].items()}


class Recorder(torch.fx.Interpreter):
    def __init__(self, module):
        super().__init__(module)
        self.seen = {}

    def run_node(self, node):
        result = super().run_node(node)
        # Uninitialised memory, and a view of it, hold anything until they are written.
        is_uninitialised = str(node.target).startswith("aten.empty") or (
            str(node.target) == "aten.select.int" and node.args[0].name.startswith("empty")
        )
        if node.op == "call_function" and isinstance(result, torch.Tensor) and not is_uninitialised:
            self.seen[node.name] = result.clone()
        return result


def check_inspect(source, program):
    summary = inspect(source)
    targets = Counter(str(node.target) for node in referee.calls(program))
    for name, count in summary["operators"].items():
        assert not name.startswith("aten.") or targets[name] == count
    assert summary["calls"] == targets.total() - targets["<built-in function getitem>"]
    assert summary["stored_bytes"] == referee.stored_bytes(source)
    shapes = {name: list(t.shape) for name, t in (program.state_dict | program.constants).items()}
    assert {tensor["name"]: tensor["shape"] for tensor in summary["tensors"]} == shapes


@torch.no_grad()
def check_interpreter(source, program, case):
    """Every value of the top graph has the bits that PyTorch gives it."""
    pt2opt("rewrite", source, "--dry-run", "-p", "trace:out=values.safetensors")
    traced = safetensors.torch.load_file("values.safetensors")
    stored = program.state_dict | program.constants
    passed = iter(pytree.tree_leaves((case.args, case.kwargs)))
    inputs = [
        stored[s.target] if s.target else next(passed) for s in program.graph_signature.input_specs
    ]
    recorder = Recorder(program.graph_module)
    torch.manual_seed(0)
    recorder.run(*inputs, enable_io_processing=False)
    assert recorder.seen
    for name, expected in recorder.seen.items():
        assert traced[name].shape == (expected.shape or (1,)), name
        assert torch.equal(referee.bits(traced[name]), referee.bits(expected)), name


@torch.no_grad()
def check_run(source, case):
    pt2opt("run", source, "-o", "results.safetensors")
    saved = safetensors.torch.load_file("results.safetensors")
    assert_same_bits(saved, {"0": torch.export.load(source).module()(*case.args)})


def check_cost(name, source, case):
    """Both forms of a model have the FLOPs that PyTorch counts in Core ATen."""
    _, build = CASES[name.removesuffix("_core") + "_core"]
    core = source.with_stem(build.__name__)
    if not core.exists():
        suite.saved(build, core)
    found = cost(source)
    assert found["flops"] == counted_flops(torch.export.load(core), *case.args)
    held = bench(source)["programs"][0]["peak_activation_bytes"]
    assert found["peak_activation_bytes"] == pytest.approx(held, rel=0.01)
    assert found["state_bytes"] == referee.stored_bytes(source)


def check_text_form(options, source):
    """Through the text and back, the archive has the very JSON and tensors that it had."""
    back = rewrite(rewrite(source, "-p", "none", to="whole.ir"), "-p", "none", to="back.pt2")
    assert referee.program_json(back) == referee.program_json(source)
    suite.check_no_difference(options, source, back)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.sweep] if "models" in file.name else [])
        for name, (file, _) in CASES.items()
    ],
)
def test_case(name):
    file, build = CASES[name]
    source = suite.cache_folder(ROOT / "build/exports", file) / f"{name}.pt2"
    case, original = suite.prepare(build, source)
    # Going on to decompose a model takes longer than all the rest, so that is left to two of them.
    consumers = "rules" in file.name or name in ("bert_dynamic", "resnet_core")
    options = Namespace(
        tool=TOOL, passes=None, via="json" if name.endswith("_core") else None, consumers=consumers
    )
    suite.judge(options, source, case, original, Path())
    check_text_form(options, source)
    if "models" in file.name:
        derived_types.check(TOOL, source, Path())
        check_run(source, case)
        check_cost(name, source, case)
    program = torch.export.load(source)
    check_inspect(source, program)
    if name != "unknown_operator":
        check_interpreter(source, program, case)
