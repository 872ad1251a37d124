"""Static int8 in ExecuTorch's runtime. random_lowerings.py has more, and bench/static.py real models."""

import pytest
import torch
from helpers import export, read_json, rewrite, run
from lossy import assert_near
from lowering import delegate
from modules import net
from static_networks import IMAGE, NETWORKS, STATIC, conv, image, residual, save_batches, uneven
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def assert_runs_as_simulated(result, x):
    """Returns what it gives. No layer and no conversion of a weight is left outside the delegate."""
    (actual,), left = delegate(result, x)
    assert not [
        name for name in left if any(word in name for word in ("conv", "mm", "linear", "channel"))
    ]
    assert_near(actual.float(), run(result, x).float(), 0.02)
    return actual


@FORMS
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_with_a_dynamic_batch(name, core):
    make, sizes, _ = NETWORKS[name]
    save_batches("calibration", lambda: randn(sizes))
    source = export(
        make().eval(), randn(sizes), core=core, dynamic_shapes=({0: Dim("batch", max=8)},)
    )
    x = randn(1 if core else 8, *sizes[1:])
    actual = assert_runs_as_simulated(rewrite(source, "-p", f"{STATIC}:search=false"), x)
    assert_near(actual, run(source, x), 0.07)


@FORMS
def test_a_resnet_is_one_delegate_from_int8_to_int8(core):
    save_batches("calibration", image)
    source = export(
        residual().eval(), x := image(), core=core, dynamic_shapes=({0: Dim("batch", max=8)},)
    )
    result = rewrite(source, "-p", f"{STATIC}:io=convert", "--report", "report.json")
    given, taken = read_json("report.json", "report")["quantized_io"]
    integers = (x / given["scale"] + given["zero_point"]).round().clamp(-128, 127).to(torch.int8)
    (actual,), left = delegate(result, integers)
    assert left == []
    assert_near((actual.float() - taken["zero_point"]) * taken["scale"], run(source, x), 0.07)


@pytest.mark.parametrize("activation", [nn.ReLU, nn.LeakyReLU])
def test_what_a_search_gives(activation):
    save_batches("calibration", image)
    source = export(uneven(activation()), x := image())
    assert_near(assert_runs_as_simulated(rewrite(source, "-p", STATIC), x), run(source, x), 0.07)


@FORMS
def test_static_per_token_and_float_layers_on_one_input(core):
    def forward(m, x):
        x = m.first(x)
        return m.last(m.static(x).relu()) + m.per_token(x).tanh() + m.wide(x)

    layers = {name: nn.Linear(16, 16) for name in ("first", "static", "last", "per_token", "wide")}
    save_batches("calibration", lambda: randn(2, 5, 16))
    source = export(net(forward, **layers), x := randn(2, 5, 16), core=core)
    passes = f"{STATIC}:search=false:keep=wide:keep=per_token.bias"
    assert_near(assert_runs_as_simulated(rewrite(source, "-p", passes), x), run(source, x), 0.07)


FAR_APART = {
    "sum": lambda m, x: m.last(m.a(x) + m.tiny(x)),
    "difference": lambda m, x: m.last(m.a(x) - m.nearly_a(x)) + x,
    "product": lambda m, x: m.last(m.a(x).relu() * m.against_a(x).relu()) + x,
    "mean": lambda m, x: m.last(m.a(x - x.mean((2, 3), keepdim=True)).mean((2, 3), keepdim=True)),
}


@pytest.mark.parametrize("name", FAR_APART)
def test_scales_that_lie_far_apart(name):
    """XNNPACK fails, or is silently wrong, past certain ratios of scales."""
    a, tiny, nearly_a, against_a = (conv(size=1, bias=False) for _ in range(4))
    tiny.weight.data *= 1e-6
    nearly_a.weight.data = a.weight.data * 1.00001
    against_a.weight.data = randn(8, 8, 1, 1) * 1e-4 - a.weight.data
    module = net(
        FAR_APART[name], a=a, tiny=tiny, nearly_a=nearly_a, against_a=against_a, last=conv()
    )
    save_batches("calibration", image)
    source = export(module, x := randn(IMAGE))
    assert_runs_as_simulated(rewrite(source, "-p", f"{STATIC}:search=false"), x)
