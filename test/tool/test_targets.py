"""`inspect --for`, `rewrite --for` and `legalize`, as far as no ExecuTorch is needed."""

import re
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    ROOT,
    assert_close,
    assert_fit_for_pytorch,
    bench,
    export,
    inspect,
    operators,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
)
from late_faults import ATTENTION, LATE_FAULTS, REPLACED, assess, cured, saved_attention, with_ties
from modules import buffer, net, param
from torch import nn, randn
from torch.export import Dim


@torch.library.custom_op("targets::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return x * x


square.register_fake(torch.empty_like)


def small_cnn():
    layers = (nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 8, 3))
    return export(nn.Sequential(*layers).eval(), randn(1, 3, 16, 16))


def kinds_in(assessment):
    return [finding["kind"] for finding in assessment["findings"]]


@pytest.mark.parametrize("build", LATE_FAULTS)
def test_a_late_fault_is_found_at_its_line_and_cured_by_its_remedy(build):
    late = build()
    assessment = assess(late.save(), status=int(late.severity != "slow"))
    finding = assessment["findings"][0]
    assert (finding["kind"], finding["severity"]) == (late.kind, late.severity)
    assert assessment["verdict"] == late.severity
    assert late.source in finding["source"]
    assert bool(finding["remedy"]) == late.is_curable
    if late.is_curable:
        result = cured(finding["remedy"])
        assert assess(result)["verdict"] == "fine"
        torch.testing.assert_close(run(result, late.input()), late.expected(), rtol=1e-4, atol=1e-4)
        assert_fit_for_pytorch(result)


@pytest.mark.parametrize("target", ["aten", "x86", "portable", "xnnpack"])
def test_a_plain_network_is_fine(target):
    assessment = assess(small_cnn(), target)
    assert (assessment["verdict"], assessment["findings"]) == ("fine", [])
    assert assessment["delegated_flops"] == {"portable": 0, "xnnpack": 1}.get(target)
    assert assessment["pieces"] == (target == "xnnpack")
    assert str(assessment["facts_from"]).startswith("ExecuTorch 1.") != (target in ("aten", "x86"))


@pytest.mark.parametrize("target", ["aten", "portable", "xnnpack"])
def test_an_operator_that_was_not_measured_is_not_called_fine(target):
    assessment = assess(export(net(lambda m, x: square(x).cos()), randn(4)), target)
    assert assessment["verdict"] == "cannot tell"
    assert [gap["calls"] for gap in assessment["unjudged"]] == [["square"]]


@pytest.mark.parametrize(("batch", "verdict"), [(2, "fine"), (3, "cannot tell")])
def test_an_example_whose_sizes_coincide_is_not_called_fine(batch, verdict):
    module = net(lambda m, x: m.layer(x)[0], layer=nn.RNN(8, 4, batch_first=True)).eval()
    source = export(module, randn(batch, 3, 8), dynamic_shapes=({0: Dim.AUTO(max=8)},))
    assert assess(source)["verdict"] == verdict


def test_a_call_that_no_result_needs_is_no_fault():
    assert assess(export(net(lambda m, x: [x.sort(), x.cos()][1]), randn(4)))["verdict"] == "fine"


def test_a_fault_in_a_branch_is_found():
    def forward(m, x):
        return torch.cond(x.sum() > 0, lambda t: t.sort().values, lambda t: t.cos(), (x,))

    source = export(net(forward), randn(4))
    assert kinds_in(assess(source, status=1)) == ["no-kernel"]
    assert_close(source, rewrite(source, "--for", "xnnpack", "--check"), torch.rand(4))


def test_what_is_outside_the_delegate_is_weighed_in_work():
    def forward(m, x, weight):
        return m.last(F.conv2d(m.first(x), weight).cumsum(-1))

    module = net(forward, first=nn.Conv2d(8, 8, 1), last=nn.Conv2d(16, 4, 1))
    assessment = assess(export(module, randn(1, 8, 16, 16), randn(16, 8, 1, 1)))
    assert (assessment["delegated_flops"], assessment["pieces"]) == (0.5, 2)
    assert kinds_in(assessment) == ["not-delegated"]
    first, second = assessment["outside"]
    assert (first["op"], first["flops"]) == ("aten.conv2d.default", 2 * 16 * 8 * 256)
    assert "computed weight" in first["reason"]
    assert second["op"] == "aten.cumsum.default"
    assert first["share_of_work"] > second["share_of_work"] > 0


def test_the_graph_and_the_report_colour_the_calls():
    def forward(m, x):
        return m.fc(x).cumsum(-1).mode().values

    source = export(net(forward, fc=nn.Linear(8, 8)), randn(2, 8))
    flags = ("--for", "xnnpack", "--dot", "--report", "report.html")
    lines = pt2opt("inspect", source, *flags, status=1).stdout.splitlines()
    colours = {
        re.search(r"fillcolor=(\w+)", next(line for line in lines if f"aten.{op}" in line))[1]
        for op in ("linear", "cumsum", "mode")
    }
    assert len(colours) == 3
    page = Path("report.html").read_text()
    assert "ExecuTorch has no aten.mode" in page and "XNNPACK does not take this operator" in page


def test_a_fault_without_a_cure_has_no_remedy_and_nothing_is_written():
    source = export(net(lambda m, x: x.mode().values), randn(2, 8))
    assert assess(source, status=1)["findings"][0]["remedy"] is None
    assert "no aten.mode" in refusal(source, "--for", "xnnpack", status=1)


def test_a_fault_that_takes_an_edit_is_not_cured_unasked():
    source = export(nn.Dropout(), randn(4))
    assert "-p eval" in refusal(source, "--for", "portable", status=1)


def test_one_command_has_all_remedies():
    def forward(m, x, y):
        return F.dropout(m.fc(x.neg_()), 0.5, m.training).sort().values + y.mul_(2)

    module, x, y = net(forward, fc=nn.Linear(8, 8).double()), randn(2, 8).double(), randn(8)
    source = export(module, x.clone(), y.clone(), dynamic_shapes=({0: Dim("batch")}, None))
    result = cured(assess(source, status=1)["remedy"])
    assert assess(result)["verdict"] == "fine"
    expected = module.eval()(x.clone(), y.clone())
    torch.testing.assert_close(run(result, x, y), expected, rtol=1e-4, atol=1e-5)


def test_a_size_that_follows_from_another_inputs_is_cured():
    batch = Dim("batch", max=8)
    module = net(lambda m, x, y: x.sum() + y)
    source = export(module, randn(3), randn(4), dynamic_shapes=({0: batch}, {0: batch + 1}))
    result = cured(assess(source, status=1)["findings"][0]["remedy"])
    assert assess(result)["verdict"] == "fine"
    assert_fit_for_pytorch(result)
    with pytest.raises((AssertionError, RuntimeError)):
        run(result, randn(3), randn(3))


def test_a_remedy_can_be_pasted_whatever_the_file_is_called():
    source = export(nn.Dropout(), randn(4)).rename("it's $(a) model.pt2")
    result = cured(assess(source, status=1)["findings"][0]["remedy"])
    assert inspect(result)["training_nodes"] == []


@pytest.mark.parametrize("command", ["inspect", "bench", "rewrite"])
def test_an_unknown_target_is_wrong_usage(command):
    message = pt2opt(command, "in.pt2", "--for", "coreml", status=2).stderr
    assert "aten, x86, portable, xnnpack, tosa" in message


def test_inspect_shows_training_mode_and_strides():
    x = randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    source = export(nn.Sequential(nn.Dropout(), nn.BatchNorm2d(3)), x)
    summary = inspect(source)
    assert summary["training_nodes"] == ["dropout", "batch_norm"]
    assert summary["inputs"][0]["strides"] == [48, 1, 12, 3]
    text = pt2opt("inspect", source).stdout
    assert "training mode" in text and "[48, 1, 12, 3]" in text
    assert "training mode" not in pt2opt("inspect", small_cnn()).stdout


def test_a_named_pipeline_leaves_out_what_would_hurt_the_target():
    source = small_cnn()
    assert "channels_last" in pt2opt("inspect", rewrite(source, "-p", "fast"), "--graph").stdout
    result = rewrite(source, "-p", "fast", "--for", "xnnpack", "--check", "--report", "report.json")
    assert operators(result) == {"conv2d", "relu"}
    report = read_json("report.json", "report")
    assert report["passes"][-1]["name"] == "legalize"
    assert report["targets"][0]["verdict"] == "fine"


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_spelt_out_for_executorch(name):
    source, inputs = saved_attention(name)
    result = rewrite(source, "-p", "fast", "--for", "xnnpack", "--check")
    assert "scaled_dot_product_attention" not in operators(result)
    assert assess(result)["verdict"] == "fine"
    for x in inputs:
        torch.testing.assert_close(run(result, x), run(source, x), rtol=1e-4, atol=1e-5)


def test_the_target_is_the_default_of_each_pass():
    source = export(nn.Linear(32, 32), randn(2, 32))
    named = rewrite(source, "-p", "quantize:for=xnnpack", to="named.pt2")
    assert operators(rewrite(source, "-p", "quantize", "--for", "xnnpack")) == operators(named)
    assert kinds_in(assess(named, "aten")) == ["simulated-integers"]
    assert bench(named)["simulates"]
    assert not bench(source)["simulates"] and bench(source, "--for", "xnnpack")["simulates"]


def test_integers_for_x86_are_slow_elsewhere():
    result = rewrite(export(nn.Linear(64, 64), randn(32, 64)), "-p", "quantize", "--for", "x86")
    assert assess(result, "x86")["verdict"] == "fine"
    assert kinds_in(assess(result, "aten")) == ["instructions"]


@pytest.mark.parametrize("name", REPLACED)
def test_a_replaced_call_gives_the_same_at_any_size(name):
    module = net(lambda m, x: REPLACED[name](x))
    shapes = ({0: Dim("batch", max=256)},) if name != "median of all" else None
    source = export(module, with_ties(3, 6), dynamic_shapes=shapes)
    result = cured(assess(source, "portable", status=1)["findings"][0]["remedy"])
    assert assess(result, "portable")["verdict"] == "fine"
    for batch in (3, 1, 200) if shapes else (3,):
        x = with_ties(batch, 6)
        torch.testing.assert_close(run(result, x), run(source, x))


@pytest.mark.parametrize("length", [17, 1000])
def test_a_long_sort_may_only_order_equal_elements_differently(length):
    source = export(net(lambda m, x: [*x.sort(descending=True)]), randn(2, length))
    result = cured(assess(source, status=1)["findings"][0]["remedy"])
    x = with_ties(2, length)
    values, indices = run(result, x)
    assert torch.equal(values, run(source, x)[0]) and torch.equal(values, x.gather(1, indices))
    assert torch.equal(indices.sort().values, torch.arange(length).expand(2, -1))


@pytest.mark.parametrize("target", ["aten", "portable", "xnnpack"])
def test_legalize_leaves_alone_what_runs(target):
    pt2opt("rewrite", small_cnn(), "--dry-run", "-p", f"legalize:for={target}", "--exit-code")


def test_legalize_needs_a_target():
    assert "needs a target" in refusal(small_cnn(), "-p", "legalize", status=2)


def test_a_weight_that_the_program_writes_is_not_stored_as_computed():
    def forward(m, x):
        return F.linear(x, m.weight * m.steps.add_(1))

    module = net(forward, weight=param(4, 4), steps=nn.Buffer(torch.zeros(())))
    source = export(module, randn(2, 4))
    assert "computed-weight" not in kinds_in(assess(source))
    assert_close(source, rewrite(source, "-p", "none", "--for", "xnnpack"), randn(2, 4))


def test_state_that_does_not_start_at_zero_is_wrong():
    source = export(net(lambda m, x: x + m.total.add_(x), total=buffer(4)), randn(4))
    assert kinds_in(assess(source, "portable", status=1)) == ["initial-state"]


def test_the_manual_lists_each_kind_of_finding():
    code = "".join(path.read_text() for path in (ROOT / "lib/assess").glob("*.cpp"))
    kinds = re.findall(r'kind = "([a-z0-9-]+)"|\{"([a-z0-9-]+)",\s+(?:Severity|fails)', code)
    section = (
        (ROOT / "docs/reference/targets.md").read_text().split("## Findings")[1].split("\n## ")[0]
    )
    listed = re.findall(r"^\| `([a-z0-9-]+)`", section, re.MULTILINE)
    assert {"".join(kind) for kind in kinds} == set(listed)
