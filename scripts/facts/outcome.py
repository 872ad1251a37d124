"""What ExecuTorch really does with a program: it is lowered, loaded and run."""

from __future__ import annotations

import contextlib
import functools
import gc
import logging
import multiprocessing
import os
import re
import signal
import sys
import typing
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from typing import Any

import executorch.kernels.quantized  # noqa: F401
import torch
import torch.utils._pytree as pytree
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir.lowered_backend_module import get_lowered_backend_modules
from executorch.runtime import Runtime
from torch.export import ExportedProgram

FORK = multiprocessing.get_context("fork")
PARTITIONERS = {"portable": [], "xnnpack": [XnnpackPartitioner]}
LONGEST_RUN_SECONDS = 600
# The error that rounding alone may cause, relative to the whole result.
TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
TOLERANCE = 1e-3

# The inputs of one call, and PyTorch's results. A result that is None is not compared.
Call = tuple[Sequence[Any], Sequence[Any]]


@dataclass(frozen=True)
class Outcome:
    # "lower", "load" or "run" for the step that fails, "wrong" for other results, else empty.
    fault: str = ""
    # The operator that ExecuTorch does not have, if that is why.
    lacks: str = ""
    message: str = ""
    # The longest way through the lowered graph: D for a piece in the delegate, K for kernels.
    path: str = ""
    # The operators that are left to kernels.
    kernels: tuple[str, ...] = ()
    pieces: int = 0
    delegated_flops: float = 0


def prepare_process() -> None:
    """Makes PyTorch quiet, safe to fork, and twice as quick to lower a small program."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    # A forked child hangs if its parent has started threads.
    torch.set_num_threads(1)
    gc.set_threshold(100_000)
    # Each decomposition lists all operators anew, and registers a kernel for each of them on each
    # kind of device, which evaluates an annotation.
    exporter = torch.export.exported_program
    for keys in (
        exporter._AUTOGRAD_ALIAS_BACKEND_KEYS_TO_OVERRIDE,
        exporter._BACKEND_KEYS_TO_OVERRIDE,
    ):
        keys[:] = [key for key in keys if key.name.endswith(("CPU", "Meta"))]
    utils = torch._export.utils
    utils._materialize_cpp_cia_ops = functools.cache(utils._materialize_cpp_cia_ops)
    utils._is_preservable_cia_op = functools.cache(utils._is_preservable_cia_op)
    torch._ops.Callable = typing.Callable
    torch.fx.traceback.NodeSource.__deepcopy__ = lambda source, memo: source


def computes_tensors(node: torch.fx.Node) -> bool:
    values = pytree.tree_leaves(node.meta.get("val"))
    is_call = node.op == "call_function" and node.target.__name__ != "getitem"
    return is_call and any(isinstance(value, torch.Tensor) for value in values)


def flops_of(node: torch.fx.Node) -> int:
    """At the example's sizes. In the Edge dialect, only these operators multiply matrices."""
    name = node.target.__name__.split(".")[1:2] if computes_tensors(node) else []
    if name not in (["mm"], ["bmm"], ["addmm"], ["linear"], ["convolution"]):
        return 0
    first, second = (operand.meta["val"] for operand in node.args[name == ["addmm"] :][:2])
    if name == ["convolution"]:
        is_transposed = node.args[6]
        products = (first if is_transposed else node.meta["val"]).numel() * second.shape[1:].numel()
    else:
        products = node.meta["val"].numel() * first.size(-1)
    return 2 * (products.node.hint or 0 if isinstance(products, torch.SymInt) else products)


def delegated_flops_in(module: torch.fx.GraphModule) -> float:
    pieces = [each.original_module.graph for each in get_lowered_backend_modules(module)]
    inside = sum(flops_of(node) for piece in pieces for node in piece.nodes)
    return inside / max(1, inside + sum(map(flops_of, module.graph.nodes)))


def placement_in(module: torch.fx.GraphModule) -> Outcome:
    paths: dict[torch.fx.Node, str] = {}
    kernels, pieces = set(), 0
    for node in module.graph.nodes:
        path = max((paths[operand] for operand in node.all_input_nodes), key=len, default="")
        if node.op == "call_function" and node.target.__name__ == "executorch_call_delegate":
            path, pieces = path.removesuffix("D") + "D", pieces + 1
        elif computes_tensors(node):
            path = path.removesuffix("K") + "K"
            kernels.add(".".join(node.target.__name__.split(".")[:2]))
        paths[node] = path
    return Outcome(
        path=max(paths.values(), key=len),
        kernels=tuple(sorted(kernels)),
        pieces=pieces,
        delegated_flops=delegated_flops_in(module),
    )


def to_edge(program: ExportedProgram, target: str) -> Any:
    partitioners = [make() for make in PARTITIONERS[target]]
    return exir.to_edge_transform_and_lower(program, partitioner=partitioners)


def agree(actual: Any, expected: Any, tolerance: float) -> bool:
    if not isinstance(expected, torch.Tensor):
        return expected is None or actual == expected
    if not isinstance(actual, torch.Tensor):
        return False
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if not (expected.is_floating_point() or expected.is_complex()):
        return torch.equal(actual, expected)
    tolerance = max(tolerance, TOLERANCES.get(expected.dtype, 0))
    wide = torch.complex128 if expected.is_complex() else torch.float64
    actual, expected = actual.to(wide), expected.to(wide)
    finite = expected[expected.isfinite()].abs()
    least = tolerance * max(finite.max().item() if finite.numel() else 0, 0.01)
    return torch.allclose(actual, expected, rtol=tolerance, atol=least, equal_nan=True)


def run_in_child(content: bytes, calls: list[Call], tolerance: float, sender: Connection) -> None:
    """Sends the name of each step before it starts, since the runtime may abort."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    signal.alarm(LONGEST_RUN_SECONDS)
    sender.send("load")
    method = Runtime.get().load_program(content).load_method("forward")
    for inputs, expected in calls:
        sender.send("run")
        actual = method.execute(list(inputs))
        sender.send("wrong")
        pairs = zip(actual, expected, strict=False)
        if len(actual) != len(expected) or not all(agree(a, b, tolerance) for a, b in pairs):
            return
    sender.send("")


def fault_in_runtime(content: bytes, calls: list[Call], tolerance: float) -> str:
    receiver, sender = FORK.Pipe(duplex=False)
    child = FORK.Process(target=run_in_child, args=(content, calls, tolerance, sender))
    child.start()
    sender.close()
    step = "load"
    with contextlib.suppress(EOFError):
        while True:
            step = receiver.recv()
    child.join()
    return step


def missing_kernel(lowered: Any) -> str:
    known = Runtime.get().operator_registry.operator_names
    for operator in lowered.executorch_program.execution_plan[0].operators:
        if f"{operator.name}.{operator.overload}".removesuffix(".") not in known:
            return operator.name.replace("::", ".")
    return ""


def outcome_of(
    program: ExportedProgram, target: str, calls: list[Call], tolerance: float = TOLERANCE
) -> Outcome:
    """The calls go to one loaded method in turn, so state carries over."""
    try:
        edge = to_edge(program, target)
        placement = placement_in(edge.exported_program().graph_module)
        lowered = edge.to_executorch()
        content = lowered.buffer
    except Exception as error:
        message = f"{error!r} {error.__cause__ or ''}"
        outside = re.search(r"torch\._ops\.(\w+\.\w+)\.\w+ is not in Core ATen", message)
        return Outcome("lower", outside[1] if outside else "", message[:600])
    fault = fault_in_runtime(content, calls, tolerance)
    return replace(placement, fault=fault, lacks=missing_kernel(lowered) if fault == "load" else "")
