"""Programs for `tosa` in ExecuTorch's Arm back end, in Vela, and in TOSA's reference model."""

import pytest
import torch
import torch.nn.functional as F
from arm import U55, U85, by_arms_quantizer, for_ethos, for_tosa, last_scale
from arm_networks import (
    IMAGE,
    IN_INT16,
    NETWORKS,
    ONLY_ON_U85,
    OUTSIDE,
    STREAMING,
    TOSA,
    by_hand,
    on_image,
    quantized_for_tosa,
    streaming,
    unlike_channels,
)
from helpers import export, inspect, read_json, rewrite, run
from lossy import assert_near
from static_networks import STATIC, residual, save_batches
from torch import nn, randn
from torch.export import Dim


def steps_off(path, x):
    """How far the reference model is from PyTorch's simulation, in steps of the last scale."""
    return ((for_tosa(path).run(x) - run(path, x)).abs().max() / last_scale(path)).item()


def verdict(path, status=0):
    return inspect(path, "--for", "tosa", status=status)["target"]["verdict"]


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_is_one_delegate_and_runs_as_simulated(name):
    _, result, x = quantized_for_tosa(NETWORKS[name])
    assert for_ethos(result).is_one_delegate()
    assert steps_off(result, x) < 2.5


@pytest.mark.parametrize("name", NETWORKS)
def test_int16_between_int8_ports(name):
    """Layers and sums at both ends have int8 on one side, and int16 on the other."""
    _, result, x = quantized_for_tosa(NETWORKS[name], f"{IN_INT16}:io=convert")
    integers = torch.randint(-60, 60, x.shape, dtype=torch.int8)
    lowered = for_tosa(result)
    assert lowered.calls() == ["executorch_call_delegate", "getitem"]
    assert (lowered.run(integers).int() - run(result, integers).int()).abs().max() <= 2
    assert for_ethos(result, U85 if len(name) % 2 else U55).is_one_delegate()


@pytest.mark.parametrize("chip", [U55, U85])
def test_what_a_search_gives(chip):
    source, result, x = quantized_for_tosa(unlike_channels(nn.Hardswish(), 60), "min-snr=25")
    assert for_ethos(result, chip).is_one_delegate()
    assert_near(for_tosa(result).run(x), run(source, x), 0.056)


@pytest.mark.parametrize("ratio", [100, 300, 1000])
@pytest.mark.parametrize("activation", [nn.Hardswish, nn.SiLU, nn.LeakyReLU])
def test_a_bar_holds_though_tables_are_not_simulated(activation, ratio):
    """The large channel makes the pieces of a table in int16 too long for the small ones."""
    source, result, x = quantized_for_tosa(unlike_channels(activation(), ratio), "min-snr=25")
    assert_near(for_tosa(result).run(x), run(source, x), 0.056)


@pytest.mark.parametrize("options", ["search=false", IN_INT16])
def test_an_average_pool_has_no_bias_that_the_simulation_lacks(options):
    """The noise of rounding cancels in the mean, and a bias would not."""
    _, result, x = quantized_for_tosa(
        on_image(lambda m, x: F.avg_pool2d(x.relu(), 2).mean((2, 3))), options
    )
    assert_near(for_tosa(result).run(x), run(result, x), 1e-3 if options != IN_INT16 else 1e-4)


@pytest.mark.parametrize("name", STREAMING)
def test_a_streaming_model_is_one_delegate(name):
    _, result, _ = streaming(name, "search=false")
    assert for_ethos(result).delegates() == 1
    assert set(for_ethos(result).left()) <= {"copy", "copy_"}


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("passes", ["fast,{}", "{},default", "{},fast"])
@pytest.mark.parametrize(
    "name", ["residual", "squeeze and excite", "keyword spotter", "linear on tokens"]
)
def test_among_other_passes(name, passes, core):
    make, sizes = NETWORKS[name]
    save_batches("calibration", lambda: randn(sizes))
    source = export(make().eval(), x := randn(sizes), core=core)
    result = rewrite(source, "-p", passes.format(f"{TOSA}:search=false"), "--for", "tosa")
    assert for_ethos(result).is_one_delegate()
    assert steps_off(result, x) < 2.5


@pytest.mark.parametrize("sizes", [(3, 8, 12, 12), (1, 8, 200, 200)], ids=["batch", "large"])
def test_other_sizes(sizes):
    _, result, x = quantized_for_tosa((NETWORKS["squeeze and excite"][0], sizes))
    assert for_ethos(result).is_one_delegate()
    assert steps_off(result, x) < 3.5


def test_int8_ports_give_a_pte_that_is_all_delegate():
    source, result, x = quantized_for_tosa((residual, IMAGE), "io=convert", "--report", "r.json")
    given, taken = read_json("r.json", "report")["quantized_io"]
    integers = (x / given["scale"] + given["zero_point"]).round().clamp(-128, 127).to(torch.int8)
    actual = (for_tosa(result).run(integers).float() - taken["zero_point"]) * taken["scale"]
    assert_near(actual, run(source, x), 0.05)
    plan = for_ethos(result).edge.to_executorch().executorch_program.execution_plan[0]
    assert [delegate.id for delegate in plan.delegates] == ["EthosUBackend"]
    assert plan.operators == []


@pytest.mark.parametrize("name", ONLY_ON_U85)
def test_a_finding_for_some_chips_holds_for_just_those(name):
    _, result, _ = quantized_for_tosa(ONLY_ON_U85[name])
    assert for_ethos(result, U85).is_one_delegate()
    assert for_ethos(result, U55).left()
    assert for_ethos(result, "ethos-u65-256").left()


@pytest.mark.parametrize("name", OUTSIDE)
def test_calls_in_floats_between_pieces(name):
    _, result, x = quantized_for_tosa(OUTSIDE[name])
    lowered = for_ethos(result)
    assert lowered.left()
    assert lowered.delegates() == inspect(result, "--for", "tosa")["target"]["pieces"]
    assert_near(for_tosa(result).run(x).float(), run(result, x).float(), 0.01)


def test_floats_and_xnnpacks_int8_get_no_delegate():
    save_batches("calibration", lambda: randn(IMAGE))
    source = export(residual().eval(), randn(IMAGE))
    for path in (source, rewrite(source, "-p", STATIC)):
        assert for_ethos(path).delegates() == 0
        assert verdict(path) == "slow"


@pytest.mark.parametrize("name", ["residual", "squeeze and excite", "layer norm", "attention"])
def test_what_arms_own_quantizer_gives_is_judged_right(name):
    make, sizes = NETWORKS[name]
    result = by_arms_quantizer(export(make().eval(), randn(sizes)), [(randn(sizes),)])
    assert for_ethos(result).is_one_delegate()
    assert verdict(result) == "fine"


def test_a_dynamic_size_fails_or_gets_no_delegate():
    save_batches("calibration", lambda: randn(2, 8, 12, 12))
    source = export(
        residual().eval(), randn(2, 8, 12, 12), dynamic_shapes=({0: Dim("batch", max=4)},)
    )
    result = rewrite(source, "-p", TOSA)
    assert verdict(result, 1) == "fails"
    assert for_ethos(result).delegates() == 0
    with pytest.raises(Exception, match="An error occurred when running"):
        for_tosa(result)


@pytest.mark.parametrize("name", ["dropped relu", "unequal scales"])
def test_scales_that_are_called_wrong_are_wrong(name):
    path = by_hand(name)
    assert verdict(path, 1) == "wrong"
    assert steps_off(path, randn(IMAGE)) > 20


def test_a_transposed_convolution_in_int16_fails_on_a_u55_alone():
    path = by_hand("transposed in int16")
    assert verdict(path, 1) == "fails"
    assert for_ethos(path, U85).is_one_delegate()
    with pytest.raises(Exception, match="could not run on NPU"):
        for_ethos(path, U55)
