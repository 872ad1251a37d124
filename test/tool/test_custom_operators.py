"""--load-ops, --pure-op and --stub-op, on the operators of test/operators/library.cpp."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import (
    ROOT,
    SAMPLE,
    assert_runs_as_in_pytorch,
    assert_same,
    export,
    faults,
    inspect,
    operators,
    pt2opt,
    refusal,
    rewrite,
    verify,
)
from modules import buffer, net
from torch import nn, randn
from torch.export import Dim

LIBRARY = ROOT / "build/test/libdemo_operators.so"
LOAD = ("--load-ops", LIBRARY)
PURE = ("--pure-op", "demo.*")
STUB = ("--stub-op", "demo::*")
X = randn(4)

torch.ops.load_library(LIBRARY)
demo = torch.ops.demo
for name in ("cube", "tick", "written_in_python", "accumulate"):
    torch.library.register_fake(f"demo::{name}", lambda x, *rest: torch.empty_like(x))
torch.library.impl("demo::written_in_python", "cpu", torch.sin)


@torch.library.register_fake("demo::above")
def _(scores, threshold):
    return scores.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.long)


@torch.library.custom_op("python::double_", mutates_args=["x"])
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


@torch.library.custom_op("python::ranks", mutates_args=[])
def ranks(x: torch.Tensor) -> torch.Tensor:
    return x.argsort()


ranks.register_fake(lambda x: torch.empty_like(x, dtype=torch.long))


def program(forward, to="in.pt2", **options):
    torch.manual_seed(0)
    return export(net(forward, w=buffer(4)), X, to=to, **options)


def calls_of(path, op):
    return inspect(path)["operators"].get(f"demo.{op}.default", 0)


def cubes(m, x):
    return demo.cube(x) * demo.cube(x) + demo.cube(m.w.exp())


def test_the_error_for_an_operator_that_cannot_be_run_names_the_flags():
    message = refusal(program(cubes), "--check")
    for word in ("demo.cube", "--load-ops", "--pure-op", "--stub-op"):
        assert word in message
    assert "--stub-op" in refusal(program(lambda m, x: demo.written_in_python(x)), "--check", *LOAD)


@pytest.mark.parametrize(
    ("flags", "left"),
    [(LOAD, 3), (STUB, 3), ((*STUB, *PURE), 2), ((*LOAD, *PURE), 1), ((*LOAD, *STUB, *PURE), 1)],
    ids=["loaded", "stubbed", "pure", "loaded and pure", "all"],
)
def test_running_and_being_pure_are_apart(flags, left):
    source = program(cubes)
    done = pt2opt("rewrite", source, "-o", "out.pt2", "--check", *flags)
    assert calls_of("out.pt2", "cube") == left
    assert ("without running demo.cube.default" in done.stderr) == (LIBRARY not in flags)
    assert_same(source, "out.pt2", X)


def test_a_loaded_schema_is_not_taken_at_its_word():
    source = program(lambda m, x: x + demo.tick(m.w) + demo.tick(m.w))
    assert calls_of(rewrite(source, *LOAD, "--pure-op", "demo.cube"), "tick") == 2
    assert "behaves differently" in refusal(source, "--check", *LOAD, *PURE, status=1)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("flags", [(), PURE], ids=["unknown", "pure"])
def test_an_operator_that_writes_to_overlapping_views(core, flags):
    def forward(m, x):
        grid = m.w.exp().repeat(3, 1)
        return demo.accumulate(x, grid[1], [m.w[1:], m.w, grid.t()[2]]), grid + m.w

    source = program(forward, core=core)
    assert ("auto_functionalized_v2" in operators(source)) == core
    assert_runs_as_in_pytorch(source, X, flags=LOAD)
    assert_same(source, rewrite(source, "--check", *LOAD, *flags), X)
    assert_same(source, rewrite(source, "--check", *STUB, *flags if core else ()), X)


def test_the_older_way_to_wrap_an_operator_that_writes():
    with torch._export.config.patch(enable_auto_functionalized_v2_for_export=False):
        source = program(lambda m, x: demo.accumulate(x, m.w, [x.exp()], 3.0) + m.w, core=True)
    assert "auto_functionalized" in operators(source)
    assert_runs_as_in_pytorch(source, X, flags=LOAD)


def test_a_wide_glob_does_not_vouch_for_a_call_without_results():
    source = program(lambda m, x: (double_(y := m.w.exp()), x + y)[1])
    assert_same(source, rewrite(source, "--pure-op", "*", "--stub-op", "*", "--check"), X)


@pytest.mark.parametrize("flags", [LOAD, STUB], ids=["loaded", "stubbed"])
def test_results_whose_size_depends_on_data(flags):
    def forward(m, x):
        picked = x[demo.above(x.sum(1) * m.w.exp().sum(), 0.0)]
        return demo.cube(torch.cat([picked, x])[:, ::2]) + torch.cat([picked, x])[:, 1::2]

    shapes = ({0: Dim("rows", max=9)},)
    source = export(net(forward, w=buffer(4)), randn(6, 4), dynamic_shapes=shapes)
    result = verify(source, rewrite(source), *flags, status=0)
    assert result["skipped"] == []
    assert result["stubbed"] == (
        [] if flags == LOAD else ["demo.above.default", "demo.cube.default"]
    )


@pytest.mark.parametrize("pure", [(), PURE], ids=["unknown", "pure"])
@pytest.mark.parametrize(
    ("other", "fault"),
    [
        (lambda m, x: x[demo.above(x + 1e-3, 0.5)] * demo.cube(m.w).sum(), "argument scores of"),
        (lambda m, x: x[demo.above(x[:3], 0.5)] * demo.cube(m.w).sum(), "argument scores of"),
        (lambda m, x: x[demo.above(x, 0.6)] * demo.cube(m.w).sum(), "argument threshold of"),
        (lambda m, x: x[demo.above(x, 0.5)] * demo.tick(m.w).sum(), "calls of demo."),
        (lambda m, x: x[demo.above(x, 0.5)] * demo.cube(m.w).relu().sum(), "output 0"),
        (lambda m, x: x[demo.above(x, 0.5).flip(0) * 0] * demo.cube(m.w).sum(), "output 0"),
    ],
)
def test_stubs_hide_no_difference_before_or_after_them(other, fault, pure):
    first = program(lambda m, x: x[demo.above(x, 0.5)] * demo.cube(m.w).sum(), to="first.pt2")
    assert faults(first, program(other), *STUB, *pure)[0].startswith(fault)


def test_stubs_work_at_batch_1():
    first = program(lambda m, x: ranks(x[None]) * 2, to="first.pt2")
    second = program(lambda m, x: ranks(x[None]) * 3)
    assert faults(first, second, "--stub-op", "python.*") == ["output 0"]
    source = program(lambda m, x: x[:1][demo.above(x[:1], 0.0)])
    assert verify(source, source, *STUB, status=0)["skipped"] == []


def test_only_the_calls_of_a_pure_stub_may_be_merged():
    twice = program(lambda m, x: (demo.tick(x), demo.tick(x))[0] * 2, to="twice.pt2")
    once = program(lambda m, x: demo.tick(x) * 2)
    assert (
        faults(twice, once, *STUB) == faults(once, twice, *STUB) == ["calls of demo.tick.default"]
    )
    assert faults(twice, once, *STUB, *PURE, status=0) == []


def test_a_stub_takes_arguments_that_were_rounded_differently():
    layers = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2))
    layers[1].running_var.fill_(0.3)
    module = net(lambda m, x: demo.cube(m.layers(x)), layers=layers).eval()
    source = export(module, randn(1, 2, 9))
    result = rewrite(source, "-p", "fold-batch-norm", "--check", *STUB)
    assert faults(source, result, *STUB)[0] == "argument x of 'cube'"


def test_a_folder_gives_the_libraries_that_fit():
    Path("package/lib").mkdir(parents=True)
    assert "--stub-op" in refusal(SAMPLE, "--load-ops", "package")
    shutil.copy(LIBRARY.with_name("libmisfit_operators.so"), "package")
    assert "cannot be loaded" in refusal(SAMPLE, "--load-ops", "package")
    shutil.copy(LIBRARY, "package/lib")
    rewrite(program(cubes), "--check", "--load-ops", "package")


def test_a_library_that_does_not_fit_is_a_clear_error():
    message = refusal(SAMPLE, "--load-ops", LIBRARY.with_name("libmisfit_operators.so"))
    assert f"beside LibTorch {torch.__version__}: undefined symbol" in message
    Path("text.so").write_text("no library")
    assert "text.so: cannot be loaded" in refusal(SAMPLE, "--load-ops", "text.so")
    assert "defines an operator" in refusal(SAMPLE, *LOAD, "--load-ops", shutil.copy(LIBRARY, "."))
    assert "only if pip installed" in refusal(SAMPLE, "--load-ops", "torchvision", status=4)


def test_a_glob_that_matches_nothing_gets_a_warning():
    message = pt2opt("verify", SAMPLE, SAMPLE, *STUB, *PURE).stderr
    assert "--stub-op demo::* matches no" in message
    assert "--pure-op demo.* matches no" in message
