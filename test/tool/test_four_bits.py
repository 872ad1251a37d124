"""`quantize:bits=4`: its calibration, its search and what it reports.

Only torchao has the operators of the result, so pt2opt runs it here. test/slow/test_precision.py
has PyTorch and XNNPACK do that.
"""

import re

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    counts,
    export,
    llama_with_a_static_cache,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
)
from modules import net
from safetensors.torch import load_file, save_file
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
PLAIN = "quantize:for=xnnpack:bits=4"
CALIBRATED = f"{PLAIN}:inputs=batches"


def trained(inputs, outputs):
    """A layer with bell-shaped weights. The uniform ones of a new layer gain by no rotation."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=(3 * inputs) ** -0.5)
    return layer


def save_batches(tmp_path, batches):
    (tmp_path / "batches").mkdir()
    for number, batch in enumerate(batches):
        torch.save(batch, f"batches/{number}.pt")


def results_of(path, *args):
    torch.save(args, "held_out.pt")
    pt2opt("run", path, "--inputs", "held_out.pt", "-o", "results.safetensors")
    return load_file("results.safetensors")["0"]


def error_of(source, result, *args):
    expected = run(source, *args).detach()
    return ((results_of(result, *args) - expected).norm() / expected.norm()).item()


def quantized(source, passes):
    """The result, and the notes of the pass."""
    result = rewrite(source, "-p", passes, "--report", "report.json")
    return result, "\n".join(read_json("report.json", "report")["notes"])


def number_after(words, notes):
    return float(re.search(re.escape(words) + r" ([\d.e-]*\d)", notes)[1])


def bits_by_weight():
    remarks = read_json("report.json", "report")["remarks"]
    return {r["sources"][0]: int(r["detail"][0]) for r in remarks if r["action"] == "quantized"}


def stored(path):
    return load_file(rewrite(path, "-p", "none", to="stored.json").with_suffix(".safetensors"))


@FORMS
@pytest.mark.parametrize("batch", [(), (5,), (2, 3), (2, 3, 2)], ids=str)
def test_loud_features_cost_little_at_any_rank(batch, core, tmp_path):
    """Two features are 100 times the rest. Plain rounding would set their small weights to 0."""
    loudness = torch.ones(64).index_fill(0, torch.tensor([3, 40]), 100)
    module = net(lambda m, x: m.a(x) * 2 + m.b(x), a=trained(64, 96), b=trained(64, 96))
    module.a.weight.data /= loudness
    module.b.weight.data /= loudness
    save_batches(tmp_path, [randn(*batch, 64) * loudness for _ in range(40)])
    x = randn(*batch, 64) * loudness
    source = export(module, x, core=core)
    result = rewrite(source, "-p", CALIBRATED)
    assert error_of(source, result, x) < 0.15
    # The two layers share one rotation, unless Core ATen gives each its own view of a vector.
    assert counts(result)["linear"] == (2 if core and not batch else 3)


@FORMS
def test_rotated_inputs_keep_their_dynamic_sizes(core, tmp_path):
    save_batches(tmp_path, [randn(2, length, 64) for length in (3, 50, 7)])
    sizes = ({0: Dim("batch"), 1: Dim("length")},)
    source = export(trained(64, 128), randn(2, 3, 64), core=core, dynamic_shapes=sizes)
    result = rewrite(source, "-p", f"fast,{CALIBRATED},default")
    assert counts(result)["linear"] == 2
    for x in (randn(1, 1, 64), randn(1, 9, 64), randn(33, 130, 64)):
        assert error_of(source, result, x) < 0.12


@pytest.mark.parametrize("where", ["in some columns", "anywhere"])
def test_large_weights_cost_less_than_in_plain_rounding_without_calibration(where):
    """Smoothing evens out the columns, and the rotation the rest."""
    layer = nn.Linear(64, 256, bias=False)
    places = torch.randint(32 if where == "anywhere" else 1, (256, 2, 1))
    layer.weight.data.view(256, 2, 32).scatter_(2, places, 1.0)
    x = randn(64, 64)
    source = export(layer, x)
    groups = layer.weight.detach().view(256, 2, 32)
    scales = groups.abs().amax(-1, keepdim=True) / 7.5
    nearest = ((groups / scales).round().clamp(-8, 7) * scales).view(256, 64)
    unrotated = (x @ nearest.T - layer(x)).norm() / layer(x).norm()
    assert (
        error_of(source, rewrite(source, "-p", PLAIN), x)
        < (0.8 if where == "anywhere" else 0.55) * unrotated
    )


@pytest.mark.parametrize("passes", [PLAIN, CALIBRATED])
@pytest.mark.parametrize("most", [1, 7])
def test_weights_that_were_trained_on_a_grid_stay_on_it(most, passes, tmp_path):
    layer = nn.Linear(64, 256, bias=False)
    scales = 2.0 ** torch.randint(-6, -3, (256, 2, 1))
    integers = torch.randint(-most, most + 1, (256, 2, 32)).index_fill(2, torch.tensor(0), most)
    layer.weight.data = (integers * scales).view(256, 64)
    save_batches(tmp_path, [randn(300, 64)])
    source = export(layer, x := randn(300, 64))
    assert error_of(source, rewrite(source, "-p", passes), x) < 0.015


@FORMS
def test_a_layer_makes_up_for_the_error_in_its_residual(core, tmp_path):
    module = net(
        lambda m, x: m.first(x) + m.second(x.clone()),
        first=nn.Linear(64, 64),
        second=nn.Linear(64, 64),
    )
    module.second.weight.data /= 10
    save_batches(tmp_path, [randn(2000, 64)])
    x = randn(2000, 64)
    source = export(module, x, core=core)
    together = error_of(source, rewrite(source, "-p", CALIBRATED), x)
    apart = rewrite(source, "-p", f"{CALIBRATED}:keep=second.*,{CALIBRATED}")
    assert together < 0.6 * error_of(source, apart, x)


def test_noise_is_not_fitted(tmp_path):
    """The residual's error comes from another input, so the second layer can know nothing of it."""
    module = net(
        lambda m, x, y: m.first(x) + m.second(y), first=nn.Linear(64, 64), second=nn.Linear(256, 64)
    )
    module.second.weight.data /= 100
    save_batches(tmp_path, [(randn(400, 64), randn(400, 256))])
    args = randn(400, 64), randn(400, 256)
    source = export(module, *args)
    alone = error_of(source, rewrite(source, "-p", f"{CALIBRATED}:keep=second.*"), *args)
    assert error_of(source, rewrite(source, "-p", CALIBRATED), *args) < 1.01 * alone


def without_gradients(m, x):
    with torch.no_grad():
        return m.b(m.a(x).tanh()) + x


def recurrent(m, x):
    m.state.copy_(m.b(m.state / 2 + m.a(x)).tanh())
    return m.state + x


def overwriting(m, x):
    y = x.clone()
    first = m.a(y)
    return first + m.b(y.relu_())


SHAPES = {
    "a chain": lambda m, x: m.b(m.a(x).relu_()),
    "a shared weight": lambda m, x: m.a(m.b(m.a(x).tanh())),
    "a branch": lambda m, x: m.b(torch.cond(x.sum() < 1e9, m.a, torch.sin, (x,))),
    "no_grad": without_gradients,
    "a recurrent state": recurrent,
    "an input that is overwritten": overwriting,
}


@FORMS
@pytest.mark.parametrize("name", SHAPES)
def test_the_reported_loss_is_that_of_the_result(name, core, tmp_path):
    module = net(SHAPES[name], a=trained(128, 128), b=trained(128, 128)).requires_grad_(False)
    module.register_buffer("state", torch.zeros(200, 128))
    mix = randn(12, 128) / 4
    batches = [randn(200, 12) @ mix + randn(200, 128) / 10 for _ in range(4)]
    save_batches(tmp_path, batches)
    source = export(module, batches[0], core=core)
    plain = error_of(source, rewrite(source, "-p", PLAIN), batches[-1])
    result, notes = quantized(source, CALIBRATED)
    error = error_of(source, result, batches[-1])
    assert "on 1 batch that did not calibrate" in notes
    assert 10 ** (-number_after("SNR", notes) / 20) == pytest.approx(error, rel=0.02)
    assert error < 0.8 * plain


def language_model():
    def forward(m, ids):
        x = m.table(ids)
        for block in m.blocks:
            x = x + block(x).tanh()
        return m.head(x)

    blocks = nn.ModuleList(trained(128, 128) for _ in range(6))
    module = net(
        forward, table=nn.Embedding(400, 128), blocks=blocks, head=nn.Linear(128, 400, bias=False)
    )
    module.table.weight.data /= 8
    module.head.weight = module.table.weight
    # This block's results are the largest, and so are its errors.
    blocks[2].weight.data *= 4
    return module


@pytest.fixture
def model(tmp_path):
    save_batches(tmp_path, torch.randint(400, (8, 1, 256)).unbind())
    return export(language_model(), torch.randint(400, (1, 256)))


def kl_and_top1(source, result, ids):
    exact, own = run(source, ids).detach().log_softmax(-1), results_of(result, ids).log_softmax(-1)
    kl = F.kl_div(own[0], exact[0], log_target=True, reduction="batchmean")
    return kl.item(), (own.argmax(-1) == exact.argmax(-1)).float().mean().item()


def packed_bytes(path):
    """As XNNPACK holds them: two 4-bit weights to a byte, with scales in bfloat16."""
    tensors, total = stored(path), 0
    for name, tensor in tensors.items():
        scales = tensors.get(re.sub("_integers|_zero_points", "_scales", name))
        has_groups = "weight_" in name and scales.dim() == 2 and scales.shape[1] > 1
        total += 0 if "zero_points" in name else tensor.nbytes // (2 if has_groups else 1)
    return total


def test_a_tied_head_gets_8_bits_and_the_summary_has_the_loss(model):
    result, notes = quantized(model, CALIBRATED)
    assert sorted(bits_by_weight().values()) == [4] * 6 + [8]
    assert "6 weights in 4 bits, and 1 in 8" in notes
    kl, top1 = kl_and_top1(model, result, torch.load("batches/7.pt"))
    assert number_after("KL", notes) == pytest.approx(kl, rel=0.02)
    assert number_after("top token for", notes) == pytest.approx(100 * top1, abs=1)
    # It counts factors for each input, which not all have.
    assert 0 <= number_after("weights into", notes) - packed_bytes(result) <= 7 * 512


def test_max_size_gives_8_bits_where_they_gain_most(model):
    least = int(number_after("weights into", refusal(model, "-p", f"{CALIBRATED}:max-size=1k")))
    ids, kls = torch.randint(400, (1, 256)), []
    for more in (0, 8000, 40_000, 10**9):
        result, _ = quantized(model, f"{CALIBRATED}:max-size={least + more}")
        assert least + min(more, 74_000) - 12_000 < packed_bytes(result) <= least + more
        kls.append(kl_and_top1(model, result, ids)[0])
        if more == 8000:
            assert [
                name for name, bits in bits_by_weight().items() if bits == 8 and "blocks" in name
            ] == ["blocks.2.weight"]
    assert kls == sorted(kls, reverse=True)
    assert set(bits_by_weight().values()) == {8}


def test_a_bar_is_met_on_other_inputs_with_8_bits_before_floats(model):
    ids = torch.randint(400, (1, 256))
    torch.save(ids, "other.pt")
    result, notes = quantized(model, f"{CALIBRATED}:max-kl=1")
    assert "costs nothing" in notes
    worst, sizes = kl_and_top1(model, result, ids)[0], [packed_bytes(result)]
    for bar in (worst / 1.5, worst / 8):
        result, notes = quantized(model, f"{CALIBRATED}:max-kl={bar}")
        assert "in 8 bits" in notes and "in floats" not in notes
        assert kl_and_top1(model, result, ids)[0] <= bar
        sizes.append(packed_bytes(result))
    assert sizes[0] < sizes[1] < sizes[2]
    strict = f"{CALIBRATED}:max-kl={worst / 40}"
    assert "in floats" in quantized(model, strict)[1]
    rewrite(model, "-p", strict, "--check", "--inputs", "other.pt")
    assert "raise max-size=" in refusal(model, "-p", f"{strict}:max-size={sizes[1]}")
    assert "out of reach" in refusal(model, "-p", f"{CALIBRATED}:max-kl=0")


def test_max_size_holds_if_no_layer_is_taken():
    source = export(nn.Linear(33, 100), randn(1, 33))
    assert "out of reach" in refusal(source, "-p", f"{PLAIN}:max-size=10kB")


def test_a_call_that_cannot_be_run_leaves_the_loss_unknown(tmp_path):
    @torch.library.custom_op("four_bits::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    twice.register_fake(torch.empty_like)
    module = net(lambda m, x: m.b(twice(m.a(x))), a=trained(64, 64), b=trained(64, 64))
    save_batches(tmp_path, randn(4, 20, 64).unbind())
    source = export(module, randn(20, 64))
    assert "cannot be measured" in quantized(source, CALIBRATED)[1]
    assert bits_by_weight() == {"a.weight": 4, "b.weight": 4}
    assert "cannot be measured" in refusal(source, "-p", f"{CALIBRATED}:min-snr=20")


def test_max_size_needs_4_bits_and_a_search(model):
    assert "bits=4" in refusal(model, "-p", "quantize:for=xnnpack:max-size=1MB", status=2)
    assert "search" in refusal(model, "-p", f"{PLAIN}:max-size=1MB:search=false", status=2)


@pytest.mark.parametrize("filler", [float("nan"), 0.0, 1e30])
def test_useless_inputs_give_the_uncalibrated_result(filler, tmp_path):
    save_batches(tmp_path, [torch.full((20, 64), filler) for _ in range(4)])
    source = export(nn.Linear(64, 128), randn(20, 64))
    done = pt2opt("rewrite", source, "-o", "out.pt2", "-p", CALIBRATED)
    assert "to calibrate 'weight' on" in done.stderr
    torch.testing.assert_close(stored("out.pt2"), stored(rewrite(source, "-p", PLAIN)))


def test_a_weight_with_a_nan_is_refused(tmp_path):
    save_batches(tmp_path, [randn(20, 64)])
    layer = nn.Linear(64, 128)
    layer.weight.data[5, 5] = float("nan")
    assert "'weight' holds NaN" in refusal(export(layer, randn(20, 64)), "-p", CALIBRATED)


class Cached(nn.Module):
    """Each token sees the mean of those so far, which a step keeps in a cache."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(50, 64)
        self.values, self.outputs = (nn.ModuleList(nn.Linear(64, 64) for _ in "12") for _ in "12")
        for i in range(2):
            self.register_buffer(f"cache{i}", torch.zeros(1, 12, 64))
        self.register_buffer("counter", torch.zeros(1, dtype=torch.int64))

    def forward(self, tokens, input_pos=None):
        x = self.table(tokens)
        if input_pos is not None:
            self.counter.copy_(input_pos[:1])
        for i, (value, output) in enumerate(zip(self.values, self.outputs, strict=True)):
            seen, places = value(x), torch.arange(tokens.shape[1])
            if input_pos is not None:
                places = places + self.counter
                seen = getattr(self, f"cache{i}").index_copy_(1, places, seen)
            mask = torch.arange(seen.shape[1]) <= places[:, None]
            x = x + output((mask[..., None] * seen[:, None]).sum(2) / (places[:, None] + 1))
        return x


def share_of_equal_integers(a, b):
    pairs = [(a[name], b[name]) for name in a if name.endswith("_integers")]
    assert len(pairs) >= 5
    return min((x == y).float().mean() for x, y in pairs)


@FORMS
@pytest.mark.parametrize("most", [1, 5, 12])
def test_a_decoding_step_is_calibrated_as_the_whole_sequence_is(most, core, tmp_path):
    module, texts = Cached(), torch.randint(50, (20, 1, 12))
    save_batches(tmp_path, texts.unbind())
    whole = stored(rewrite(export(module, texts[0]), "-p", CALIBRATED))
    length = Dim("length", max=most) if most > 1 else None
    first = min(most, 3)
    sizes = ({1: length}, {0: length})
    step = export(
        module, texts[0, :, :first].clone(), torch.arange(first), core=core, dynamic_shapes=sizes
    )
    result, notes = quantized(step, CALIBRATED)
    assert "on 2 batches that did not calibrate" in notes
    assert share_of_equal_integers(whole, stored(result)) > 0.97
    assert share_of_equal_integers(whole, stored(rewrite(step, "-p", PLAIN))) < 0.8


def test_sequences_as_people_save_them(tmp_path):
    torch.export.save(llama_with_a_static_cache(2), "in.pt2")
    texts = torch.randint(64, (4, 12))
    save_batches(tmp_path, [text.clone() for text in texts])
    result, notes = quantized("in.pt2", CALIBRATED)
    expected = stored(result)
    assert "same top token" in notes
    padded, mask = F.pad(texts, (3, 0)), F.pad(torch.ones_like(texts), (3, 0))
    torch.save({"input_ids": padded, "token_type_ids": mask, "attention_mask": mask}, "padded.pt")
    torch.save([*texts], "list.pt")
    save_file({"tokens": texts.int()}, "matrix.safetensors")
    for file in ("padded.pt", "list.pt", "matrix.safetensors"):
        flags = "--check", "--inputs", file, "--max-kl", 0.01
        result = rewrite("in.pt2", "-p", f"{PLAIN}:inputs={file}", *flags)
        torch.testing.assert_close(stored(result), expected, rtol=0, atol=0)
    torch.save(mask.bool(), "flags.pt")
    assert "bool[4, 15]" in refusal("in.pt2", "-p", f"{PLAIN}:inputs=flags.pt")
    torch.save(torch.randint(64, (1, 17)), "long.pt")
    assert "long.pt, at position 16" in refusal("in.pt2", "-p", f"{PLAIN}:inputs=long.pt")


def test_a_mask_is_not_taken_for_a_position(tmp_path):
    module = net(lambda m, ids, mask: m.table(ids) * mask[..., None], table=nn.Embedding(9, 64))
    ids = torch.randint(9, (1, 1))
    save_batches(tmp_path, [torch.randint(9, (1, 6))])
    assert "expected" in refusal(export(module, ids, ids.clone()), "-p", CALIBRATED)
