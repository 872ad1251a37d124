"""The pass `quantize`. test/slow/test_precision.py has it on real models, and with ExecuTorch."""

import subprocess
import sys

import pytest
import referee
import torch
import torch.nn.functional as F
from helpers import (
    assert_fit_for_pytorch,
    assert_types_are_true,
    counts,
    export,
    inspect,
    kept,
    llama_with_a_static_cache,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
)
from lossy import assert_near, cosine, cosine_of, dtypes
from modules import net, param
from safetensors.torch import load_file, save_file
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
SCHEMES = ["quantize", "quantize:for=xnnpack", "quantize:for=xnnpack:bits=4"]


def tied_model():
    module = net(
        lambda m, ids: m.head(m.inner(m.table(ids)).relu()),
        table=nn.Embedding(96, 64),
        inner=nn.Linear(64, 64),
        head=nn.Linear(64, 96, bias=False),
    )
    module.head.weight = module.table.weight
    return module


def in_pt2opt(path, *flags):
    """Only torchao has the operators for XNNPACK, and `make test` goes without it."""
    pt2opt("run", path, "-o", "results.safetensors", *flags)
    return load_file("results.safetensors")["0"]


@FORMS
def test_a_quarter_of_the_size_at_every_batch(core):
    ids = torch.randint(96, (2, 5))
    sizes = ({0: Dim("batch"), 1: Dim("length")},)
    source = export(tied_model(), ids, core=core, dynamic_shapes=sizes)
    result = rewrite(source, "-p", "quantize", "--check")
    assert counts(result)["_weight_int8pack_mm"] == 2
    assert list(dtypes(result).values()).count(torch.int8) == 2
    assert referee.stored_bytes(result) < 0.27 * referee.stored_bytes(source)
    for other in (ids, ids[:1], ids[:1, :1], ids[:0], torch.randint(96, (3, 17))):
        assert cosine_of(source, result, other) > 0.9995
    assert_types_are_true(result, ids)
    assert_fit_for_pytorch(result)


def test_it_loads_after_a_bare_import():
    result = rewrite(export(tied_model(), torch.randint(96, (1, 5))), "-p", "quantize")
    script = f"import torch; p = torch.export.load('{result}'); p.module()(*p.example_inputs[0])"
    subprocess.run([sys.executable, "-c", script], check=True)


SPELLINGS = {
    "vector": (lambda m, x: F.linear(x[0, 0], m.w, m.b), 1),
    "transposed weight": (lambda m, x: x @ m.w.T, 1),
    "columns as channels": (lambda m, x: torch.addmm(m.b[:32], F.pad(x[0], (0, 16)), m.w), 1),
    "matrix as bias": (lambda m, x: torch.addmm(x[0, :, :1], x[0], m.w.T), 1),
    "bias for each row": (lambda m, x: F.linear(x, m.w, m.b * x[0, :, :1]), 1),
    "strided input": (lambda m, x: F.linear(x.transpose(0, 1), m.w, m.b), 1),
    "repeated weight": (lambda m, x: torch.bmm(x, m.w.T.expand(2, 32, 48)), 1),
    "parts of a weight": (lambda m, x: sum(F.linear(x, w) for w in m.w.chunk(3)), 3),
    "one after another": (lambda m, x: F.linear(F.linear(x, m.w[:32]), m.w[16:]), 2),
    "written result": (lambda m, x: F.linear(x, m.w).relu_(), 1),
    "written input": (lambda m, x: F.linear(y := x + 1, m.w) + F.linear(y.mul_(-3), m.w), 2),
    "checked weight": (lambda m, x: F.linear(x, m.w.to(x.dtype)), 1),
    "no_grad": (lambda m, x: torch.no_grad()(lambda: F.linear(x, m.w))() + 1, 1),
    "cond": (
        lambda m, x: torch.cond(x.sum() > 0, lambda x: x @ m.w.T, lambda x: -x @ m.w.T, (x,)),
        2,
    ),
}


@pytest.mark.sweep
@FORMS
@pytest.mark.parametrize("name", SPELLINGS)
def test_each_spelling_of_a_layer(name, core):
    forward, layers = SPELLINGS[name]
    x = randn(2, 3, 32)
    source = export(net(forward, w=param(48, 32), b=param(48)), x, core=core)
    result = rewrite(source, "-p", "quantize", "--check")
    assert counts(result)["_weight_int8pack_mm"] == layers
    assert "w" not in dtypes(result)
    assert min(cosine_of(source, result, x), cosine_of(source, result, -x)) > 0.9999
    result = rewrite(source, "-p", "quantize:for=x86", "--check")
    assert counts(result)["_int_mm"] == (1 if name == "parts of a weight" else layers)
    assert min(cosine_of(source, result, x), cosine_of(source, result, -x)) > 0.9998
    result = rewrite(source, "-p", "quantize:for=xnnpack", "--check")
    assert counts(result)["choose_qparams_affine"] == counts(result)["linear"] == layers
    assert cosine(run(source, x), in_pt2opt(result)) > 0.9999


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_model_in_16_bits(dtype):
    ids = torch.randint(96, (1, 5))
    source = export(tied_model().to(dtype), ids)
    result = rewrite(source, "-p", "quantize", "--check")
    assert counts(result)["_weight_int8pack_mm"] == 2
    assert cosine_of(source, result, ids) > 0.999


def test_a_decoder_with_a_cache():
    torch.export.save(llama_with_a_static_cache(2), "in.pt2")
    result = rewrite("in.pt2", "-p", "quantize", "--check")
    assert counts(result)["linear"] == 0
    before, after = (torch.export.load(path).module() for path in ("in.pt2", result))
    for place in range(4):
        step = {"input_ids": torch.tensor([[place + 5]]), "cache_position": torch.tensor([place])}
        assert cosine(before(**step), after(**step)) > 0.999


@FORMS
def test_four_bits_are_what_xnnpack_takes(core):
    module = tied_model()
    module.inner.weight.data[0] = 0
    ids = torch.randint(96, (1, 5))
    source = export(module, ids, core=core)
    result = rewrite(source, "-p", "quantize:for=xnnpack:bits=4")
    assert cosine(run(source, ids), in_pt2opt(result)) > 0.98
    assert not {"addmm", "mm", "permute"} & set(counts(result))
    weights = load_file(rewrite(result, "-p", "none", to="out.json").with_suffix(".safetensors"))
    integers, scales = weights["inner.weight_integers"], weights["inner.weight_scales"]
    assert (integers.min(), integers.max(), scales.shape) == (-8, 7, (64, 2))
    assert torch.equal(scales, scales.bfloat16().float())
    assert scales.min() >= torch.finfo().tiny
    assert len([name for name in weights if "_integers" in name]) == 3


@pytest.mark.parametrize("scheme", SCHEMES)
def test_calibration_lowers_the_error_on_other_inputs(scheme, tmp_path):
    """The inputs are correlated, and wide enough for two bands."""
    mix = randn(24, 800)

    def draw():
        return randn(512, 24) @ mix + 0.3 * randn(512, 800)

    x = draw()
    source = export(nn.Linear(800, 48), x)
    (tmp_path / "batches").mkdir()
    for name in "ab":
        save_file({"input": draw()}, f"batches/{name}.safetensors")
    errors = []
    for passes in (scheme, f"{scheme}:inputs=batches"):
        result = rewrite(source, "-p", passes, "--report", "report.json")
        weights = load_file(
            rewrite(result, "-p", "none", to="out.json").with_suffix(".safetensors")
        )
        scales = weights["weight_scales"].float().view(48, -1, 1)
        rounded = (weights["weight_integers"].view(48, scales.shape[1], -1) * scales).view(48, -1)
        rounded *= weights.get("weight_input_factors", 1)
        weight = torch.export.load(source).state_dict["weight"]
        errors.append(((x @ (rounded - weight).T).norm() / (x @ weight.T).norm()).item())
        (remark,) = [r for r in read_json("report.json", "report")["remarks"] if r["op"]]
        reported = float(remark["detail"].split("error of ")[1].split("%")[0]) / 100
        assert reported == pytest.approx(errors[-1], rel=0.25)
    assert errors[1] < errors[0] / 2


def test_the_file_is_the_same_on_any_number_of_threads():
    source = export(nn.Linear(256, 1000), randn(2, 256))
    first, second = (
        rewrite(source, "-p", "quantize", "--threads", count, to=f"{count}.pt2") for count in (1, 2)
    )
    assert first.read_bytes() == second.read_bytes()
    assert cosine_of(source, second, randn(2, 256)) > 0.9999


def test_keep_holds_a_tie_together():
    source = export(tied_model(), torch.randint(96, (1, 5)))
    for glob in ("head", "table.weight", "head.weight"):
        result = rewrite(source, "-p", f"quantize:keep={glob}", "--report", "report.json")
        assert inspect(result)["bytes_by_dtype"]["int8"] == 64 * 64
        assert len(kept()) == 2
        result = rewrite(source, "-p", "quantize", "--skip", glob)
        assert inspect(result)["bytes_by_dtype"]["int8"] == 64 * 64


def test_a_tiny_table_stays():
    module = net(
        lambda m, ids: m.words(ids) + m.kinds(ids % 2),
        words=nn.Embedding(3000, 8),
        kinds=nn.Embedding(2, 8),
    )
    ids = torch.randint(3000, (1, 5))
    source = export(module, ids)
    result = rewrite(source, "-p", "quantize")
    assert {"kinds.weight", "words.weight_integers"} < set(dtypes(result))
    assert cosine_of(source, result, ids) > 0.9999


def test_torchao_takes_no_empty_batch():
    def forward(m, x):
        return m.always(x).sum() + m.expert(x[x[:, 0] > 0]).sum()

    module = net(forward, always=nn.Linear(32, 32), expert=nn.Linear(32, 32))
    module.always.bias.data += 1
    source = export(module, randn(4, 32), dynamic_shapes=({0: Dim("batch")},))
    done = pt2opt("rewrite", source, "-o", "out.pt2", "-p", "quantize:for=xnnpack", "--check")
    assert "leaves out sizes of 0" in done.stderr
    assert counts("out.pt2")["quantize_affine"] == 1


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("bad", [float("nan"), -float("inf")])
def test_a_weight_that_is_not_finite_is_named(scheme, bad):
    module = tied_model()
    module.inner.weight.data[-1, -1] = bad
    source = export(module, torch.randint(96, (1, 5)))
    assert "'inner.weight' holds NaN or infinity" in refusal(source, "-p", scheme)
    rewrite(source, "-p", f"{scheme}:keep=inner.weight")


def test_a_damaged_weight_is_refused():
    layer = nn.Linear(256, 1000)
    source = export(layer, randn(2, 256))
    content = bytearray(source.read_bytes())
    content[content.index(layer.weight[500].detach().numpy().tobytes())] ^= 1
    source.write_bytes(content)
    assert "CRC-32" in refusal(source, "-p", "quantize")


@pytest.mark.parametrize(
    ("options", "message"),
    [("bits=4", "for=xnnpack"), ("group=64", "per channel"), ("for=xnnpack:bits=4:group=48", "32")],
)
def test_options_that_do_not_fit(options, message):
    source = export(nn.Linear(32, 4), randn(1, 32))
    assert message in refusal(source, "-p", f"quantize:{options}", status=2)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
def test_a_weight_with_a_batch_of_one(core):
    module, x = net(lambda m, x: x @ m.w, w=param(1, 32, 16)), randn(2, 3, 32)
    result = rewrite(export(module, x, core=core), "-p", "quantize", "--check")
    assert dtypes(result)["w_integers"] == torch.int8
    assert_near(run(result, x), module(x))


def test_a_few_huge_activations_do_not_spoil_the_calibration():
    module, batch, x = nn.Linear(64, 64), randn(512, 64), randn(512, 64)
    batch[::256, :2] = 1000
    torch.save(batch, "batch.pt")
    plain, calibrated = (
        (run(rewrite(export(module, batch), "-p", passes), x) - module(x)).norm()
        for passes in ("quantize", "quantize:inputs=batch.pt")
    )
    assert calibrated < 1.3 * plain


def test_the_summary_says_what_stays_and_why():
    module = nn.Sequential(nn.Conv2d(16, 16, 3), nn.Flatten(), nn.Linear(16, 16))
    done = pt2opt("rewrite", export(module, randn(1, 16, 3, 3)), "--dry-run", "-p", "quantize")
    assert "left 1 layer, with 89% of the stored bytes and 90% of the FLOPs: convol" in done.stderr
