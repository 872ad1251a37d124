import json

import pytest
import torch
from helpers import (
    FIXTURES,
    assert_same,
    edit,
    export,
    inspect,
    node_of,
    operators,
    pt2opt,
    refusal,
    rewrite,
    valid,
)
from modules import net
from safetensors.torch import load_file
from torch import nn, randn

qd = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)


@pytest.mark.parametrize(
    "source", sorted(FIXTURES.glob("quantized/*.pt2")), ids=lambda path: path.stem
)
def test_pt2e_programs_keep_their_dequantize_calls(source):
    result = rewrite(source)
    before, after = inspect(source), inspect(result)
    assert_same(source, result, randn(before["inputs"][0]["shape"]))
    for name, count in before["operators"].items():
        assert "dequantize" not in name or after["operators"][name] == count
    assert {t["dtype"] for t in after["tensors"] if len(t["shape"]) > 1} == {"int8"}


def use_every_kernel(m, x):
    scales, zeros = m.scales, m.zeros
    scale, zero, low, high = scales[0], zeros[0], torch.tensor(-100), torch.tensor(100)
    by_tensor = qd.quantize_per_tensor(x, 0.02, 3, *INT8)
    by_row = qd.quantize_per_channel(x, scales, zeros, 0, *INT8)
    by_column = qd.quantize_per_channel(
        x.t().half(), scales.double(), zeros, 1, 0, 255, torch.uint8
    )
    by_token = qd.quantize_per_token(x, scales[:, None], zeros[:, None], *INT8)
    group = (scales[:, None].repeat(1, 2), zeros[:, None].repeat(1, 2))
    by_group = qd.quantize_per_channel_group(x, *group, *INT8, 256)
    return (
        qd.quantize_per_tensor(x.bfloat16(), 0.5, 0, -32768, 32767, torch.int16),
        qd.quantize_per_tensor.tensor(x, scale, zero, *INT8),
        qd.quantize_per_tensor.tensor2(x, scale, zero, low, high, torch.int8),
        qd.dequantize_per_tensor(by_tensor, 0.02, 3, *INT8),
        qd.dequantize_per_tensor(by_tensor, 0.02, 3, *INT8, out_dtype=torch.float16),
        qd.dequantize_per_tensor.tensor(by_tensor, scale, zero, *INT8),
        qd.dequantize_per_channel(by_row, scales, None, 0, *INT8),
        qd.dequantize_per_channel(by_column, scales.double(), zeros, 1, 0, 255, torch.uint8),
        qd.dequantize_per_token(by_token, scales[:, None], zeros[:, None], *INT8, torch.float32),
        qd.dequantize_per_channel_group(by_group, *group, *INT8, 256, torch.float32),
        *qd.choose_qparams.tensor(x, -128, 127, 1e-5, torch.int8),
        *qd.choose_qparams_symmetric.tensor(x, -127, 127, 1e-5, torch.int8),
        *qd.choose_qparams_symmetric.tensor(x.half(), 0, 255, 1e-5, torch.uint8),
        *qd.choose_qparams_symmetric.tensor(x.bfloat16() * 0, -8, 7, 1e-5, torch.int8),
        *qd.choose_qparams_per_token(x, torch.int8),
        *qd.choose_qparams_per_token(x.half(), torch.int8),
        *qd.choose_qparams_per_token_asymmetric(x, torch.int8),
    )


def test_kernels_match_pytorch_bit_for_bit():
    scales = torch.tensor([0.02, 0.5, 0.013, 0.1])
    ties = (torch.arange(-128, 128) + 0.5) * scales[:, None]
    x = torch.cat([ties, 3 * randn(4, 255), torch.full((4, 1), 2.35)], 1)
    module = net(
        use_every_kernel, scales=nn.Buffer(scales), zeros=nn.Buffer(torch.tensor([3, 0, 7, 1]))
    )
    source = export(module, x)
    pt2opt("rewrite", source, "--dry-run", "-p", "trace:out=values.safetensors")
    traced = load_file("values.safetensors")
    for output, expected in zip(inspect(source)["outputs"], module(x), strict=True):
        torch.testing.assert_close(traced[output["name"]], expected, rtol=0, atol=0)
    assert traced["quantize_per_tensor"][0, -1] == 117 + 3


def test_torchao_operators_give_what_torchao_gave():
    """The fixture is made by test/slow/test_torchao.py, which tries many more calls."""
    source = FIXTURES / "torchao/affine.pt2"
    expected = load_file(FIXTURES / "torchao/affine.safetensors")
    result = rewrite(source, "--check", "-p", "default,trace:out=values.safetensors")
    traced = load_file("values.safetensors")
    for index, output in enumerate(inspect(result)["outputs"]):
        torch.testing.assert_close(traced[output["name"]], expected[str(index)], rtol=0, atol=0)
    # Partitioners want one chain of these for each user, and the weight as integers.
    counts = [inspect(path)["operators"] for path in (source, result)]
    assert [c["torchao.choose_qparams_affine.default"] for c in counts] == [3, 2]
    assert [c["torchao.quantize_affine.default"] for c in counts] == [3, 2]
    assert [c["torchao.dequantize_affine.default"] for c in counts] == [3, 3]


def grid(scale, zp=0, **more):
    return {"scale": scale, "zp": zp, "qmin": -128, "qmax": 127, "dtype": "int8", **more}


def annotated(source, operator, **annotation):
    def annotate(document):
        node_of(document, operator)["metadata"]["custom"] = json.dumps(annotation)

    return edit(source, annotate)


def int8(*values):
    return nn.Buffer(torch.tensor(values, dtype=torch.int8))


def folded(source, name):
    pt2opt("rewrite", source, "-o", "out.json", "--check")
    return load_file("out.safetensors")[name]


@pytest.mark.parametrize("operator", ["linear", "batch_norm"])
def test_batch_norm_is_not_folded_across_qparams(operator):
    source = export(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval(), randn(3, 4))
    assert "batch_norm" not in operators(rewrite(source, "-p", "fold-batch-norm"))
    quantized = annotated(source, operator, output_qparams={"0": grid(0.1)})
    assert "batch_norm" in operators(rewrite(quantized, "-p", "fold-batch-norm"))


def test_a_list_argument_has_one_index():
    source = export(
        net(lambda m, x: x + torch.cat([m.a, m.b]), a=int8(1, 2), b=int8(3, 4)), randn(4)
    )
    annotation = valid(
        {"input_qparams": {"0": grid(0.5, 1)}, "output_qparams": {"0": grid(0.25, -1)}}, "qparams"
    )
    result = folded(annotated(source, "cat", **annotation), "cat_fused_const")
    assert (result.dtype, result.tolist()) == (torch.int8, [-1, 1, 3, 5])


def test_an_input_without_qparams_stays_as_it_is():
    module = net(
        lambda m, x: x + torch.where(m.mask, m.a, m.b),
        mask=nn.Buffer(torch.tensor([True, False])),
        a=int8(4, 4),
        b=int8(4, 4),
    )
    inputs = {"1": grid(1.0), "2": grid([0.5, 2.0], [0, 1], per_channel=True)}
    source = annotated(
        export(module, randn(2)), "where", input_qparams=inputs, output_qparams={"0": grid(0.5)}
    )
    assert folded(source, "where_fused_const").tolist() == [8, 12]


def test_a_constructor_is_quantized_with_the_inverse_of_its_scale():
    source = export(net(lambda m, x: x + torch.full((2,), 2.35)), randn(2))
    assert folded(
        annotated(source, "full", output_qparams={"0": grid(0.02)}), "full_pre_computed"
    ).tolist() == [117, 117]


def test_a_dequantized_result_is_not_stored_and_bad_qparams_are_named():
    source = export(net(lambda m, x: x + m.a.exp(), a=int8(1, 2)), randn(2))
    assert "exp" in operators(rewrite(annotated(source, "exp", input_qparams={"0": grid(0.5)})))
    message = refusal(annotated(source, "exp", input_qparams={"0": grid(0)}))
    assert "node 'exp'" in message
    assert "scale must be positive" in message
