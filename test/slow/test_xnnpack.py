"""What XNNPACK took before a pass it takes after it. random_lowerings.py looks for more."""

import pytest
import torch
import torch.nn.functional as F
from helpers import export, rewrite, run
from lossy import assert_near
from lowering import delegate, quantized
from modules import buffer, net
from torch import nn, randn
from torch.export import Dim

PIPELINES = pytest.mark.parametrize("passes", ["default", "xnnpack"])
QUANTIZE = "quantize:for=xnnpack"
TRANSPOSED = {
    "view": lambda w, q, x: w,
    "computed": lambda w, q, x: w.exp(),
    "cast": lambda w, q, x: q.float(),
    "copy": lambda w, q, x: w.clone().add_(x),
}


def assert_lowers_alike(source, x, passes, share=1e-4):
    """Returns the ATen operators that stay outside the delegate, before and after."""
    (before,), left_before = delegate(source, x)
    before = before.clone()
    (after,), left_after = delegate(rewrite(source, "-p", passes, "--check"), x)
    assert_near(after, before, share)
    return [
        [name for name in left if "aten." in name and "sym_size" not in name]
        for left in (left_before, left_after)
    ]


@PIPELINES
def test_quantized_numbers_keep_their_scales(passes):
    """PT2E stores every positive number as the int8 127."""
    module, x = net(lambda m, x: m.layer(x) * 0.5 + 1, layer=nn.Linear(8, 8)), randn(4, 8)
    assert_lowers_alike(export(quantized(module, x), x), x, passes)


@PIPELINES
def test_a_part_of_a_weight(passes):
    def forward(m, x):
        gate, up = m.w.chunk(2)
        return F.linear(x, gate) * F.linear(x, up)

    assert_lowers_alike(export(net(forward, w=buffer(16, 8)), x := randn(2, 8)), x, passes)


@PIPELINES
@pytest.mark.parametrize("name", TRANSPOSED)
def test_a_transposed_constant_in_a_portable_kernel(passes, name):
    module = net(
        lambda m, x: torch.atan2(TRANSPOSED[name](m.w.t(), m.q.t(), x), x),
        w=buffer(4, 3),
        q=nn.Buffer(torch.randint(9, (4, 3), dtype=torch.int8)),
    )
    assert_lowers_alike(export(module, x := randn(3, 4)), x, passes)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("passes", ["default", f"fast,{QUANTIZE}"])
def test_attention_with_a_learnt_query(passes, core):
    layer = nn.MultiheadAttention(16, 2, batch_first=True)
    module = net(
        lambda m, x: m.layer(m.q, x, x, need_weights=False)[0], layer=layer, q=buffer(1, 3, 16)
    )
    source = export(module.eval(), x := randn(1, 5, 16), core=core)
    assert_lowers_alike(source, x, passes, share=0.03)


@PIPELINES
def test_a_kernel_in_the_order_of_tflite(passes):
    module = net(lambda m, x: F.conv2d(x, m.w.permute(0, 3, 1, 2)), w=buffer(4, 3, 3, 8))
    assert_lowers_alike(export(module, x := randn(1, 8, 8, 8)), x, passes)


@PIPELINES
def test_a_permuted_position_bias(passes):
    def forward(m, x):
        return m.table(m.buckets).permute(2, 0, 1).unsqueeze(0) + x

    module = net(forward, table=nn.Embedding(8, 2), buckets=nn.Buffer(torch.randint(8, (4, 4))))
    assert_lowers_alike(export(module, x := randn(1, 1, 4, 4)), x, passes)


def test_a_layer_with_two_dynamic_sizes_stays_in_the_delegate():
    sizes = ({0: Dim("batch", max=8), 1: Dim("length", max=8)},)
    source = export(nn.Linear(8, 4), randn(2, 3, 8), core=True, dynamic_shapes=sizes)
    before, after = assert_lowers_alike(source, randn(3, 5, 8), "default")
    assert len(after) <= len(before)


@pytest.mark.parametrize("is_one_run", [True, False])
def test_quantize_after_fast(is_one_run):
    convolutions = (
        nn.Conv2d(3, 8, 3),
        nn.ReLU(),
        nn.Conv2d(8, 8, 3),
        nn.ReLU(),
        nn.Conv2d(8, 8, 1),
    )
    module = nn.Sequential(*convolutions, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))
    source = export(module, x := randn(1, 3, 16, 16))
    if is_one_run:
        result = rewrite(source, "-p", f"fast,{QUANTIZE}", "--check")
    else:
        result = rewrite(rewrite(source, "-p", "fast", to="fast.pt2"), "-p", QUANTIZE, "--check")
    assert_near(delegate(result, x)[0][0], run(source, x))


def after_a_convolution():
    def forward(m, x):
        return m.layer(m.conv(x).permute(0, 2, 3, 1))

    return net(forward, conv=nn.Conv2d(8, 8, 3, groups=8), layer=nn.Linear(8, 16))


LAYERS = {
    "with one input feature": (lambda: nn.Linear(1, 8), (4, 1)),
    "on a vector": (lambda: nn.Linear(8, 8), (8,)),
    "after a convolution": (after_a_convolution, (1, 8, 5, 5)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_quantized_layer(name):
    make, sizes = LAYERS[name]
    assert_lowers_alike(export(make(), x := randn(sizes)), x, QUANTIZE, share=0.05)
