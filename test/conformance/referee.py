"""What PyTorch sees of a program: its behaviour over repeated calls, its graph and its size."""

from __future__ import annotations

import copy
import json
import operator
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
import torch.utils._pytree as pytree
from case import Case
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

CALLS = 3
FED_BACK = 3
REFUSED = "the program refuses its own result as an input"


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


def is_view(node: torch.fx.Node) -> bool:
    return bool(getattr(node.target, "is_view", False))


def has_known_layout(value: object) -> bool:
    """Some versions of PyTorch raise if they are asked about strides that depend on data."""
    return isinstance(value, torch.Tensor) and not free_unbacked_symbols(value)


def is_left_for_executorch(node: torch.fx.Node, program: ExportedProgram) -> bool:
    """Whether this is a call that gives a channels-last tensor, a view whose layout a reader takes
    on, or the transpose of a weight in a program with two dynamic sizes."""
    value = node.meta.get("val")
    if not has_known_layout(value):
        return False
    if value.dim() == 4 and not value.is_contiguous() and value.permute(0, 2, 3, 1).is_contiguous():
        return True
    results = [user.meta.get("val") for user in node.users if not is_view(user)]
    if is_view(node) and any(
        has_known_layout(result) and not (result.is_contiguous() or value.is_contiguous())
        for result in results
    ):
        return True
    transposes = node.target is torch.ops.aten.permute.default and value.dim() == 2
    return transposes and len(program.range_constraints) > 1


def constant_calls(program: ExportedProgram) -> list[torch.fx.Node]:
    """The top-level calls that no user input reaches, but for those that are never stored."""
    signature = program.graph_signature
    varying = {str(name) for name in signature.user_inputs}
    found = []
    for node in program.graph.nodes:
        if any(source.name in varying for source in node.all_input_nodes):
            varying.add(node.name)
        elif node.op == "call_function" and not (
            is_broadcast(node) or is_left_for_executorch(node, program)
        ):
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


def storage_of(leaf: Any) -> int | None:
    """The same number for tensors that share memory; None for what has none to share."""
    has_memory = isinstance(leaf, torch.Tensor) and leaf.layout == torch.strided and leaf.numel()
    return leaf.untyped_storage().data_ptr() if has_memory else None


def plain_tensors(name: str, value: Any) -> dict[str, torch.Tensor]:
    """A tensor, or those inside it if it is a subclass."""
    if not is_traceable_wrapper_subclass(value):
        return {name: value} if isinstance(value, torch.Tensor) else {}
    return {
        path: tensor
        for inner in value.__tensor_flatten__()[0]
        for path, tensor in plain_tensors(f"{name}.{inner}", getattr(value, inner)).items()
    }


def state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Every name of every parameter, buffer and constant."""
    return {
        fqn: tensor
        for path, child in module.named_modules(remove_duplicate=False)
        for name, value in (vars(child) | child._parameters | child._buffers).items()
        for fqn, tensor in plain_tensors(f"{path}.{name}".lstrip("."), value).items()
    }


def by_path(tree: Any) -> dict[str, Any]:
    """The leaves under their paths, whatever the order of a dict's keys."""
    leaves = pytree.tree_leaves_with_path(tree)
    return dict(sorted(((pytree.keystr(path), leaf) for path, leaf in leaves), key=lambda p: p[0]))


def nesting(tree: Any) -> Any:
    if type(tree) is dict:
        return {key: nesting(tree[key]) for key in sorted(tree, key=str)}
    if type(tree) in (list, tuple):
        return type(tree)(map(nesting, tree))
    return str(pytree.tree_structure(tree))


class Strides(NamedTuple):
    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    def that_matter(self) -> list[int]:
        return [stride for size, stride in zip(*self, strict=True) if size > 1]


class Caller:
    """Calls a program, and notes all that it can see."""

    def __init__(self, program: ExportedProgram, case: Case) -> None:
        self.module, self.case = program.module(), case
        self.initial = {name: bits(tensor) for name, tensor in state_of(self.module).items()}
        self.seen: list[Any] = []

    def note(self, leaf: Any) -> None:
        if isinstance(leaf, torch.Tensor):
            self.seen += [
                Strides(leaf.shape, leaf.stride()) if leaf.numel() else "empty",
                leaf.clone(),
            ]
        else:
            self.seen.append(repr(leaf))

    def call(self, args: Any, kwargs: Any) -> list[Any]:
        returned = self.module(*args, **kwargs)
        results, inputs = by_path(returned), by_path((args, kwargs))
        state = state_of(self.module)
        changed = sorted(n for n, t in state.items() if not torch.equal(bits(t), self.initial[n]))
        names = changed if self.case.keeps_names else len(changed)
        self.seen += [repr(nesting(returned)), f"changed state: {names}"]
        for leaf in [*results.values(), *inputs.values(), *(state[name] for name in changed)]:
            self.note(leaf)
        owners = {storage_of(tensor): "state" for tensor in state.values()}
        owners |= {storage_of(leaf): f"input {path}" for path, leaf in inputs.items()}
        owners[None] = "nothing"
        for path, leaf in results.items():
            owner = owners.setdefault(storage_of(leaf), f"result {path}")
            self.seen.append(f"result {path} lies in {owner}")
        self.seen.append(torch.get_rng_state())
        return list(results.values())

    def feed_back(self) -> None:
        """Passes each of the first few results for an input of its type. The program may refuse."""

        def traits(leaf: Any) -> Any:
            return isinstance(leaf, torch.Tensor) and (leaf.dtype, leaf.shape, leaf.stride())

        example = (self.case.args, self.case.kwargs)
        for index in range(FED_BACK):
            results = self.call(*copy.deepcopy(example))
            inputs, structure = pytree.tree_flatten(copy.deepcopy(example))
            if index >= len(results):
                return
            wanted = traits(results[index])
            fits = [i for i, leaf in enumerate(inputs) if wanted and traits(leaf) == wanted]
            if not fits:
                continue
            inputs[fits[0]] = results[index]
            try:
                self.call(*pytree.tree_unflatten(inputs, structure))
            except (RuntimeError, IndexError):
                self.seen.append(REFUSED)
                return


@torch.no_grad()
def observe(path: Path, case: Case) -> list[Any]:
    """All that a caller sees over repeated calls: results and how they nest, strides, aliases,
    changed inputs and state, and the generator."""
    caller = Caller(torch.export.load(path), case)
    torch.manual_seed(1)
    for example in [case.args] * CALLS + case.more_args:
        for result in caller.call(*copy.deepcopy((example, case.kwargs))):
            if isinstance(result, torch.Tensor):
                overwrite(result)
    caller.feed_back()
    return caller.seen


def check_same(original: list[Any], rewritten: list[Any]) -> None:
    for expected, actual in zip(original, rewritten, strict=True):
        if expected is REFUSED:
            return
        if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
            torch.testing.assert_close(actual, expected, equal_nan=True)
            if not torch.equal(bits(actual), bits(expected)):
                raise Failure("a result is close to the original's, but not bit for bit")
        elif type(actual) is not type(expected) or actual != expected:
            raise Failure(f"expected {expected}, got {actual}")


def check_close(original: list[Any], rewritten: list[Any]) -> None:
    """The same for a pass that rounds. It may also change the stride of a dimension of size 1."""
    for expected, actual in zip(original, rewritten, strict=True):
        if expected is REFUSED:
            return
        if isinstance(expected, torch.Tensor) and isinstance(actual, torch.Tensor):
            tolerance = 2e-2 if expected.element_size() < 4 else 1e-4
            finite = expected[expected.isfinite()].double()
            largest = finite.abs().max().item() if finite.numel() else 0
            atol = max(tolerance, tolerance / 100 * largest)
            torch.testing.assert_close(actual, expected, rtol=tolerance, atol=atol, equal_nan=True)
        elif isinstance(expected, Strides) and isinstance(actual, Strides):
            if actual.that_matter() != expected.that_matter():
                raise Failure(f"expected {expected}, got {actual}")
        elif type(actual) is not type(expected) or actual != expected:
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


def check_consumers(source: Path, result: Path) -> list[str]:
    """What PyTorch could go on to do with the original, it can do with the result. Returns what it
    could not do with the original, so that a check which never ran does not pass for one."""
    torch.export.save(torch.export.load(result), result.with_name("saved_again.pt2"))
    skipped = []
    for consume in (ExportedProgram.run_decompositions, torch.export.unflatten):
        try:
            consume(torch.export.load(result))
        except Exception:
            try:
                consume(torch.export.load(source))
            except Exception:
                skipped.append(consume.__name__)
                continue
            raise
    return skipped
