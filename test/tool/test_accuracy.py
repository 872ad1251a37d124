"""The figures of `verify` and `--check`, and the tests that go by them."""

import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import export, faults, pt2opt, run, verify
from modules import net
from torch import nn, randn


def pair(first, second, x):
    """Two programs of one input, and the flags that compare them on just `x`."""
    torch.save(x, "x.pt")
    a, b = (
        export(net(lambda m, x: m.f(x), f=f), x, to=f"{name}.pt2")
        for name, f in (("a", first), ("b", second))
    )
    return a, b, "--inputs", "x.pt"


def assert_figures(found, a, b):
    a, b = a.double(), b.double()
    assert found["max_abs_error"] == pytest.approx((a - b).abs().max().item())
    assert found["cosine"] == pytest.approx(
        F.cosine_similarity(a.ravel(), b.ravel(), 0).item(), 1e-12
    )
    assert found["snr_db"] == pytest.approx(20 * (a.norm() / (a - b).norm()).log10().item())
    assert found["top1"] == pytest.approx((a.argmax(-1) == b.argmax(-1)).double().mean().item())


@pytest.mark.parametrize("sizes", [(4, 50, 8), (1, 8), (8,), (5, 1)])
def test_the_figures_are_pytorchs(sizes):
    x = randn(sizes)
    programs = pair(torch.sin, lambda x: x.sin() + (7 * x).cos() / 4, x)
    assert_figures(verify(*programs)["outputs"][0], x.sin(), run("b.pt2", x))
    line = pt2opt("verify", *programs, status=1).stdout.splitlines()[0]
    assert all(word in line for word in ("largest error", "cosine", "SNR", "top-1"))


def test_equal_results_have_perfect_figures():
    found = verify(*pair(torch.sum, torch.sum, randn(3)), status=0)["outputs"][0]
    assert (found["cosine"], found["snr_db"], found["top1"]) == (1, "Infinity", None)


def test_a_program_and_its_float16_twin():
    def forward(m, x, ids):
        y = m.layer(x) + m.table(ids)
        return y.float(), y[:, 8:]

    module = net(forward, layer=nn.Linear(16, 16), table=nn.Embedding(4, 16))
    x, ids = randn(3, 16), torch.tensor([0, 1, 3])
    full = export(module, x, ids)
    half = export(copy.deepcopy(module).half(), x.half(), ids.int(), to="half.pt2")
    assert "--ignore-dtype" in verify(full, half)["outputs"][0]["difference"]
    torch.save((x, ids), "x.pt")
    found = verify(full, half, "--ignore-dtype", "--inputs", "x.pt")["outputs"]
    assert [entry["name"] for entry in found] == ["output 0", "output 1"]
    assert_figures(found[1], run(full, x, ids)[1], run(half, x.half(), ids.int())[1])
    for a, b in ((full, half), (half, full)):
        assert verify(a, b, "--ignore-dtype", "--min-cosine", "0.9999", status=0)["calls"] > 2
        verify(a, b, "--ignore-dtype", "--atol", "0.02", status=0)
        verify(a, b, "--ignore-dtype", "--min-cosine", "0.9999999999")
    verify(full, half, "--ignore-dtype", "--min-cosine", "0.9", "--atol", "1e-6")


def test_results_of_different_dtypes_differ_and_have_figures():
    x = randn(4, 4)
    programs = pair(torch.sin, lambda x: x.sin().bfloat16(), x)
    found = verify(*programs, "--min-cosine", "0.9")["outputs"][0]
    assert found["difference"] == "float32[4, 4] against bfloat16[4, 4]"
    assert_figures(found, x.sin(), x.sin().bfloat16())
    verify(*pair(lambda x: x.round(), lambda x: x.round().int(), x), "--ignore-dtype")


LOWEST = torch.finfo(torch.float32).min
SPOILED = {
    "a new NaN": (torch.sin, lambda x: x.sin().masked_fill(x == x.max(), torch.nan)),
    "a new infinity": (torch.sin, lambda x: x.sin().masked_fill(x == x.max(), torch.inf)),
    "zeros": (torch.sin, torch.zeros_like),
    "nothing finite": (lambda x: x * torch.nan, torch.sin),
    "behind a mask": (
        lambda x: x.masked_fill(x > 1, LOWEST),
        lambda x: (-x).masked_fill(x > 1, LOWEST),
    ),
    "behind a mask of -1e9": (
        lambda x: x.masked_fill(x > 1, -1e9),
        lambda x: (-x).masked_fill(x > 1, -1e9),
    ),
    "a lost mask": (lambda x: x.masked_fill(x < 0, -torch.inf), torch.clone),
    "huge doubles": (lambda x: x.double() * 1e200, lambda x: x.double().flip(0) * 1e200),
    "integers": (lambda x: (x > 0).long() + 1000, lambda x: (x > 0.5).long() + 1000),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_cosine_is_not_fooled(name):
    assert faults(*pair(*SPOILED[name], randn(200)), "--min-cosine", "0.99") == ["output 0"]


def test_huge_integers_that_differ_by_one():
    programs = pair(lambda x: x + 2**60, lambda x: x + (2**60 + 1), torch.zeros(2).long())
    verify(*programs, "--atol", "0.1")
    verify(*programs, "--atol", "1", status=0)


def test_a_nan_that_is_gone_is_no_fault():
    programs = pair(torch.sqrt, lambda x: x.sqrt().nan_to_num(), randn(20))
    verify(*programs, "--min-cosine", "0.99", status=0)


@pytest.mark.parametrize("value", ["1.5", "nan", "high"])
def test_a_cosine_out_of_range_is_wrong_usage(value):
    assert "range" in pt2opt("verify", "a", "b", "--min-cosine", value, status=2).stderr


def test_nan_on_both_sides_gets_a_warning():
    source = export(net(lambda m, x: (x.sin(), x.sqrt())), torch.tensor([-1.0, 1.0]))
    for command in (["verify", source, source], ["rewrite", source, "--dry-run", "--check"]):
        assert "warning: both programs give NaN in 'output 1'," in pt2opt(*command).stderr
    found = verify(source, source, status=0)["outputs"]
    assert [entry["nan_on_both_sides"] for entry in found] == [False, True]


def test_check_shows_figures_and_a_cosine_does_not_loosen_it():
    layers = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8)).eval()
    layers[1].running_var.uniform_(0.5, 2)
    check = ["rewrite", export(layers, randn(1, 3, 8, 8)), "--dry-run", "--check"]
    exact = pt2opt(*check, "--min-cosine", "0.5").stderr
    assert "equal bit for bit" in exact
    assert "cosine" not in exact
    check += ["-p", "fold-batch-norm"]
    assert "cosine 0.999999, SNR 1" in pt2opt(*check).stderr
    assert "atol 0.0001 and cosine 0.5" in pt2opt(*check, "--min-cosine", "0.5").stderr
    pt2opt(*check, "--min-cosine", "0.5", "--atol", "0", status=1)
