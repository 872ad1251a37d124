"""The text form from outside: what people type and edit has to be a program for PyTorch."""

import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from helpers import (
    FIXTURES,
    ROOT,
    SAMPLE,
    assert_same,
    entries,
    export,
    inspect,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import net, param
from torch import nn, randn

EXAMPLE = re.search(
    r"```text\n(# A comment.*?)```", (ROOT / "docs/reference/text.md").read_text(), re.DOTALL
)[1]


def convert(source, to="out.pt2"):
    return rewrite(source, "-p", "none", to=to)


def typed(text, name="typed.ir"):
    Path(name).write_text(text)
    return Path(name)


def edited(path, old, new):
    text, count = re.subn(old, new, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)
    return path


def assert_pytorch_takes(text, function, *examples):
    program = torch.export.load(convert(text))
    for module in (
        program.module(),
        program.run_decompositions().module(),
        torch.export.unflatten(program),
    ):
        for args in examples:
            torch.testing.assert_close(module(*args), function(*args))


def test_the_example_in_the_manual():
    weight = torch.tensor([[1.0, 2], [3, 4]])
    assert_pytorch_takes(typed(EXAMPLE), lambda x: x @ weight.t(), (randn(3, 2),))
    assert inspect("typed.ir")["layout"] == "text"


def test_dynamic_sizes_lists_and_several_results():
    text = """
        range 1 <= s0 <= 64
        input x: float32[s0, 4]
        buffer scale: bfloat16[1] values [1.5]
        n = aten.sym_size.int(x, 0)
        m = _operator.mul(n, 2)
        flat = aten.view(x, [m, 2])
        split, right = aten.split.Tensor(flat, 1, 1)
        best, where = aten.max.dim(split, 0, keepdim=True)
        y = aten.add.Tensor(right, scale, alpha=2)
        return y, best, where
    """

    def function(x):
        left, right = x.view(-1, 2).split(1, 1)
        return right + 3, *left.max(0, keepdim=True)

    assert_pytorch_takes(typed(text), function, (randn(5, 4),), (randn(1, 4),))


def test_control_flow_and_sizes_that_depend_on_data():
    text = """
        input x: float32[4]
        total = aten.sum(x)
        positive = aten.gt.Scalar(total, 0)
        y = higher_order.cond(positive, @yes, @no, [x])
          graph yes(a)
            b = aten.relu(a)
            return b
          graph no(a)
            b = aten.neg(a)
            return b
        z = higher_order.cond(positive, @yes, @forward, [y])
          graph yes(a)
            b = aten.mul.Tensor(a, 2)
            return b
          graph forward(a)
            b = aten.mul.Tensor(a, 3)
            return b
        found = aten.nonzero(y)
        return found, z
    """
    x = torch.tensor([3.0, -1, 0, 2])

    def function(x):
        y, factor = (x.relu(), 2) if x.sum() > 0 else (-x, 3)
        return y.nonzero(), y * factor

    assert_pytorch_takes(typed(text), function, (x,), (-x,))


def test_a_loop_and_a_number_that_is_read():
    text = """
        input i: int64[]
        input x: float32[]
        [j] = higher_order.while_loop(@below, @next, [i], [])
          graph below(i)
            less = aten.lt.Scalar(i, 3)
            return less
          graph next(i)
            more = aten.add.Tensor(i, 1)
            return more
        n = aten.item(x)
        y = aten.mul.Tensor(j, n)
        return y
    """
    assert_pytorch_takes(typed(text), lambda i, x: 3 * x, (torch.tensor(0), torch.tensor(2.0)))


@pytest.mark.parametrize(
    ("old", "new", "function", "is_preserved"),
    [
        (r"aten.cos\(", "aten.sin(", lambda x: x.sin().exp(), True),
        (r"(cos: .*)\(x\)", r"q = aten.neg(x)\n\1(q)", lambda x: (-x).cos().exp(), False),
        (r"aten.exp\(cos\)", "aten.exp(x)", torch.exp, False),
    ],
)
def test_a_preserved_signature_lasts_while_it_is_true(old, new, function, is_preserved):
    module = net(lambda m, x: m.inner(x).exp(), inner=net(lambda m, x: x.cos()))
    source = export(module, randn(2), preserve_module_call_signature=("inner",))
    text = edited(convert(source, "model.ir"), old, new)
    assert ("not preserved" not in pt2opt("inspect", text).stderr) == is_preserved
    assert_pytorch_takes(text, function, (randn(2),))


def test_a_changed_line_and_a_new_one_in_an_exported_model():
    module = nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2))
    text = convert(export(module, randn(2, 4)), "model.ir")
    edited(text, r"(relu: .*) = aten.relu\(linear\)", r"t = aten.tanh(linear)\n\1 = aten.gelu(t)")
    first, _, last = module
    assert_pytorch_takes(text, lambda x: last(nn.functional.gelu(first(x).tanh())), (randn(2, 4),))
    assert torch.export.load("out.pt2").example_inputs


def test_other_sizes_for_an_input_reach_the_results():
    module = net(lambda m, x: (x @ m.w).relu().t(), w=param(4, 3))
    text = edited(convert(export(module, randn(2, 4)), "model.ir"), r"\[2, 4\]", "[s0, 4]")
    assert "sample inputs" in pt2opt("inspect", text).stderr
    assert_pytorch_takes(text, module, (randn(7, 4),), (randn(1, 4),))


def test_an_inner_value_can_be_returned_too():
    module = net(lambda m, x: {"y": x.cos().exp()})
    text = edited(convert(export(module, randn(2)), "model.ir"), "return exp", "return cos, exp")
    assert_pytorch_takes(text, lambda x: (x.cos(), x.cos().exp()), (randn(2),))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("matmul", "matmull", r"typed.ir:5:20: .*no operator.*\n.*did you mean 'aten.matmul'"),
        (r"x, t\)", "x)", r"typed.ir:5:20: .*lacks its argument 'other'"),
        (r"y: float32\[3", "y: float32[4", r"typed.ir:5:4: 'y' is float32\[3, 2\]"),
        (r" values .*", "", r"no typed.safetensors\n.*give 'w' its `values`"),
    ],
)
def test_a_mistake_is_named(old, new, message):
    status = 4 if "values" in old else 3
    assert re.search(message, refusal(edited(typed(EXAMPLE), old, new), status=status))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_text_as_an_editor_saves_it(encoding):
    text = convert(SAMPLE, "model.ir")
    clean = convert(text).read_bytes()
    lines = [f"\t{line} \r\n" for line in text.read_text().splitlines()]
    text.write_bytes("".join(lines).encode(encoding))
    assert convert(text).read_bytes() == clean


@pytest.mark.parametrize(
    "source",
    [*sorted(FIXTURES.glob("**/*.pt2")), *sorted(FIXTURES.glob("json-form-*/model.json"))],
    ids=lambda path: path.stem,
)
def test_files_of_all_versions_come_back_whole_without_libtorch(source):
    text = convert(source, "model.ir")
    without = {**os.environ, "PT2OPT_BACKEND": "absent"}
    pt2opt("rewrite", text, "-o", "back.json", "-p", "none", env=without)
    assert Path("back.json").read_bytes() == convert(source, "direct.json").read_bytes()


def test_a_text_that_a_release_wrote_still_opens():
    assert entries(convert(FIXTURES / "text-form-1/model.ir")) == entries(
        convert(FIXTURES / "json-form-1/model.json", "json.pt2")
    )


def test_what_inspect_prints_reads_back():
    module = net(lambda m, x: torch.cond(x.sum() > 0, lambda x: x * m.w, lambda x: -x, (x,)))
    module.w = param(1)
    source = export(module, randn(1, 3))
    shown = pt2opt("inspect", source, "--graph").stdout
    convert(source, "typed.ir")
    assert pt2opt("inspect", typed(shown), "--graph").stdout == shown
    assert_same(source, convert("typed.ir"), randn(1, 3))


def test_a_text_without_outside_tensors_has_no_file_beside_it():
    rewrite(typed(EXAMPLE), "--check", to="typed.ir")
    convert(export(nn.ReLU(), randn(2)), "relu.ir")
    assert not list(Path().glob("*.safetensors"))
    x = randn(3, 2)
    torch.testing.assert_close(run(convert("typed.ir"), x), x @ torch.tensor([[1.0, 3], [2, 4]]))


def test_a_json_and_a_text_share_their_weights_only_while_those_are_equal():
    json = convert(SAMPLE, "model.json")
    weights = Path("model.safetensors").read_bytes()
    pt2opt("diff", json, convert(json, "model.ir"))
    shutil.copy("model.ir", "before.txt")
    assert "model.json" in pt2opt("rewrite", SAMPLE, "-o", "model.ir", status=2).stderr
    assert "also an input" in pt2opt("rewrite", "model.ir", "-o", "model.ir", status=2).stderr
    assert Path("model.safetensors").read_bytes() == weights
    assert Path("model.ir").read_text() == Path("before.txt").read_text()
