"""The passes that give layers other weights or layouts, on modules as PyTorch exports them."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_close, counts, export, kept, pt2opt, rewrite
from modules import buffer, net, param
from torch import nn, randn
from torch.export import Dim

BOTH_FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
ARITHMETIC = {"mul", "div", "add", "sub", "rsub", "mul_", "add_", "rsqrt"}


def rewritten(passes, module, x, dynamic=False, **options):
    """The operators that are left, once PyTorch has agreed with the result."""
    shapes = {"dynamic_shapes": ({0: Dim.AUTO},)} if dynamic else {}
    source = export(module.eval(), x, **shapes, **options)
    result = rewrite(source, "-p", passes, "--check", "--report", "report.json")
    assert_close(source, result, x, more=[(x[:1],)] if dynamic else [])
    return counts(result)


def frozen_norm(channels):
    """Statistics in buffers, with the arithmetic spelled out on each call."""

    def forward(m, x):
        weight, bias, mean, variance = (t.reshape(1, -1, 1, 1) for t in (m.w, m.b, m.mean, m.var))
        scale = weight * (variance + 1e-5).rsqrt()
        return x * scale + (bias - mean * scale)

    vectors = {name: buffer(channels) for name in ("w", "b", "mean")}
    return net(forward, **vectors, var=nn.Buffer(torch.rand(channels) + 0.5))


@BOTH_FORMS
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.Conv2d(4, 6, 3, bias=False),
        lambda: nn.Conv2d(4, 6, 3, groups=2, padding="same"),
        lambda: nn.ConvTranspose2d(4, 6, 2, groups=2),
    ],
    ids=["plain", "grouped", "transposed"],
)
def test_a_convolution_under_a_frozen_batch_norm_becomes_one_call(layer, batch, core):
    module = nn.Sequential(layer(), frozen_norm(6))
    left = rewritten("fold-affine", module, randn(batch, 4, 3, 3), dynamic=batch > 1, core=core)
    assert left.total() == 1


@BOTH_FORMS
@pytest.mark.parametrize("shape", [(1, 4), (1, 1, 4), (2, 3, 4)], ids=str)
@pytest.mark.parametrize("bias", [False, True])
def test_each_step_after_a_linear_layer_is_folded(shape, bias, core):
    def forward(m, x):
        return (1 - (m.c - (m.gamma * m.layer(x) - m.c) / 3).mul_(m.gamma)).add_(2)

    module = net(forward, layer=nn.Linear(4, 5, bias), gamma=param(5), c=param(5))
    assert not ARITHMETIC & set(rewritten("fold-affine", module, randn(shape), core=core))


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: m.conv(x) * m.c,
        lambda m, x: m.c.view(4, 1, 1) / m.conv(x),
        lambda m, x: m.conv(x[0]) * m.c.view(4, 1, 1, 1),
        lambda m, x: torch.add(m.conv(x), 1, alpha=2),
        lambda m, x: F.linear(x, m.conv.weight[..., 0, 0]) * m.c.view(4, 1),
        lambda m, x: F.linear(x, m.conv.weight[..., 0, 0]).view(-1, 2, 8) * m.c.repeat(2),
    ],
    ids=["width", "divisor", "batch", "alpha", "rows", "regrouped"],
)
def test_what_is_not_affine_per_channel_stays(forward):
    module = net(forward, conv=nn.Conv2d(4, 4, 1), c=param(4))
    assert ARITHMETIC & set(rewritten("fold-affine", module, randn(4, 4, 4, 4)))


@pytest.mark.parametrize(("scale", "folds"), [(1e-6, False), (0.25, True)])
def test_float16_weights_do_not_underflow(scale, folds):
    module = net(lambda m, x: m.layer(x) * scale, layer=nn.Linear(64, 4).half())
    assert ("mul" not in rewritten("fold-affine", module, randn(1, 64).half())) == folds
    assert [remark["reason"] for remark in kept()] == ([] if folds else ["out-of-range"])


def adapted(dtype=torch.float32, adapters=1):
    def forward(m, x):
        y = m.base(x)
        for down, up in zip(m.downs, m.ups, strict=True):
            y = y + up(down(F.dropout(x.to(down.weight.dtype), 0.1, False))) * 2.0
        return y.to(x.dtype)

    downs = nn.ModuleList(nn.Linear(8, 2, bias=False) for _ in range(adapters))
    ups = nn.ModuleList(nn.Linear(2, 6, bias=False) for _ in range(adapters))
    return net(forward, base=nn.Linear(8, 6).to(dtype), downs=downs, ups=ups)


@pytest.mark.sweep
@BOTH_FORMS
@pytest.mark.parametrize("passes", ["merge-lora", "default,merge-lora", "fast"])
@pytest.mark.parametrize(
    ("shape", "dtype", "adapters"),
    [((1, 8), torch.float32, 1), ((2, 3, 8), torch.float32, 2), ((1, 1, 8), torch.bfloat16, 1)],
    ids=str,
)
def test_adapters_are_merged(shape, dtype, adapters, passes, core):
    x = randn(shape, dtype=dtype)
    left = rewritten(passes, adapted(dtype, adapters), x, dynamic=shape[0] > 1, core=core)
    assert left["linear"] + left["addmm"] + left["mm"] == 1


def test_a_branch_that_reads_another_input_is_no_adapter():
    module = net(
        lambda m, x: m.w(x) + m.b(m.a(x.mT)), **{name: nn.Linear(4, 4, False) for name in "wab"}
    )
    assert rewritten("merge-lora", module, randn(4, 4))["linear"] == 3


def block(m, x):
    y = m.a(x).relu_()
    z = m.c(F.max_pool2d(m.b(y), 1))
    z += y
    z = z * m.gate(z.mean((2, 3), keepdim=True)).sigmoid()
    return m.d(torch.cat([z, y], 1))


ENDINGS = {
    "returned": lambda y: (y, y[0]),
    "viewed": lambda y: y.view(y.shape[0], -1),
    "pooled": lambda y: F.adaptive_avg_pool2d(y, 1),
    "noise": lambda y: F.dropout(y, 0.5, True),
    "strided": lambda y: y.as_strided((2, 2), (1, 2)) * 2,
    "written": lambda y: (y[:, 0].zero_(), y * 2),
}


@pytest.mark.sweep
@BOTH_FORMS
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("shape", [(1, 4, 5, 1), (2, 4, 3, 5)], ids=str)
def test_channels_last_cannot_be_seen_from_outside(shape, ending, core):
    convolutions = {
        "a": nn.Conv2d(4, 8, 3, padding=1),
        "b": nn.Conv2d(8, 8, 3, padding=1, groups=8),
        "c": nn.Conv2d(8, 8, 1),
        "gate": nn.Conv2d(8, 8, 1),
        "d": nn.Conv2d(16, 4, 1),
    }
    module = net(lambda m, x: ENDINGS[ending](block(m, x)), **convolutions)
    rewritten("channels-last", module, randn(shape), dynamic=shape[0] > 1, core=core)
    weights = torch.export.load("out.pt2").state_dict
    assert sum("channels_last" in name for name in weights) >= 4
    again = rewrite("out.pt2", "-p", "channels-last", to="again.pt2")
    assert counts(again) == counts("out.pt2")


def test_a_lone_convolution_stays_row_major():
    rewritten(
        "channels-last", nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.Flatten(2)), randn(1, 3, 8, 8)
    )
    assert [remark["reason"] for remark in kept()] == ["slower"]


@BOTH_FORMS
@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: x.sin().mT.contiguous().view(-1, 4),
        lambda m, x: (x.sin().mT.contiguous().view(-1, 4) + 1).view(-1),
        lambda m, x: x.sum((1, 2))[:, None].expand(-1, 4).contiguous().view(-1),
        lambda m, x: x[:2].sin().mT.contiguous().view(-1, 4),
    ],
    ids=["returned", "viewed", "repeated", "of a size that export guessed"],
)
def test_a_copy_stays_if_a_reshape_would_be_a_view_at_batch_1(forward, core):
    rewritten("streamline", net(forward), randn(3, 4, 3), dynamic=True, core=core)


def test_a_check_that_fails_by_rounding_says_what_to_do():
    module = net(lambda m, x: (F.linear(x, m.w) + 16384) - 16384, w=param(8, 8))
    flags = ("rewrite", export(module, randn(16, 8)), "--dry-run", "-p", "fast", "--check")
    pt2opt(*flags, *pt2opt(*flags, status=1).stderr.split("allow them with")[1].split())
