from pathlib import Path

import pytest
import torch
from helpers import SAMPLE, export, inspect, plain_pair, pt2opt, read_json, refusal, rewrite
from modules import buffer, net
from safetensors.torch import load_file, save_file
from torch import nn, randn
from torch._higher_order_ops import scan
from torch.export import Dim


def trace(source, options=""):
    done = pt2opt(
        "rewrite",
        source,
        "--dry-run",
        "-p",
        "trace:out=values.safetensors:stats=stats.json" + options,
    )
    return load_file("values.safetensors"), read_json("stats.json", "trace")["nodes"], done.stdout


def test_every_kind_of_value_is_recorded_as_it_was_produced():
    def forward(m, x):
        y = x * 2
        y.add_(100)
        return y, x.sum(), *x.max(1), x > 0, torch.complex(x, x).conj(), x.log() * 1e3, x[:0] + 1

    x = torch.tensor([[3.0, -1.0], [0.0, 4.0]])
    values, stats, text = trace(export(net(forward), x))
    assert torch.equal(values["mul"], x * 2)
    assert values["sum_1"].tolist() == [6]
    assert values["getitem_1"].tolist() == [0, 1]
    assert torch.equal(values["_conj"], torch.complex(x, -x))
    expected = {
        "dtype": "float32",
        "shape": [2, 2],
        "min": -2,
        "max": 8,
        "mean": 3,
        "abs_max": 8,
        "nan_count": 0,
    }
    assert expected.items() <= stats["mul"].items()
    assert stats["gt"]["mean"] == 0.5
    assert stats["complex_1"]["max"] == pytest.approx(32**0.5)
    assert (stats["log"]["nan_count"], stats["log"]["inf_count"], stats["add"]["min"]) == (
        1,
        1,
        None,
    )
    first, _, large = text.partition("above 512")
    assert "log (" in first
    assert "mul_1" not in first
    assert "mul_1 (" in large


def test_batches_are_joined_or_kept_apart():
    module = net(
        lambda m, x: (x * m.count.add_(1), x.sum(), x.t()), count=nn.Buffer(torch.zeros(()))
    )
    source = export(module, randn(3, 2), dynamic_shapes=({0: Dim("n", max=9)},))
    batches = [randn(2, 2), randn(3, 2), randn(1, 2)]
    Path("data").mkdir()
    save_file({"x": batches[0]}, "data/2.safetensors")
    torch.save((batches[1],), "data/10.pt")
    torch.save({"x": batches[2]}, "last.pt")
    before = source.read_bytes()
    values, stats, _ = trace(source, ":inputs=data:inputs=last.pt:exclude=add_")
    assert torch.equal(values["mul"], torch.cat([x * (i + 1) for i, x in enumerate(batches)]))
    assert torch.equal(values["sum_1"], torch.stack([x.sum() for x in batches]))
    assert torch.equal(values["t/1"], batches[1].t())
    assert stats["t"]["mean"] == pytest.approx(torch.cat(batches).mean().item(), abs=1e-6)
    assert "add_" not in stats
    assert set(trace(source, ":only=aten.sum")[1]) == {"sum_1"}
    assert source.read_bytes() == before


@pytest.mark.parametrize(
    ("tensors", "words"),
    [
        ({"y": randn(3, 2)}, "no input 'y'"),
        ({"x": randn(3, 2).double()}, "is float64[3, 2]"),
        ({"x": randn(3, 5)}, "is float32[3, 5]"),
        ({"x": randn(10, 2)}, "outside its range"),
    ],
)
def test_wrong_inputs_show_what_is_expected(tensors, words):
    source = export(net(lambda m, x: x * 2), randn(3, 2), dynamic_shapes=({0: Dim("n", max=9)},))
    save_file(tensors, "x.safetensors")
    message = refusal(source, "-p", "trace:inputs=x.safetensors")
    assert words in message
    assert "expected x: float32[s" in message


def test_a_pickle_of_inputs_is_never_executed():
    class Payload:
        def __reduce__(self):
            return Path.touch, (Path("executed"),)

    torch.save(Payload(), "x.pt")
    assert "only tensors and numbers" in refusal(SAMPLE, "-p", "trace:inputs=x.pt")


def test_a_failure_names_the_node_its_shapes_and_its_source_line():
    source = export(nn.Embedding(4, 2), torch.tensor([1]))
    torch.save(torch.tensor([9]), "x.pt")
    message = refusal(source, "-p", "trace:inputs=x.pt")
    assert "node 'embedding', aten.embedding.default(float32[4, 2], int64[1])" in message
    assert "at sparse.py:" in message


def test_generated_inputs_are_seeded_and_their_integers_are_0_or_1():
    source = plain_pair(
        export(net(lambda m, x, ids: (x + 0, ids + 0)), randn(64), torch.arange(64))
    )
    values = {name: value.clone() for name, value in trace(source)[0].items()}
    assert set(values["add_1"].tolist()) == {0, 1}
    assert torch.equal(trace(source)[0]["add"], values["add"])


def test_what_cannot_be_computed_is_listed():
    module = net(lambda m, x: (x.cos(), torch.vmap(torch.sum)(m.w).sin()), w=buffer(2, 2))
    source = export(module, randn(2))
    assert "not traced" in pt2opt("rewrite", source, "-o", "out.pt2", "-p", "trace").stderr
    assert Path("out.pt2").read_bytes() == rewrite(source, "-p", "none", to="same.pt2").read_bytes()
    assert "sin" in refusal(source, "-p", "trace:stats=stats.json")
    assert set(trace(source, ":only=cos")[1]) == {"cos"}


def test_symbolic_arithmetic_and_scan_are_pythons():
    def forward(m, x):
        n = x.shape[0]
        numbers = (
            (2 - n) // 4,
            (2 - n) % 4,
            n / 2,
            torch.sym_max(n, 9),
            n**2,
            -n,
            torch.sym_int(n * 0.7),
        )
        return *(x * number for number in numbers), *scan(
            lambda total, row: (total + row, total * row), x[0] * 0, x
        )

    module, x = net(forward), randn(7)
    source = export(module, randn(12), dynamic_shapes=({0: Dim.AUTO},))
    torch.save(x, "x.pt")
    values = trace(source, ":inputs=x.pt")[0]
    for output, expected in zip(inspect(source)["outputs"], module(x), strict=True):
        assert torch.equal(values[output["name"]].view(expected.shape), expected), output
