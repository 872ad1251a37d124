"""A small program around one call, and what ExecuTorch does with it."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
import torch.utils._pytree as pytree
from features import SYMBOLIC, Features, features_of, tensors_in
from outcome import Call, Outcome, outcome_of
from torch.export import Dim, ExportedProgram

# PyTorch does not say which of several equal elements these pick, and the further results of
# attention are only for its gradient.
FIRST_RESULT_ONLY = (
    "topk",
    "sort",
    "median",
    "kthvalue",
    "mode",
    "_scaled_dot_product_flash_attention_for_cpu",
)


@dataclass(frozen=True)
class Measurement:
    features: Features
    outcomes: dict[str, Outcome]


def name_of(target: Any) -> str:
    """As pt2opt spells an operator: "aten.add.Tensor", "higher_order.cond", "_operator.mul"."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target)
    is_higher_order = isinstance(target, torch._ops.HigherOrderOperator)
    return f"{'higher_order' if is_higher_order else target.__module__}.{target.__name__}"


def bound(op: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """All arguments of an operator by name."""
    parameters = op._schema.arguments
    defaults = {p.name: p.default_value for p in parameters}
    return defaults | dict(zip((p.name for p in parameters), args, strict=False)) | kwargs


@dataclass(frozen=True)
class Sample:
    """`function` takes `arguments` by name. Its last call of the operator `op` is the subject."""

    op: str
    function: Callable[..., Any]
    arguments: dict[str, Any]
    # What it looks like before export. Samples that differ here are worth measuring both.
    features: Features = field(default_factory=dict)
    # The arguments that the program holds as buffers.
    stored: tuple[str, ...] = ()
    # How many of the inputs' leading sizes are dynamic.
    dynamic: int = 0
    # The first of them is fixed all the same.
    is_inner: bool = False
    # The program writes to the first argument through the result, which is a view.
    is_written: bool = False
    # Of several results, the program uses only the first.
    drops_rest: bool = False

    def varied(self, **changes: Any) -> Sample:
        variant = self.features.get("variant", "") * ("drops_rest" in changes) + repr(changes)
        return replace(self, **changes, features=self.features | {"variant": variant})

    def with_arguments(self, variant: str, changes: dict[str, Any]) -> Sample:
        features = self.features | {"variant": variant}
        return replace(self, arguments=self.arguments | changes, features=features)

    def key(self) -> str:
        """Equal for a sample that an earlier run has measured."""
        shown = pytree.tree_map_only(torch.Tensor, lambda t: (t.dtype, t.shape), self.arguments)
        return repr((self.op, shown, self.features))

    def measure(self) -> Measurement | None:
        """None if PyTorch cannot export or run it as asked."""
        module = Around(self)
        try:
            program = module.exported()
            features = self.features_in(program)
            with torch.no_grad():
                calls = self.calls(module, program)
        except Exception:
            return None
        if self.dynamic and not program.range_constraints:
            return None

        def outcome_for(target: str) -> Outcome:
            if not self.dynamic:
                return outcome_of(program, target, calls)
            # Lowering may fix a size, also in the program that it is given. Smaller inputs do not
            # always show that.
            own = module.exported()
            outcome = outcome_of(own, target, calls)
            return replace(outcome, fault=outcome.fault or "run" * has_lost_a_symbol(own))

        xnnpack = outcome_for("xnnpack")
        # Where XNNPACK took nothing, the two targets have run the same file.
        is_same = xnnpack.lacks or (xnnpack.fault != "lower" and not xnnpack.pieces)
        portable = xnnpack if is_same else outcome_for("portable")
        return Measurement(features, {"portable": portable, "xnnpack": xnnpack})

    def features_in(self, program: ExportedProgram) -> Features:
        nodes = [n for n in program.graph.nodes if n.op == "call_function"]
        node = [n for n in nodes if name_of(n.target) == self.op][-1]
        if not isinstance(node.target, torch._ops.OpOverload):
            return {}
        arguments = bound(node.target, node.args, node.kwargs)
        values = torch.fx.map_arg(arguments, lambda operand: operand.meta["val"])
        features = features_of(dict(values), node.meta.get("val"), self.stored)
        unused = {"unused": "rest"} if self.drops_rest else {}
        return features | {"written": str(self.is_written)} | unused

    def calls(self, module: Around, program: ExportedProgram) -> list[Call]:
        calls: list[Call] = [(module.inputs, self.comparable(module, module.inputs))]
        if self.dynamic:
            recorded = [n.meta["val"] for n in program.graph.find_nodes(op="placeholder")]
            pairs = zip(module.inputs, recorded[-len(module.inputs) :], strict=True)
            smaller = [shrunk(tensor, fake) for tensor, fake in pairs]
            program.module()(copy.deepcopy(smaller))
            calls.append((smaller, self.comparable(module, smaller)))
        return calls

    def comparable(self, module: Around, inputs: list[torch.Tensor]) -> list[Any]:
        """The results, with None for those that may differ from one correct run to another."""
        first, second = (pytree.tree_leaves(module(copy.deepcopy(inputs))) for _ in range(2))
        tags = getattr(self.function, "tags", ())
        may_be_random = torch.Tag.nondeterministic_seeded in tags
        is_random = may_be_random and not all(map(torch.equal, first, second))
        if is_random or "empty" in self.op:
            return [None] * len(first)
        if self.op.split(".")[1] in FIRST_RESULT_ONLY:
            return [first[0], *[None] * len(first[1:])]
        return first


def has_lost_a_symbol(program: ExportedProgram) -> bool:
    inputs = tensors_in([n.meta["val"] for n in program.graph.find_nodes(op="placeholder")])
    sizes = [n for t in inputs for n in t.shape if isinstance(n, torch.SymInt)]
    return any(n.node.expr.is_number and not n.node._expr.is_number for n in sizes)


def shrunk(tensor: torch.Tensor, recorded: torch.Tensor) -> torch.Tensor:
    sizes = zip(tensor.shape, recorded.shape, strict=True)
    return tensor[tuple(slice(n if type(m) is int else n - 1) for n, m in sizes)].clone()


class Around(torch.nn.Module):
    """Takes the sample's tensors as a list, but for those that it stores."""

    def __init__(self, sample: Sample) -> None:
        super().__init__()
        self.sample = lambda: sample
        for name in sample.stored:
            for i, tensor in enumerate(tensors_in(sample.arguments[name])):
                self.register_buffer(f"stored_{name}_{i}", tensor.clone())
        given = {k: v for k, v in sample.arguments.items() if k not in sample.stored}
        inputs = [t.clone(memory_format=torch.contiguous_format) for t in tensors_in(given)]
        self.given = lambda: inputs

    @property
    def inputs(self) -> list[torch.Tensor]:
        return self.given()

    def exported(self) -> ExportedProgram:
        return torch.export.export(self, (self.inputs,), dynamic_shapes=self.dims())

    def dims(self) -> Any:
        count = self.sample().dynamic
        # A size of 2 would shrink to 1, which export treats as a case of its own.
        places = range(self.sample().is_inner, count)
        dims = [
            {i: Dim.AUTO for i, n in enumerate(t.shape) if i in places and n > 2}
            for t in self.inputs
        ]
        return (dims,) if count else None

    def forward(self, inputs: list[torch.Tensor]) -> Any:
        sample = self.sample()
        given, stored = iter(inputs), iter(self.buffers())
        arguments = dict(sample.arguments)
        for name in (*sample.stored, *(k for k in arguments if k not in sample.stored)):
            source = stored if name in sample.stored else given
            arguments[name] = pytree.tree_map_only(
                torch.Tensor, lambda _, source=source: next(source), arguments[name]
            )
        schema = getattr(sample.function, "_schema", None)
        if schema is None:
            return sample.function(**arguments)
        first = next(iter(arguments))
        if sample.is_written or schema.is_mutable:
            arguments[first] = pytree.tree_map(torch.clone, arguments[first])
        by_position = [arguments.pop(p.name) for p in schema.arguments if not p.kwarg_only]
        results = sample.function(*by_position, **arguments)
        if isinstance(results, (int, float, *SYMBOLIC)):
            return torch.full((1,), results)
        if not sample.is_written:
            return results[0] if sample.drops_rest else results
        tensors_in(results)[0].mul_(2)
        return by_position[0]
