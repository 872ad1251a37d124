"""Ranges and `copy=` in `specialize`."""

import pytest
import torch
from helpers import assert_fit_for_pytorch, assert_same_bits, export, inspect, refusal, rewrite, run
from modules import net
from torch import randn
from torch.export import Dim


def with_ranges(most=None):
    batch = Dim("batch", max=most)
    module = net(lambda m, x, y: (x.cos().sum(0), y.cumsum(0)))
    return export(module, randn(4, 3), randn(8), dynamic_shapes=({0: batch}, {0: 2 * batch}))


@pytest.mark.parametrize(
    ("shape", "least", "most"),
    [("x=1..8x3", 1, 8), ("x=16..300x_", 16, 300), ("x=1..2x3", 1, 2), ("y=5..21", 3, 10)],
)
def test_a_range_bounds_a_size_and_those_that_follow_from_it(shape, least, most):
    source = with_ranges()
    result = rewrite(source, "-p", f"specialize:shape={shape},default", "--check")
    ranges = sorted((one["min"], one["max"]) for one in inspect(result)["ranges"].values())
    assert ranges == [(least, most), (2 * least, 2 * most)]
    for batch in (least, most):
        args = randn(batch, 3), randn(2 * batch)
        assert_same_bits(run(result, *args), run(source, *args))
    with pytest.raises((AssertionError, RuntimeError)):
        run(result, randn(most + 1, 3), randn(2 * most + 2))


def test_the_example_moves_into_the_range():
    source = export(net(lambda m, x: x.cos().sum(0)), randn(4, 3), dynamic_shapes=({0: Dim("n")},))
    result = rewrite(source, "-p", "specialize:shape=x=16..32x3", "--check")
    assert torch.export.load(result).example_inputs[0][0].shape == (16, 3)
    assert_fit_for_pytorch(result)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ("x=1..99x3", "wider than what was exported"),
        ("x=8..2x3", "is not a size"),
        ("x=1..x3", "is not a size"),
        ("x=_x1..3", "only a new export"),
        ("x=2..3x3:shape=y=10..12", "cannot be from"),
        ("x=2..3x3:shape=y=10", "cannot be 5"),
    ],
)
def test_a_range_that_the_program_cannot_take_is_refused(shape, cause):
    assert cause in refusal(with_ranges(16), "-p", f"specialize:shape={shape}", status=2)


@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x, y: x.mul_(2) + y,
        lambda m, x, y: [x[0].add_(y[0]), x][1],
        lambda m, x, y: x.neg_() * y.add_(1),
    ],
)
def test_the_caller_sees_no_write_to_a_copied_input(forward, core):
    source = export(net(forward), randn(3, 4), randn(3, 4), core=core)
    result = rewrite(source, "-p", "specialize:copy=x,default", "--check")
    x, y = randn(3, 4), randn(3, 4)
    own_x, own_y = x.clone(), y.clone()
    torch.testing.assert_close(run(result, own_x, own_y), run(source, x.clone(), y), rtol=0, atol=0)
    assert torch.equal(own_x, x) and torch.equal(own_y, y)
    assert_fit_for_pytorch(result)
