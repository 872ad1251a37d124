"""The bars of `quantize` and `mixed-precision`, and the search for a way to meet them."""

import re
import shutil
from pathlib import Path

import pytest
import torch
from helpers import counts, entries, export, inspect, kept, pt2opt, read_json, refusal, rewrite, run
from lossy import assert_near, dtypes
from modules import net
from static_networks import (
    STATIC,
    conv,
    image,
    layers_in_int8,
    residual,
    save_batches,
    uneven,
    unlike_sides,
)
from torch import nn, randn

REPORT = "--report", "report.json"


def exported(module, make, **options):
    save_batches("calibration", make)
    save_batches("held_out", make)
    return export(module.eval(), make(), **options)


def search():
    (only,) = read_json("report.json", "report")["searches"]
    return only


def chosen():
    return next(trial for trial in search()["trials"] if trial["chosen"])


def rows():
    return randn(16, 64)


def with_a_delicate_layer():
    """The rows of the third weight have one huge number each, which meets only zeros."""
    layers = [nn.Linear(64, 64) for _ in range(5)]
    layers[1].weight.data[0] = layers[1].bias.data[0] = 0
    layers[2].weight.data[:, 0] = 30
    return nn.Sequential(*layers)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
def test_only_the_layers_around_a_bad_activation_stay(core):
    source = exported(uneven(nn.LeakyReLU()), image, core=core)
    result = rewrite(source, "-p", STATIC, "--check", "--inputs", "held_out", *REPORT)
    assert [name for name in dtypes(result) if name.endswith(".weight")] == ["1.weight", "3.weight"]
    assert layers_in_int8(result) == 3
    assert_near(run(result, x := image()), run(source, x), 0.06)

    assert {remark["reason"] for remark in kept()} == {"accuracy"}
    wide = search()["wide"]
    assert wide["calls"] == [remark["node"] for remark in kept()]
    assert wide["flops"] == pytest.approx((64 + 8) / (4 * 64 + 8))
    assert wide["bytes"] == pytest.approx(wide["flops"], abs=0.01)
    assert not search()["trials"][0]["meets_bar"]


@pytest.mark.parametrize("bar", ["min-snr=30", "min-cosine=0.9995", "max-kl=1e-5", "min-top1=0.9"])
def test_each_bar_is_met_on_other_inputs(bar):
    source = exported(with_a_delicate_layer(), rows)
    passes = f"quantize:inputs=calibration:{bar}"
    result = rewrite(source, "-p", passes, "--check", "--inputs", "held_out", *REPORT)
    assert dtypes(result)["2.weight"] == torch.float32
    assert counts(result)["_weight_int8pack_mm"] >= 3
    name, level = bar.replace("min-", "min_").replace("max-", "max_").split("=")
    (check,) = read_json("report.json", "report")["checks"]
    demands = {key: check["comparison"][key] for key in search()["bar"]}
    assert demands == search()["bar"] == dict.fromkeys(demands) | {name: float(level)}


def test_a_flag_of_the_check_replaces_the_bar():
    source = exported(with_a_delicate_layer(), rows)
    flags = "-p", "quantize:inputs=calibration:min-snr=30", "--check", "--min-snr", 90
    assert "SNR is below 90" in refusal(source, *flags, status=1)


@pytest.mark.parametrize("passes", [STATIC, "mixed-precision:dtype=bfloat16:inputs=calibration"])
def test_it_judges_on_every_fourth_batch(passes):
    source = exported(residual(), image)
    result = rewrite(source, "-p", f"{passes}:max-kl=0.1", *REPORT)
    assert (search()["judging_batches"], search()["held_out"]) == (4, True)
    batches = [torch.load(f"calibration/{i}.pt")[0] for i in (3, 7, 11, 15)]
    a, b = (torch.cat([run(path, x) for x in batches]).double() for path in (source, result))
    assert chosen()["snr_db"] == pytest.approx(20 * (a.norm() / (a - b).norm()).log10(), abs=0.5)


def test_the_batches_that_judge_do_not_calibrate():
    def ranges():
        nodes = torch.export.load(rewrite(source, "-p", f"{STATIC}:min-snr=3")).graph.nodes
        return [node.args[1:] for node in nodes if "per_tensor" in str(node.target)]

    source = exported(conv(), image)
    before = ranges()
    torch.save((image() * 2,), "calibration/3.pt")
    assert ranges() == before
    torch.save((image() * 2,), "calibration/2.pt")
    assert ranges() != before


@pytest.mark.parametrize("passes", [STATIC, "quantize:min-snr=20", "mixed-precision:min-snr=20"])
def test_with_few_batches_it_judges_on_all_and_says_so(passes):
    source = export(nn.Linear(64, 64), rows())
    save_batches("calibration", rows, 3)
    assert (
        "fewer than 4 batches"
        in pt2opt("rewrite", source, "--dry-run", "-p", passes, *REPORT).stderr
    )
    assert not search()["held_out"]


@pytest.mark.parametrize("passes", [STATIC, f"{STATIC}:io=convert", "quantize:inputs=calibration"])
def test_a_bar_out_of_reach_names_one_within_reach(passes):
    source = exported(with_a_delicate_layer(), rows)
    message = refusal(source, "-p", f"{passes}:min-snr=80")
    assert 25 < float(message.partition("out of reach: the best was SNR ")[2].split()[0]) < 80
    bar = re.search(r"that meets (min-snr=[\d.]+)", message)[1]
    assert inspect(rewrite(source, "-p", f"{passes}:{bar}"))["bytes_by_dtype"]["int8"] >= 64 * 64


def test_a_layer_that_loses_as_much_per_token_goes_to_floats():
    result = rewrite(exported(with_a_delicate_layer(), rows), "-p", f"{STATIC}:min-snr=25")
    assert [t["name"] for t in inspect(result)["tensors"] if t["name"].endswith(".weight")] == [
        "2.weight"
    ]


def test_a_cat_in_floats_leaves_each_operand_its_own_scale():
    source = exported(unlike_sides(), image)
    result = rewrite(source, "-p", f"{STATIC}:min-snr=25", "--check", "--inputs", "held_out")
    assert layers_in_int8(result) == 4


def test_a_transformer_falls_back_to_scales_per_token():
    def forward(m, x):
        return x + m.down(torch.nn.functional.gelu(m.up(m.norm(x))))

    def tokens():
        """The first is far larger than the others, as in a language model."""
        x = randn(1, 8, 64)
        x[0, 0] *= 300
        return x

    block = net(forward, norm=nn.Identity(), up=nn.Linear(64, 128), down=nn.Linear(128, 64))
    source = exported(nn.Sequential(block, nn.LayerNorm(64)), tokens)
    result = rewrite(source, "-p", f"{STATIC}:min-snr=30", "--check", "--inputs", "held_out")
    assert counts(result)["choose_qparams_affine"] == 2
    assert counts(result)["quantize_per_tensor"] == 0


def test_tied_weights_go_back_to_floats_together():
    module = with_a_delicate_layer()
    module[4].weight = module[2].weight
    module[3].weight.data[0] = module[3].bias.data[0] = 0
    result = rewrite(exported(module, rows), "-p", "quantize:inputs=calibration:min-snr=30")
    assert counts(result)["_weight_int8pack_mm"] == 3
    assert not any(name.startswith(("2.weight_", "4.weight_")) for name in dtypes(result))


@pytest.mark.parametrize("middle", ["writes", "draws", "has state"])
def test_a_rerun_from_the_middle_finds_the_same_layer(middle):
    """Only what follows a layer is run again, which must not see the writes of an earlier rerun."""

    def forward(m, x):
        early = m.layers[0](x)
        view = early[:, :64]
        late = m.layers[4](m.layers[3](m.layers[2](m.layers[1](x))))
        if middle == "draws":
            late = late * (1 + torch.rand_like(late))
        if middle == "has state":
            late = late * m.count.add_(1)
        early.mul_(0.1).add_(late)
        return view * 2

    module = net(forward, layers=with_a_delicate_layer(), count=nn.Buffer(torch.zeros(())))
    rewrite(exported(module, rows), "-p", "quantize:inputs=calibration:min-snr=30", *REPORT)
    assert search()["wide"]["calls"] == ["linear_2"]


def test_a_rerun_from_the_middle_gets_the_inputs_in_their_new_dtype():
    def forward(m, x, count):
        count = count + 1
        return m.close(m.harmless(x)).diff(), count

    module = net(forward, harmless=nn.Linear(2, 2), close=nn.Linear(2, 2, bias=False))
    module.close.weight.data = torch.tensor([[1, 1], [1.0001, 1.0002]])
    source = export(module, randn(64, 2), torch.tensor([1]))
    result = rewrite(source, "-p", "mixed-precision:io=convert:min-cosine=0.999")
    assert (dtypes(result)["harmless.weight"], dtypes(result)["close.weight"]) == (
        torch.float16,
        torch.float32,
    )


def test_integer_results_are_judged_by_how_many_are_equal():
    source = exported(
        net(lambda m, x: m.layers(x).argmax(-1), layers=with_a_delicate_layer()), rows
    )
    passes = "quantize:inputs=calibration"
    assert "that meets min-top1=" in refusal(
        source, "-p", f"{passes}:min-snr=17:keep=layers.[0134]"
    )
    done = pt2opt("rewrite", source, "--dry-run", "-p", f"{passes}:min-top1=0.9")
    assert re.search(r"costs 1 layer in floats .* to [\d.]+% equal integers", done.stderr)


def test_few_answers_say_little_of_the_top_1():
    source = exported(nn.Linear(64, 4), lambda: randn(1, 64))
    done = pt2opt("rewrite", source, "--dry-run", "-p", f"{STATIC}:min-top1=0.9")
    assert "4 answers are too few" in done.stderr


def test_a_search_can_be_repeated():
    source = exported(uneven(nn.LeakyReLU()), image)
    shutil.copy(rewrite(source, "-p", STATIC), "first.pt2")
    assert entries(rewrite(source, "-p", STATIC, *REPORT)) == entries("first.pt2")


def test_the_page_plots_the_search_and_the_errors():
    hostile = "<script>alert(1)<\\script>"
    source = exported(
        net(
            lambda m, x: m.inner[hostile](x), inner=nn.ModuleDict({hostile: uneven(nn.LeakyReLU())})
        ),
        image,
    )
    rewrite(source, "-p", STATIC, "--report", "report.html", *REPORT)
    page = Path("report.html").read_text()
    assert page.count("<svg") == 2
    layers = read_json("report.json", "report")["layers"]["model"]
    assert page.count("<circle") == len(search()["trials"]) + len(layers)
    assert "<script>alert" not in page
