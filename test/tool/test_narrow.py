"""`narrow` loses only the digits of float64, and never an integer."""

import pytest
import torch
from helpers import (
    assert_fit_for_pytorch,
    assert_same,
    assert_types_are_true,
    export,
    inspect,
    pt2opt,
    rewrite,
    run,
)
from modules import net
from torch import nn, randn
from torch.export import Dim

BATCH = {0: Dim("batch", max=512)}


def graph(path):
    return pt2opt("inspect", path, "--graph").stdout


def in_float64(core):
    layers = (nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.GELU(), nn.Flatten(), nn.Linear(16, 3))
    module = nn.Sequential(*layers).double().eval()
    return export(module, randn(3, 4, 6).double(), core=core, dynamic_shapes=(BATCH,))


@pytest.mark.parametrize("core", [False, True])
@pytest.mark.parametrize("passes", ["narrow", "fast,narrow,default"])
def test_floats_are_narrowed_inside_and_keep_their_dtype_outside(passes, core):
    source = in_float64(core)
    result = rewrite(source, "-p", passes, "--check")
    assert "float64" not in inspect(result)["bytes_by_dtype"]
    for batch in (3, 1, 500):
        x = randn(batch, 4, 6).double()
        torch.testing.assert_close(run(result, x), run(source, x), rtol=1e-4, atol=1e-5)
    assert_types_are_true(result, x)
    assert_fit_for_pytorch(result)


def test_inputs_and_results_are_converted_on_request():
    source, x = in_float64(False), randn(2, 4, 6)
    result = rewrite(source, "-p", "narrow:io=convert", "--check")
    assert "float64" not in graph(result)
    torch.testing.assert_close(run(result, x), run(source, x.double()).float())
    assert_fit_for_pytorch(result)


STAYS_WIDE = {
    "a large number": lambda m, x: x * 1e300 / 1e300,
    "a small number": lambda m, x: x * 1e-60 * 1e60,
    "a large weight": lambda m, x: x * m.huge / m.huge,
    "what follows from it": lambda m, x: (x * m.huge).sum().log(),
    "a written input": lambda m, x: x.add_(1e-9).cos(),
    "a random call": lambda m, x: x + torch.rand_like(x),
}


@pytest.mark.parametrize("name", STAYS_WIDE)
def test_what_needs_float64_keeps_it(name):
    ones = torch.ones(4, dtype=torch.float64)
    module = net(STAYS_WIDE[name], huge=nn.Buffer(ones * 1e200))
    source = export(module, ones * 2)
    results = []
    for path in (source, rewrite(source, "-p", "narrow")):
        torch.manual_seed(0)
        results.append(run(path, ones * 2))
    torch.testing.assert_close(*results, rtol=1e-5, atol=0)


def test_state_keeps_its_digits():
    ones = torch.ones(4, dtype=torch.float64)
    module = net(lambda m, x: m.total.add_(x * 1e-9).cos(), total=nn.Buffer(ones.clone()))
    loaded = torch.export.load(rewrite(export(module, ones), "-p", "narrow")).module()
    loaded(ones)
    assert (loaded.total > 1).all()


INTEGERS = {
    "positions": (lambda m, x: m.table(torch.arange(x.size(0)) % 7 + 1), True),
    "stored indexes": (lambda m, x: m.table(m.small * 2 - 1) * x.sum(), True),
    "a large product": (lambda m, x: m.small * 2**20 * 2**20, False),
    "a large constant": (lambda m, x: m.large + 1, False),
    "an input": (lambda m, x: x * 3 + 1, False),
    "a sum": (lambda m, x: (m.small * 2**29).sum(), True),
    "a counter": (lambda m, x: m.count.add_(2**30) * 1, False),
}


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_stay_exact(name):
    forward, has_int32 = INTEGERS[name]
    tensors = {"small": [1, 2, 3], "large": [2**40], "count": [0]}
    stored = {key: nn.Buffer(torch.tensor(values)) for key, values in tensors.items()}
    x = torch.tensor([2**40, -5, 7])
    source = export(net(forward, table=nn.Embedding(8, 2), **stored), x, dynamic_shapes=(BATCH,))
    result = rewrite(source, "-p", "narrow")
    assert "int32" in graph(result) or not has_int32
    assert_same(source, result, x, more=[(x[:1],), (x.repeat(100),)])
