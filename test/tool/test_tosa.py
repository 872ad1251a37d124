"""The target `tosa`. test/slow/test_arm.py has ExecuTorch lower and run the same programs."""

import operator
import shlex

import pytest
import torch
import torch.nn.functional as F
from arm_networks import (
    IMAGE,
    IN_INT16,
    NETWORKS,
    ONLY_ON_U85,
    OUTSIDE,
    TOSA,
    by_hand,
    on_image,
    quantized_for_tosa,
    streaming,
    unlike_channels,
)
from helpers import (
    assert_runs_as_in_pytorch,
    assert_types_are_true,
    export,
    inspect,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
)
from lossy import assert_near
from modules import net
from static_networks import STATIC, conv, norm, residual, save_batches
from torch import nn, randn
from torch.export import Dim

MARK = {"_arm_annotation_info": {"quantized": True}}


def calls_of(program):
    return [node for node in program.graph.nodes if str(node.target).startswith("aten.")]


def quantizes_after(node):
    for user in node.users:
        yield from quantizes_after(user) if user.target is operator.getitem else [user]


def is_layer(node):
    return "conv" in str(node.target) or "linear" in str(node.target)


def assert_all_in_integers(path):
    """Each call has the mark, a dequantize before each operand, and only a quantize after it."""
    program = torch.export.load(path)
    for call in calls_of(program):
        assert call.meta["custom"] == MARK, call
        assert all("dequantize" in str(operand.target) for operand in call.all_input_nodes), call
        after = list(quantizes_after(call))
        assert all(".quantize_per_tensor" in str(user.target) for user in after), call
        assert all(user.args[2] == 0 for user in after if user.args[5] == torch.int16), call
        if is_layer(call):
            assert call.args[0].args[5] == after[0].args[5], call
    return program


def dtypes_of_activations(path):
    nodes = torch.export.load(path).graph.nodes
    return [node.args[5] for node in nodes if ".quantize_per_tensor" in str(node.target)]


def assessed(path, status=0):
    return inspect(path, "--for", "tosa", status=status)["target"]


def peak(path):
    return inspect(path, "--for", "tosa", "--cost")["cost"]["peak_int8_activation_bytes"]


@pytest.mark.sweep
@pytest.mark.parametrize("options", ["search=false", IN_INT16, f"{IN_INT16}:io=convert"])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_all_in_integers(name, options):
    source, result, x = quantized_for_tosa(NETWORKS[name], options)
    assert_all_in_integers(result)
    target = assessed(result)
    assert (target["verdict"], target["pieces"], target["delegated_flops"]) == ("fine", 1, 1)
    if "io=convert" not in options:
        assert_near(run(result, x), run(source, x), 0.07 if options == "search=false" else 0.015)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("name", ["residual", "keyword spotter", "linear on tokens", "layer norm"])
def test_after_and_before_other_passes(name, core):
    make, sizes = NETWORKS[name]
    save_batches("calibration", lambda: randn(sizes))
    source = export(make().eval(), x := randn(sizes), core=core)
    passes = "fast,quantize:inputs=calibration,default"
    result = rewrite(source, "-p", passes, "--for", "tosa", "--check", "--inputs", "calibration")
    assert_all_in_integers(result)
    assert_types_are_true(result, x)
    assert_runs_as_in_pytorch(result, x)


@pytest.mark.parametrize("options", ["search=false", IN_INT16, f"{IN_INT16}:io=convert"])
def test_a_bias_is_int32_at_the_product_of_the_scales(options):
    _, result, _ = quantized_for_tosa(NETWORKS["faint channel"], options)
    module = torch.export.load(result).module()

    def stored(node):
        return operator.attrgetter(node.target)(module)

    layers = list(filter(is_layer, calls_of(module)))
    assert len(layers) == 2
    for layer in layers:
        x, weight, bias = layer.args[:3]
        assert bias.args[3:] == (0, -(2**31) + 1, 2**31 - 1, torch.int32)
        torch.testing.assert_close(
            stored(bias.args[1]), x.args[1] * stored(weight.args[1]), rtol=1e-6, atol=0
        )
    bias = layers[0].args[2]
    assert_near((stored(bias.args[0]) * stored(bias.args[1]))[3:5], torch.ones(2), 0.001)


def test_other_custom_metadata_stays():
    save_batches("calibration", lambda: randn(IMAGE))
    program = torch.export.export(nn.Sequential(conv(), nn.Tanh()), (randn(IMAGE),))
    for call in calls_of(program):
        call.meta["custom"] = {"owner": {"name": 'a "b" }'}}
    torch.export.save(program, "in.pt2")
    result = torch.export.load(rewrite("in.pt2", "-p", TOSA))
    assert [call.meta["custom"] for call in calls_of(result)] == 2 * [
        {"owner": {"name": 'a "b" }'}, **MARK}
    ]


def test_a_search_takes_int16_before_floats():
    network = unlike_channels(nn.Hardswish(), 60)
    source, plain, x = quantized_for_tosa(network)
    with pytest.raises(AssertionError, match="off by"):
        assert_near(run(plain, x), run(source, x), 0.056)
    done = pt2opt("rewrite", source, "-o", "out.pt2", "-p", f"{TOSA}:min-snr=25")
    assert "activations in int16" in done.stderr and "floats" not in done.stderr
    assert_all_in_integers("out.pt2")
    assert_near(run("out.pt2", x), run(source, x), 0.056)
    dtypes = dtypes_of_activations("out.pt2")
    assert torch.int16 in dtypes and dtypes[0] == dtypes[-1] == torch.int8


def test_a_search_goes_to_floats_where_int16_is_not_enough_and_says_so():
    make, sizes = unlike_channels(nn.Hardswish(), 1e5)
    save_batches("calibration", lambda: randn(sizes))
    source = export(make(), x := randn(sizes))
    done = pt2opt("rewrite", source, "-o", "out.pt2", "-p", f"{TOSA}:min-snr=25")
    assert "in floats" in done.stderr and "outside the NPU" in done.stderr
    assert_near(run("out.pt2", x), run(source, x), 0.056)


@pytest.mark.parametrize("gain", [1, 30, 1000])
@pytest.mark.parametrize("function", [F.silu, F.hardswish, torch.tanh])
def test_a_table_in_int16_is_off_by_less_than_a_step(function, gain):
    """TOSA draws straight lines between 513 values, which PyTorch does not simulate."""
    _, result, _ = quantized_for_tosa(on_image(lambda m, x: function(x * gain)), IN_INT16)
    table = calls_of(torch.export.load(result))[-1]
    (_, scale, *_, dtype), step = table.args[0].args, next(iter(table.users)).args[1]
    if dtype == torch.int8:
        assert gain > 1
        return
    points = torch.arange(-(2**15), 2**15) * scale
    knots = function(torch.arange(-(2**15), 2**15 + 1, 128) * scale)
    lines = F.interpolate(knots[None, None], 2**16 + 1, mode="linear", align_corners=True)
    assert (lines.flatten()[:-1] - function(points)).abs().max() <= 0.6 * step


def test_a_product_of_activations_and_a_transposed_convolution_stay_in_int8():
    for name, operator_name in (("attention", "bmm"), ("transposed", "conv_transpose")):
        _, result, _ = quantized_for_tosa(NETWORKS[name], IN_INT16)
        calls = [c for c in calls_of(torch.export.load(result)) if operator_name in str(c.target)]
        assert calls and all(call.args[0].args[5] == torch.int8 for call in calls)
        assert torch.int16 in dtypes_of_activations(result)


def test_ports_are_int8_and_the_report_has_their_scales():
    options = f"{IN_INT16}:io=convert"
    source, result, x = quantized_for_tosa((residual, IMAGE), options, "--report", "r.json")
    given, taken = read_json("r.json", "report")["quantized_io"]
    integers = (x / given["scale"] + given["zero_point"]).round().clamp(-128, 127).to(torch.int8)
    actual = run(result, integers)
    assert actual.dtype == torch.int8
    assert_near((actual.float() - taken["zero_point"]) * taken["scale"], run(source, x), 0.03)
    assert assessed(result)["outside"] == []


def test_state_that_is_passed_comes_back_at_its_own_scale():
    _, result, _ = streaming("passed", "io=convert", "--report", "r.json")
    assert_all_in_integers(result)
    _, given, _, taken = read_json("r.json", "report")["quantized_io"]
    assert (given["scale"], given["zero_point"]) == (taken["scale"], taken["zero_point"])


@torch.no_grad()
def test_state_in_a_buffer_is_read_before_it_is_written():
    source, result, (x,) = streaming("kept", "search=false")
    expected, actual = (torch.export.load(path).module() for path in (source, result))
    for sound in (x, -x, x.flip(2)):
        assert_near(actual(sound)[..., :4], expected(sound)[..., :4], 0.04)
    (finding,) = assessed(result)["findings"]
    assert finding["message"].startswith("aten.copy_ leaves")


def test_state_that_is_zero_in_all_of_calibration_stays_in_floats():
    save_batches("calibration", lambda: (randn(IMAGE), torch.zeros(IMAGE)))
    model = net(lambda m, x, state: m.a(x) + state, a=conv())
    source = export(model, x := randn(IMAGE), state := 50 * randn(IMAGE))
    assert_near(run(rewrite(source, "-p", TOSA), x, state), run(source, x, state), 0.001)


def test_a_program_without_a_layer_that_it_takes_is_not_fine():
    assert assessed(export(nn.GRU(4, 4), randn(3, 1, 4)))["verdict"] != "fine"


@pytest.mark.parametrize("io", ["keep", "convert"])
@pytest.mark.parametrize(
    "forward",
    [
        lambda m, x: ((y := m.a(x))[:, :4], y[:, 4:]),
        lambda m, x: m.a(x).chunk(2, 1),
        lambda m, x: (m.a(x), x[:, :, -4:]),
    ],
    ids=["slices", "chunks", "of the input"],
)
def test_results_that_are_views_become_copies(forward, io):
    network = lambda: net(forward, a=conv()), IMAGE
    _, result, _ = quantized_for_tosa(network, f"io={io}", "--check", "--inputs", "calibration")
    assert_all_in_integers(result)
    target = assessed(result)
    assert target["pieces"] == 1 and (io == "keep" or target["outside"] == [])


def test_what_is_kept_is_not_spelt_out():
    _, result, _ = quantized_for_tosa(NETWORKS["layer norm"], "search=false:keep=module")
    (finding,) = assessed(result)["findings"]
    assert finding["message"].startswith("aten.layer_norm leaves the NPU")


@pytest.mark.parametrize("name", ONLY_ON_U85)
def test_a_finding_names_the_chips_that_it_holds_for(name):
    _, result, _ = quantized_for_tosa(ONLY_ON_U85[name])
    (finding,) = assessed(result)["findings"]
    assert (finding["severity"], finding["chips"]) == ("slow", ["Ethos-U55", "Ethos-U65"])
    assert finding["message"].startswith("on Ethos-U55 and Ethos-U65, ")


@pytest.mark.parametrize("name", OUTSIDE)
def test_a_call_that_leaves_every_npu_is_a_finding(name):
    _, result, _ = quantized_for_tosa(OUTSIDE[name])
    findings = assessed(result)["findings"]
    assert findings
    for finding in findings:
        assert (finding["kind"], finding["chips"]) == ("not-delegated", [])
        assert finding["calls"]


def test_floats_and_xnnpacks_int8_are_not_delegated():
    save_batches("calibration", lambda: randn(IMAGE))
    source = export(residual().eval(), randn(IMAGE))
    for path in (source, rewrite(source, "-p", STATIC)):
        target = assessed(path)
        (finding,) = target["findings"]
        assert finding["kind"] == "not-quantized"
        assert (target["delegated_flops"], target["pieces"]) == (0, 0)


@pytest.mark.parametrize(
    ("name", "severity", "chips"),
    [
        ("dropped relu", "wrong", 0),
        ("unequal scales", "wrong", 0),
        ("transposed in int16", "fails", 2),
    ],
)
def test_the_faults_of_other_quantizers(name, severity, chips):
    (finding,) = assessed(by_hand(name), status=1)["findings"]
    assert (finding["severity"], len(finding["chips"])) == (severity, chips)


def test_a_dynamic_size_is_refused_with_a_remedy():
    save_batches("calibration", lambda: randn(2, 8, 12, 12))
    source = export(residual().eval(), randn(2, 8, 12, 12), dynamic_shapes=({0: Dim("batch")},))
    passes = "quantize:inputs=calibration"
    assert "dynamic-size" in refusal(source, "-p", passes, "--for", "tosa", status=1)
    remedy = assessed(source, status=1)["findings"][0]["remedy"]
    pt2opt(*shlex.split(remedy)[1:])
    assert assessed(rewrite("in_tosa.pt2", "-p", passes, "--for", "tosa"))["verdict"] == "fine"


def test_the_peak_of_int8_activations():
    """The second layer holds 16 channels, and its 20 count as 32. A norm takes nothing more."""
    pixels = 12 * 12

    def make():
        return nn.Sequential(conv(2, 16), norm(16), nn.ReLU(), conv(16, 20))

    source, result, _ = quantized_for_tosa((make, (1, 2, 12, 12)))
    assert peak(source) == peak(result) == 48 * pixels
    assert peak(rewrite(source, "-p", f"{TOSA}:{IN_INT16}")) == 2 * 48 * pixels
    assert "peak of int8 activations" in pt2opt("inspect", source, "--for", "tosa", "--cost").stdout
    assert inspect(source, "--cost")["cost"]["peak_int8_activation_bytes"] is None


def test_the_peak_counts_an_int8_input():
    _, result, _ = quantized_for_tosa((lambda: conv(8, 16), IMAGE), "io=convert")
    assert peak(result) == 24 * 12 * 12


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("quantize:for=tosa", "add inputs=PATH"),
        (f"{TOSA}:activations=dynamic", "only activations=static"),
        (f"{TOSA}:bits=4", "no bits=4"),
        (f"{STATIC}:activation-bits=16", "quantize for=tosa"),
    ],
)
def test_wrong_usage(passes, message):
    assert message in refusal(export(conv(), randn(IMAGE)), "-p", passes, status=2)
