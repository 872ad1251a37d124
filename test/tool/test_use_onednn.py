"""The pass `use-onednn`, refereed by PyTorch."""

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    assert_close,
    assert_fit_for_pytorch,
    assert_runs_as_in_pytorch,
    assert_types_are_true,
    bench,
    cost,
    counts,
    export,
    kept,
    refusal,
    rewrite,
    run,
)
from modules import net, param
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])

# Whether oneDNN takes it in.
ACTIVATIONS = {
    "gelu": (nn.GELU(), True),
    "gelu by tanh": (nn.GELU("tanh"), True),
    "silu in place": (nn.SiLU(inplace=True), True),
    "sigmoid": (nn.Sigmoid(), True),
    "tanh": (nn.Tanh(), True),
    "hardswish": (nn.Hardswish(), True),
    "leaky": (nn.LeakyReLU(), True),
    "leaky with a slope": (nn.LeakyReLU(0.3, inplace=True), True),
    "leaky without a slope": (nn.LeakyReLU(0.0), False),
    "relu": (nn.ReLU(), False),
    "relu6": (nn.ReLU6(), False),
    "hardsigmoid": (nn.Hardsigmoid(), False),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_taken_in_if_it_keeps_nan(name):
    activation, is_taken = ACTIVATIONS[name]
    for layer, x in (
        (nn.Linear(64, 128), 4 * randn(2, 40, 64)),
        (nn.Conv2d(16, 32, 3), 4 * randn(2, 16, 12, 12)),
    ):
        source = export(nn.Sequential(layer, activation), x)
        result = rewrite(source, "-p", "use-onednn", "--check")
        others = {op for op in counts(result) if not op.endswith("_pointwise")} - {
            "contiguous",
            "detach",
        }
        assert len(others) == (0 if is_taken else 1)
        x[0, 0, 0] = torch.nan
        torch.testing.assert_close(
            run(result, x), run(source, x), equal_nan=True, check_stride=True
        )


@FORMS
def test_linear_layers_at_every_size(core):
    module = nn.Sequential(nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 64, bias=False))
    x = randn(2, 20, 64)
    source = export(module, x, core=core, dynamic_shapes=({0: Dim("batch"), 1: Dim("length")},))
    result = rewrite(source, "-p", "fast,use-onednn", "--check")
    assert (counts(result)["_linear_pointwise"], counts(result)["gelu"]) == (2, 0)
    assert torch.export.load(result).state_dict.keys() == module.state_dict().keys()
    assert_close(source, result, x, more=[(x[:1, :1],), (x[:0],), (randn(3, 900, 64),)])
    assert_types_are_true(result, x)
    assert_fit_for_pytorch(result)


@FORMS
@pytest.mark.parametrize("before", ["fast", "default"])
def test_convolutions_at_every_size(before, core):
    module = nn.Sequential(
        nn.Conv2d(8, 32, (3, 5), stride=(2, 1), padding=(1, 2)),
        nn.SiLU(),
        nn.Conv2d(32, 64, 1),
        nn.Tanh(),
        nn.Conv2d(64, 64, 3, padding=2, dilation=2, groups=4, bias=False),
        nn.AdaptiveAvgPool2d(2),
        nn.Flatten(),
    )
    x = randn(2, 8, 32, 32)
    source = export(module, x, core=core, dynamic_shapes=({0: Dim("batch")},))
    result = rewrite(source, "-p", f"{before},use-onednn", "--check")
    expected = (2, 1) if before == "fast" else (0, 0) if core else (3, 0)
    assert (
        counts(result)["_convolution_pointwise"],
        counts(result)["_linear_pointwise"],
    ) == expected
    assert_close(source, result, x, more=[(x[:1],), (x[:0],), (randn(9, 8, 32, 32),)])
    assert_types_are_true(result, x)
    assert_fit_for_pytorch(result)


def reads_before_a_write(m, x):
    y = F.linear(z := x + 1, m.w)
    z.mul_(2)
    return F.gelu(y) + z[:, :1]


SPELLINGS = {
    "columns as channels": (lambda m, x: torch.addmm(m.b[:96], F.pad(x, (0, 32)), m.w), 1),
    "transposed weight": (lambda m, x: x @ m.w.T, 1),
    "strided input": (lambda m, x: F.linear(x.T.contiguous().T, m.w, m.b), 1),
    "repeated input": (lambda m, x: F.linear(x[:1].expand(80, 96), m.w, m.b), 1),
    "a result that two calls read": (lambda m, x: (y := F.linear(x, m.w)).sigmoid() * y, 1),
    "a returned result": (lambda m, x: (y := F.linear(x, m.w), y.tanh()), 1),
    "written input": (reads_before_a_write, 1),
    "no_grad": (lambda m, x: torch.no_grad()(lambda: F.linear(x, m.w).tanh())() + 1, 1),
    "matrix as bias": (lambda m, x: torch.addmm(x[:, :1], x, m.w.T), 0),
    "scaled": (lambda m, x: torch.addmm(m.b, x, m.w.T, alpha=2), 0),
    "weight with gaps": (lambda m, x: F.linear(x[:, ::2].repeat(2, 1), m.w[:, ::2]), 0),
    "two activations": (lambda m, x: x @ x.T, 0),
    "float64": (lambda m, x: F.linear(x.double(), m.w.double()), 0),
    "small": (lambda m, x: F.linear(x[:2], m.w), 0),
}


@pytest.mark.sweep
@FORMS
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_of_a_layer(name, core):
    forward, layers = SPELLINGS[name]
    module, x = net(forward, w=nn.Parameter(randn(128, 96) / 10), b=param(128)), randn(80, 96)
    source = export(module, x, core=core)
    result = rewrite(source, "-p", "use-onednn", "--check", "--report", "report.json")
    assert counts(result)["_linear_pointwise"] == layers
    assert len(kept()) == (layers == 0 and name != "two activations")
    assert_close(source, result, x)


def test_the_other_commands_and_forms():
    module = nn.Sequential(
        nn.Conv2d(16, 32, 3), nn.LeakyReLU(0.2), nn.Flatten(2), nn.Linear(100, 200)
    )
    source = export(module, x := randn(2, 16, 12, 12))
    result = rewrite(source, "-p", "use-onednn,default")
    assert counts(result)["_convolution_pointwise"] == counts(result)["_linear_pointwise"] == 1
    assert_runs_as_in_pytorch(result, x)
    assert cost(result)["flops"] == cost(source)["flops"]
    bench(source, result)
    for form in ("out.json", "out.ir"):
        back = rewrite(rewrite(result, "-p", "none", to=form), "-p", "none", to="back.pt2")
        assert torch.equal(run(back, x), run(result, x))
    assert "does not exist on cuda" in refusal(result, "-p", "move-to-device:to=cuda")
    assert "ExecuTorch has no oneDNN" in refusal(source, "-p", "xnnpack,use-onednn", status=2)


def test_a_skipped_activation_stays():
    source = export(nn.Sequential(nn.Linear(128, 128), nn.GELU()), randn(64, 128))
    result = rewrite(source, "-p", "use-onednn", "--skip", "aten.gelu", "--check")
    assert counts(result) == {"_linear_pointwise": 1, "gelu": 1}


@FORMS
def test_a_module_that_is_called_twice_unflattens(core):
    module = net(lambda m, x: m.a(m.a(x).sigmoid()).tanh(), a=nn.Sequential(nn.Linear(128, 128)))
    result = rewrite(export(module, x := randn(64, 128), core=core), "-p", "use-onednn")
    assert counts(result)["_linear_pointwise"] == 2
    torch.testing.assert_close(torch.export.unflatten(torch.export.load(result))(x), module(x))


@pytest.mark.parametrize("after", ["none", "default"])
def test_results_can_be_written_with_gradients_on(after):
    def forward(m, x):
        image = m.pixels(m.image(x).relu_()).relu_()
        return m.last(m.rows(image.flatten(2)).relu_())

    layers = {"image": nn.Conv2d(8, 64, 3), "pixels": nn.Conv2d(64, 64, 1)}
    module = net(forward, rows=nn.Linear(196, 128), last=nn.Linear(128, 128), **layers)
    result = rewrite(export(module, x := randn(2, 8, 16, 16)), "-p", f"fast,use-onednn,{after}")
    assert counts(result)["_linear_pointwise"] == 3
    torch.testing.assert_close(torch.export.load(result).module()(x).mul_(2), 2 * module(x))


def test_it_says_why_a_layer_stays():
    layers = {"a": nn.Linear(1024, 1024), "b": nn.Linear(1024, 64), "c": nn.Linear(1024, 1024)}
    module = net(lambda m, x: (m.b(m.a(x[x[:, 0] > 0])), m.c(x)), **layers)
    source = export(module, x := randn(8, 1024))
    result = rewrite(source, "-p", "use-onednn", "--skip", "c", "--report", "report.json")
    assert counts(result)["_linear_pointwise"] == 1
    assert [remark["reason"] for remark in kept()] == ["condition", "skipped"]
    assert_close(source, result, x, more=[(-x.abs(),)])
