"""The corners of plain PyTorch that take more to run than a call of a kernel."""

import contextlib

import pytest
import referee
import torch
from helpers import (
    assert_runs_as_in_pytorch,
    assert_same,
    export,
    faults,
    inspect,
    operators,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import buffer, net
from torch import nn, randn
from torch._higher_order_ops import associative_scan, scan
from torch._higher_order_ops.hints_wrap import hints_wrapper
from torch._higher_order_ops.out_dtype import out_dtype
from torch._higher_order_ops.strict_mode import strict_mode
from torch.export import Dim

aten = torch.ops.aten
both_forms = pytest.mark.parametrize("core", [False, True], ids=["training", "core"])


def runs_and_rewrites(source, *args):
    assert_runs_as_in_pytorch(source, *args)
    result = rewrite(source, "--check")
    assert_same(source, result, *args)
    return result


def inverses(m, x):
    return torch.linalg.solve(m.w, m.w.t()) @ torch.linalg.inv(x) @ torch.linalg.inv(m.w)


@pytest.mark.parametrize("size", [1, 4])
def test_checks_on_constants_leave_the_chain_of_tokens(size):
    x = randn(size, size)
    source = export(net(inverses, w=buffer(size, size)), x, core=True)
    result = runs_and_rewrites(source, x)
    assert inspect(source)["operators"]["higher_order.with_effects"] == 3
    assert inspect(result)["operators"]["higher_order.with_effects"] == 1
    referee.check_consumers(source, result)
    with pytest.raises(torch.linalg.LinAlgError):
        run(result, x * 0)

    stripped = rewrite(source, "-p", "strip:asserts=true", "--check")
    assert [output["kind"] for output in inspect(stripped)["outputs"]] == ["user_output"]
    assert not run(stripped, x * 0).isfinite().all()
    assert referee.check_consumers(source, stripped) == []


def test_a_check_that_fails_on_a_constant_stays():
    source = export(net(inverses, w=nn.Buffer(torch.zeros(4, 4))), randn(4, 4), core=True)
    with pytest.raises(torch.linalg.LinAlgError):
        run(rewrite(source), torch.eye(4))
    assert "singular" in refusal(source, "--check")


@both_forms
def test_prints_are_left_out_of_a_run(core):
    def forward(m, x):
        aten._print("one")
        torch._higher_order_ops.print("{x}", x=x)
        return x + m.w.exp()

    source = export(net(forward, w=buffer(4)), randn(4), core=core)
    assert pt2opt("rewrite", source, "-o", "out.pt2", "--check").stdout == ""
    assert operators(source) - operators("out.pt2") == {"exp"}


@both_forms
def test_out_dtype(core):
    def forward(m, x):
        return (
            out_dtype(aten.mm.default, torch.int32, x, m.q.t()),
            out_dtype(aten.linear.default, torch.int32, x, m.q, None),
            out_dtype(aten.mul.Scalar, torch.int32, x, 2.7),
            out_dtype(aten.mul.Tensor, torch.float16, x.bfloat16(), x.half() / 3),
            x + out_dtype(aten.mm.default, torch.int32, m.q, m.q)[0],
        )

    x, q = torch.randint(-128, 128, (5, 4), dtype=torch.int8).split([1, 4])
    source = export(net(forward, q=nn.Buffer(q.clone())), x, core=core)
    assert inspect(runs_and_rewrites(source, x))["operators"]["higher_order.out_dtype"] == 4


@pytest.mark.parametrize("rows", [1, 2, 7, 12])
def test_associative_scan_combines_in_pytorchs_order(rows):
    def forward(m, x):
        step = lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1])  # noqa: E731
        return associative_scan(step, (x, x.sin()), 1, reverse=True)

    x = randn(3, rows)
    runs_and_rewrites(export(net(forward), x), x)


@both_forms
def test_scan_over_no_rows(core):
    def forward(m, x):
        carry, rows = scan(lambda c, row: (c + row, (c * row).sum().half()), m.w.exp(), x)
        return carry + 1, rows

    module = net(forward, w=buffer(4))
    runs_and_rewrites(export(module, randn(0, 4), core=core), randn(0, 4))
    source = export(module, randn(3, 4), core=core, dynamic_shapes=({0: Dim("rows")},))
    assert "skipped" not in pt2opt("verify", source, rewrite(source), "-v").stdout


@torch.compiler.nested_compile_region
def block(x, w):
    return x.sin() + w.exp()


@pytest.mark.parametrize(
    ("name", "forward"),
    [
        ("invoke_subgraph", lambda m, x: block(block(x, m.w), x)),
        ("hints_wrapper", lambda m, x: hints_wrapper(torch.mul, (x, m.w), {}, hints={"a": True})),
        ("strict_mode", lambda m, x: strict_mode(lambda a, b: a * b.exp(), (x, m.w))),
    ],
)
def test_operators_that_call_their_body_once(name, forward):
    x = randn(1, 4)
    source = export(net(forward, w=buffer(1, 4)), x, strict=name == "invoke_subgraph")
    assert name in operators(runs_and_rewrites(source, x))


@both_forms
def test_sparse_values(core):
    def forward(m, x):
        built = torch.sparse_coo_tensor(m.at, x[0, :3] * 2, (4, 4)).coalesce()
        return torch.sparse.mm(x.relu().to_sparse(), m.w.exp()), built.to_dense()

    x = randn(1, 4)
    at = nn.Buffer(torch.tensor([[0, 3, 0], [1, 2, 1]]))
    source = export(net(forward, w=buffer(4, 4), at=at), x, core=core)
    assert "exp" not in operators(runs_and_rewrites(source, x))


def test_sparse_inputs_and_results_are_compared():
    def program(forward, to):
        return export(net(forward), randn(4, 4).to_sparse(), to=to)

    double = program(lambda m, x: x * 2, "double.pt2")
    assert faults(double, program(lambda m, x: x + x, "sum.pt2"), status=0) == []
    assert faults(double, program(lambda m, x: x * 3, "triple.pt2")) == ["output 0"]
    dense = program(lambda m, x: (x * 2).to_dense(), "dense.pt2")
    assert faults(double, dense) == ["memory of output 0"]
    doubling = program(lambda m, x: (x.mul_(2), torch.ones(1))[1], "doubling.pt2")
    tripling = program(lambda m, x: (x.mul_(3), torch.ones(1))[1], "tripling.pt2")
    assert faults(doubling, tripling) == ["input x"]


def test_a_write_to_a_sparse_tensor_reaches_the_values_that_it_is_built_on():
    def forward(m, x):
        values = m.w.exp()
        torch.sparse_coo_tensor(m.at, values, (4,)).neg_()
        return x * values

    x = randn(2)
    runs_and_rewrites(export(net(forward, w=buffer(2), at=nn.Buffer(torch.tensor([[0, 3]]))), x), x)


@contextlib.contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@both_forms
@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_another_default_dtype(core, dtype):
    def forward(m, x, ids):
        floats = x @ torch.eye(3) + ids / 3 + torch.arange(0, 0.3, 0.1)[:3]
        compared = [(ids + big > big + 0.5, m.ids + big > big + 0.5) for big in (1000, 2**24)]
        return floats, ids.sin(), torch.rand(2), compared

    with default_dtype(dtype):
        args = randn(1, 3), torch.arange(3)
        runs_and_rewrites(export(net(forward, ids=nn.Buffer(args[1])), *args, core=core), *args)


def test_a_program_from_another_default_dtype_may_be_loaded_under_float32():
    args = randn(3).double(), torch.arange(3)
    with default_dtype(torch.float64):
        source = export(net(lambda m, x, ids: (ids / 3).type_as(x).neg() * torch.ones(3)[0]), *args)
    assert_same(source, rewrite(source, "--check"), *args)
