"""`specialize`, with PyTorch running the original at the sizes that were fixed."""

import math
from collections import namedtuple
from dataclasses import replace

import cases_models
import pytest
import referee
import run as suite
import torch
import torch.nn.functional as F
import torch.utils._pytree as pytree
from helpers import (
    ROOT,
    assert_fit_for_pytorch,
    assert_same,
    assert_same_bits,
    assert_types_are_true,
    edit,
    export,
    inspect,
    operators,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import buffer, net, param
from safetensors.torch import save_file
from torch import nn, ones, randn
from torch.export import Dim

BATCH = {0: Dim("batch", max=8)}
AUTO = {0: Dim.AUTO}
Pair = namedtuple("Pair", ["x", "mask"])
pytree._register_namedtuple(Pair, serialized_type_name="test_specialize.Pair")


def specialize(source, options, *flags):
    return rewrite(source, "-p", f"specialize:{options}", "--check", *flags)


def has_symbols(path):
    program = referee.program_json(path)
    return "as_expr" in str(program) or program["range_constraints"] or program["guards_code"]


@pytest.mark.sweep
@pytest.mark.parametrize("size", [(1, 5), (2, 16), (3, 64)], ids=str)
@pytest.mark.parametrize(
    "name", ["bert_dynamic", "bert_dynamic_core", "llama_dynamic", "llama_dynamic_core"]
)
def test_a_model_comes_out_as_a_static_export_does(name, size):
    folder = suite.cache_folder(ROOT / "build/exports", ROOT / "test/conformance/cases_models.py")
    source = folder / f"{name}.pt2"
    case = suite.saved(getattr(cases_models, name), source)
    args = cases_models.tokens(*size)
    result = specialize(source, f"shape=inputs_0={size[0]}x{size[1]},default")
    assert not has_symbols(result)
    assert_same(source, result, *args)
    assert_types_are_true(result, *args)
    torch.export.save(replace(case, args=args, dynamic_shapes=None).export(), "static.pt2")
    static = rewrite("static.pt2", to="static_out.pt2")
    assert inspect(result)["calls"] <= 1.05 * inspect(static)["calls"]
    if size == (1, 5) and name == "bert_dynamic_core":
        assert_fit_for_pytorch(result)


def test_sizes_can_be_fixed_one_at_a_time():
    def forward(m, x, y):
        return (x @ m.w).reshape(-1, 3) + y.sum(1).repeat_interleave(x.shape[1])[:, None]

    dims = {0: Dim("batch", max=8), 1: Dim("length", max=32)}
    args = randn(2, 4, 5), randn(2, 4)
    source = export(net(forward, w=param(5, 3)), *args, dynamic_shapes=(dims, dims))
    half = rewrite(source, "-p", "specialize:shape=x=1x_x_,default", "--check", to="half.pt2")
    assert len(torch.export.load(half).range_constraints) == 1
    assert_same(source, half, randn(1, 7, 5), randn(1, 7), more=[(randn(1, 1, 5), randn(1, 1))])
    assert_fit_for_pytorch(half)
    whole = specialize(half, "shape=y=_x9")
    assert not has_symbols(whole)
    assert [x.shape for x in torch.export.load(whole).example_inputs[0]] == [(1, 9, 5), (1, 9)]
    with pytest.raises(AssertionError, match="Guard failed"):
        run(whole, *args)


SMALL = {
    "squeeze": lambda m, x: x.squeeze().sum(0) * torch.ones_like(x.squeeze()),
    "clamped slice": lambda m, x: x.new_ones(x[:2].shape) + torch.zeros_like(x[:2]),
    "largest of sizes": lambda m, x: torch.arange(torch.sym_max(x.shape[0], 1)) + x.sum(),
    "reshape that may copy": lambda m, x: x.t().reshape(-1).mul_(2) + x.sum(),
    "depends on data": lambda m, x: (x > 0).nonzero().sum(0),
}


@pytest.mark.parametrize("batch", [0, 1])
@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("name", SMALL)
def test_types_are_derived_anew_at_sizes_0_and_1(name, core, batch):
    source = export(net(SMALL[name]), randn(5, 4), dynamic_shapes=(AUTO,), core=core)
    source = edit(source, lambda document: document.update(guards_code=[]))
    x = randn(batch, 4)
    try:
        run(source, x.clone())
    except RuntimeError:
        refusal(source, "-p", f"specialize:shape=x={batch}x4", status=2)
        return
    for passes in ("", ",default"):
        result = specialize(source, f"shape=x={batch}x4{passes}")
        assert_same(source, result, x)
        assert_types_are_true(result, x)


def test_derived_sizes_and_integers_follow():
    size = Dim("size", max=16)
    module = net(lambda m, x, y, n: (x.sum() + y.view(-1, 2) * n, n + x.shape[0]))
    shapes = ({0: size}, {0: 2 * size}, Dim.DYNAMIC)
    source = export(module, randn(3), randn(6), 4, dynamic_shapes=shapes)
    assert_same(source, specialize(source, "shape=y=10"), randn(5), randn(10), 7)
    result = specialize(source, "shape=y=10:value=n=7")
    assert not has_symbols(result)
    x, y = randn(5), randn(10)
    assert_same_bits(run(result, x, y), run(source, x, y, 7))
    assert "cannot be 7" in refusal(source, "-p", "specialize:shape=y=7", status=2)
    assert "= 8, so it" in refusal(source, "-p", "specialize:shape=x=4:shape=y=6", status=2)


@pytest.mark.parametrize("strict", [False, True], ids=["plain", "strict"])
def test_guards_refuse_sizes_or_stay_for_the_rest(strict):
    def forward(m, scale, *rest):
        x, y = rest[0], rest[1]["y"]
        if x.shape[0] % 2 == 0 and min(x.shape[0], 100) * y.shape[0] < 50:
            return x.sum() * scale + y
        return y

    args = randn(1), randn(4), {"y": randn(3)}
    shapes = (None, (AUTO, {"y": AUTO}))
    source = export(net(forward), *args, dynamic_shapes=shapes, strict=strict)
    assert "% 2) == 0`" in refusal(source, "-p", "specialize:shape=rest_0=5", status=2)
    result = specialize(source, "shape=rest_0=6:value=scale=2")
    x, y = randn(6), {"y": randn(8)}
    assert_same_bits(run(result, x, y), run(source, torch.tensor([2.0]), x, y))
    with pytest.raises(AssertionError, match="Guard failed"):
        run(result, x, {"y": randn(9)})


@pytest.mark.parametrize("strict", [False, True], ids=["plain", "strict"])
def test_guards_on_the_fields_of_a_class(strict):
    module = net(lambda m, k, pair: pair.x * (2 if pair.x.shape[0] % 2 == 0 else 3) + k + pair.mask)
    args = randn(1), Pair(randn(4), randn(1))
    source = export(module, *args, dynamic_shapes=(None, Pair(AUTO, None)), strict=strict)
    assert "% 2" in refusal(source, "-p", "specialize:shape=pair_x=5:value=k=0", status=2)
    result = specialize(source, "value=k=zeros")
    assert run(result, Pair(ones(2), ones(1))).tolist() == [3, 3]
    with pytest.raises(AssertionError, match="Guard failed"):
        run(result, Pair(ones(5), ones(1)))


def test_an_input_that_export_has_fixed_can_only_leave():
    source = export(net(lambda m, x, mode, bias: x * len(mode)), randn(2), "abc", None)
    assert run(specialize(source, "value=mode=abc:value=bias=None"), ones(2)).tolist() == [3, 3]
    assert "has fixed 'mode'" in refusal(source, "-p", "specialize:value=mode=ab", status=2)


@pytest.mark.parametrize(
    "guard",
    [
        "N == 3 or N > 5 and N % 2 == 0",
        "not (N < 4) and max(2, N - 3) != 3",
        "math.ceil((N - 1) / 3) == (N + 2) // 3",
        "math.trunc(1.5*torch.sym_float(N)) > 2*N - 3",
        "-N // 4 + N**2 % 3 >= 0",
    ],
)
def test_a_guard_means_what_it_does_in_python(guard):
    source = export(net(lambda m, x: x + 1), randn(3), dynamic_shapes=(AUTO,))
    code = guard.replace("N", "L['x'].size()[0]")
    source = edit(source, lambda document: document.update(guards_code=[code]))
    verdicts = [eval(guard, {"N": size, "math": math, "torch": torch}) for size in range(1, 9)]
    assert set(verdicts) == {True, False}
    for size, holds in enumerate(verdicts, 1):
        passes = f"specialize:shape=x={size}"
        done = pt2opt("rewrite", source, "--dry-run", "-p", passes, status=0 if holds else 2)
        assert "warning" not in done.stderr


def test_a_guard_that_cannot_be_worked_out_is_left_to_pytorch():
    source = export(net(lambda m, x: x + 1), randn(3), dynamic_shapes=(AUTO,))
    code = "round(L['x'].size()[0] / 4) == 1"
    source = edit(source, lambda document: document.update(guards_code=[code]))
    done = pt2opt("rewrite", source, "-o", "out.pt2", "-p", "specialize:shape=x=9")
    assert "cannot tell whether the guard" in done.stderr
    with pytest.raises(AssertionError, match="Guard failed"):
        run("out.pt2", randn(9))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("shape=pixel=1x4", "did you mean 'pixels'"),
        ("shape=pixels=9x4", "<= 8"),
        ("shape=pixels=2x5", "is 4, so it cannot be 5"),
        ("shape=pixels=2", "pixels: float32["),
        ("shape=pixels=-1x4", "is not a size"),
        ("shape=pixels", "shape=x=1x3x64x64"),
        ("shape=pixels=1x4", "fails at these sizes, in 'select'"),
        ("value=ids=0.5", "cannot be 0.5"),
        ("value=ids=300", "cannot be 300"),
        ("value=pixels=ones", "fix them too"),
        ("value=ids=1:value=ids=1", "twice"),
    ],
)
def test_wrong_options_are_explained(options, words):
    module = net(lambda m, pixels, ids: pixels[1] + ids)
    source = export(module, randn(3, 4), ones(4, dtype=torch.uint8), dynamic_shapes=(AUTO, None))
    limited = edit(source, lambda d: [r.update(max_val=8) for r in d["range_constraints"].values()])
    limited = edit(limited, lambda document: document.update(guards_code=[]))
    assert words in refusal(limited, "-p", f"specialize:{options}", status=2)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
def test_a_constant_input_may_be_written_and_returned(core):
    module = net(lambda m, x, sums: (sums.add_(x), m.count.add_(1) * 2), count=buffer(1))
    source = export(module, randn(3), randn(3), core=core)
    whole, fixed = (
        torch.export.load(path).module() for path in (source, specialize(source, "value=sums=1.5"))
    )
    for x in randn(3, 3):
        assert_same_bits(fixed(x), whole(x, torch.full((3,), 1.5)))


@pytest.mark.parametrize(
    ("wrap", "without"),
    [
        (lambda x, mask: ((x,), {"mask": mask}), lambda x: (x,)),
        (lambda x, mask: (({"mask": mask, "x": x},), {}), lambda x: ({"x": x},)),
        (lambda x, mask: (([mask, None, x],), {}), lambda x: ([None, x],)),
        (lambda x, mask: ((Pair(x, mask),), {}), lambda x: (x,)),
    ],
    ids=["keyword", "dict", "list", "named tuple"],
)
def test_a_mask_of_ones_leaves_its_container_and_stays_dynamic(wrap, without):
    def forward(m, first, mask=None):
        leaves = [leaf for leaf in pytree.tree_leaves((first, mask)) if leaf is not None]
        x, mask = sorted(leaves, key=lambda leaf: leaf.dtype == torch.bool)
        return x.masked_fill(~mask, 9).cumsum(0)

    x, mask = randn(3, 4), randn(3, 4) > 0
    shapes = torch.export.ShapesCollection()
    shapes[x] = shapes[mask] = BATCH
    args, kwargs = wrap(x, mask)
    source = export(net(forward), *args, kwargs=kwargs, dynamic_shapes=shapes)
    name = next(entry["name"] for entry in inspect(source)["inputs"] if "bool" in entry["type"])
    result = specialize(source, f"value={name}=ones")
    other = randn(5, 4)
    assert_same_bits(run(result, *without(other)), other.cumsum(0))
    assert_fit_for_pytorch(result)


def test_a_value_from_a_file_fixes_the_sizes_too():
    module = net(lambda m, x, kernel: F.conv2d(x, kernel).sum(0) + kernel.sum(0).mean())
    dims = {0: Dim("count")}
    kernel = randn(5, 2, 3, 3).contiguous(memory_format=torch.channels_last)
    source = export(module, randn(3, 2, 4, 4), kernel[:3], dynamic_shapes=(dims, dims))
    x = randn(5, 2, 4, 4)
    save_file({"kernel": kernel.contiguous()}, "one.safetensors")
    save_file({"x": x}, "rest.safetensors")
    torch.save(kernel, "bare.pt")
    torch.save((x, kernel), "batch.pt")
    for path in ("one.safetensors", "bare.pt", "batch.pt"):
        for inputs in ([], ["--inputs", "rest.safetensors"], ["--inputs", "batch.pt"]):
            result = specialize(source, f"value=kernel={path},default", *inputs)
        assert_same_bits(run(result, x), run(source, x, kernel))
    message = refusal(source, "-p", "specialize:shape=x=2x2x4x4", "--check", "--inputs", "batch.pt")
    assert "batch.pt: input 'x' is float32[5, 2, 4, 4]" in message


@pytest.mark.sweep
@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize(("flag", "batch"), [(0, 1), (1, 1), (1, 6)])
def test_a_decided_cond_becomes_its_branch(flag, batch, core):
    def forward(m, x, flag):
        def on(x):
            return torch.cond(x.shape[0] > 4, lambda x: m.layer(x).sin(), torch.cos, (x,))

        y = torch.cond(flag.sum() > 0, on, lambda x: x.sin() * x.shape[0], (x.sin(),))
        return torch.cond(y.sum() > 0, torch.sin, torch.neg, (y,))

    module = net(forward, layer=nn.Linear(4, 4))
    source = export(module, randn(3, 4), ones(1), dynamic_shapes=(BATCH, None), core=core)
    result = specialize(source, f"shape=x={batch}x4:value=flag={flag}")
    assert inspect(result)["operators"]["higher_order.cond"] == 1
    assert ("layer.weight" in torch.export.load(result).state_dict) == (batch == 6)
    for x in (randn(batch, 4), -ones(batch, 4)):
        assert_same_bits(run(result, x), run(source, x, torch.tensor([float(flag)])))
    assert_fit_for_pytorch(result)


def test_branches_of_different_sizes_leave_no_symbol():
    def forward(m, x, flag):
        y = torch.cond(flag > 0, lambda x: x[:2].sin(), lambda x: x[:3].cos(), (x,))
        return y.reshape(-1) + y.shape[0]

    source = export(net(forward), randn(4, 2), ones(()))
    result = specialize(source, "value=flag=zeros,default")
    assert not has_symbols(result)
    x = randn(4, 2)
    assert_same_bits(run(result, x), run(source, x, torch.zeros(())))


def test_preserved_signatures_and_skipped_calls_stay():
    inner = net(lambda m, x: x.reshape(x.shape[0], -1) * 2)
    module = net(lambda m, x: m.inner(x) + x.shape[0], inner=inner)
    options = {"dynamic_shapes": (BATCH,), "preserve_module_call_signature": ("inner",)}
    source = export(module, randn(3, 4), **options)
    result = specialize(source, "shape=x=1x4")
    assert_same(source, result, randn(1, 4))
    assert_fit_for_pytorch(result)
    plain = export(module, randn(3, 4), dynamic_shapes=(BATCH,))
    assert "sym_size" not in operators(specialize(plain, "shape=x=1x4"))
    assert "sym_size" in operators(specialize(plain, "shape=x=1x4", "--skip", "aten.add"))
    assert_same(plain, "out.pt2", randn(1, 4))


def test_the_check_finds_a_type_that_was_only_a_guess():
    """The record says that `squeeze` keeps the batch, and `unchecked` makes pt2opt believe it."""
    with open("in.ir", "w") as text:
        text.write(
            "input x: float32[s0, 4]\n"
            "a: float32[s0, 5] = aten.neg(x) unchecked\n"
            "b = aten.ones_like(a)\n"
            "return b\n"
        )
    passes = "specialize:shape=x=3x4,default"
    message = pt2opt("rewrite", "in.ir", "-o", "out.pt2", "-p", passes, "--check", status=1).stderr
    assert "float32[3, 4] against float32[3, 5]" in message
