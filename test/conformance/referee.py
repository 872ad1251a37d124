"""What PyTorch sees of a program: its behaviour over repeated calls, its graph and its size."""

from __future__ import annotations

import copy
import json
import operator
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import torch.utils._pytree as pytree
from case import Case
from torch.export import ExportedProgram

CALLS = 3


class Failure(Exception):
    """A broken promise, in one line."""


def calls(program: ExportedProgram) -> Iterator[torch.fx.Node]:
    """Every operator call, those in subgraphs included."""
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def is_broadcast(node: torch.fx.Node) -> bool:
    """Whether this call, or the one whose result it picks, has a result with a stride of 0."""
    if node.target is operator.getitem:
        return is_broadcast(node.all_input_nodes[0])
    return any(
        isinstance(stride, int) and stride == 0 and size != 1
        for value in pytree.tree_leaves(node.meta.get("val"))
        if isinstance(value, torch.Tensor)
        for size, stride in zip(value.shape, value.stride(), strict=True)
    )


def constant_calls(program: ExportedProgram) -> list[torch.fx.Node]:
    """The top-level calls that no user input reaches, broadcasts aside: those are never stored."""
    signature = program.graph_signature
    varying = {str(name) for name in signature.user_inputs}
    found = []
    for node in program.graph.nodes:
        if any(source.name in varying for source in node.all_input_nodes):
            varying.add(node.name)
        elif node.op == "call_function" and not is_broadcast(node):
            found.append(node)
    return found


def stored_bytes(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(
            entry.file_size
            for entry in archive.infolist()
            if ("/data/weights/" in entry.filename or "/data/constants/" in entry.filename)
            and not entry.filename.endswith(".json")
        )


def program_json(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        name = next(name for name in archive.namelist() if name.endswith("/models/model.json"))
        return json.loads(archive.read(name))


def bits(tensor: torch.Tensor) -> torch.Tensor:
    dense = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.flatten())
    return dense.view(torch.uint8)


def overwrite(tensor: torch.Tensor) -> None:
    """Does what a caller may do to a result: reuses its memory."""
    if 0 not in tensor.stride():
        tensor.copy_(torch.full(tensor.shape, 7).to(tensor.dtype))


@torch.no_grad()
def observe(path: Path, case: Case) -> list[Any]:
    """All that a caller sees over repeated calls: results, their strides, changed inputs."""
    module = torch.export.load(path).module()
    seen: list[Any] = []
    torch.manual_seed(1)
    for example in [case.args] * CALLS + case.more_args:
        args, kwargs = copy.deepcopy((example, case.kwargs))
        results, structure = pytree.tree_flatten(module(*args, **kwargs))
        tensors = [result for result in results if isinstance(result, torch.Tensor)]
        seen.append(str(structure))
        seen += [
            str([s for n, s in zip(t.shape, t.stride(), strict=True) if n > 1]) for t in tensors
        ]
        for leaf in results + pytree.tree_leaves((args, kwargs)):
            seen.append(leaf.clone() if isinstance(leaf, torch.Tensor) else repr(leaf))
        for tensor in tensors:
            overwrite(tensor)
    return seen


def check_same(original: list[Any], rewritten: list[Any]) -> None:
    for expected, actual in zip(original, rewritten, strict=True):
        if isinstance(expected, torch.Tensor):
            torch.testing.assert_close(actual, expected, equal_nan=True)
            if not torch.equal(bits(actual), bits(expected)):
                raise Failure("a result is close to the original's, but not bit for bit")
        elif actual != expected:
            raise Failure(f"expected {expected}, got {actual}")


def check_graph(program: ExportedProgram, case: Case) -> None:
    targets = {str(node.target) for node in calls(program)}

    def called(name: str) -> bool:
        return any(t == name or t.startswith(name + ".") for t in targets)

    if left := [name for name in case.gone if called(name)]:
        raise Failure(f"not folded: {', '.join(left)}")
    if lost := [name for name in case.kept if not called(name)]:
        raise Failure(f"must stay: {', '.join(lost)}")
    if case.fully_folded and (nodes := constant_calls(program)):
        raise Failure(f"{len(nodes)} constant calls left, the first is {nodes[0].name}")


def check_consumers(source: Path, result: Path) -> None:
    """What PyTorch could go on to do with the original, it can do with the result."""
    torch.export.save(torch.export.load(result), result.with_name("saved_again.pt2"))
    for consume in (ExportedProgram.run_decompositions, torch.export.unflatten):
        try:
            consume(torch.export.load(source))
        except Exception:
            continue
        consume(torch.export.load(result))
