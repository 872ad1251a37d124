"""Trained models for `tosa`, beside ExecuTorch's quantizer. Each prints its rows for the manual."""

import math
import shutil
from pathlib import Path

import manual
import pytest
import torch
import torch.nn.functional as F
from arm import U55, U85, by_arms_quantizer, for_ethos, for_tosa, last_scale
from arm_networks import keyword_spotter
from helpers import ROOT, export, inspect, read_json, rewrite
from real_workloads import batches_in, prepared
from static_networks import save_batches

PITCHES = 4
SAMPLES = 4000


def sounds(count):
    """Noisy tones with overtones, in eight classes: four pitches, each rising or falling."""
    labels = torch.randint(2 * PITCHES, (count,))
    time = torch.linspace(0, 0.5, SAMPLES)
    pitch = 200 * 1.5 ** (labels % PITCHES + 0.3 * torch.randn(count))
    glide = torch.where(labels < PITCHES, 0.8, -0.8)
    phase = 2 * math.pi * pitch[:, None] * (time + glide[:, None] * time**2)
    tones = sum(torch.sin(k * phase + 6 * torch.rand(count, 1)) / k for k in (1, 2, 3))
    loudness = 0.1 + 0.4 * torch.rand(count, 1)
    return (loudness * tones + 0.1 * torch.randn(count, SAMPLES))[:, None], labels


def audio_network():
    model = keyword_spotter(2 * PITCHES)
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(300):
        x, labels = sounds(32)
        optimizer.zero_grad()
        F.nll_loss(model(x)[:, 0], labels).backward()
        optimizer.step()
    save_batches("calibration", lambda: sounds(1)[0], 32)
    save_batches("held_out", lambda: sounds(1)[0], 64)
    export(model.eval(), sounds(1)[0], to="float.pt2")
    return Path()


@torch.no_grad()
def results_of(path, batches):
    module = torch.export.load(path).module()
    return torch.cat([module(*batch) for batch in batches]).double()


def kl(truth, results):
    return F.kl_div(results.log_softmax(-1), truth.softmax(-1), reduction="batchmean").item()


class Outcome:
    def __init__(self, path, held_out, truth):
        simulated = results_of(path, held_out)
        self.kl = kl(truth, simulated)
        self.tosa, self.u55 = for_tosa(path), for_ethos(path, U55)
        reference = torch.cat([self.tosa.run(*batch) for batch in held_out[:4]])
        self.steps = (reference - simulated[:4]).abs() / last_scale(path)
        self.peak = inspect(path, "--for", "tosa", "--cost")["cost"]["peak_int8_activation_bytes"]

    def __str__(self):
        if self.u55.delegates() > 1:
            return f"{self.kl:.2g} | {self.u55.delegates()} | | | |"
        return (
            f"{self.kl:.2g} | {self.u55.delegates()} | {self.u55.cycles / 1e6:.2f} "
            f"| {self.steps.mean():.1f}, {self.steps.max():.0f} "
            f"| {self.peak / 1024:,.0f} | {self.u55.sram_bytes / 1024:,.0f}"
        )


@pytest.mark.parametrize(
    ("name", "most_loss"),
    [("mobilenet-v3", 0.5), ("mobilenet-v2", 0.5), ("resnet-18", 1), ("audio", 1)],
)
def test_a_model_is_one_delegate_and_loses_less(name, most_loss):
    folder = audio_network() if name == "audio" else prepared(name, Path())
    source, held_out = folder / "float.pt2", batches_in(folder / "held_out")
    # Plain int8 meets the default bar there, and ExecuTorch's quantizer leaves the pools in floats.
    bar = ":max-kl=0.0001" if name == "audio" else ""
    passes = f"quantize:inputs={folder / 'calibration'}{bar}"
    result = rewrite(source, "-p", passes, "--for", "tosa")
    truth = results_of(source, held_out)
    ours = Outcome(result, held_out, truth)
    theirs = Outcome(by_arms_quantizer(source, batches_in(folder / "calibration")), held_out, truth)
    print(f"| {name} | ExecuTorch's | {theirs} |\n| | pt2opt | {ours} |")

    assert ours.tosa.is_one_delegate() and ours.u55.is_one_delegate()
    assert ours.kl <= most_loss * theirs.kl
    assert ours.steps.mean() <= 2 and ours.steps.max() <= 8
    assert 0.7 <= ours.peak / ours.u55.sram_bytes <= 1.1
    if name in ("mobilenet-v3", "audio"):
        assert for_ethos(result, U85).is_one_delegate()


def test_the_recipe_in_the_manual():
    audio_network()
    Path("float.pt2").rename("model.pt2")
    shutil.copytree(ROOT / "examples", "examples")
    manual.follow(ROOT / "docs/executorch.md", "make test-arm")
    assert len(read_json("report.json", "report")["quantized_io"]) == 2
    assert Path("model.pte").read_bytes().count(b"EthosUBackend") == 1
