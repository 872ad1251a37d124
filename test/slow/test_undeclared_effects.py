"""Holds the table in lib/ir/ops/op_info.cpp against what PyTorch's operator samples do."""

import faulthandler
import itertools
import multiprocessing
import re
import sys

import cases_operators
import torch
import torch.utils._pytree as pytree
from helpers import ROOT


def tensors_in(*things):
    return [
        t
        for t in pytree.tree_leaves(things)
        if isinstance(t, torch.Tensor) and t.layout == torch.strided and t.numel()
    ]


def returns_an_argument(info):
    for dtype in {torch.float32, torch.int64} & set(info.supported_dtypes("cpu")):
        for sample in itertools.islice(info.sample_inputs("cpu", dtype), 40):
            given = {
                t.untyped_storage().data_ptr()
                for t in tensors_in(sample.input, sample.args, sample.kwargs)
            }
            results = tensors_in(info.op(sample.input, *sample.args, **sample.kwargs))
            if any(t.untyped_storage().data_ptr() in given for t in results):
                return True
    return False


def operators_with(*traits):
    rows = dict(re.findall(r'{(\w+),\s+("[^}]+)}', (ROOT / "lib/ir/ops/op_info.cpp").read_text()))
    return {name for trait in traits for name in rows[trait].replace('"', " ").split()}


def test_every_undeclared_alias_is_in_the_table():
    listed = operators_with("AliasesUndeclared", "MayAliasUndeclared", "Dropout")
    found = set()
    for info in cases_operators.op_db:
        name = (info.aten_name or info.name).replace("nn.functional.", "").replace(".", "_")
        packet = getattr(torch.ops.aten, name, None)
        if not hasattr(packet, "overloads"):
            continue
        schemas = [getattr(packet, overload)._schema for overload in packet.overloads()]
        declares = any(
            r.alias_info and not r.alias_info.is_write for s in schemas for r in s.returns
        )
        is_in_place = name.endswith("_") or (
            hasattr(info.op, "__code__")
            and "wrapper_set_seed" in info.op.__code__.co_names
            and "dropout" not in name
        )
        if not declares and not is_in_place and returns_an_argument(info):
            found.add(name)
    assert "atleast_1d" in found
    assert sorted(found - listed) == []


def ranks_from(info, args, kwargs):
    try:
        results = pytree.tree_leaves(info.op(*args, **kwargs))
    except Exception:
        return []
    return [t.dim() for t in results if isinstance(t, torch.Tensor)]


def with_size(arguments, old, new):
    def cut(t):
        return t[tuple(slice(new if size == old else None) for size in t.shape)].clone()

    return pytree.tree_map_only(torch.Tensor, cut, arguments)


def exit_with_7_if_a_rank_changes(info):
    faulthandler.disable()
    for sample in itertools.islice(info.sample_inputs("cpu", torch.float32), 40):
        arguments = [sample.input, *sample.args], sample.kwargs
        usual = ranks_from(info, *arguments)
        sizes = {size for t in tensors_in(arguments) for size in t.shape if size > 1}
        for old, new in itertools.product(sizes, (0, 1)):
            ranks = ranks_from(info, *with_size(arguments, old, new))
            if any(a != b for a, b in zip(ranks, usual, strict=False)):
                sys.exit(7)


def test_every_rank_that_depends_on_a_size_is_in_the_table():
    torch.set_num_threads(1)
    found = set()
    for info in cases_operators.op_db:
        # Some kernels crash on an empty tensor.
        child = multiprocessing.get_context("fork").Process(
            target=exit_with_7_if_a_rank_changes, args=(info,)
        )
        child.start()
        child.join()
        if child.exitcode == 7:
            found.add(
                info.name.replace("nn.functional.", "").replace(".", "_").removesuffix("_copy")
            )
    assert "squeeze" in found
    # That one differs only on empty operands that it would else broadcast.
    assert found - operators_with("RankFromSizes") <= {"scaled_dot_product_attention"}
