"""A recorded type is the exporter's guess: wrong at dynamic sizes 0 and 1, and in unit strides."""

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_same, export, operators, rewrite
from modules import buffer, net, param
from torch import randn
from torch.export import Dim

BATCH = {"dynamic_shapes": ({0: Dim("b")},)}
both_forms = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def test_squeeze_drops_the_batch_when_it_is_one():
    def forward(m, x):
        return F.adaptive_avg_pool2d(x, 1).squeeze().view(x.shape[0], -1) @ m.w

    source = export(net(forward, w=buffer(4, 2)), randn(3, 4, 2, 2), **BATCH)
    assert_same(source, rewrite(source, "--check"), randn(1, 4, 2, 2))


SMALL_BATCHES = {
    "template of a slice": lambda m, x: x[:2].sum() / torch.ones_like(x[:2]).sum(),
    "template further down": lambda m, x: torch.ones_like(x[:2].cos().t() + 1),
    "slice from the end": lambda m, x: torch.zeros_like(x[-2:]),
    "slice of a slice": lambda m, x: x[:2].sin()[:2].reshape(-1).cos().view(-1),
    "expansion of a slice": lambda m, x: x[:2].sin().expand(2, 4) * 2,
    "size of a slice": lambda m, x: x.new_ones(x[:2].shape) * x[:2],
    "views after a squeeze": lambda m, x: x.squeeze().unsqueeze(0).squeeze(0) * 2,
    "squeeze of one dimension": lambda m, x: x.squeeze(0).cos().view(-1, 4) * 2,
    "dtype after a squeeze": lambda m, x: (
        m.w.new_ones(1).add(x.sum(1).squeeze().double()).new_ones(2)
    ),
    "in a region": lambda m, x: torch.no_grad()(lambda: torch.ones_like(x[:2]) + x[:2])(),
}


@both_forms
@pytest.mark.parametrize("name", SMALL_BATCHES)
def test_no_pass_relies_on_a_size_that_differs_at_a_small_batch(name, core):
    source = export(net(SMALL_BATCHES[name], w=buffer(4)), randn(3, 4), core=core, **BATCH)
    assert_same(source, rewrite(source, "--check"), randn(1, 4), more=[(randn(5, 4),)])


def test_a_lifted_number_does_not_widen_what_may_lose_its_last_dimension():
    x = randn(3).half()
    source = export(net(lambda m, x: x.squeeze() * 0.1), x, **BATCH)
    assert_same(source, rewrite(source, "-p", "lift:scalars=true", "--check"), x[:1])


def test_an_empty_batch():
    source = export(net(lambda m, x: torch.ones_like(x[:1]).sum() + x.sum()), randn(3, 4), **BATCH)
    assert_same(source, rewrite(source, "--check"), randn(0, 4))


UNIT_STRIDES = {
    "reshape": lambda x: x.permute(0, 3, 1, 2).reshape(1, 3, 4, 4),
    "two views": lambda x: x.permute(0, 3, 1, 2).view(3, 4, 4).view(1, 3, 4, 4),
    "squeeze and back": lambda x: x.permute(0, 3, 1, 2).squeeze(0).unsqueeze(0),
    "copy": lambda x: x.permute(0, 3, 1, 2).cos().view(1, 3, 4, 4).clone(),
    "template": lambda x: torch.ones_like(x.permute(0, 3, 1, 2).view(1, 3, 4, 4).cos()),
}


@both_forms
@pytest.mark.parametrize("name", UNIT_STRIDES)
def test_the_stride_of_a_unit_dimension_still_picks_the_layout_of_a_convolution(name, core):
    module = net(lambda m, x: F.conv2d(UNIT_STRIDES[name](x), m.w), w=buffer(3, 3, 3, 3))
    source = export(module, randn(1, 4, 4, 3), core=core)
    assert_same(source, rewrite(source, "--check"), randn(1, 4, 4, 3))


def test_a_matrix_times_a_batch_has_unusual_unit_strides():
    def forward(m, x):
        image = (m.w @ x).view(2, 1, 16).transpose(1, 2).unsqueeze(2)
        return F.conv2d(image, m.kernel, padding=2)

    x = randn(2, 5, 16)
    source = export(net(forward, w=param(1, 5), kernel=buffer(8, 16, 3, 3)), x)
    assert_same(source, rewrite(source, "--check"), x)


def test_what_holds_at_every_size_is_still_simplified():
    def forward(m, x):
        return x.mm(m.w).view(x.shape[0], 4).clone()[:].cos()

    source = export(net(forward, w=buffer(4, 4)), randn(3, 4), **BATCH)
    result = rewrite(source, "--check")
    assert operators(result) == {"mm", "cos"}
    assert_same(source, result, randn(1, 4), more=[(randn(0, 4),), (randn(5, 4),)])
