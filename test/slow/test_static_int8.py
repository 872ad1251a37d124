"""Static int8 in ExecuTorch's runtime. random_lowerings.py has more networks."""

import pytest
import torch
from helpers import export, read_json, rewrite, run
from lossy import assert_near
from lowering import delegate
from modules import net
from static_networks import (
    IMAGE,
    NETWORKS,
    STATIC,
    conv,
    image,
    residual,
    save_batches,
    uneven,
    unlike_sides,
)
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def assert_runs_as_simulated(result, x):
    """Returns what it gives. No layer, and no weight, may be left outside the delegate."""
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


def test_a_cat_in_floats_between_layers_in_int8():
    save_batches("calibration", image)
    source = export(unlike_sides(), x := image())
    result = rewrite(source, "-p", f"{STATIC}:min-snr=25,default")
    for actual, expected in zip(delegate(result, x)[0], run(source, x), strict=True):
        assert_near(actual, expected, 0.056)


def conv1d():
    return nn.Conv1d(8, 8, 3)


def linear():
    return nn.Linear(8, 8)


MISREAD = {
    "conv1d": (conv1d, conv1d, (2, 8, 40)),
    "conv1d and relu": (conv1d, lambda: nn.Sequential(conv1d(), nn.ReLU()), (2, 8, 40)),
    "norm of a sequence": (conv1d, lambda: nn.BatchNorm1d(8), (2, 8, 40)),
    "norm of features": (linear, lambda: nn.BatchNorm1d(8), (4, 8)),
    "pad": (conv, lambda: nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), conv()), IMAGE),
    "same padding": (conv, lambda: nn.Conv2d(8, 8, 2, padding="same"), IMAGE),
}


@FORMS
@pytest.mark.parametrize("name", MISREAD)
def test_floats_that_xnnpack_would_take_for_int8(name, core):
    layer, floats, sizes = MISREAD[name]
    save_batches("calibration", lambda: randn(sizes))
    source = export(nn.Sequential(layer(), floats(), layer()).eval(), x := randn(sizes), core=core)
    result = rewrite(source, "-p", f"{STATIC}:search=false:keep=1,fast")
    assert_near(assert_runs_as_simulated(result, x), run(source, x), 0.07)


# Each is at most one view, permute or `cat` once ExecuTorch has decomposed it.
SPELLINGS = {
    "view_as": lambda y, x: y.view_as(x.view(2, 8, 6, 24)),
    "reshape_as": lambda y, x: y.reshape_as(x.view(2, 8, 6, 24)),
    "dstack": lambda y, x: torch.dstack([y, x]),
    "row_stack": lambda y, x: torch.row_stack([y, x]),
    "einsum": lambda y, x: torch.einsum("abcd->abdc", y),
    "permute, then nothing": lambda y, x: torch.atleast_3d(y.mT),
    "nothing, then permute": lambda y, x: y.sum_to_size(y.shape).mT,
    "view, then nothing": lambda y, x: y.view(2, 8, 6, 24).conj_physical(),
    "one of several": lambda y, x: torch.broadcast_tensors(y.mT, x.tanh())[0],
    "nothing twice": lambda y, x: torch.atleast_3d(y.conj_physical()),
}


@pytest.mark.parametrize("later", ["", ",fast"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_other_spellings_of_calls_that_need_one_scale(name, later):
    """The `cat` gives the result of the call a wider range than its operand has."""

    def forward(m, x):
        y = SPELLINGS[name](m.first(x), m.second(x * 2))
        return m.last(torch.cat([y, m.large(y)], 1))

    module = net(forward, first=conv(), second=conv(), large=conv(), last=conv(16))
    module.large.weight.data *= 4
    save_batches("calibration", image)
    source = export(module, x := image())
    result = rewrite(source, "-p", f"{STATIC}:search=false{later}")
    assert_near(assert_runs_as_simulated(result, x), run(source, x), 0.07)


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
