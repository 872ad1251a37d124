"""torchao's operators and flows, with torchao itself as the referee.

Run as a script, it writes the fixture with which `make test` covers them without torchao.
"""

import itertools
import random

import pytest
import referee
import torch
import torchao.quantization as ao
import transformers as tf
from helpers import (
    FIXTURES,
    assert_runs_as_in_pytorch,
    assert_same,
    export,
    inspect,
    rewrite,
)
from lowering import delegate
from modules import buffer, net
from safetensors.torch import save_file
from torch import nn, randn
from torch.export import Dim

ops = torch.ops.torchao
REALS = [torch.float32, torch.float16, torch.bfloat16]
MAPPINGS = ["SYMMETRIC", "SYMMETRIC_NO_CLIPPING_ERR", "ASYMMETRIC"]
GRIDS = [
    (torch.int8, None, None),
    (torch.int8, -8, 7),
    (torch.int8, -127, 127),
    (torch.uint8, None, None),
    (torch.uint8, 0, 15),
    (torch.int16, None, None),
    (torch.int32, -(2**14), 2**14),
    (torch.float8_e4m3fn, None, None),
]
BLOCKS = [(1, 1, 64), (1, 1, 16), (1, 6, 64), (1, 2, 32), (1, 3, 1), (1, 6, 1)]
FLOWS = {
    "int8 weights": ao.Int8WeightOnlyConfig,
    "int8 weights and activations": ao.Int8DynamicActivationInt8WeightConfig,
    "int4 weights": lambda: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32)),
    "float8 weights": ao.Float8WeightOnlyConfig,
    "8da4w": lambda: ao.Int8DynamicActivationIntxWeightConfig(
        weight_dtype=torch.int4, weight_granularity=ao.PerGroup(32)
    ),
}


def there_and_back(x, mapping, block, grid, *options, result=torch.float32):
    scale, zero = ops.choose_qparams_affine(x, mapping, block, *grid, *options)
    integers = ops.quantize_affine(x, block, scale, zero, *grid)
    return scale, zero, integers, ops.dequantize_affine(integers, block, scale, zero, *grid, result)


@pytest.mark.parametrize(("dtype", "mapping"), list(itertools.product(REALS, MAPPINGS)), ids=str)
def test_the_affine_operators_give_torchaos_bits(dtype, mapping):
    def forward(m, x):
        pick = random.Random(0).choice
        results = []
        for block, grid in itertools.product(BLOCKS, GRIDS):
            epsilon, scales = pick([None, 1e-3]), pick([None, *REALS])
            options = (epsilon, scales, pick([None, torch.int32, dtype]), pick([False, True]))
            results += there_and_back(x, mapping, block, grid, *options, result=pick(REALS))
            results.append(ops.dequantize_affine(results[-2], block, results[-4], None, *grid))
        return results

    # Rows of zeros, of one sign, of ties between two steps, and of tiny numbers.
    ties = (torch.arange(64) - 31.5) / 4
    rows = [torch.zeros(64), randn(64).abs(), -randn(64).abs(), ties, randn(64) * 1e-6, randn(64)]
    x = torch.stack(rows)[None].to(dtype)
    assert_runs_as_in_pytorch(export(net(forward), x), x)


def quantized(module, flow):
    ao.quantize_(module, FLOWS[flow]())
    return module


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("flow", FLOWS)
def test_each_flow_runs_and_unwraps(flow, core):
    x = randn(1, 64)
    layers = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1))
    source = export(quantized(layers, flow), x, core=core)
    assert_runs_as_in_pytorch(source, x)
    assert_same(source, rewrite(source, "--check"), x)
    result = rewrite(source, "-p", "unwrap-subclasses,default", "--check")
    assert_same(source, result, x)
    assert not any(tensor["pickled"] for tensor in inspect(result)["tensors"])
    # Row sums of the weights may be folded, but the weights themselves stay 8-bit.
    assert all(t["bytes"] <= 64 * 32 for t in inspect(result)["tensors"])
    assert referee.check_consumers(source, result) == []


@pytest.mark.parametrize("passes", ["default", "unwrap-subclasses,default"])
def test_8da4w_still_lowers_to_xnnpack(passes):
    x = randn(2, 64)
    layers = nn.ModuleList(nn.Linear(64, 64) for _ in range(3))
    module = net(lambda m, x: m.layers[2](m.layers[0](x) * m.layers[1](x)), layers=layers)
    source = export(quantized(module, "8da4w"), x)
    expected, left_before = delegate(source, x)
    actual, left = delegate(rewrite(source, "-p", passes), x)
    assert left == left_before == []
    assert torch.equal(actual[0], expected[0])


@pytest.mark.parametrize("flow", ["int8 weights", "8da4w"])
def test_smollm2(flow, tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = tf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_cache=False)
    weights = sum(m.weight.numel() for m in model.modules() if isinstance(m, nn.Linear))
    module = net(lambda m, ids: m.model(ids).logits, model=quantized(model.eval(), flow))
    ids = tf.AutoTokenizer.from_pretrained(name)("A small model.", return_tensors="pt").input_ids
    shapes = ({1: Dim("length", max=64)},) if flow == "int8 weights" else None
    source = export(module, ids, dynamic_shapes=shapes)
    # The zero points are int8 too.
    assert weights < inspect(source)["bytes_by_dtype"]["int8"] < 1.04 * weights
    for passes in ("default", "unwrap-subclasses,default"):
        assert_same(source, rewrite(source, "-p", passes, "--check"), ids)
    for path in tmp_path.glob("*.pt2"):
        path.unlink()


def write_fixture():
    def forward(m, x):
        per_token = ("ASYMMETRIC", (1, 32), GRIDS[0])
        weight = there_and_back(m.w, "SYMMETRIC", (1, 16), GRIDS[1])[-1]
        return *there_and_back(x, *per_token), there_and_back(x, *per_token)[-1] + weight

    torch.manual_seed(0)
    module, x = net(forward, w=buffer(2, 32)), randn(2, 32)
    path = export(module, x, to=FIXTURES / "torchao/affine.pt2")
    rewrite(path, "-p", "strip", to=path)
    save_file({str(i): y for i, y in enumerate(module(x))}, path.with_suffix(".safetensors"))


if __name__ == "__main__":
    write_fixture()
