"""Files from another series of PyTorch than the LibTorch in use."""

import pytest
import torch
from helpers import SAMPLE, edit, graph_of, pt2opt, refusal, rewrite, verify

OURS = f"LibTorch {torch.__version__}"


def written_by(version, change=lambda call: None):
    def relabel(document):
        document["torch_version"] = version
        change(graph_of(document)["nodes"][-1])

    return edit(SAMPLE, relabel)


def test_the_gap_is_named_once_and_the_verdict_names_libtorch():
    source = written_by("2.99.0+cu130")
    for command in (("rewrite", source, "--dry-run", "--check"), ("verify", source, source)):
        done = pt2opt(*command)
        assert done.stderr.count(f"from PyTorch 2.99.0+cu130, and this is {OURS}") == 1
        assert f"of the program, on {OURS}" in done.stdout + done.stderr
    assert verify(source, source, status=0)["libtorch_version"] == torch.__version__
    assert "LibTorch" not in pt2opt("rewrite", source, "--dry-run", "-p", "none").stderr


@pytest.mark.parametrize("version", ["2.14.0", "2.14.7+cpu", "<=2.4"])
def test_the_same_series_or_an_unknown_one_gets_no_notice(version):
    assert "LibTorch" not in pt2opt("rewrite", written_by(version), "--dry-run", "--check").stderr


def test_a_missing_operator_or_argument_is_put_down_to_the_gap():
    source = written_by("2.99.0", lambda call: call.update(target="torch.ops.aten.novel.default"))
    assert "lacks aten.novel.default" in pt2opt("rewrite", source, "--dry-run").stderr
    gap = f"the file is from PyTorch 2.99.0, and this is {OURS}"
    assert f"aten.novel.default is missing: {gap}" in refusal(source, "--check")
    rewrite(source, "--check", "--stub-op", "aten.novel")

    source = written_by("2.99.0", lambda call: call["inputs"][0].update(name="novel"))
    assert f"does not take: {gap}" in refusal(source, "--check")
