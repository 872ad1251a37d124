"""`run`. The conformance tests compare it with PyTorch on every model."""

import collections
import dataclasses
from pathlib import Path

import pytest
import torch
import torch.utils._pytree as pytree
from helpers import (
    SAMPLE,
    assert_same_bits,
    export,
    llama_with_a_static_cache,
    plain_pair,
    pt2opt,
    run,
)
from modules import net
from safetensors.torch import load_file, save_file
from torch import nn, randn
from torch.export import Dim

Bounds = collections.namedtuple("Bounds", "low high")
pytree._register_namedtuple(Bounds, serialized_type_name="test_run.Bounds")


@dataclasses.dataclass
class Answer:
    logits: torch.Tensor
    loss: None
    past: tuple


torch.export.register_dataclass(Answer, serialized_type_name="test_run.Answer")


def results(source, *flags):
    pt2opt("run", source, "-o", "results.safetensors", *flags)
    return {name: tensor.clone() for name, tensor in load_file("results.safetensors").items()}


def save_batches(batches):
    Path("batches").mkdir()
    for number, batch in enumerate(batches):
        save_file(batch, f"batches/{number}.safetensors")
    return "--inputs", "batches"


NESTS = {
    "lone": (lambda a, b, c: a, ["0"]),
    "tuple": (lambda a, b, c: (a, None, [b, "text", c]), ["0", "2.0", "2.2"]),
    "dict": (lambda a, b, c: {"z": a, 'é"': {7: b, "": c}}, ["z", 'é".7', 'é".']),
    "named tuple": (lambda a, b, c: (Bounds(a, b), c), ["0.low", "0.high", "1"]),
    "dataclass": (lambda a, b, c: Answer(a, None, ((b, c),)), ["logits", "past.0.0", "past.0.1"]),
    "clash": (
        lambda a, b, c: {"x.0": a, "x": (b,), "__metadata__": c},
        ["x.0", "x.0'", "__metadata__'"],
    ),
}


@pytest.mark.parametrize("name", NESTS)
def test_results_are_saved_under_their_paths(name):
    nest, paths = NESTS[name]
    x = randn(1, 3)
    saved = results(export(net(lambda m, x: nest(x + 1, (x + 2).t(), x.expand(2, 3))), x))
    assert set(saved) == set(paths)
    for path, expected in zip(paths, (x + 1, (x + 2).t(), x.expand(2, 3)), strict=False):
        assert torch.equal(saved[path], expected)


def test_batches_are_joined_and_numbers_become_tensors():
    module = net(lambda m, x: (x * 2, x.sum(), x.t(), x.shape[0], 0.5))
    source = export(module, randn(4, 2), dynamic_shapes=({0: Dim.AUTO},))
    batches = [randn(3, 2), randn(1, 2)]
    saved = results(source, *save_batches({"x": x} for x in batches))
    assert torch.equal(saved["0"], torch.cat(batches) * 2)
    assert torch.equal(saved["1"], torch.stack([x.sum() for x in batches]))
    assert torch.equal(saved["2/1"], batches[1].t())
    assert (saved["3"].tolist(), saved["4"].tolist()) == ([3, 1], [0.5, 0.5])


def test_a_static_cache_carries_over_from_batch_to_batch():
    torch.export.save(llama_with_a_static_cache(layers=2), "in.pt2")
    steps = [
        {"input_ids": token, "cache_position": torch.tensor([place])}
        for place, token in enumerate(torch.randint(0, 64, (12, 1, 1)))
    ]
    module = torch.export.load("in.pt2").module()
    with torch.no_grad():
        expected = torch.cat([module(**step) for step in steps])
    assert_same_bits(results("in.pt2", *save_batches(steps))["0"], expected)
    assert not torch.equal(
        results("in.pt2", "--inputs", "batches/11.safetensors")["0"], expected[11:]
    )


def test_state_carries_over_in_core_aten_too():
    x = torch.ones(1, 2)
    module = net(lambda m, x: m.total.add_(x) * 1, total=nn.Buffer(torch.zeros(1, 2)))
    saved = results(export(module, x, core=True), *save_batches([{"x": x}] * 3))
    assert saved["0"].tolist() == [[1, 1], [2, 2], [3, 3]]


def test_each_batch_is_seeded_with_its_number():
    x = torch.ones(1, 64)
    source = export(nn.Dropout(), x)
    saved = results(source, *save_batches([{"input": x}] * 2))["0"]
    for number in (0, 1):
        torch.manual_seed(number)
        assert torch.equal(saved[number], run(source, x)[0])


def test_a_number_that_export_fixed_cannot_be_another():
    source = export(net(lambda m, x, n: x * n), torch.ones(1), 3)
    torch.save((torch.ones(1), 3.0), "same.pt")
    assert results(source, "--inputs", "same.pt")["0"].item() == 3
    torch.save((torch.ones(1), 5), "other.pt")
    done = pt2opt("run", source, "-o", "out.safetensors", "--inputs", "other.pt", status=3)
    assert "input 'n' is 5, but the program was exported for 3" in done.stderr


def test_generated_inputs_are_announced():
    done = pt2opt("run", plain_pair(SAMPLE), "-o", "results.safetensors")
    assert "warning: using generated inputs" in done.stderr


def test_nothing_is_overwritten_or_half_written():
    source = plain_pair(export(nn.Embedding(4, 2), torch.tensor([1])))
    inputs = save_batches({"input": torch.tensor([index])} for index in (1, 9))
    for output in ("model.safetensors", "batches/0.safetensors"):
        before = Path(output).read_bytes()
        assert "is an input" in pt2opt("run", source, "-o", output, *inputs, status=2).stderr
        assert Path(output).read_bytes() == before
    assert ".safetensors" in pt2opt("run", source, "-o", "out.pt", status=2).stderr
    message = pt2opt("run", source, "-o", "out.safetensors", *inputs, status=3).stderr
    assert "batches/1.safetensors: node 'embedding'" in message
    assert not Path("out.safetensors").exists()
