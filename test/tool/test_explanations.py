"""What a rewrite says of what it did, and of what it left."""

from pathlib import Path

import pytest
import torch
from helpers import export, pt2opt, read_json
from modules import buffer, net, param
from torch import nn, randn


@torch.library.custom_op("explained::blend", mutates_args=())
def blend(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    return x * w


blend.register_fake(lambda x, w: torch.empty_like(x))


def said(source, *flags):
    return pt2opt("rewrite", source, "--dry-run", *flags).stderr


@pytest.mark.parametrize(("core", "counts"), [(False, (2, 1, 1)), (True, (2, 2, 1))])
def test_the_summary_counts_the_parameters_that_are_gone(core, counts):
    adapters = nn.ModuleList(nn.Linear(4, 4, bias=False) for _ in range(3))
    for adapter in adapters:
        nn.init.zeros_(adapter.weight)
    module = net(
        lambda m, x: sum(adapter(x) for adapter in m.adapters) * m.gain.exp(),
        adapters=adapters,
        gain=param(4),
        spare=param(4),
    )
    source = export(module, randn(2, 4), core=core)
    summary = said(source, "--report", "report.json", "--report", "report.html")
    line = "parameters: {} merged, {} renamed, {} dropped;".format(*counts)
    assert line in summary
    assert "--freeze buffers" in summary
    assert line in Path("report.html").read_text()
    expected = dict(zip(("merged", "renamed", "dropped"), counts, strict=True))
    assert read_json("report.json", "report")["parameters"] == expected
    assert "parameters:" not in said(source, "--freeze", "buffers")


def test_equal_reasons_share_a_line():
    layers = nn.Sequential(*(nn.Linear(2, 2) for _ in range(5)))
    lines = said(export(layers, randn(1, 2), core=True), "-v", "--freeze", "buffers").splitlines()
    (line,) = (line for line in lines if "kept" in line)
    assert "'permute', 'permute_1', 'permute_2' and 2 more (not-frozen)" in line


@pytest.mark.parametrize(
    ("forward", "reason", "cause"),
    [
        (lambda m, x: blend(x, m.w.view(4)), "unknown-operator", "explained.blend.default"),
        (lambda m, x: blend(x, (m.w * 2).view(4)), "unknown-operator", "explained.blend.default"),
        (lambda m, x: m.w.view(4).add_(x) * 2, "written", "aten.add_.Tensor"),
        (lambda m, x: torch.rand(2, 2).view(4) * x, "random", "aten.rand.default"),
    ],
)
def test_a_view_is_not_blamed_for_the_operator_beside_it(forward, reason, cause):
    text = said(export(net(forward, w=buffer(2, 2)), randn(4)), "-v")
    (line,) = (line for line in text.splitlines() if "'view'" in line)
    assert f"({reason})" in line
    assert f"because of {cause}" in line


def test_remedies_fit_the_pass():
    source = export(net(lambda m, x: x * m.w + m.w, w=buffer(4)), randn(4))
    text = said(source, "-v", "-p", "duplicate:max-total=1", "--report", "report.json")
    assert "see duplicate:max-total" in text
    assert "--max-growth" not in text
    assert read_json("report.json", "report")["remarks"][0]["remedy"].endswith("max-total")

    def forward(m, x):
        y = m.conv(x)
        return m.norm(y) + y

    module = net(forward, conv=nn.Conv1d(2, 2, 1), norm=nn.BatchNorm1d(2)).eval()
    text = said(export(module, randn(1, 2, 3)), "-v", "-p", "fold-batch-norm")
    assert "(shared-argument)" in text
    assert "to change it" not in text
