import json

import torch
from helpers import SAMPLE, edit, export, graph_of, plain_pair, pt2opt, refusal, rewrite, valid
from modules import buffer, net
from torch import nn, randn
from torch.export import Dim


def verify(a, b, *flags, status=1):
    return valid(
        json.loads(pt2opt("verify", a, b, "--json", *flags, status=status).stdout), "verify"
    )


def pair(build, *args, **options):
    return [export(build(i), *args, to=f"{i}.pt2", **options) for i in (0, 1)]


def test_equal_programs_in_any_form():
    assert verify(SAMPLE, rewrite(plain_pair(SAMPLE), to="out.json"), status=0)["calls"] >= 2


def test_one_changed_weight_element():
    module = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Tanh())
    a = export(module, randn(4), to="a.pt2")
    module[2].weight.data[1, 2] += 1e-4
    b = export(module, randn(4), to="b.pt2")
    result = verify(a, b)
    assert result["first_divergence"]["node"] == "linear_1"
    assert 0 < result["outputs"][0]["max_abs_error"] < 1e-4
    assert "they part at 'linear_1'" in pt2opt("verify", a, b, status=1).stdout
    verify(a, b, "--atol", "1e-3", status=0)


def test_a_changed_counter_step_shows_on_the_second_call():
    def build(i):
        def forward(m, x):
            y = x + getattr(m, f"count{i}")
            getattr(m, f"count{i}").add_(1 + i)
            return y

        return net(forward, **{f"count{i}": nn.Buffer(torch.zeros(()))})

    for core in (False, True):
        assert verify(*pair(build, randn(2), core=core))["failed_on"].startswith("call 2")


def test_a_difference_at_another_size_only():
    programs = pair(
        lambda i: net(lambda m, x: x.sum() * (x.shape[0] if i else 3)),
        randn(3),
        dynamic_shapes=({0: Dim("n", max=9)},),
    )
    assert "generated inputs with s" in verify(*programs)["failed_on"]


def test_mutated_inputs_strides_aliases_and_random_streams():
    def differ(first, second):
        programs = pair(
            lambda i: net((first, second)[i], w=nn.Buffer(torch.ones(2, 2))), randn(2, 2)
        )
        return next(o for o in verify(*programs)["outputs"] if not o["equal"])

    assert (
        differ(lambda m, x: x.add_(1) * 0 + 0.0, lambda m, x: x.add_(2) * 0 + 0.0)["name"]
        == "input x"
    )
    assert (
        "strides"
        in differ(lambda m, x: x.t().clone(), lambda m, x: x.t().contiguous())["difference"]
    )
    assert differ(lambda m, x: m.w.clone(), lambda m, x: m.w[:])["name"] == "buffer w"
    assert (
        differ(lambda m, x: torch.rand(2), lambda m, x: (torch.rand(1), torch.rand(2))[1])["name"]
        == "output 0"
    )


def test_could_not_run_is_never_equal():
    source = export(net(lambda m, x: torch.vmap(torch.sum)(x)), randn(2, 2))
    assert "cannot run node" in pt2opt("verify", source, source, status=3).stderr
    assert "cannot run node" in refusal(source, "--check")


def test_generated_inputs_that_the_first_program_rejects_are_skipped():
    def forward(m, x):
        torch._assert_async((x > 5).all())
        return x * 2

    source = export(net(forward), torch.full((4,), 6.0))
    assert len(verify(source, source, status=0)["skipped"]) == 1
    assert "--inputs" in pt2opt("verify", plain_pair(source), source, status=3).stderr


def test_check_writes_nothing_on_a_mismatch():
    """Recorded sizes that are wrong mislead compute-aot about a template."""

    def lie(document):
        for name in ("cos", "ones_like"):
            graph_of(document)["tensor_values"][name]["sizes"] = [{"as_int": 3}, {"as_int": 2}]

    source = edit(export(net(lambda m, x: torch.ones_like(x.cos()), w=buffer(1)), randn(2, 2)), lie)
    assert "nothing was written" in refusal(source, "--check", "--report", "report.json", status=1)


def test_check_states_its_tolerance():
    source = export(nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2)).eval(), randn(1, 2, 3))
    assert "bit for bit" in pt2opt("rewrite", source, "--dry-run", "--check").stderr
    assert (
        "rtol 0.0001"
        in pt2opt("rewrite", source, "--dry-run", "--check", "-p", "fold-batch-norm").stderr
    )
