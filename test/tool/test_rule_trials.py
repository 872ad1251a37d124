"""A rule is not applied where it is wrong."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import ROOT, counts, export, pt2opt, refusal, rewrite, run
from modules import net
from torch import nn, randn
from torch.testing import assert_close


def applying(rule):
    Path("my.rules").write_text(rule)
    return "-p", "apply-rules:file=my.rules"


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ('dtype(x) != "float32"', False),
        ('not dtype(x) in ["float32"]', False),
        ('device(x) != "cpu"', False),
        ("sizes(x) != 8", False),
        ("x != 0", False),
        ("dtype(x) != float16", True),
        ("x != None", True),
    ],
)
def test_things_of_different_kinds_are_not_even_unequal(condition, holds):
    rule = f"rule rough lossy\n y = aten.gelu(x)\n where {condition}\n=>\n y = aten.relu(x)\n"
    assert ("relu" in counts(rewrite(export(nn.GELU(), randn(8)), *applying(rule)))) == holds


WRONG = {
    "a large bound": (
        lambda m, x: x.clamp(0, 255),
        "y = aten.clamp(x, low, high)\n=>\n y = aten.clamp_min(x, low)",
    ),
    "a bound in a tensor": (
        lambda m, x: torch.minimum(x, torch.tensor(255.0)) + 1,
        "y = aten.minimum(x, c)\n where value(c) >= 255\n=>\n y = aten.clone(x)",
    ),
    "a bound after a scale": (
        lambda m, x: (x / 1000).clamp(0, 255),
        "t = aten.div(x, d)\n y = aten.clamp(t, 0, high)\n=>\n"
        " u = aten.div.Tensor(x, d)\n y = aten.relu(u)",
    ),
    "a small epsilon": (
        lambda m, x: x / (x.abs() + 1e-9),
        "a = aten.abs(x)\n b = aten.add(a, eps)\n y = aten.div(x, b)\n=>\n y = aten.sign(x)",
    ),
    "NaN": (
        lambda m, x: x.relu(),
        "y = aten.relu(x)\n=>\n p = aten.gt.Scalar(x, 0)\n y = aten.where.ScalarOther(p, x, 0.0)",
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_the_trial_finds_what_usual_data_does_not_reach(name):
    forward, rule = WRONG[name]
    message = refusal(export(net(forward), randn(8)), *applying(f"rule r\n {rule}\n"), status=1)
    assert "rule r is wrong" in message


@pytest.mark.parametrize(
    "forward", [lambda m, x: F.softplus(x).log(), lambda m, x: x.expm1()], ids="se"
)
def test_the_examples_that_lose_small_numbers_say_so(forward):
    passes = f"apply-rules:file={ROOT}/rules/examples/missing_operators.rules"
    source = export(net(forward), randn(8))
    assert "lossy" in pt2opt("rewrite", source, "--dry-run", "-p", passes, "--check").stderr


@pytest.mark.parametrize(("dtype", "is_fused"), [(torch.complex64, False), (torch.float32, True)])
def test_a_large_match_is_tried_at_a_smaller_size(dtype, is_fused):
    def forward(m, x):
        return 0.5 * x * (1 + torch.tanh(0.7978845608028654 * (x + 0.044715 * x**3)))

    x = randn(1024, 512, dtype=dtype) / 4
    result = rewrite(export(net(forward), x), "-p", "fast")
    assert ("gelu" in counts(result)) == is_fused
    assert_close(run(result, x), forward(None, x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
def test_attention_far_too_large_to_run_is_still_fused(core):
    with torch.device("meta"):
        q = randn(4, 32, 8192, 128)
    source = export(net(lambda m, q: (q @ q.mT / 8).softmax(-1) @ q), q, core=core)
    assert "scaled_dot_product_attention" in counts(rewrite(source, "-p", "fuse"))


def test_a_long_chain_of_scales_settles():
    def forward(m, x):
        x = m.layer(x)
        for _ in range(32):
            x = x * 0.99 + 0.01
        return x

    module, x = net(forward, layer=nn.Linear(4, 4)), randn(2, 4)
    result = rewrite(export(module, x), "-p", "fast")
    assert counts(result) == {"linear": 1}
    assert_close(run(result, x), module(x))


@pytest.mark.parametrize("fill", [-torch.inf, -1e9])
@pytest.mark.parametrize("garbage", [torch.nan, torch.inf])
@pytest.mark.parametrize("is_causal", [False, True])
def test_a_hidden_key_has_no_effect(fill, garbage, is_causal):
    def forward(m, q, k, v, hidden):
        return (q @ k.mT / 4).masked_fill(hidden, fill).softmax(-1) @ v

    q, k, v = (randn(1, 2, 6, 16) for _ in range(3))
    hidden = torch.ones(6, 6).triu(1).bool() if is_causal else torch.arange(6)[None] > 3
    result = rewrite(export(net(forward), q, k, v, hidden), "-p", "fast", "--check")
    assert "scaled_dot_product_attention" in counts(result)
    k[:, 0, 4:] = garbage
    assert_close(run(result, q, k, v, hidden), forward(None, q, k, v, hidden), equal_nan=True)
