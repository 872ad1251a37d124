"""What `bench` runs and reports. How it judges times is tested on made-up ones, in test/unit."""

from pathlib import Path

import pytest
import torch
from helpers import SAMPLE, bench, export, inspect, llama_with_a_static_cache, pt2opt, rewrite
from modules import net
from torch import nn, randn
from torch.export import Dim


def test_each_call_is_timed_by_operator_and_by_module():
    source = export(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), randn(1, 4), core=True)
    found = bench(source, "--threads", 1)
    (timing,) = found["programs"]
    assert (found["speedup"], found["threads"], timing["runs"]) == (None, 1, 5)
    calls = {op: part["calls"] for op, part in timing["operators"].items()}
    assert calls == inspect(source)["operators"]
    assert {path: part["calls"] for path, part in timing["modules"].items()} == {"0": 2, "1": 1}


def test_only_the_branch_that_is_taken_is_timed():
    module = net(lambda m, x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)))
    source = export(module, torch.ones(2))
    torch.save(-torch.ones(2), "x.pt")
    operators = bench(source, "--inputs", "x.pt")["programs"][0]["operators"]
    assert ("aten.cos.default" in operators, "aten.sin.default" in operators) == (True, False)


def test_the_speedup_is_of_the_second_over_the_first():
    found = bench(SAMPLE, rewrite(SAMPLE))
    first, second = (timing["median_ms"] for timing in found["programs"])
    assert found["speedup"] == pytest.approx(first / second)
    assert "give or take" in pt2opt("bench", SAMPLE, SAMPLE, "--seconds", 0).stdout


def test_a_cache_does_not_fill_up():
    torch.export.save(llama_with_a_static_cache(layers=1), "in.pt2")
    assert "40 runs" in pt2opt("bench", "in.pt2", "--runs", 40).stdout


@pytest.mark.parametrize("core", [False, True])
def test_each_run_starts_from_the_saved_state_and_inputs(core):
    def forward(m, index):
        return m.table[m.count.add_(1)] + m.table[index.add_(1)]

    module = net(forward, table=nn.Buffer(randn(3)), count=nn.Buffer(torch.tensor([0])))
    assert bench(export(module, torch.tensor([0]), core=core))["programs"][0]["runs"] == 5


def test_both_get_the_same_inputs_where_they_can():
    module = net(lambda m, x: x.sin())
    dynamic = export(module, randn(4, 8), dynamic_shapes=({0: Dim("n")},))
    fixed = export(module, randn(1, 8), to="fixed.pt2")
    half = export(module, randn(4, 8).half(), to="half.pt2")
    for other, held in ((fixed, [32, 32]), (half, [128, 64])):
        assert [p["peak_activation_bytes"] for p in bench(dynamic, other)["programs"]] == held
    assert "different inputs" in pt2opt("bench", fixed, half, "--runs", 5).stderr


def test_refusals():
    source = export(nn.Embedding(4, 2), torch.tensor([1]))
    torch.save(torch.tensor([9]), "x.pt")
    message = pt2opt("bench", source, "--inputs", "x.pt", "--report", "r.html", status=3).stderr
    assert "in.pt2: x.pt: node 'embedding'" in message
    assert not Path("r.html").exists()
    for flags in (
        ["--runs", 1],
        ["--seconds", "nan"],
        [source, source],
        [""],
        ["--report", "r.txt"],
    ):
        pt2opt("bench", source, *flags, status=2)
