"""The `trace` command, and whom it blames for a NaN."""

import json
from pathlib import Path

import cases_models
import pytest
import torch
import torch.nn.functional as F
from helpers import export, pt2opt, read_json, run, valid
from modules import buffer, net
from safetensors.torch import load_file
from torch import nn, randn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan

FORMS = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def findings(source, *flags, status=1):
    done = pt2opt("trace", source, "--fail-on-nan", "--json", *flags, status=status)
    return valid(json.loads(done.stdout), "findings")


def blamed(source, *flags):
    """The operator and the cause of each culprit that reaches a result."""
    culprits = findings(source, *flags)["culprits"]
    return [
        (c["op"].removeprefix("aten.").split(".")[0], c["cause"]) for c in culprits if c["results"]
    ]


@pytest.mark.sweep
@FORMS
@pytest.mark.parametrize("model", ["llama", "t5"])
def test_a_planted_overflow_is_named_first(model, core):
    case = getattr(cases_models, model)()
    module = case.module.half()
    path = {
        "llama": "model.model.layers.1.mlp.down_proj",
        "t5": "model.decoder.block.0.layer.2.DenseReluDense.wi",
    }[model]
    assert not findings(export(module, *case.args, core=core), status=0)["nan_or_inf_in_results"]
    with torch.no_grad():
        weight = module.get_submodule(path).weight
        weight.copy_(weight.sign() * 6e4)
        if model == "llama":
            module.get_submodule(path.replace("down", "up")).weight.mul_(100)
    source = export(module, *case.args, core=core)
    assert run(source, *case.args).isnan().any()
    done = pt2opt("trace", source, "--fail-on-nan", status=1)
    for line in (done.stdout.splitlines()[2], " ".join(done.stderr.splitlines())):
        assert f"(aten.{'mm' if core else 'linear'}.default) in {path}: overflows float16" in line
        assert f"at modeling_{model}.py:" in line
    pt2opt("trace", source)


def test_what_t5_masks_away_is_only_counted():
    case = cases_models.t5()
    source = export(case.module, *case.args)
    text = pt2opt("trace", source, "--fail-on-nan").stdout
    assert "aten.log" not in text
    assert "aten.log" in pt2opt("trace", source, "-v").stdout
    lines = [line.partition(", at ")[2] for line in text.splitlines() if ", at " in line]
    assert len(lines) == len(set(lines)) > 2


def written_through_a_view(x):
    y = x.clone()
    y[:2].mul_(1e38).mul_(1e38)
    return y


def in_place_over_a_mask(x):
    y = x.masked_fill(x < 0, -torch.inf)
    return y.mul_(3e38).softmax(0)


# Each is called on [-2, 0, 1, 100].
STORIES = {
    "a dropped NaN beside a real one": (
        lambda x: torch.where(x > 0, x.sqrt(), x.asin()),
        [("asin", "undefined")],
    ),
    "a dropped pole, then an overflow": (
        lambda x: torch.where(x > 0, x.abs().log(), x).mul(30).exp(),
        [("exp", "overflow")],
    ),
    "an overflow that meets a mask": (
        lambda x: (x.abs().log() + x.exp()).softmax(0),
        [("exp", "overflow")],
    ),
    "an overflow in the call that reads the mask": (
        lambda x: x.abs().log().mul(30).exp(),
        [("exp", "overflow")],
    ),
    "the same in place": (in_place_over_a_mask, [("mul", "overflow")]),
    "a row that is all masked": (
        lambda x: x.masked_fill(x < 200, -torch.inf).softmax(0),
        [("softmax", "undefined")],
    ),
    "a write through a view": (written_through_a_view, [("mul", "overflow")]),
    "a slice that leaves it behind": (
        lambda x: torch.cat([x.sqrt(), x])[4:].asin(),
        [("asin", "undefined")],
    ),
    "a cast": (lambda x: (x * 1e3).half().float(), [("to", "overflow")]),
    "through a number": (lambda x: x * x.sqrt().sum().item(), [("sqrt", "undefined")]),
    "through attention": (
        lambda x: F.scaled_dot_product_attention(*[x.exp().view(1, 1, 2, 2)] * 3),
        [("exp", "overflow")],
    ),
    "out of a branch": (
        lambda x: torch.cond(x.sum() > 0, torch.sqrt, torch.sin, (x,)) + 1,
        [("sqrt", "undefined")],
    ),
    "out of a loop": (
        lambda x: scan(lambda total, row: (total + row, row.sqrt()), x[0] * 0, x)[1] + 1,
        [("sqrt", "undefined")],
    ),
    "out of a loop that drops another": (
        lambda x: map_rows(lambda row: row.sqrt() + (row - 200).log().nan_to_num(), x),
        [("sqrt", "undefined")],
    ),
    "a quotient": (lambda x: x.half() / torch.tensor(1e-3).half(), [("div", "overflow")]),
    "a division by zero": (lambda x: 1 + torch.ones(4) / x, [("div", "undefined")]),
    "a float without infinity": (
        lambda x: (x * 10).to(torch.float8_e4m3fnuz).float(),
        [("to", "overflow")],
    ),
    "two results": (lambda x: (x.exp(), x, x.sqrt()), [("exp", "overflow"), ("sqrt", "undefined")]),
}


@FORMS
@pytest.mark.parametrize("name", STORIES)
def test_the_blame_falls_on_the_call_that_it_came_from(name, core):
    function, expected = STORIES[name]
    source = export(net(lambda m, x: function(x)), torch.tensor([-2.0, 0, 1, 100]), core=core)
    plain = [(op.strip("_").removesuffix("_copy"), cause) for op, cause in blamed(source)]
    assert plain == expected


def test_a_call_is_blamed_for_what_it_writes_without_returning_it():
    def forward(m, x):
        y = x + 1
        torch._foreach_sqrt_([y])
        m.norm(x.view(2, 1) * 1e25)
        return y * 2, m.norm.running_var * 1

    source = export(net(forward, norm=nn.BatchNorm1d(1)), torch.tensor([-2.0, 3.0]))
    assert blamed(source) == [("_foreach_sqrt_", "undefined"), ("batch_norm", "overflow")]


def test_inputs_and_weights_are_blamed_for_what_they_hold():
    layer = nn.Linear(2, 2)
    source = export(layer, torch.tensor([1.0, torch.nan]))
    assert blamed(source) == [("input", "given")]
    layer.weight.data[0, 0] = -torch.inf
    (culprit,) = findings(export(layer, torch.ones(2)))["culprits"]
    assert (culprit["node"], culprit["op"], culprit["results"]) == ("weight", "parameter", ["0"])


@FORMS
def test_the_blame_stays_with_state(core):
    def forward(m, x):
        y = m.total * 2
        m.total.add_(x.sqrt())
        return y

    source = export(net(forward, total=buffer(1)), torch.ones(1), core=core)
    Path("batches").mkdir()
    for number, x in enumerate((1.0, -1.0, 1.0)):
        torch.save(torch.tensor([x]), f"batches/{number}.pt")
    (culprit,) = findings(source, "--inputs", "batches")["culprits"]
    assert (culprit["node"], culprit["batch"]) == ("sqrt", "batches/2.pt")


def test_an_overflow_that_vanishes_is_shown_and_does_not_fail():
    source = export(net(lambda m, x: x * x.pow(2).mean().rsqrt()), torch.full((2,), 300.0).half())
    assert (
        "pow_1 (aten.pow.Tensor_Scalar): overflows"
        in pt2opt("trace", source, "--fail-on-nan").stdout
    )


def test_trials_leave_no_trace_in_the_values():
    def forward(m, x):
        y = x.abs().log()
        return F.dropout(y.mul_(2).add_(x.exp())), torch.rand(4)

    x = torch.tensor([-2.0, 0, 1, 100])
    source = export(net(forward), x)
    pt2opt("trace", source, "--out", "values.safetensors")
    values = load_file("values.safetensors")
    torch.manual_seed(0)
    expected = run(source, x)
    torch.testing.assert_close((values["dropout"], values["rand"]), expected, equal_nan=True)


def test_the_options_of_the_pass_are_flags():
    source = export(net(lambda m, x: (x.sqrt() + 1, x * 9)), torch.tensor([-1.0, 4.0]))
    flags = ["--only", "mul", "--only", "add", "--exclude", "add", "--threshold", 30]
    found = findings(source, *flags, "--stats", "a,b:c.json", "--report", "found.json")
    assert [culprit["node"] for culprit in found["culprits"]] == ["sqrt"]
    assert [value["abs_max"] for value in found["large"]] == [36]
    assert list(read_json("a,b:c.json", "trace")["nodes"]) == ["mul"]
    assert read_json("found.json", "findings") == found
    assert "not a number" in pt2opt("trace", source, "--threshold", "high", status=2).stderr
    assert "is an input" in pt2opt("trace", source, "--out", source, status=2).stderr


def test_the_gate_does_not_pass_what_it_cannot_run():
    source = export(net(lambda m, x: torch.vmap(torch.sum)(x)), randn(2, 2))
    pt2opt("trace", source)
    assert (
        "not every call could be run" in pt2opt("trace", source, "--fail-on-nan", status=3).stderr
    )
