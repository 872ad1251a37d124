"""pt2opt before lowering, and on the Edge dialect in the middle of it."""

import json
import shutil
from collections import Counter
from pathlib import Path

import manual
import pytest
import run as suite
import torch
import torch.nn.functional as F
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from helpers import ROOT, entries, export, inspect, operators, pt2opt, refusal, rewrite, run
from lowering import delegate, lower, quantized, run_pte
from modules import net, param
from torch import nn, randn

MODELS = suite.load_cases(ROOT / "test/conformance/cases_models.py")[0]


def model(name):
    if name == "int8":
        module = nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 8), nn.Linear(8, 8)
        ).eval()
        args = (randn(1, 3, 8, 8),)
        return quantized(module, *args), args
    if name == "mlp":
        layers = (
            nn.Linear(8, 8),
            nn.ReLU(),
            nn.Linear(8, 16, bias=False),
            nn.ReLU(),
            nn.Linear(16, 4),
        )
        return nn.Sequential(*layers).eval(), (randn(2, 3, 8),)
    case = MODELS[name]()
    return case.module, case.args


@pytest.mark.parametrize("name", ["bert", "llama", "resnet", "mlp"])
def test_portable_results_are_the_same(name):
    module, args = model(name)
    source = export(module, *args, core=name in ("mlp", "bert"))
    torch.testing.assert_close(
        lower(rewrite(source), *args), lower(source, *args), rtol=1e-4, atol=1e-5
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_fused_program_lowers_if_the_original_does(name):
    case = MODELS[name]()
    torch.export.save(case.export(), "in.pt2")
    try:
        expected = lower("in.pt2", *case.args)
    except Exception as error:
        pytest.skip(f"the original does not lower: {error!r}"[:200])
    actual = lower(rewrite("in.pt2", "-p", "fuse"), *case.args)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["gpt2", "llama", "t5"])
def test_a_fused_program_runs_on_xnnpack(name):
    module, args = model(name)
    source = export(module, *args)
    actual = delegate(rewrite(source, "-p", "fuse"), *args)[0]
    torch.testing.assert_close(actual, delegate(source, *args)[0], rtol=1e-4, atol=1e-4)


# XNNPACK's own ConvertToLinearPass fails on BERT, ViT and Llama once they are decomposed.
@pytest.mark.parametrize(
    ("name", "core", "passes"),
    [
        *((name, False, "default") for name in ("bert", "gpt2", "llama", "vit", "resnet", "int8")),
        *((name, True, "xnnpack") for name in ("mlp", "resnet", "int8")),
        *((name, True, "default") for name in ("mlp", "resnet", "int8")),
        *(
            (name, True, passes)
            for name in ("mlp", "int8")
            for passes in ("fuse", "default,fuse,default")
        ),
    ],
)
def test_xnnpack_gets_no_less(name, core, passes):
    module, args = model(name)
    source = export(module, *args, core=core)
    expected, left_before = delegate(source, *args)
    actual, left_after = delegate(rewrite(source, "-p", passes), *args)
    print(f"{name}: {len(left_before)} calls outside the delegate, then {len(left_after)}")
    assert not Counter(left_after) - Counter(left_before)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ["bert_dynamic_core", "llama_dynamic"])
def test_a_specialized_model_lowers(name):
    case = MODELS[name]()
    torch.export.save(case.export(), "in.pt2")
    ids, mask = case.more_args[0]
    result = rewrite("in.pt2", "-p", "specialize:shape=inputs_0=1x5,default")
    expected = run("in.pt2", ids, mask)
    torch.testing.assert_close(lower(result, ids, mask)[0], expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(delegate(result, ids, mask)[0][0], expected, rtol=1e-4, atol=1e-4)


def square_layers(forward):
    """With square weights, a missing transpose has no shape to fail on."""
    layers = {"a": nn.Linear(8, 8), "b": nn.Linear(8, 8, bias=False), "c": nn.Linear(8, 8)}
    return net(forward, w=param(8, 8), **layers).eval()


LINEARS = {
    "one": lambda m, x: m.a(x),
    "in a row": lambda m, x: m.c(m.b(m.a(x)).relu()),
    "side by side": lambda m, x: m.a(x) * m.b(x) + m.c(x),
    "twice": lambda m, x: m.a(m.a(x).sigmoid()),
    "functional": lambda m, x: F.linear(x, m.w),
}


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("shape", [(1, 8), (2, 8), (2, 3, 8)])
@pytest.mark.parametrize("name", LINEARS)
def test_decomposed_linear_layers_lower_to_the_right_numbers(name, shape, strict):
    module, x = square_layers(LINEARS[name]), randn(shape)
    source = export(module, x, core=True, strict=strict)
    left_before = delegate(source, x)[1]
    for flags in [(), ("--freeze", "buffers"), ("-p", "xnnpack")]:
        outputs, left = delegate(rewrite(source, *flags), x)
        torch.testing.assert_close(outputs[0], module(x))
        assert not Counter(left) - Counter(left_before), flags


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("name", ["one", "in a row", "side by side"])
def test_linear_layers_with_a_dynamic_size_are_delegated_whole(name, dim):
    module, x = square_layers(LINEARS[name]), randn(2, 3, 8)
    shapes = ({dim: torch.export.Dim("n", max=16)},)
    result = rewrite(export(module, x, core=True, dynamic_shapes=shapes), "--check")
    other = x.repeat_interleave(2, dim)
    outputs, left = delegate(result, other)
    torch.testing.assert_close(outputs[0], module(other))
    assert left == []


@pytest.mark.parametrize("name", ["one", "side by side"])
def test_an_edge_program_goes_on_to_xnnpack(name):
    module, x = square_layers(LINEARS[name]), randn(2, 3, 8)
    edge = exir.EdgeProgramManager(exir.load(rewrite(save_edge(module, x))))
    lowered = edge.to_backend(XnnpackPartitioner())
    assert "addmm" not in str(lowered.exported_program().graph)
    torch.testing.assert_close(run_pte(lowered.to_executorch().buffer, x)[0], module(x))


def test_a_real_pte_is_named_as_one():
    program = exir.to_edge(torch.export.export(nn.Linear(2, 2), (randn(2),)))
    Path("model.pte").write_bytes(program.to_executorch().buffer)
    assert "an ExecuTorch .pte" in pt2opt("inspect", "model.pte", status=3).stderr


def test_a_convolution_under_weight_norm_is_delegated():
    module, x = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3)).eval(), randn(1, 4, 9)
    source = export(module, x)
    assert any("convolution" in name for name in delegate(source, x)[1])
    outputs, left = delegate(rewrite(source), x)
    assert left == []
    torch.testing.assert_close(outputs[0], module(x))


def test_the_recipe_in_the_manual():
    shutil.copytree(ROOT / "examples", "examples")
    manual.follow(ROOT / "docs/executorch.md", "make test-ecosystem")
    ids = torch.arange(32)[None]
    outputs = run_pte(Path("model.pte").read_bytes(), ids)
    torch.testing.assert_close(outputs[0], run("model.pt2", ids), rtol=1e-4, atol=1e-5)


def save_edge(module, *args):
    exir.save(exir.to_edge(torch.export.export(module, args)).exported_program(), "edge.pt2")
    return "edge.pt2"


@pytest.mark.parametrize("name", ["bert", "llama", "resnet"])
def test_an_edge_program_is_rewritten_and_goes_on_to_run(name):
    module, args = model(name)
    source = save_edge(module, *args)
    expected = exir.load(source).module()(*args)
    passes = "default,fold-batch-norm" if name == "resnet" else "default"
    result = rewrite(source, "-p", passes, "--check")
    assert inspect(result)["calls"] < inspect(source)["calls"]
    program = exir.load(result)
    torch.testing.assert_close(
        program.module()(*args), expected, **({} if name == "resnet" else {"rtol": 0, "atol": 0})
    )
    outputs = run_pte(exir.EdgeProgramManager(program).to_executorch().buffer, *args)
    torch.testing.assert_close(outputs[0], expected, rtol=1e-4, atol=1e-5)


def test_every_pass_runs_on_the_edge_dialect():
    def forward(m, x):
        y = m.layer(x).masked_fill(torch.arange(4) > 2, -torch.inf).softmax(-1)
        return (y * m.scale + m.scale) * m.short.t().float() * 2, torch.ones(2)

    stored = {"scale": nn.Buffer(randn(4)), "short": nn.Buffer(torch.ones(4, 2, dtype=torch.int16))}
    x = randn(2, 4)
    source = save_edge(net(forward, layer=nn.Linear(4, 4), **stored), x)
    expected = exir.load(source).module()(x)
    torch.save(exir.load(source).state_dict, "weights.pt")
    Path("no_add.rules").write_text(
        "rule r\ny = aten.add(a, b)\n=>\nt = aten.neg(b)\ny = aten.sub(a, t)"
    )
    refusing = ("fuse", "merge-lora", "streamline", "channels-last", "use-onednn")
    refusing += ("mixed-precision", "quantize", "narrow")
    for entry in json.loads(pt2opt("passes", "--json").stdout)["passes"]:
        passes = entry["name"].replace("set-weights", "set-weights:file=weights.pt")
        passes = passes.replace("apply-rules", "apply-rules:file=no_add.rules")
        passes = passes.replace("legalize", "legalize:for=xnnpack")
        if passes in refusing:
            assert "Edge dialect" in refusal(source, "-p", passes)
            continue
        result = rewrite(rewrite(source, "-p", passes, to="out.json"), "-p", "none")
        torch.testing.assert_close(exir.load(result).module()(x), expected, rtol=0, atol=0)
        assert ("sub" in operators(result)) == ("rules" in passes)
    name = "serialized_exported_program.json"
    assert json.loads(entries(rewrite(source, "-p", "none"))[name]) == json.loads(
        entries(source)[name]
    )
    assert all(
        "debug_handle" in node.meta
        for node in exir.load(rewrite(source)).graph.nodes
        if node.op == "call_function"
    )
    assert "permute_copy" not in operators("out.pt2")


def test_edge_programs_can_be_edited():
    module = nn.Sequential(nn.Conv1d(2, 3, 3), nn.ReLU(), nn.Flatten(), nn.Linear(12, 2))
    program = torch.export.export(
        module, (randn(3, 2, 6),), dynamic_shapes=({0: torch.export.Dim("batch", max=8)},)
    )
    exir.save(exir.to_edge(program).exported_program(), "in.pt2")
    x = randn(1, 2, 6)
    passes = "specialize:shape=input_1=1x2x6,extract:input=1,default"
    result = exir.load(rewrite("in.pt2", "-p", passes, "--check"))
    torch.testing.assert_close(result.module()(module[:2](x)), module(x))
    lowered = exir.EdgeProgramManager(result).to_executorch().buffer
    torch.testing.assert_close(run_pte(lowered, module[:2](x).detach())[0], module(x))
    assert "Edge dialect" in refusal("in.pt2", "-p", "move-to-device:to=cuda")


@pytest.mark.parametrize(
    "passes", ["specialize:value=mask=ones", "extract:output=x:output=aten_sin_default"]
)
def test_the_calls_that_an_edit_adds_to_an_edge_program_lower(passes):
    x, dims = randn(3, 4), {0: torch.export.Dim("batch", max=8)}
    module = net(lambda m, x, mask: x.sin() * mask)
    program = torch.export.export(module, (x, x + 1), dynamic_shapes=(dims, dims))
    exir.save(exir.to_edge(program).exported_program(), "in.pt2")
    result = exir.load(rewrite("in.pt2", "-p", passes, "--check"))
    lowered = exir.EdgeProgramManager(result).to_executorch().buffer
    args = (x,) if "specialize" in passes else (x, x)
    torch.testing.assert_close(run_pte(lowered, *args)[-1], x.sin())
