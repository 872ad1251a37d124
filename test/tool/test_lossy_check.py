"""What `--check` and `verify` demand of a lossy result, and that they compare every step."""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import export, pt2opt, read_json, refusal, rewrite, verify
from modules import net
from safetensors.torch import save_file
from torch import nn, randn
from torch.export import Dim


def times(factor):
    """A pass that scales each ReLU."""
    rule = "rule wrong lossy\n y = aten.relu(x)\n=>\n r = aten.clamp_min(x, 0)\n"
    Path("wrong.rules").write_text(f"{rule} y = aten.mul.Tensor(r, {factor})\n")
    return "apply-rules:file=wrong.rules"


def layer():
    return export(nn.Sequential(nn.Linear(16, 16), nn.ReLU()), randn(4, 16))


def pair(first, second, x, **options):
    return [
        export(net(lambda m, x, f=f: f(x)), x, to=path, **options)
        for f, path in ((first, "a.pt2"), (second, "b.pt2"))
    ]


def given(batches):
    Path("batches").mkdir()
    for i, x in enumerate(batches):
        save_file({"x": x}, f"batches/{i}.safetensors")
    return "--inputs", "batches"


@pytest.mark.parametrize("flags", [(), ("--min-cosine", "0.99"), ("--min-snr", "10")], ids=str)
def test_twice_the_answer_fails(flags):
    refusal(layer(), "-p", times(2), "--check", *flags, status=1)


def test_the_usual_demand_is_17_decibels():
    rewrite(layer(), "-p", times(1.14), "--check")
    assert "SNR is below 17 dB" in refusal("in.pt2", "-p", times(1.15), "--check", status=1)


@pytest.mark.parametrize(
    "flags",
    [(), ("--min-cosine", "0.99"), ("--max-kl", "1e-4"), ("--atol", "1e-3"), ("--min-snr", "30")],
    ids=str,
)
def test_a_failure_names_the_flag_that_accepts_it(flags):
    message = refusal(layer(), "-p", times(1.3), "--check", *flags, status=1)
    flag, number = re.search(r"would pass with (--\S+) (\S+)", message).groups()
    assert flag == (flags[0] if flags else "--min-snr")
    rewrite("in.pt2", "-p", times(1.3), "--check", flag, number)
    stricter = float(number) * (1.02 if flag.startswith("--min") else 0.8)
    refusal("in.pt2", "-p", times(1.3), "--check", flag, stricter, status=1)


@pytest.mark.parametrize("flags", [("--min-cosine", "0.99"), ("--min-snr", "17")], ids=str)
@pytest.mark.parametrize("length", [2, 16, 1000])
def test_one_destroyed_row_fails(flags, length):
    keep = (torch.arange(256) > 0).float()[:, None]
    a, b = pair(torch.cos, lambda x: x.cos() * keep * 1.01, randn(256, length) / 4)
    assert "as large as the row in 1 of 256" in verify(a, b, *flags)["outputs"][0]["difference"]


def test_a_destroyed_row_fails_as_a_batch_by_itself():
    a, b = pair(torch.cos, lambda x: x.cos() * (x[0, 0] < 50), randn(1, 16))
    batches = [randn(1, 16) for _ in range(99)] + [randn(1, 16) + 100]
    assert verify(a, b, "--min-snr", "17", *given(batches))["outputs"][0]["snr_db"] > 17


def test_a_row_of_zeros_that_is_filled_fails():
    keep = (torch.arange(256) > 0).float()[:, None]
    verify(*pair(lambda x: x.cos() * keep, torch.cos, randn(256, 16) / 4), "--min-snr", "17")


@pytest.mark.parametrize("length", [1, 16])
def test_the_flag_for_a_destroyed_row_accepts_all_results(length):
    keep = (torch.arange(256) > 0).float()[:, None]
    a, b = pair(
        lambda x: (x.cos(), x.sum()),
        lambda x: (x.cos() * keep, x.sum() / 2),
        randn(256, length) / 4,
    )
    advice = pt2opt("verify", a, b, "--min-snr", "17", status=1).stdout
    verify(a, b, *re.search("would pass with (.*) alone", advice)[1].split(), status=0)


def test_a_row_that_only_random_ids_upset_passes():
    def upset(ids):
        rows = torch.ones(256, 16)
        return torch.cat([rows[:1] * (ids[0] > 1), rows[1:]])

    ids = torch.full((256,), 9)
    verify(*pair(lambda ids: torch.ones(256, 16), upset, ids), "--min-snr", "17", status=0)
    verify(*pair(lambda ids: torch.ones(256, 16), upset, ids * 0), "--min-snr", "17")


def test_noise_that_swamps_a_small_row_passes():
    scales, noise = torch.ones(64, 1), randn(64, 32) / 50
    scales[48:] = 0.01
    a, b = pair(lambda x: x * scales, lambda x: x * scales + noise, randn(64, 32))
    verify(a, b, "--min-snr", "17", *given([randn(64, 32)]), status=0)


def test_the_figures_cover_all_batches_after_a_failure():
    noise = randn(8, 10)
    a, b = pair(torch.clone, lambda x: x + noise, randn(8, 10))
    batches = [randn(8, 10) * scale for scale in (100, 1, 1, 3)]
    x = torch.stack(batches).double()
    (figures,) = verify(a, b, "--min-cosine", "0.99999", *given(batches))["outputs"]
    kl = F.kl_div((x + noise).log_softmax(-1), x.softmax(-1), reduction="sum") / 32
    snr = 10 * (x.square().sum() / (4 * noise.square().sum())).log10()
    assert figures["top1"] == (x.argmax(-1) == (x + noise).argmax(-1)).double().mean() < 0.9
    assert (figures["kl"], figures["snr_db"]) == pytest.approx((kl.item(), snr.item()), rel=1e-4)


def test_logits_may_have_an_offset_but_no_nan():
    a, b = pair(torch.clone, lambda x: x + 100, randn(8, 10))
    verify(a, b, "--max-kl", "1e-6", "--min-top1", "1", status=0)
    verify(a, b, "--min-snr", "0")
    a, b = pair(torch.clone, lambda x: x.where(x > -1, torch.nan), randn(8, 10))
    assert "would pass" not in pt2opt("verify", a, b, "--min-top1", "0", status=1).stdout


def test_a_result_that_is_no_logits_is_still_judged():
    a, b = pair(torch.sum, lambda x: -x.sum(), randn(8, 10))
    verify(a, b, "--max-kl", "1", "--min-top1", "0.5")


def test_most_integers_have_to_agree():
    flips = (torch.arange(100) < 2).long()
    a, b = pair(lambda x: x.argmax(-1), lambda x: x.argmax(-1) + flips, randn(100, 4))
    verify(a, b, "--min-snr", "0")
    verify(a, b, "--min-top1", "0.98", status=0)


@pytest.mark.parametrize("most", [5000, None])
def test_a_fault_that_only_long_inputs_show(most):
    def rounded(x):
        places = torch.arange(x.shape[0])
        return x + (places.half().float() - places)

    a, b = pair(torch.clone, rounded, randn(8), dynamic_shapes=({0: Dim("n", max=most)},))
    assert f"={most or 16384}" in verify(a, b, "--min-snr", "17")["failed_on"]


def test_a_step_that_cannot_be_run_is_refused():
    def forward(m, x):
        with torch.autocast("cpu", torch.bfloat16):
            return m.layer(x)

    source = export(net(forward, layer=nn.Linear(16, 16)), randn(4, 16))
    assert "cannot compare" in refusal(source, "-p", "move-to-device:to=cuda", "--check")


def test_a_step_without_weights_is_compared_on_seeded_ones():
    refusal(layer(), "-p", f"strip:weights=true,{times(-1)}", "--check", status=1)
    rewrite("in.pt2", "-p", f"strip:weights=true,{times(1)}", "--check", "--report", "report.json")
    comparison = read_json("report.json", "report")["checks"][0]["comparison"]
    assert comparison["calls"] > 0
    assert "seeded" in comparison["unchecked"][-1]


def test_a_program_on_the_meta_device_is_compared_too():
    with torch.device("meta"):
        source = layer()
    refusal(source, "-p", times(-1), "--check", status=1)
    rewrite(source, "-p", times(1), "--check")
