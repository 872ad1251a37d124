"""`quantize:for=x86`, refereed by PyTorch. test_quantize.py has the spellings of a layer."""

import random
from pathlib import Path

import pytest
import referee
import torch
import torch.nn.functional as F
from helpers import (
    assert_fit_for_pytorch,
    assert_runs_as_in_pytorch,
    assert_types_are_true,
    bench,
    cost,
    counts,
    export,
    inspect,
    kept,
    llama_with_a_static_cache,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from lossy import assert_near, cosine_of, dtypes
from modules import net, param
from torch import nn, randn
from torch.export import Dim

X86 = "quantize:for=x86"
FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def block():
    """Of a language model, with its embedding tied to its head."""

    def forward(m, ids):
        x = m.norm(m.table(ids))
        x = x + F.scaled_dot_product_attention(m.q(x), m.k(x), m.v(x), is_causal=True)
        return m.head(x + m.down(F.silu(m.gate(x)) * m.up(x)))

    layers = {name: nn.Linear(64, 64) for name in "qkv"}
    layers |= {name: nn.Linear(64, 96, bias=False) for name in ("gate", "up", "head")}
    module = net(
        forward, table=nn.Embedding(96, 64), norm=nn.LayerNorm(64), down=nn.Linear(96, 64), **layers
    )
    module.head.weight = module.table.weight
    return module


def residual_cnn():
    def forward(m, x):
        x = F.max_pool2d(m.stem(x).relu(), 2)
        y = m.second(m.norm(m.first(x)).relu_())
        y += m.shortcut(x)
        return m.depthwise(y.relu_()).mean((2, 3))

    return net(
        forward,
        stem=nn.Conv2d(3, 128, 3, padding=1),
        first=nn.Conv2d(128, 64, 3, stride=2, padding=1, bias=False),
        norm=nn.BatchNorm2d(64),
        second=nn.Conv2d(64, 256, 3, padding=1),
        shortcut=nn.Conv2d(128, 256, 1, stride=2),
        depthwise=nn.Conv2d(256, 256, 3, groups=256, padding=1),
    ).eval()


def saved(batches, folder="batches"):
    Path(folder).mkdir()
    for i, batch in enumerate(batches):
        torch.save((batch,), f"{folder}/{i:02}.pt")
    return folder


def error_of(source, result, x):
    truth = run(source, x)
    return ((run(result, x) - truth).norm() / truth.norm()).item()


@FORMS
def test_a_language_model_at_every_size(core):
    ids = torch.randint(96, (2, 5))
    sizes = ({0: Dim("batch"), 1: Dim("length", max=4096)},)
    source = export(block(), ids, core=core, dynamic_shapes=sizes)
    result = rewrite(source, "-p", f"fast,{X86}", "--check")
    # One product for queries, keys and values, and one for the gate and its other factor.
    assert counts(result)["_int_mm"] == 4
    assert list(dtypes(result).values()).count(torch.int8) == 4
    assert referee.stored_bytes(result) < 0.32 * referee.stored_bytes(source)
    assert {name.split(".")[0] for name in inspect(result)["operators"]} <= {"aten", "_operator"}
    decomposed = torch.export.load(result).run_decompositions().module()
    for other in (ids, ids[:1], ids[:1, :1], ids[:0], torch.randint(96, (3, 700))):
        assert cosine_of(source, result, other) > 0.9995
        if other.numel() > 0:
            assert_near(decomposed(other).detach(), run(source, other))
    assert_types_are_true(result, ids)
    assert_fit_for_pytorch(result)


@FORMS
@pytest.mark.parametrize("before", ["fast", "none"])
def test_a_cnn_at_every_size(before, core):
    x = randn(2, 3, 64, 48)
    sizes = ({0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    source = export(residual_cnn(), x, core=core, dynamic_shapes=sizes)
    result = rewrite(source, "-p", f"{before},{X86}", "--check", "--report", "report.json")
    assert counts(result)["_int_mm"] == 3
    assert not any("batch_norm" in op for op in counts(result))
    # The shortcut reads the integers of the first layer.
    assert counts(result)["amax"] == 2
    left = [remark["detail"] for remark in kept() if remark["pass"] == "quantize"]
    assert left == [
        "it is a convolution with too few channels or pixels",
        "it is a convolution with groups",
    ]
    decomposed = torch.export.load(result).run_decompositions().module()
    for other in (x, x[:1], x[:0], randn(3, 3, 37, 90)):
        assert cosine_of(source, result, other) > 0.9999
        if other.numel() > 0:
            assert_near(decomposed(other).detach(), run(source, other))
    assert_types_are_true(result, x)
    assert_fit_for_pytorch(result)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(24))
def test_each_shape_of_a_convolution(seed):
    chance = random.Random(seed)
    rank = 1 + seed % 3

    def each(*choices):
        return tuple(chance.choice(choices) for _ in range(rank))

    is_same = seed % 4 == 0
    layer = (nn.Conv1d, nn.Conv2d, nn.Conv3d)[rank - 1](
        192,
        640,
        (1,) * rank if seed % 5 == 0 else each(1, 2, 3),
        stride=1 if is_same else each(1, 1, 2),
        padding="same" if is_same else each(0, 0, 1, 2),
        dilation=each(1, 1, 2),
        bias=chance.random() < 0.7,
    )
    module = nn.Sequential(chance.choice([nn.Identity(), nn.ReLU()]), layer)
    x = randn(chance.choice([1, 2]), *[(300,), (17, 14), (6, 7, 8)][rank - 1], 192).movedim(-1, 1)
    x = x if chance.random() < 0.5 else x.contiguous()
    source = export(module, x, core=chance.random() < 0.5)
    result = rewrite(source, "-p", X86, "--check")
    assert (counts(result)["_int_mm"], counts(result)["sym_size"]) == (1, 0)
    assert error_of(source, result, x) < 0.02


@FORMS
@pytest.mark.parametrize("is_dynamic", [False, True])
def test_a_first_layer_on_three_channels(is_dynamic, core):
    module = nn.Conv2d(3, 512, (9, 7), stride=(2, 1), padding=(4, 1), dilation=(1, 2))
    x = randn(2, 3, 40, 50)
    sizes = ({0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},) if is_dynamic else None
    source = export(module, x, core=core, dynamic_shapes=sizes)
    result = rewrite(source, "-p", X86, "--check")
    assert counts(result)["_int_mm"] == 1
    for other in (x, x[:1], x[:0], randn(3, 3, 31, 77)) if is_dynamic else (x,):
        assert cosine_of(source, result, other) > 0.9998
    assert_types_are_true(result, x)
    assert_fit_for_pytorch(result)


def test_the_results_are_the_same_without_vnni():
    """With oneDNN off, PyTorch takes the loop that it takes on such a CPU."""
    for module, x in ((block(), torch.randint(96, (1, 1))), (residual_cnn(), randn(1, 3, 64, 64))):
        result = rewrite(export(module, x), "-p", f"fast,{X86}")
        with torch.backends.mkldnn.flags(enabled=False):
            plain = run(result, x)
        assert_near(plain, run(result, x), 0.001)
        assert_near(plain, module(x).detach())


def test_it_says_what_the_result_needs():
    source = export(nn.Linear(32, 8), randn(2, 32))
    said = pt2opt("rewrite", source, "-o", "out.pt2", "-p", X86)
    assert "fast only with AVX-512 VNNI" in said.stdout + said.stderr
    assert ("this machine lacks" in said.stderr) != (
        "avx512_vnni" in Path("/proc/cpuinfo").read_text()
    )
    for option in ("bits=4", "activations=static"):
        assert "add for=xnnpack" in refusal(source, "-p", f"{X86}:{option}", status=2)


def test_each_token_and_each_image_has_its_own_scale():
    scales = torch.tensor([1e-20, 1e-3, 0, 1, 1e20])
    for module, x in (
        (nn.Linear(64, 32, bias=False), randn(5, 64) * scales[:, None]),
        (nn.Conv2d(64, 64, 3, bias=False), randn(5, 64, 12, 12) * scales[:, None, None, None]),
    ):
        result = rewrite(export(module, x), "-p", X86)
        assert counts(result)["_int_mm"] == 1
        actual, expected = run(result, x), module(x).detach()
        assert not actual[2].any()
        for row in (0, 1, 3, 4):
            assert_near(actual[row].double(), expected[row].double())
        for poison in (torch.nan, torch.inf):
            x[1].view(-1)[0] = poison
            assert run(result, x).flatten(1).isfinite().any(1).tolist() == [
                True,
                False,
                True,
                True,
                True,
            ]


def test_one_row_with_odd_strides():
    """`_int_mm` misreads a stride of 0 or 1 in a dimension of size 1."""
    for features, outputs in ((17, 1), (32, 1), (17, 5)):
        module = nn.Linear(features, outputs)
        nn.init.uniform_(module.weight, 0.5, 1)
        result = rewrite(export(module, torch.rand(1, features)), "-p", X86)
        for stride in (0, 1, 1000):
            x = torch.rand(features).as_strided((1, features), (stride, 1))
            assert_near(run(result, x), module(x).detach())


def written_through_a_view(x):
    y = x.relu()
    y[:, :8].sub_(3)
    return y


SIGNS = {
    "relu": (F.relu, True),
    "relu6 and a pool": (lambda x: F.max_pool1d(F.relu6(x), 1), True),
    "joined": (lambda x: torch.cat([x[:, :16].relu(), x[:, 16:].relu()], 1), True),
    "joined with a signed part": (lambda x: torch.cat([x[:, :16].relu(), x[:, 16:]], 1), False),
    "hardtanh": (F.hardtanh, False),
    "leaky": (F.leaky_relu, False),
    "shifted": (lambda x: x.relu().sub_(1), False),
    "written through a view": (written_through_a_view, False),
}


@pytest.mark.parametrize("name", SIGNS)
def test_only_what_cannot_be_negative_is_unsigned(name):
    function, is_unsigned = SIGNS[name]
    # 36 features are not rotated.
    module, x = net(lambda m, x: m.layer(function(x)), layer=nn.Linear(36, 16)), randn(8, 36)
    result = rewrite(source := export(module, x), "-p", X86, "--check")
    assert ("uint8" in pt2opt("inspect", result, "--graph").stdout) == is_unsigned
    assert error_of(source, result, x) < 0.015


def test_the_longest_sum_does_not_overflow():
    for features, products in ((65_536, 1), (65_537, 0)):
        module = nn.Sequential(nn.ReLU(), nn.Linear(features, 2))
        nn.init.constant_(module[1].weight, -1)
        result = rewrite(export(module, x := torch.ones(2, features)), "-p", X86)
        assert counts(result)["_int_mm"] == products
        assert_near(run(result, x), module(x).detach(), 0.005)


def with_outliers(rows):
    """As after the norms of a transformer: two features are huge, one always positive."""
    x = randn(rows, 256)
    x[:, 7] *= 60
    x[:, 100] += 200
    return x


def test_rotation_and_calibration_each_cure_outliers():
    layer = nn.Linear(256, 128)
    layer.weight.data[:, [7, 100]] /= 100
    source, x = export(layer, with_outliers(64)), with_outliers(64)
    steps = x.abs().amax(1, keepdim=True) / 127
    plain = (layer((x / steps).round() * steps) - layer(x)).norm() / layer(x).norm()
    rotated = error_of(source, rewrite(source, "-p", X86), x)
    folder = saved(with_outliers(64) for _ in range(4))
    calibrated = error_of(source, rewrite(source, "-p", f"{X86}:inputs={folder}"), x)
    assert rotated < plain / 3
    assert calibrated < min(rotated / 5, 0.015)


def test_a_feature_that_was_quiet_in_calibration_does_no_harm():
    quiet = torch.arange(256) >= 200
    folder = saved(with_outliers(64).masked_fill(quiet, 0) for _ in range(4))
    source = export(nn.Linear(256, 128), x := with_outliers(64))
    assert error_of(source, rewrite(source, "-p", f"{X86}:inputs={folder}"), x) < 0.02


def test_calibration_helps_a_convolution():
    def smooth_images():
        return F.interpolate(randn(2, 4, 4, 4), 24, mode="bilinear").repeat(1, 16, 1, 1).relu()

    source, x = (
        export(nn.Sequential(nn.ReLU(), nn.Conv2d(64, 64, 3)), smooth_images()),
        smooth_images(),
    )
    plain = error_of(source, rewrite(source, "-p", X86), x)
    folder = saved(smooth_images() for _ in range(8))
    assert error_of(source, rewrite(source, "-p", f"{X86}:inputs={folder}"), x) < 0.8 * plain


@FORMS
def test_tied_and_reused_weights_under_calibration(core):
    def forward(m, ids):
        x = m.table(ids) * m.gain + m.shift
        for _ in range(2):
            x = x + m.reused(x).tanh() + F.linear(x, m.other, m.shift * x.mean())
        return F.linear(x, m.table.weight)

    module = net(
        forward,
        table=nn.Embedding(96, 64),
        reused=nn.Linear(64, 64),
        other=nn.Parameter(randn(64, 64) / 16),
        gain=nn.Parameter(1 + 20.0 * (torch.arange(64) == 3)),
        shift=param(64),
    )
    source = export(module, ids := torch.randint(96, (2, 30)), core=core)
    folder = saved(torch.randint(96, (2, 30)) for _ in range(4))
    result = rewrite(source, "-p", f"{X86}:inputs={folder}", "--check", "--report", "report.json")
    assert "smoothed" in Path("report.json").read_text()
    assert list(dtypes(result).values()).count(torch.int8) == 3
    assert error_of(source, result, ids) < 0.02


def test_a_bar_leaves_the_layer_that_hurts():
    def forward(m, x):
        # The two halves nearly cancel, so what is left of this one is mostly rounding.
        parts = m.delicate(x).chunk(2, -1)
        return m.sturdy(x) + 300 * (parts[0] - parts[1])

    module = net(forward, sturdy=nn.Linear(64, 32), delicate=nn.Linear(64, 64, bias=False))
    module.delicate.weight.data[32:] = module.delicate.weight.data[:32] + randn(32, 64) / 4000
    source, x = export(module, randn(32, 64)), randn(32, 64)
    assert error_of(source, rewrite(source, "-p", X86), x) > 0.1
    folder = saved(randn(32, 64) for _ in range(8))
    result = rewrite(source, "-p", f"{X86}:inputs={folder}:min-snr=30", "--check")
    assert dtypes(result)["delicate.weight"] == torch.float32
    assert counts(result)["_int_mm"] == 1
    assert error_of(source, result, x) < 10 ** (-30 / 20)


def test_a_kept_layer_is_left_out_of_the_joined_product():
    source = export(block(), ids := torch.randint(96, (2, 5)))
    result = rewrite(source, "-p", f"{X86}:keep=k", "--check")
    assert dtypes(result)["k.weight"] == torch.float32
    assert cosine_of(source, result, ids) > 0.9995


def test_a_kept_convolution_keeps_its_norm_and_its_layout():
    source = export(module := residual_cnn(), x := randn(2, 3, 64, 48))
    result = rewrite(source, "-p", f"{X86}:keep=first", "--check")
    weight = torch.export.load(result).state_dict["first.weight"]
    assert weight.is_contiguous() and torch.equal(weight, module.first.weight)
    assert cosine_of(source, result, x) > 0.9999


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_model_in_16_bits(dtype):
    source = export(block().to(dtype), ids := torch.randint(96, (2, 5)))
    assert cosine_of(source, rewrite(source, "-p", X86, "--check"), ids) > 0.999


def test_rows_whose_number_depends_on_data():
    module = net(
        lambda m, x: m.a(y := x[x[:, 0] > 0]) + m.b(y), a=nn.Linear(32, 8), b=nn.Linear(32, 8)
    )
    source = export(module, x := randn(9, 32))
    result = rewrite(source, "-p", X86, "--check")
    assert counts(result)["_int_mm"] == 1
    for other in (x, x.abs(), -x.abs()):
        assert cosine_of(source, result, other) > 0.9999
    assert_fit_for_pytorch(result)


def test_decoding_with_a_cache():
    torch.export.save(llama_with_a_static_cache(2), "in.pt2")
    result = rewrite("in.pt2", "-p", f"fast,{X86}")
    assert counts(result)["_int_mm"] == 2 * 4 + 1
    before, after = (torch.export.load(path).module() for path in ("in.pt2", result))
    for position in range(6):
        step = {"input_ids": torch.randint(64, (1, 1)), "cache_position": torch.tensor([position])}
        assert_near(after(**step).detach(), before(**step).detach())


@pytest.mark.sweep
@pytest.mark.parametrize(
    "after", ["default", "fast", X86, "quantize", "mixed-precision:dtype=bfloat16", "use-onednn"]
)
def test_other_passes_keep_the_result_right(after):
    for module, x in (
        (block(), torch.randint(96, (4, 500))),
        (residual_cnn(), randn(4, 3, 128, 128)),
    ):
        once = rewrite(source := export(module, x), "-p", f"fast,{X86}", to="once.pt2")
        result = rewrite(once, "-p", after)
        assert counts(result)["_int_mm"] == counts(once)["_int_mm"]
        assert error_of(source, result, x) < 0.03


def test_the_other_commands_and_forms():
    source = export(block(), ids := torch.randint(96, (4, 500)))
    result = rewrite(source, "-p", X86)
    assert counts(result)["copy_"] > 0
    assert_runs_as_in_pytorch(result, ids)
    # The rotations come on top.
    assert 1 < cost(result)["flops"] / cost(source)["flops"] < 1.1
    bench(source, result)
    for form in ("out.json", "out.ir"):
        back = rewrite(rewrite(result, "-p", "none", to=form), "-p", "none", to="back.pt2")
        assert torch.equal(run(back, ids), run(result, ids))


@pytest.mark.parametrize("is_convolution", [False, True])
def test_a_module_that_is_called_twice_unflattens(is_convolution):
    """One of its inputs could be unsigned. Another layer reads that one too, and is."""
    make = (
        (lambda: nn.Conv2d(100, 100, 3, padding=1))
        if is_convolution
        else (lambda: nn.Linear(100, 100))
    )
    module = net(lambda m, x: m.a(y := m.a(x).relu()) + m.b(y), a=nn.Sequential(make()), b=make())
    x = randn(2, 100, 16, 16) if is_convolution else randn(64, 100)
    result = rewrite(export(module, x), "-p", X86, "--check")
    assert counts(result)["_int_mm"] == 3
    assert_near(torch.export.unflatten(torch.export.load(result))(x).detach(), module(x).detach())


def test_edits_refuse_what_would_go_wrong():
    module = net(lambda m, x: m.a(x) * m.b(x), a=nn.Linear(32, 32), b=nn.Linear(32, 32))
    result = rewrite(export(module, randn(4, 32)), "-p", X86, to="joined.pt2")
    for name in "ab":
        assert f"'{name}'" in refusal(result, "-p", f"extract:module={name}", status=2)
    assert "only on the CPU" in refusal(result, "-p", "move-to-device:to=cuda")
