"""Symbolic sizes and large integers come through a rewrite in a form that PyTorch loads."""

import pytest
import torch
from helpers import (
    PROGRAM,
    assert_same,
    edit,
    entries,
    export,
    graph_of,
    operators,
    pack,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import net
from referee import program_json
from torch import nn, randn
from torch.export import Dim

BATCH = ({0: Dim("b", min=2, max=64)},)
HASH = 0x9E3779B97F4A7C15


@pytest.mark.parametrize("flag", [False, True])
def test_a_folded_bool_leaves_no_symbol_behind(flag):
    def forward(m, x):
        return x[:, : torch.sym_ite(m.flags.any().item(), 4, 8)] * 2

    source = export(net(forward, flags=nn.Buffer(torch.tensor([False, flag]))), randn(4, 8))
    assert_same(source, rewrite(source, "--check"), randn(4, 8))
    assert "item" not in operators("out.pt2")


@pytest.mark.parametrize(
    ("combine", "folds"),
    [
        (lambda n, size: torch.sym_sqrt(n * size), False),
        (lambda n, size: (n & size) + 1, False),
        (lambda n, size: (n * size + 1) // 2, True),
    ],
)
def test_a_number_takes_the_place_of_its_symbol_only_if_that_loads(combine, folds):
    m = net(lambda m, x: x / combine(m.n.item(), x.shape[0]), n=nn.Buffer(torch.tensor(2)))
    source = export(m, randn(4, 8), dynamic_shapes=BATCH)
    assert_same(source, rewrite(source, "--check"), randn(5, 8))
    assert ("item" not in operators("out.pt2")) == folds


def test_the_call_that_defines_a_symbol_outlives_its_uses():
    def forward(m, x, count):
        picked = x.nonzero()
        torch._check(picked.shape[0] == count.item() + 1)
        return picked * 2

    args = (torch.ones(4), torch.tensor(3))
    source = export(net(forward), *args)
    assert_same(source, rewrite(source, "-p", "strip:asserts=true,default"), *args)


def test_a_symbol_that_nothing_defines_is_refused():
    def dangle(document):
        text = "Add(Symbol('u7', integer=True), Integer(1))"
        size = {"as_expr": {"expr_str": text, "hint": None}}
        graph_of(document)["tensor_values"]["cos"]["sizes"][0] = size

    source = edit(export(net(lambda m, x: x.cos()), randn(4)), dangle)
    with pytest.raises(RuntimeError):
        torch.export.load(source)
    assert "'cos' has the symbol u7, which nothing defines" in refusal(source)


def test_sizes_in_infix_vary_like_those_in_srepr():
    """ExecuTorch writes `s0` where PyTorch writes `Symbol('s0', ...)`."""
    paths = []
    for name, scale in (("a", lambda n: n), ("b", lambda n: (n - 1) % 4 + 1)):
        m = net(lambda m, x, scale=scale: x * scale(x.shape[0]))
        files = entries(export(m, randn(4, 8), dynamic_shapes=BATCH))
        text = files[PROGRAM].replace(b"Symbol('s77', positive=True, integer=True)", b"s77")
        assert b"Symbol" not in text
        paths.append(pack({**files, PROGRAM: text}, f"{name}.pt2"))
    assert "s77=5" in pt2opt("verify", *paths, status=1).stdout


def test_integers_past_int64_pass_through_and_run():
    def forward(m, x, factor):
        mixed = x * HASH + (x.shape[0] * HASH) % 7
        return mixed * factor + m.table * HASH, 2**63 + 5

    args = (torch.arange(4)[:, None], 2**64 - 1)
    m = net(forward, table=nn.Buffer(torch.arange(3)))
    source = export(m, *args, dynamic_shapes=(*BATCH, None))
    assert program_json(rewrite(rewrite(source, "-p", "none", to="o.json"), "-p", "none")) == (
        program_json(source)
    )
    done = pt2opt("rewrite", source, "-o", "out.pt2", "--check", "-p", "default,lift:scalars=true")
    assert "warning" not in done.stderr
    assert_same(source, "out.pt2", *args)
    assert run("out.pt2", *args)[1] == 2**63 + 5
    assert "b_table" not in pt2opt("inspect", "out.pt2", "--graph").stdout


def test_a_zero_point_may_be_a_fraction():
    def forward(m, x):
        ops, grid = torch.ops.quantized_decomposed, (m.scale, m.zero, -128, 127, torch.int8)
        return x @ ops.dequantize_per_tensor.tensor(
            ops.quantize_per_tensor.tensor(m.w, *grid), *grid
        )

    stored = {"w": randn(8, 8), "scale": torch.tensor(0.05), "zero": torch.tensor(2.7)}
    source = export(net(forward, **{k: nn.Buffer(v) for k, v in stored.items()}), randn(4, 8))
    assert_same(source, rewrite(source, "--check"), randn(4, 8))
    assert "quantize_per_tensor" not in operators("out.pt2")
