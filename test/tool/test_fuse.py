"""Fusions, on the forms in which models write them."""

import math

import pytest
import run as suite
import torch
import torch.nn.functional as F
from helpers import ROOT, assert_close, counts, export, kept, refusal, rewrite, run
from modules import net, param
from torch import nn, randn
from torch.export import Dim

MODELS = suite.load_cases(ROOT / "test/conformance/cases_models.py")[0]
SPELLED_OUT = {"softmax", "_softmax", "rsqrt", "pow", "erf", "tanh", "sigmoid", "addmm", "mm"}
ATTENTION = "scaled_dot_product_attention"
BOTH_FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
ROOT_OF_2_BY_PI = math.sqrt(2 / math.pi)


def fused(module, *args, more=(), passes="fuse", **options):
    """The operators that are left, once PyTorch has agreed with the result."""
    source = export(module, *args, **options)
    result = rewrite(source, "-p", passes, "--check", "--report", "report.json")
    assert_close(source, result, *args, more=more)
    return counts(result)


@pytest.mark.sweep
@pytest.mark.parametrize("name", MODELS)
def test_no_model_has_anything_spelled_out_left(name):
    case = MODELS[name]()
    torch.export.save(case.export(), "in.pt2")
    for passes in ("default,fuse", "fuse", "fast"):
        result = rewrite("in.pt2", "-p", passes, "--check")
        assert not SPELLED_OUT & set(counts(result))
        assert counts(result)["bmm"] + counts(result)["matmul"] <= ("llama" in name)
        if passes != "default,fuse":
            assert_close("in.pt2", result, *case.args, more=case.more_args)
    assert rewrite(result, "-p", "fast", to="twice.pt2").read_bytes() == result.read_bytes()


def spelled_layer_norm(m, x):
    mean = x.mean(-1, keepdim=True)
    variance = (x - mean).pow(2).mean(-1, keepdim=True)
    return m.w * ((x - mean) / torch.sqrt(variance + 1e-5)) + m.b


def layer_norm_by_var(m, x):
    deviation = torch.rsqrt(x.var(-1, keepdim=True, unbiased=False) + 1e-5)
    return (x - x.mean(2, keepdim=True)) * deviation * m.w + m.b


def layer_norm_by_var_mean(m, x, **how):
    variance, mean = torch.var_mean(x, -1, keepdim=True, **how)
    return m.w * (x - mean) / (variance + 1e-5).sqrt() + m.b


def mean_square(x):
    return x.pow(2).mean(-1, keepdim=True) + 1e-6


def rms(x):
    return x * torch.rsqrt(mean_square(x))


FORMS = {
    "silu": ("silu", lambda m, x: torch.sigmoid(x) * x),
    "silu by exp": ("silu", lambda m, x: x / (1 + torch.exp(-x))),
    "silu by inverse": ("silu", lambda m, x: x * (1 / (1 + torch.exp(-x)))),
    "silu in place": ("silu", lambda m, x: x.sigmoid().mul_(x)),
    "hardswish": ("hardswish", lambda m, x: x * F.relu6(x + 3) / 6),
    "hardswish by gate": ("hardswish", lambda m, x: x * ((x + 3).clamp(0, 6) / 6)),
    "hardswish by clip": ("hardswish", lambda m, x: x * (x + 3).clip(0, 6) / 6),
    "hardswish itself": ("hardswish", lambda m, x: F.hardswish(x)),
    "gelu": ("gelu", lambda m, x: x * 0.5 * (1.0 + torch.erf(x / math.sqrt(2.0)))),
    "gelu by halves": ("gelu", lambda m, x: x * (0.5 + 0.5 * torch.special.erf(x * 0.5**0.5))),
    "gelu by tanh": (
        "gelu",
        lambda m, x: 0.5 * x * (1 + torch.tanh(ROOT_OF_2_BY_PI * (x + 0.044715 * x**3))),
    ),
    "gelu of bloom": (
        "gelu",
        lambda m, x: x * 0.5 * (1.0 + torch.tanh(0.79788456 * x * (1 + 0.044715 * x * x))),
    ),
    "layer norm": ("layer_norm", spelled_layer_norm),
    "layer norm by var": ("layer_norm", layer_norm_by_var),
    "layer norm by var_mean": (
        "layer_norm",
        lambda m, x: layer_norm_by_var_mean(m, x, correction=0),
    ),
    "layer norm by biased var_mean": (
        "layer_norm",
        lambda m, x: layer_norm_by_var_mean(m, x, unbiased=False),
    ),
    "rms norm weighted first": ("rms_norm", lambda m, x: m.w * x * (1 / mean_square(x).sqrt())),
    "rms norm by power": ("rms_norm", lambda m, x: x / mean_square(x) ** 0.5),
    "rms norm": ("rms_norm", lambda m, x: m.w * rms(x.float()).to(x.dtype)),
    "rms norm by sqrt": ("rms_norm", lambda m, x: x / ((x * x).mean(-1, True) + 1e-6).sqrt()),
    "rms norm itself": ("rms_norm", lambda m, x: F.rms_norm(x, [8], m.w, 1e-6)),
    "linear": ("linear", lambda m, x: x @ m.matrix.T + m.b),
    "linear itself": ("linear", lambda m, x: F.linear(x, m.matrix, m.b)),
}


@pytest.mark.sweep
@BOTH_FORMS
@pytest.mark.parametrize("form", FORMS)
def test_a_form_becomes_one_call(form, core):
    operator, forward = FORMS[form]
    module = net(forward, w=param(8), b=param(8), matrix=param(8, 8))
    assert fused(module, randn(1, 1, 8), core=core, passes="fuse,dce,simplify").keys() - {
        "_assert_tensor_metadata",
        "to",
    } == {operator}
    shapes = ({0: Dim("batch"), 1: Dim("length")},)
    more = [(randn(1, 1, 8),), (randn(0, 3, 8),)]
    left = fused(module, randn(2, 3, 8), more=more, core=core, dynamic_shapes=shapes)
    assert left[operator] == 1
    assert not SPELLED_OUT & set(left)


@pytest.mark.sweep
@BOTH_FORMS
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    ("forward", "left"),
    [
        (lambda m, x: m.w * rms(x.float()).to(x.dtype), {"rms_norm"}),
        (lambda m, x: F.silu(x), {"silu"}),
        (lambda m, x: F.scaled_dot_product_attention(x, -x, x).sin(), {ATTENTION, "neg", "sin"}),
        (lambda m, x: (rms(x.float()) * (1 + m.w.float())).type_as(x), {"rms_norm", "add", "cast"}),
    ],
    ids=["llama", "silu", "attention", "gemma"],
)
def test_casts_to_float32_go_too(forward, left, dtype, core):
    module = net(forward, w=param(8)).to(dtype)
    calls = set(fused(module, randn(1, 2, 3, 8).to(dtype), core=core))
    casts = {"to", "_to_copy", "type_as"}
    moves = {"_assert_tensor_metadata", "permute", "clone"}
    assert {"cast" if name in casts else name for name in calls - moves} == left


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: x * torch.sigmoid(1.702 * x),
        lambda m, x: x * F.relu6(x + 3) / 5,
        lambda m, x: 0.5 * x * (1 + torch.erf(x / 1.4)),
        lambda m, x: 0.5 * x * (1 + torch.tanh(ROOT_OF_2_BY_PI * (x + 0.04 * x**3))),
        lambda m, x: x * torch.rsqrt(x.pow(2).mean(0, keepdim=True) + 1e-6),
        lambda m, x: x * torch.rsqrt(x.pow(2).mean(-1) + 1e-6),
        lambda m, x: (x - x.mean(-1, True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt(),
        lambda m, x: x * (2 / mean_square(x).sqrt()),
        lambda m, x: (x - torch.var_mean(x, -1)[1]) / (x.var(-1, False, True) + 1e-5).sqrt(),
        lambda m, x: (x[None] @ x[None].mT).softmax(-2) @ x[None],
    ],
)
def test_what_only_looks_alike_stays(forward):
    # Too large for a trial, so the conditions alone have to tell.
    source = export(net(forward), randn(1500, 1500))
    assert counts(rewrite(source, "-p", "fuse")) == counts(source)


def scores(q, k):
    return q @ k.transpose(-1, -2) / 3


def additive(hidden, number):
    return torch.zeros(hidden.shape).masked_fill(hidden, number)


MASKINGS = {
    "none": lambda q, k, v, hidden: scores(q, k).softmax(-1) @ v,
    "plus -inf": lambda q, k, v, h: (scores(q, k) + additive(h, -math.inf)).softmax(-1) @ v,
    "plus min": lambda q, k, v, h: (scores(q, k) + additive(h, torch.finfo().min)).softmax(-1) @ v,
    "times min": lambda q, k, v, h: (scores(q, k) + h.float() * torch.finfo().min).softmax(-1) @ v,
    "filled -inf": lambda q, k, v, h: scores(q, k).masked_fill(h, -math.inf).softmax(-1) @ v,
    "filled -1e9": lambda q, k, v, h: scores(q, k).masked_fill_(h, -1e9).softmax(-1) @ v,
    "chosen": lambda q, k, v, h: torch.where(~h, scores(q, k), -1e9).softmax(-1) @ v,
    "bias and -inf": lambda q, k, v, h: (
        (scores(q, k) + h.float().sin() + additive(h, -math.inf)).softmax(-1) @ v
    ),
    "operator": lambda q, k, v, h: F.scaled_dot_product_attention(q, k, v, ~h),
    "causal": lambda q, k, v, h: F.scaled_dot_product_attention(q, k, v, is_causal=True),
}


@pytest.mark.sweep
@BOTH_FORMS
@pytest.mark.parametrize("masking", MASKINGS)
@pytest.mark.parametrize("batch", [(1, 1), (2, 3), (3,)], ids=str)
def test_a_row_that_is_masked_whole_gives_what_it_gave(masking, batch, core):
    hidden = torch.tensor([[0, 1, 0, 1, 1], [1] * 5, [0] * 5]).bool()
    args = (randn(*batch, 3, 4), randn(*batch, 5, 4), randn(*batch, 5, 4), hidden)
    module = net(lambda m, q, k, v, hidden: MASKINGS[masking](q, k, v, hidden))
    for passes in ("fuse", "fast"):
        left = fused(module, *args, core=core, passes=passes)
        assert (left[ATTENTION], left["bmm"], left["matmul"]) == (1, 0, 0)
    has_nan = run("out.pt2", *args).isnan().any()
    assert has_nan == masking.endswith("-inf")


@pytest.mark.parametrize("masking", ["plus -inf", "filled -inf", "filled -1e9"])
def test_attention_over_no_keys_gives_zeros(masking):
    def args(keys):
        return randn(1, 2, 3, 4), randn(1, 2, keys, 4), randn(1, 2, keys, 4), randn(3, keys) > 0

    keys = Dim("keys")
    shapes = (None, {2: keys}, {2: keys}, {1: keys})
    module = net(lambda m, q, k, v, hidden: MASKINGS[masking](q, k, v, hidden))
    assert fused(module, *args(5), more=[args(0), args(1)], dynamic_shapes=shapes)[ATTENTION] == 1


@pytest.mark.parametrize(
    "forward",
    [
        lambda m, q, k: scores(q[:1], k).softmax(-1) @ k,
        lambda m, q, k: scores(q[:1], k[:1]).softmax(-1) @ k,
        lambda m, q, k: MASKINGS["filled -1e9"](q, k, k, q[..., :1] > 0),
        lambda m, q, k: MASKINGS["plus -inf"](q, k, k, q[..., :1] > 0),
    ],
    ids=["one query", "more values", "filled by row", "added by row"],
)
def test_broadcast_attention_over_no_keys_gives_what_it_gave(forward):
    q, shapes = randn(2, 2, 3, 4), (None, {2: Dim("keys")})
    more = [(q, randn(2, 2, 0, 4))]
    fused(net(forward), q, randn(2, 2, 5, 4), more=more, dynamic_shapes=shapes)


@pytest.mark.parametrize(
    ("dtype", "numbers", "fuses"),
    [
        (torch.float16, [-65504], False),
        (torch.bfloat16, [-3e38], True),
        (torch.bfloat16, [-1e4, -3e38], False),
    ],
)
def test_a_mask_that_swallows_scores_only_in_16_bits_stays_with_a_reason(dtype, numbers, fuses):
    def forward(m, q, hidden):
        mask = additive(hidden, numbers[0]).masked_fill(hidden.T & ~hidden, numbers[-1])
        return (scores(q, q) + mask.to(dtype)).softmax(-1) @ q

    hidden = torch.tensor([[1, 1, 1], [0, 0, 1], [0, 0, 0]]).bool()
    assert fused(net(forward), randn(1, 2, 3, 4).to(dtype), hidden)[ATTENTION] == fuses
    assert [remark["reason"] for remark in kept()] == ([] if fuses else ["condition"])


@BOTH_FORMS
def test_the_attention_of_torch_nn(core):
    def forward(m, x, mask):
        return m.attention(x, x, x, attn_mask=mask)[0]

    module = net(forward, attention=nn.MultiheadAttention(8, 2)).eval()
    assert fused(module, randn(3, 2, 8), randn(3, 3), core=core, passes="fast")[ATTENTION] == 1


@BOTH_FORMS
@pytest.mark.parametrize("shape", [(1, 3, 4), (3, 4)], ids=str)
def test_attention_of_an_unknown_form_is_reported(shape, core):
    module = net(lambda m, q: scores(q, q).tanh().softmax(-1) @ q)
    assert ATTENTION not in fused(module, randn(shape), core=core)
    assert "no rule knows this form" in kept()[0]["detail"]


def test_attention_whose_weights_are_returned_stays_with_a_reason():
    def forward(m, q):
        weights = scores(q, q).softmax(-1)
        return weights @ q, weights

    assert ATTENTION not in fused(net(forward), randn(1, 2, 3, 4))
    assert "private(p)" in kept()[0]["detail"]


@BOTH_FORMS
@pytest.mark.parametrize("heads", [1, 2])
def test_repeated_key_heads_are_read_in_place(heads, core):
    def repeated(x):
        return x[:, :, None].expand(-1, -1, 3, -1, -1).reshape(1, 3 * heads, 5, 4)

    module = net(lambda m, q, k, v: scores(q, repeated(k)).softmax(-1) @ repeated(v))
    args = (randn(1, 3 * heads, 2, 4), randn(1, heads, 5, 4), randn(1, heads, 5, 4))
    assert "expand" not in fused(module, *args, core=core)


def test_only_and_except():
    module = net(lambda m, x: m.layer(F.silu(F.hardswish(x))), layer=nn.Linear(4, 4))
    source = export(module, randn(2, 4), core=True)
    names = {"silu", "hardswish", "linear"}
    assert names & set(counts(rewrite(source, "-p", "fuse:only=silu:only=linear"))) == {
        "silu",
        "linear",
    }
    assert names - set(counts(rewrite(source, "-p", "fuse:except=silu"))) == {"silu"}
    assert "did you mean 'rms_norm'?" in refusal(source, "-p", "fuse:only=rmsnorm", status=2)
