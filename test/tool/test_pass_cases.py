"""PyTorch referees the cases of test/passes, which otherwise only have to agree with their text."""

import re
from itertools import filterfalse

import pytest
import torch
import torch.testing._internal.two_tensor  # a subclass that some cases hold
from helpers import ROOT, assert_same, assert_types_are_true, inspect, rewrite, run
from lossy import cosine_of

FOLDER = ROOT / "test/passes"
CASES = [p for p in sorted(FOLDER.rglob("*.ir")) if "# PyTorch cannot run it" not in p.read_text()]


@torch.library.custom_op("cases::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x * x * x


cube.register_fake(torch.empty_like)


def example_for(path):
    program = torch.export.load(path)
    names = {entry["name"] for entry in inspect(path)["inputs"]}
    blanks = [n.meta["val"] for n in program.graph.find_nodes(op="placeholder") if n.name in names]
    args = []
    for blank in blanks:
        shape, strides = ([int(n) for n in numbers] for numbers in (blank.shape, blank.stride()))
        values = torch.randn(shape) if blank.dtype != torch.bool else torch.arange(shape[0]) > 0
        args.append(torch.empty_strided(shape, strides, dtype=blank.dtype).copy_(values))
    return args


def flags_of(case):
    flags = re.search(r"^# rewrite: (.*)", case.read_text(), re.MULTILINE)[1]
    return re.sub("apply-rules:file=|:inputs=", rf"\g<0>{case.parent}/", flags).split()


def changes_the_interface(case):
    return case.parent.name in ("specialize", "extract", "set-weights", "eval")


@pytest.mark.parametrize(
    "case", [*filter(changes_the_interface, CASES)], ids=lambda path: path.stem
)
def test_an_edit_passes_its_check_and_runs_in_pytorch(case, tmp_path, monkeypatch):
    monkeypatch.chdir(case.parent)
    result = rewrite(case, *flags_of(case), "--check", to=tmp_path / "out.pt2")
    assert_types_are_true(result, *example_for(result))


@pytest.mark.parametrize(
    "case",
    [*filterfalse(changes_the_interface, CASES)],
    ids=lambda path: str(path.relative_to(FOLDER)),
)
def test_pytorch_cannot_tell_the_result_from_the_case(case):
    before, after = rewrite(case, "-p", "none", to="before.pt2"), rewrite(case, *flags_of(case))
    args = example_for(before)
    if "# Results may round differently" in case.read_text():
        torch.testing.assert_close(run(after, *args), run(before, *args), check_stride=True)
    elif "# Results lose precision" in case.read_text():
        assert cosine_of(before, after, *args) > 0.9999
    else:
        assert_same(before, after, *args)
