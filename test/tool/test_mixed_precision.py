"""The pass `mixed-precision`. test/slow/test_precision.py has it on real models."""

import copy

import pytest
import referee
import run as suite
import torch
import torch.nn.functional as F
from helpers import (
    ROOT,
    assert_fit_for_pytorch,
    assert_types_are_true,
    counts,
    export,
    kept,
    llama_with_a_static_cache,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
)
from lossy import casts, cosine, cosine_of, dtypes
from modules import buffer, net, param
from safetensors.torch import save_file
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
DTYPES = pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
MODELS_FILE = ROOT / "test/conformance/cases_models.py"
MODELS = suite.load_cases(MODELS_FILE)[0]
LOWEST = torch.finfo().min


def mlp():
    return nn.Sequential(nn.Linear(16, 32), nn.GELU(), nn.LayerNorm(32), nn.Linear(32, 1))


@pytest.mark.sweep
@pytest.mark.parametrize("name", MODELS)
def test_every_conformance_model(name):
    source = suite.cache_folder(ROOT / "build/exports", MODELS_FILE) / f"{name}.pt2"
    case = suite.saved(MODELS[name], source)
    original = torch.export.load(source).module()
    for dtype, least in (("float16", 0.9999), ("bfloat16", 0.999)):
        result = rewrite(source, "-p", f"mixed-precision:dtype={dtype}", "--check")
        assert referee.stored_bytes(result) < 0.6 * referee.stored_bytes(source)
        converted = torch.export.load(result).module()
        for args in (case.args, *case.more_args):
            assert cosine(original(*args), converted(*args)) > least


@FORMS
@DTYPES
def test_a_plain_model_needs_two_casts(dtype, core):
    x = randn(3, 16)
    source = export(mlp(), x, core=core, dynamic_shapes=({0: Dim("batch")},))
    result = rewrite(source, "-p", f"mixed-precision:dtype={dtype}", "--check")
    assert dtypes(result) == dict.fromkeys(dtypes(source), getattr(torch, dtype))
    assert len(casts(result)) == 2
    assert min(cosine_of(source, result, batch) for batch in (x, x[:1], x[:0])) > 0.999
    assert_types_are_true(result, x)
    assert_fit_for_pytorch(result)


def attend(m, x, mask):
    return torch.softmax(m.q(x) @ m.k(x).mT - 30 + mask, -1) @ x


def attend_in_place(m, x, keep):
    scores = m.q(x) @ m.k(x).mT
    scores += (1 - keep) * LOWEST
    return scores.softmax(-1) @ x


MASKS = {
    "multiplied": lambda m, x, keep: attend(m, x, (1 - keep) * LOWEST),
    "chosen": lambda m, x, keep: attend(m, x, torch.where(keep > 0, 0, LOWEST)),
    "filled": lambda m, x, keep: (m.q(x) @ x.mT).masked_fill(keep == 0, -1e9).softmax(-1) @ x,
    "stored": lambda m, x, keep: attend(m, x, torch.where(keep > 0, m.bounds[0], m.bounds[1])),
    "passed in": attend,
    "passed to a product": lambda m, x, mask: mask.baddbmm(m.q(x), x.mT).softmax(-1) @ x,
    "of integers": lambda m, x, keep: attend(m, x, (keep.long() - 1) * 10**9),
    "added in place": attend_in_place,
    "fused": lambda m, x, keep: F.scaled_dot_product_attention(
        m.q(x), m.k(x), x, (1 - keep) * LOWEST
    ),
}


@pytest.mark.sweep
@FORMS
@DTYPES
@pytest.mark.parametrize("name", MASKS)
def test_a_mask_that_the_sample_does_not_show(name, dtype, core):
    bounds = nn.Buffer(torch.tensor([0, LOWEST]))
    module = net(MASKS[name], q=nn.Linear(8, 8), k=nn.Linear(8, 8), bounds=bounds)
    x, keep = randn(2, 4, 8), torch.ones(2, 1, 4)
    padded = torch.tensor([[[1.0, 1, 0, 0]], [[0, 0, 0, 0]]])
    if name.startswith("passed"):
        keep, padded = 0 * keep, (1 - padded) * LOWEST
    source = export(module, x, keep, core=core)
    result = rewrite(source, "-p", f"mixed-precision:dtype={dtype}")
    assert dtypes(result)["q.weight"] == getattr(torch, dtype)
    assert cosine_of(source, result, x, padded) > 0.999


def rms_norm(x):
    return x * torch.rsqrt((x * x).mean(-1, keepdim=True) + 1e-12)


# Each gives NaN or infinity under `.half()`.
FRAGILE = {
    "large activations": lambda m, x: rms_norm(m.b(m.a(x) * 4e5)),
    "large weight": lambda m, x: F.linear(m.a(x), m.huge) / 1e6,
    "squares": lambda m, x: m.b(m.a(x).mul(150).pow(2).sum(-1, keepdim=True).sqrt() * x),
    "epsilon": lambda m, x: m.b(rms_norm(m.a(x) * 0)),
    "normalize": lambda m, x: m.b(F.normalize(m.a(x) * 0)),
    "long sum": lambda m, x: m.a(x).abs().repeat(1, 20_000).sum(-1) / 20_000,
}


@FORMS
@pytest.mark.parametrize("name", FRAGILE)
def test_what_a_plain_half_breaks(name, core):
    huge = nn.Parameter(randn(16, 16) * 1e6)
    module = net(FRAGILE[name], a=nn.Linear(16, 16), b=nn.Linear(16, 16), huge=huge)
    x = randn(3, 16) * 2
    assert not copy.deepcopy(module).half()(x.half()).isfinite().all()
    source = export(module, x, core=core)
    result = rewrite(source, "-p", "mixed-precision", "--check")
    assert dtypes(result)["a.weight"] == torch.float16
    assert cosine_of(source, result, x) > 0.9999


@FORMS
@pytest.mark.parametrize("options", ["dtype=float16", "dtype=bfloat16", "weights-only=true"])
def test_rotary_angles_at_positions_past_the_sample(options, core):
    def forward(m, x, places):
        angles = places.float()[:, None] @ m.frequencies[None]
        return m.layer(x) * torch.cat([angles, angles], -1).cos()

    frequencies = nn.Buffer(10_000 ** -(torch.arange(8) / 8))
    x = randn(4, 16)
    module = net(forward, layer=nn.Linear(16, 16), frequencies=frequencies)
    source = export(module, x, torch.arange(4), core=core)
    result = rewrite(source, "-p", f"mixed-precision:{options}")
    assert cosine_of(source, result, x, torch.arange(4) + 100_001) > 0.9999


@DTYPES
def test_positions_and_sizes_past_the_sample(dtype):
    def forward(m, x):
        y, length = m.layer(x), x.shape[0]
        places = torch.arange(length).type_as(y)[:, None]
        return (y + places) - places, y * length / length

    module = net(forward, layer=nn.Linear(4, 4))
    source = export(module, randn(3, 4), dynamic_shapes=({0: Dim("length")},))
    result = rewrite(source, "-p", f"mixed-precision:dtype={dtype}")
    assert cosine_of(source, result, randn(70_000, 4)) > 0.999


def write_through_a_view(m, x):
    y = m.layer(x)
    before = y.exp()
    y[:, :4].mul_(-2)
    return before + y.exp()


def write_what_is_returned(m, x):
    y = m.layer(x)
    first = m.layer(y)
    y.T.add_(3)
    return y, y[0], first + m.layer(y)


def update_state(m, x):
    m.total.add_(m.layer(x))
    return m.layer(m.total)


def in_a_loop(m, x):
    def step(count, y):
        return count + 1, m.layer(y).tanh()

    return torch.while_loop(lambda count, y: count < 3, step, (torch.tensor(0), m.layer(x)))[1]


def under_autocast(m, x):
    y = m.layer(x)
    with torch.autocast("cpu", torch.bfloat16):
        return m.layer(y).float()


STRUCTURES = {
    "write through a view": write_through_a_view,
    "write what is returned": write_what_is_returned,
    "state": update_state,
    "written input": lambda m, x: m.layer(x.mul_(2)) + m.layer(x.add_(1)),
    "bits": lambda m, x: m.layer(x).view(torch.int32).view(torch.float32) + 1,
    "complex": lambda m, x: torch.view_as_complex(m.layer(x).view(3, 8, 2)).abs(),
    "no kernel": lambda m, x: torch.fft.rfft(m.layer(x)).real + torch.cdist(m.layer(x), x).sum(),
    "broadcast": lambda m, x: (m.layer(x)[:, :1].expand(3, 3) + x[:, :3].T.exp()).T.view(-1),
    "views of two": lambda m, x: torch.broadcast_tensors(m.layer(x)[:1].relu(), x),
    "own casts": lambda m, x: m.layer(m.layer(x).double().float()).half().float().type_as(x),
    "no_grad": lambda m, x: m.layer(torch.no_grad()(m.layer)(m.layer(x))),
    "cond": lambda m, x: torch.cond(x.sum() > 0, m.layer, torch.neg, (m.layer(x),)),
    "loop": in_a_loop,
    "autocast": under_autocast,
}


@pytest.mark.sweep
@FORMS
@pytest.mark.parametrize("name", STRUCTURES)
def test_writes_views_and_subgraphs(name, core):
    x = randn(3, 16).abs()
    module = net(STRUCTURES[name], layer=nn.Linear(16, 16), total=buffer(3, 16))
    source = export(module, x.clone(), core=core)
    for options in ("dtype=float16", "weights-only=true"):
        result = rewrite(source, "-p", f"mixed-precision:{options}", "--check")
        assert name == "autocast" or dtypes(result)["layer.weight"] == torch.float16
        before, after = (torch.export.load(path).module() for path in (source, result))
        for sign in (1, -1):
            inputs = sign * x, sign * x
            assert cosine((before(inputs[0]), inputs[0]), (after(inputs[1]), inputs[1])) > 0.9999
        assert_types_are_true(result, x)


def test_a_decoder_with_a_cache():
    torch.export.save(llama_with_a_static_cache(2), "in.pt2")
    result = rewrite("in.pt2", "-p", "mixed-precision", "--check")
    before, after = (torch.export.load(path).module() for path in ("in.pt2", result))
    for place in range(4):
        step = {"input_ids": torch.tensor([[place + 5]]), "cache_position": torch.tensor([place])}
        assert cosine(before(**step), after(**step)) > 0.9999


def test_a_preserved_module_is_called_as_before():
    x = randn(2, 16)
    module = net(lambda m, x: m.inner(m.first(x)) * 2, first=nn.Linear(16, 16), inner=mlp())
    source = export(module, x, preserve_module_call_signature=("inner",))
    result = rewrite(source, "-p", "mixed-precision", "--check")
    inner = torch.export.unflatten(torch.export.load(result)).inner
    assert cosine(module.inner(x), inner(x)) > 0.9999


def test_weights_only_keeps_ties_and_computes_in_float32():
    module = net(
        lambda m, ids: m.head(m.table(ids)), table=nn.Embedding(50, 8), head=nn.Linear(8, 50)
    )
    module.head.weight = module.table.weight
    ids = torch.randint(50, (1, 3))
    source = export(module, ids)
    result = rewrite(source, "-p", "mixed-precision:weights-only=true", "--check")
    assert 2 * referee.stored_bytes(result) == referee.stored_bytes(source)
    assert torch.equal(run(result, ids), module.half().float()(ids))
    folded = rewrite(result, "-p", "default,fast", to="folded.pt2")
    assert referee.stored_bytes(folded) == referee.stored_bytes(result)


@pytest.mark.parametrize("first", ["quantize:for=xnnpack", "mixed-precision"])
def test_what_has_lost_its_precision_is_left_alone(first):
    once = rewrite(export(nn.Linear(32, 4), randn(2, 32)), "-p", first, to="once.pt2")
    assert counts(rewrite(once, "-p", "mixed-precision")) == counts(once)


def test_a_checkpoint_that_does_not_fit_is_refused():
    module = mlp()
    source = rewrite(export(module, randn(1, 16)), "-p", "mixed-precision", to="half.pt2")
    save_file(module.state_dict() | {"0.bias": torch.full((32,), 1e5)}, "large.safetensors")
    assert "'0.bias' is float16" in refusal(source, "-p", "set-weights:file=large.safetensors")


@pytest.mark.parametrize("x", [torch.full((2, 16), torch.nan), torch.empty(0, 16)], ids=len)
def test_inputs_that_show_nothing(x):
    source = export(mlp(), randn(2, 16), dynamic_shapes=({0: Dim("batch")},))
    save_file({"input": x}, "x.safetensors")
    rewrite(source, "-p", "mixed-precision:inputs=x.safetensors", "--report", "report.json")
    assert {remark["reason"] for remark in kept()} == {"untraced"}
    passes = "mixed-precision:inputs=x.safetensors:min-cosine=0.99"
    assert "cannot be measured" in refusal(source, "-p", passes)
    done = pt2opt("rewrite", source, "--dry-run", "-p", "quantize:inputs=x.safetensors")
    assert "to calibrate '0.weight'" in done.stderr


def test_large_weights_of_wide_calls_still_shrink():
    x = randn(1, 512) * 1000
    source = export(nn.Sequential(nn.Linear(512, 512), nn.Linear(512, 8)), x)
    result = rewrite(source, "-p", "mixed-precision", "--check")
    assert casts(result) == ["p_0_weight"]
    assert cosine_of(source, result, x) > 0.9999


@FORMS
def test_io_convert(core):
    x, ids = randn(2, 16), torch.tensor([1, 0])
    module = net(lambda m, x, ids: (y := m.mlp(x)[ids], y.sum(), ids + 1), mlp=mlp())
    source = export(module, x, ids, core=core, dynamic_shapes=({0: Dim.AUTO}, None))
    result = rewrite(source, "-p", "mixed-precision:io=convert", "--check")
    expected = [y.half() if y.is_floating_point() else y for y in run(source, x, ids)]
    assert cosine(expected, run(result, x.half(), ids)) > 0.9999
    assert torch.export.load(result).example_inputs[0][0].dtype == torch.float16
    assert_fit_for_pytorch(result)


def test_a_pass_after_io_convert_takes_the_inputs_of_the_original():
    x = randn(2, 16)
    source = export(mlp(), x)
    save_file({"input": x}, "x.safetensors")
    rewrite(source, "-p", "mixed-precision:io=convert,trace:inputs=x.safetensors:stats=stats.json")
    assert read_json("stats.json", "trace")["batches"] == 1
    assert "float16" in refusal("out.pt2", "-p", "trace:inputs=x.safetensors")


def test_inputs_decide_what_is_too_large():
    x = randn(2, 16)
    source = export(mlp(), x)
    save_file({"input": x * 1e5}, "large.safetensors")
    result = rewrite(source, "-p", "mixed-precision:inputs=large.safetensors")
    assert dtypes(result)["0.weight"] == torch.float32
    assert cosine_of(source, result, x * 1e5) > 0.9999


@pytest.mark.parametrize("options", ["dtype=float16", "dtype=bfloat16:weights-only=true"])
def test_min_cosine_restores_the_layer_that_hurts(options):
    """The rows of that layer come in pairs that nearly cancel."""

    def forward(m, x):
        first, second = F.linear(m.before(x), m.pairs).chunk(2, -1)
        return m.after((first - second) * 300)

    half = randn(16, 16)
    module = net(
        forward,
        before=nn.Sequential(*(nn.Linear(16, 16) for _ in range(5))),
        pairs=nn.Parameter(torch.cat([half, half + randn(16, 16) / 300])),
        after=nn.Sequential(nn.Linear(16, 16, bias=False), nn.Linear(16, 16, bias=False)),
    )
    x = randn(8, 16)
    source = export(module, x)
    assert cosine_of(source, rewrite(source, "-p", f"mixed-precision:{options}"), x) < 0.999
    passes = f"mixed-precision:{options}:min-cosine=0.9999"
    result = rewrite(source, "-p", passes, "--report", "report.json")
    assert cosine_of(source, result, x) >= 0.9999
    assert [name for name, dtype in dtypes(result).items() if dtype == torch.float32] == ["pairs"]
    assert "accuracy" in {remark["reason"] for remark in kept()}
    assert "1.0 KiB" in read_json("report.json", "report")["notes"][0]


def test_a_cosine_out_of_reach():
    source = export(mlp(), randn(8, 16))
    assert "out of reach" in refusal(source, "-p", "mixed-precision:io=convert:min-cosine=1")


@pytest.mark.parametrize("options", ["dtype=float16", "dtype=bfloat16", "weights-only=true"])
def test_a_weight_that_is_not_finite_is_named(options):
    module = net(lambda m, x: x @ m.w + m.mask, w=param(4, 4), mask=buffer(4))
    module.mask[0], module.w.data[3, 3] = -torch.inf, torch.nan
    source = export(module, randn(1, 4))
    assert "'w' holds NaN or infinity" in refusal(source, "-p", f"mixed-precision:{options}")
    rewrite(source, "-p", f"mixed-precision:{options}:keep=w")
