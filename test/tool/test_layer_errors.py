"""`verify --layers`."""

import copy
import math
from pathlib import Path

import pytest
import torch
from helpers import export, pt2opt, read_json, rewrite, verify
from modules import net
from static_networks import STATIC, conv, image, norm, save_batches
from torch import nn, randn


def blocks():
    def block():
        return net(lambda m, x: x + m.layer(x).tanh(), layer=nn.Linear(16, 16))

    return nn.Sequential(*(block() for _ in range(4)))


def snr_by_module(*arguments, status=0):
    return {
        row["module"]: row["snr_db"]
        for row in verify(*arguments, "--layers", status=status)["layers"]
    }


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
def test_it_finds_the_module_whose_weight_differs(core):
    first, x = blocks(), randn(2, 3, 16)
    second = copy.deepcopy(first)
    second[2].layer.weight.data += randn(16, 16) * 0.02
    a, b = export(first, x, to="a.pt2"), export(second, x, to="b.pt2", core=core)
    snr = snr_by_module(a, b, status=1)
    assert list(snr) == [name for i in "0123" for name in (f"{i}.layer", i)]
    assert all(snr[name] == "Infinity" or snr[name] > 120 for name in list(snr)[:4])
    truth, other = first[:3](x), second[:3](x)
    assert snr["2"] == pytest.approx(
        20 * math.log10(truth.norm() / (truth - other).norm()), abs=0.01
    )
    assert verify(a, b, "--layers")["grows_most"] == "2.layer"
    assert (
        "the error grows most in '2.layer'" in pt2opt("verify", a, b, "--layers", status=1).stdout
    )


def test_a_folded_norm_is_paired_and_its_convolution_is_not():
    source = export(nn.Sequential(conv(), norm(8), nn.ReLU(), conv()).eval(), image())
    save_batches("calibration", image)
    snr = snr_by_module(
        source, rewrite(source, "-p", STATIC), "--min-snr", 17, "--inputs", "calibration"
    )
    assert list(snr) == ["1", "2", "3"]
    assert all(25 < decibels < 50 for decibels in snr.values())


def test_a_new_nan_is_where_the_error_grows():
    first, x = blocks(), randn(2, 16)
    second = copy.deepcopy(first)
    second[1].layer.bias.data[0] = torch.nan
    a, b = export(first, x, to="a.pt2"), export(second, x, to="b.pt2")
    assert verify(a, b, "--layers")["grows_most"] == "1.layer"


def test_reports():
    source = export(blocks(), randn(2, 16))
    result = rewrite(source, "-p", "quantize")
    pt2opt("verify", source, result, "--report", "a.html", "--report", "a.json", status=1)
    assert (
        Path("a.html").read_text().count("<circle")
        == len(read_json("a.json", "verify")["layers"])
        == 8
    )
    assert "layers" not in verify(source, result)


def test_programs_without_modules():
    source = export(net(lambda m, x: x + 1), randn(2))
    assert "no module has a result in both" in pt2opt("verify", source, source, "--layers").stdout
