"""`quantize:activations=static`. test/slow/test_static_int8.py has ExecuTorch run the results."""

from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    assert_fit_for_pytorch,
    assert_runs_as_in_pytorch,
    assert_types_are_true,
    cost,
    counts,
    export,
    inspect,
    kept,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
)
from lossy import assert_near, dtypes
from modules import net
from safetensors.torch import save_file
from static_networks import (
    IMAGE,
    NETWORKS,
    STATIC,
    conv,
    image,
    layers_in_int8,
    norm,
    residual,
    save_batches,
    uneven,
)
from torch import nn, randn
from torch.export import Dim

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
AT_ONCE = f"{STATIC}:search=false"


def exported(module, make=image, **options):
    save_batches("calibration", make)
    return export(module.eval(), make(), **options)


def calls_of(path, name):
    return [n for n in torch.export.load(path).graph.nodes if f".{name}." in f"{n.target}."]


@FORMS
@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_is_in_int8_at_any_batch(name, core):
    make, sizes, layers = NETWORKS[name]
    source = exported(make(), lambda: randn(sizes), core=core, dynamic_shapes=({0: Dim("batch")},))
    result = rewrite(source, "-p", AT_ONCE)
    assert layers_in_int8(result) == layers
    for batch in (1, 2, 33):
        x = randn(batch, *sizes[1:])
        assert_near(run(result, x), run(source, x), 0.07)
    assert_types_are_true(result, randn(sizes))
    assert_fit_for_pytorch(result)


def test_pt2opt_simulates_it_as_pytorch_does():
    result = rewrite(exported(NETWORKS["transposed"][0]()), "-p", AT_ONCE)
    assert_runs_as_in_pytorch(result, *torch.export.load(result).example_inputs[0])


@FORMS
@pytest.mark.parametrize("passes", ["none", "default", "fast", "xnnpack"])
def test_before_and_after_other_passes(passes, core):
    source = exported(residual(), core=core)
    result = rewrite(source, "-p", f"{passes},{STATIC},default", "--check")
    assert layers_in_int8(result) == 4
    assert not any("batch_norm" in name for name in counts(result))
    assert_near(run(result, x := image()), run(source, x), 0.07)


def test_no_floats_lie_between_the_layers_of_a_resnet():
    result = rewrite(exported(residual()), "-p", AT_ONCE)
    for name in ("max_pool2d", "add", "adaptive_avg_pool2d", "reshape"):
        (node,) = calls_of(result, name)
        assert all("dequantize" in str(operand.target) for operand in node.all_input_nodes), name


@pytest.mark.parametrize("activation", [nn.Hardswish, nn.SiLU])
def test_a_decomposed_activation_function_converts_once(activation):
    source = exported(nn.Sequential(conv(), activation(), conv()), core=True)
    assert counts(rewrite(source, "-p", AT_ONCE))["dequantize_per_tensor"] == 4


def test_calls_that_move_elements_keep_the_scale():
    result = rewrite(exported(NETWORKS["joined"][0]()), "-p", AT_ONCE)
    for name in ("cat", "max_pool2d"):
        (node,) = calls_of(result, name)
        assert len({other.args[1:3] for other in (*node.all_input_nodes, *node.users)}) == 1


@pytest.mark.parametrize("between", [nn.SELU(), nn.ELU(3), nn.Hardtanh(2, 3)], ids=str)
def test_a_shared_scale_holds_a_result_that_leaves_the_range_of_its_operand(between):
    source = exported(nn.Sequential(conv(), nn.MaxPool2d(1), between, conv()), lambda: image() / 8)
    x = image() / 8
    assert_near(run(rewrite(source, "-p", AT_ONCE), x), run(source, x), 0.04)


def test_a_weight_that_one_layer_needs_in_floats_stays_for_all():
    source = exported(net(lambda m, x: m.layer(x) + m.layer(x * 0), layer=conv()))
    assert torch.int8 not in dtypes(rewrite(source, "-p", AT_ONCE)).values()


def test_no_bias_overflows_int32():
    program = torch.export.load(rewrite(exported(NETWORKS["faint channel"][0]()), "-p", AT_ONCE))
    first = program.graph.find_nodes(op="call_function", target=torch.ops.aten.conv2d.default)[0]
    scales = program.state_dict["0.weight_scales"] * first.args[0].args[1]
    assert (program.state_dict["0.weight_bias"] / scales).abs().max() < 2**30


def test_a_rare_outlier_is_clipped():
    def make():
        x = randn(1, 8, 128, 128)
        x[0, 0, 0, 0] = 300
        return x

    first = calls_of(rewrite(exported(conv(size=1), make), "-p", AT_ONCE), "quantize_per_tensor")[0]
    assert 10 < (127 - first.args[2]) * first.args[1] < 270


def test_a_range_that_grows_from_batch_to_batch_is_the_same_as_one_that_shrinks():
    batches = [image() * 1.5**i for i in range(16)]
    source = export(conv(), image())
    ranges = []
    for order in (batches, batches[::-1]):
        save_batches("calibration", iter(order).__next__)
        ranges.append(calls_of(rewrite(source, "-p", AT_ONCE), "quantize_per_tensor")[0].args[1:3])
    assert ranges[0] == ranges[1]


def test_the_bias_takes_out_the_mean_error_of_the_weight():
    layer = nn.Conv2d(8, 8, 5, groups=8)
    layer.weight.data[:, 0, 0, 0] = 20
    result = rewrite(exported(layer, lambda: image() + 5), "-p", AT_ONCE)
    stored = torch.export.load(result).state_dict
    rounded = stored["weight_integers"] * stored["weight_scales"].view(-1, 1, 1, 1)
    shift = (layer.weight - rounded).sum((1, 2, 3)) * 5
    assert_near(stored["weight_bias"] - layer.bias, shift, 0.02)


def test_uneven_channels_are_equalized():
    source = exported(uneven(nn.ReLU()))
    result = rewrite(source, "-p", f"{STATIC}:min-snr=25", "--report", "report.json")
    assert any("equalized" in note for note in read_json("report.json", "report")["notes"])
    assert layers_in_int8(result) == 5
    assert_near(run(result, x := image()), run(source, x), 0.056)
    assert (run(rewrite(source, "-p", AT_ONCE), x) - run(source, x)).norm() > 0.1 * run(
        source, x
    ).norm()


def test_even_channels_are_left_alone():
    result = rewrite(exported(NETWORKS["grouped"][0]()), "-p", STATIC)
    assert not any("equalized" in name for name in dtypes(result))


@pytest.mark.parametrize(
    ("option", "flags"),
    [(":keep=1.weight", ()), (":keep=1", ()), ("", ("--skip", "1")), ("", ("--skip", "1.weight"))],
)
def test_a_kept_layer_keeps_its_weight_and_its_norm(option, flags):
    source = exported(nn.Sequential(conv(), conv(), norm(8), conv()))
    result = rewrite(source, "-p", AT_ONCE + option, *flags, "--check")
    assert dtypes(result)["1.weight"] == dtypes(result)["2.running_var"] == torch.float32
    assert layers_in_int8(result) == 2


def test_weights_that_are_not_frozen_stay():
    source = exported(residual())
    done = pt2opt("rewrite", source, "--dry-run", "-p", STATIC, "--freeze", "buffers")
    assert "there is no layer that it takes" in done.stderr


def test_new_weights_are_refused_afterwards():
    module = nn.Sequential(conv(), conv())
    result = rewrite(exported(module), "-p", AT_ONCE)
    save_file({"0.bias": module[0].bias + 1}, "new.safetensors")
    assert "0.bias" in refusal(result, "-p", "set-weights:file=new.safetensors")


def written_later(m, x):
    y = m.layer(x)
    part = y[:, :4]
    y.mul_(2)
    return part + 1


DECLINED = {
    "3-D": (lambda: nn.Conv3d(2, 4, 3), (1, 2, 5, 5, 5), "no 3-D convolution"),
    "transposed in groups": (lambda: nn.ConvTranspose2d(8, 8, 3, groups=2), IMAGE, "with groups"),
    "no batch": (conv, IMAGE[1:], "no batch dimension"),
    "written": (lambda: net(written_later, layer=conv()), IMAGE, "written"),
    "zeros": (lambda: net(lambda m, x: m.layer(x * 0), layer=conv()), IMAGE, "all 0"),
    "masked": (lambda: net(lambda m, x: m.layer(x - 1e30).sign(), layer=conv()), IMAGE, "mask"),
    "channels-last": (lambda: conv().to(memory_format=torch.channels_last), IMAGE, "channels-last"),
}


@pytest.mark.parametrize("name", DECLINED)
def test_a_layer_that_stays_has_its_reason(name):
    make, sizes, reason = DECLINED[name]
    source = exported(make(), lambda: randn(sizes))
    result = rewrite(source, "-p", STATIC, "--check", "--report", "report.json")
    assert layers_in_int8(result) == 0
    (remark,) = kept()
    assert reason in remark["reason"] + remark["detail"]


def test_a_result_and_its_view_still_share_memory():
    def forward(m, x):
        y = m.last(m.first(x))
        return y, y.flatten(1)

    source = exported(net(forward, first=conv(), last=conv()))
    y, flat = run(rewrite(source, "-p", STATIC, "--check"), image())
    assert y.data_ptr() == flat.data_ptr()


@FORMS
def test_state_and_subgraphs(core):
    def forward(m, x):
        with torch.no_grad():
            y = m.first(x).relu()
        m.mean.mul_(0.5).add_(y.mean())
        return torch.cond(x.sum() > -1e9, m.taken, m.other, (y + m.mean,))

    module = net(forward, first=conv(), taken=conv(), other=conv(), mean=nn.Buffer(torch.zeros(1)))
    source = exported(module, core=core)
    result = rewrite(source, "-p", f"{STATIC}:min-snr=25", "--check", "--report", "report.json")
    assert layers_in_int8(result) == 2
    assert [remark["reason"] for remark in kept()] == ["untraced"]
    assert_near(run(result, x := image()), run(source, x), 0.056)


@FORMS
def test_int8_inputs_and_results(core):
    def forward(m, x, *, count):
        return {"y": m.body(x), "next": count + 1, "nothing": None}

    def make():
        return image(), {"count": torch.tensor([1])}

    module = net(forward, body=residual()).eval()
    save_batches("calibration", make)
    x, keywords = make()
    source = export(module, x, kwargs=keywords, core=core)
    flags = "--check", "--inputs", "calibration", "--report", "report.json"
    result = rewrite(source, "-p", f"{STATIC}:io=convert", *flags)
    given, taken = read_json("report.json", "report")["quantized_io"]
    assert (given["kind"], given["name"], taken["kind"], taken["index"]) == (
        "input",
        "x",
        "output",
        0,
    )

    integers = (x / given["scale"] + given["zero_point"]).round().clamp(-128, 127).to(torch.int8)
    results = torch.export.load(result).module()(integers, **keywords)
    assert (results["y"].dtype, results["next"].item()) == (torch.int8, 2)
    floats = (results["y"].float() - taken["zero_point"]) * taken["scale"]
    assert_near(floats, module(x, **keywords)["y"], 0.07)
    (sample,), _ = torch.export.load(result).example_inputs
    assert (sample.int() - integers).abs().max() <= 1
    assert_fit_for_pytorch(result)


def test_int8_inputs_and_results_around_floats():
    source = exported(nn.Sequential(nn.Tanh(), conv(), nn.Sigmoid()))
    summary = inspect(rewrite(source, "-p", f"{STATIC}:io=convert", "--check"))
    assert [value["dtype"] for value in summary["inputs"] + summary["outputs"]] == ["int8", "int8"]


def test_results_that_share_memory_stay_in_floats():
    def forward(m, x):
        y = m.first(x)
        return y, y.flatten(1), m.last(y)

    source = exported(net(forward, first=conv(), last=conv()))
    summary = inspect(rewrite(source, "-p", f"{STATIC}:io=convert", "--check"))
    assert [value["dtype"] for value in summary["outputs"]] == ["float32", "float32", "int8"]


def test_no_new_tensor_asks_for_a_gradient():
    """ExecuTorch cannot copy such a buffer. With an input of mean 0, a correction is no gain."""
    corrections = []
    for seed in range(6):
        torch.manual_seed(seed)
        result = rewrite(exported(conv(size=1)), "-p", STATIC, "--report", "report.json")
        corrections.append("corrected" in str(read_json("report.json", "report")["notes"]))
        assert not any(t.requires_grad for t in torch.export.load(result).state_dict.values())
    assert not all(corrections)


def test_a_second_run_changes_nothing():
    result = rewrite(exported(residual()), "-p", AT_ONCE, to="once.pt2")
    done = pt2opt("rewrite", result, "--dry-run", "-p", AT_ONCE, "--exit-code", "-v")
    assert "quantized already" in done.stderr


def test_a_layer_on_a_vector_says_why_it_has_scales_per_token():
    source = exported(nn.Linear(16, 4), lambda: randn(16))
    summary = pt2opt("rewrite", source, "--dry-run", "-p", AT_ONCE).stderr
    assert "1 layer with scales per token: its input is a vector" in summary


def spoil(name):
    for path in Path("calibration").iterdir():
        path.unlink()
    if name == "missing":
        Path("calibration").rmdir()
    elif name != "no files":
        bad = {"no elements": image()[:0], "shape": randn(2, 3, 12, 12), "NaN": image() * torch.nan}
        torch.save((bad[name],), "calibration/0.pt")


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("missing", 4, "calibration: cannot open"),
        ("no files", 3, "calibration: has no"),
        ("no elements", 3, "are all empty"),
        ("shape", 3, "float32[2, 3, 12, 12]"),
        ("NaN", 3, "0.pt: the input 'input' is all NaN"),
    ],
)
def test_inputs_that_cannot_calibrate(name, status, words):
    source = exported(conv(), dynamic_shapes=({0: Dim("batch")},))
    spoil(name)
    for passes in (STATIC, AT_ONCE):
        assert words in refusal(source, "-p", passes, status=status)


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        ("quantize:for=xnnpack:activations=static", "inputs=PATH"),
        ("quantize:activations=static:inputs=calibration", "for=xnnpack"),
        (f"{STATIC}:bits=4", "bits=4"),
        (f"{AT_ONCE}:max-kl=0.1", "search=false"),
        (f"{STATIC}:min-top1=2", "from 0 to 1"),
        ("quantize:io=convert", "activations=static"),
    ],
)
def test_options_that_do_not_go_together(passes, words):
    assert words in refusal(exported(conv()), "-p", passes, status=2)


def test_the_cost_is_what_the_target_would_hold():
    source = exported(nn.Sequential(conv(8, 64), nn.ReLU(), conv(64, 64), nn.ReLU(), conv(64, 8)))
    widest = 2 * 64 * 12 * 12
    assert cost(source)["peak_activation_bytes"] == 2 * 4 * widest
    after = cost(rewrite(source, "-p", AT_ONCE))
    assert after["peak_activation_bytes"] == 2 * widest
    assert after["flops"] == cost(source)["flops"]


def test_a_dequantized_weight_is_no_activation():
    source = export(net(lambda m, x: F.gelu(m.layer(x)), layer=nn.Linear(256, 256)), randn(1, 256))
    assert cost(rewrite(source, "-p", "quantize:for=xnnpack"))["peak_activation_bytes"] == 2048
