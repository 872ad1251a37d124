"""Programs too large for torch.export, written straight as JSON and safetensors."""

from __future__ import annotations

import itertools
import json
import math
import struct
import zipfile
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/tiny/model.json"


class Builder:
    """A program of float32 matrices, which are square unless a call says otherwise."""

    def __init__(self, side: int = 2) -> None:
        self.side = side
        # The safetensors library aligns to 8 bytes, and pt2opt maps only what is aligned to 64.
        self.misalignment = 0
        self.weights: list[str] = []
        self.nodes: list[dict[str, Any]] = []
        self.sizes: dict[str, list[int]] = {"x": [side, side]}

    def value(self, prefix: str, sizes: list[int] | None) -> str:
        name = f"{prefix}{len(self.sizes)}"
        self.sizes[name] = self.sizes["x"] if sizes is None else sizes
        return name

    def weight(self, sizes: list[int] | None = None) -> str:
        self.weights.append(self.value("w", sizes))
        return self.weights[-1]

    def add(self, operator: str, arguments: dict[str, Any], result: dict[str, Any]) -> None:
        self.nodes.append(
            {
                "target": f"torch.ops.aten.{operator}",
                "inputs": [{"name": key, "arg": value} for key, value in arguments.items()],
                "outputs": [result],
                "metadata": {"stack_trace": f"v{len(self.nodes)}"},
            }
        )

    def call(self, operator: str, *operands: str | float, sizes: list[int] | None = None) -> str:
        name = self.value("v", sizes)
        arguments = {
            key: tensor(value) if isinstance(value, str) else {"as_float": value}
            for key, value in zip(("self", "other"), operands, strict=False)
        }
        self.add(operator, arguments, tensor(name))
        return name

    def save(self, path: Path, result: str) -> Path:
        program = json.loads(EXAMPLE.read_text())
        del program["pt2opt"]
        module = program["graph_module"]
        example = module["graph"]["tensor_values"]["x"]
        types = {
            name: {
                **example,
                "sizes": [{"as_int": size} for size in sizes],
                "strides": [{"as_int": math.prod(sizes[i + 1 :])} for i in range(len(sizes))],
            }
            for name, sizes in self.sizes.items()
        }
        module["graph"].update(
            inputs=[tensor(name) for name in [*self.weights, "x"]],
            nodes=self.nodes,
            outputs=[tensor(result)],
            tensor_values=types,
        )
        stored = [{"parameter": {"arg": {"name": w}, "parameter_name": w}} for w in self.weights]
        module["signature"] = {
            "input_specs": [*stored, {"user_input": {"arg": tensor("x")}}],
            "output_specs": [{"user_output": {"arg": tensor(result)}}],
        }
        path.write_text(json.dumps(program))

        counts = [math.prod(self.sizes[w]) for w in self.weights]
        ends = [0, *itertools.accumulate(4 * count for count in counts)]
        header = json.dumps(
            {
                w: {"dtype": "F32", "shape": self.sizes[w], "data_offsets": ends[i : i + 2]}
                for i, w in enumerate(self.weights)
            }
        ).encode()
        header += b" " * ((self.misalignment - len(header) - 8) % 64)
        with path.with_suffix(".safetensors").open("wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            for i, count in enumerate(counts):
                file.write(struct.pack("<f", 1 / (i + 1)) * count)
        return path


def tensor(name: str) -> dict[str, Any]:
    return {"as_tensor": {"name": name}}


def tensors(names: list[str]) -> dict[str, Any]:
    return {"as_tensors": [{"name": name} for name in names]}


def layers(builder: Builder, calls: int) -> str:
    """Like a deep model: something to fold, to merge and to remove in every layer."""
    x = "x"
    for _ in range(calls // 8):
        weight = builder.call("mul.Tensor", builder.call("exp.default", builder.weight()), 0.5)
        x = builder.call("alias.default", builder.call("mul.Tensor", x, weight))
        builder.call("neg.default", x)
        x = builder.call(
            "add.Tensor", builder.call("cos.default", x), builder.call("cos.default", x)
        )
    return x


def chain(builder: Builder, calls: int) -> str:
    """A constant half, and then one that varies."""
    value = builder.weight()
    for i in range(calls):
        value = (
            builder.call("add.Tensor", value, "x")
            if i == calls // 2
            else builder.call("cos.default", value)
        )
    return value


def fan(builder: Builder, calls: int) -> str:
    """One weight that every call reads."""
    weight, x = builder.weight(), "x"
    for _ in range(calls):
        x = builder.call("add.Tensor", x, weight)
    return x


def rows(builder: Builder, calls: int) -> str:
    """The equal rows of one weight, each added to the input."""
    builder.misalignment = 8
    width = [16, builder.side, builder.side]
    weight, x = builder.weight([calls, *width]), "x"
    parts = [builder.value("v", width) for _ in range(calls)]
    builder.add("unbind.int", {"self": tensor(weight)}, tensors(parts))
    for part in parts:
        x = builder.call("add.Tensor", x, part, sizes=width)
    return x


def growing(builder: Builder, calls: int) -> str:
    """A constant that gets longer with each call, until it is far over the budget."""
    value = weight = builder.weight([builder.side, 4096])
    for count in range(2, calls // 5):
        longer = builder.value("v", [count * builder.side, 4096])
        builder.add("cat.default", {"tensors": tensors([value, weight])}, tensor(longer))
        value = longer
    return builder.call(
        "add.Tensor", value, builder.call("sum.default", "x", sizes=[]), sizes=builder.sizes[value]
    )


def prefix_sums(builder: Builder, calls: int) -> str:
    """Each sum of the first so many weights is read by a call that varies."""
    total, x = builder.weight(), "x"
    for _ in range(calls // 2):
        total = builder.call("add.Tensor", total, builder.weight())
        x = builder.call("mul.Tensor", x, total)
    return x


def renamed(part: Any, names: dict[str, str]) -> Any:
    """A part of a program's JSON, with other names for its values and tensors."""
    if isinstance(part, list):
        return [renamed(item, names) for item in part]
    if not isinstance(part, dict):
        return names.get(part, part) if isinstance(part, str) else part
    # An argument's name is that of a parameter of its operator.
    kept = ("name",) if "arg" in part else ("metadata", "target")
    return {
        names.get(key, key): value if key in kept else renamed(value, names)
        for key, value in part.items()
    }


def side_by_side(archive: Path, copies: int, path: Path) -> Path:
    """Copies of an exported model, each with weights of its own, that all take the same input."""
    import safetensors.torch
    import torch

    with zipfile.ZipFile(archive) as files:
        program = json.loads(files.read(f"{archive.stem}/models/model.json"))
    exported = torch.export.load(archive)
    state = {**exported.state_dict, **exported.constants}
    graph, signature = program["graph_module"]["graph"], program["graph_module"]["signature"]
    user_input, user_spec = graph["inputs"].pop(), signature["input_specs"].pop()
    lists = [graph[key] for key in ("inputs", "nodes", "outputs")] + list(signature.values())
    originals = [list(items) for items in lists]
    types = dict(graph["tensor_values"])
    own = [name for name in [*types, *state] if tensor(name) != user_input]
    weights = {fqn: weight.detach().clone() for fqn, weight in state.items()}
    for copy in range(1, copies):
        names = {name: f"c{copy}_{name}" for name in own}
        for items, original in zip(lists, originals, strict=True):
            items += renamed(original, names)
        graph["tensor_values"].update(renamed(types, names))
        weights.update({names[fqn]: t.detach() * (1 + copy / 64) for fqn, t in state.items()})
    graph["inputs"].append(user_input)
    signature["input_specs"].append(user_spec)
    path.write_text(json.dumps(program))
    safetensors.torch.save_file(weights, path.with_suffix(".safetensors"))
    return path


# These three are in the text form, which is the short way to write subgraphs and writes.


def conds(calls: int) -> str:
    """A chain of branches on one flag, which `specialize` decides."""
    lines = ["input v0: float32[2]", "input flag: bool[]"]
    for i in range(calls // 3):
        lines.append(f"v{i + 1} = higher_order.cond(flag, @yes{i}, @no{i}, [v{i}])")
        for name, operator in ((f"yes{i}", "sin"), (f"no{i}", "cos")):
            lines += [f"graph {name}(x)", f"  y = aten.{operator}(x)", "  return y"]
    return "\n".join([*lines, f"return v{calls // 3}\n"])


def shared_kernel(calls: int) -> str:
    """A chain of convolutions that all read one weight."""
    lines = [
        f"parameter w: float32[2, 2, 3, 3] values {[0.1] * 36}",
        "input v0: float32[1, 2, 4, 4]",
    ]
    lines += [f"v{i + 1} = aten.conv2d(v{i}, w, None, [1, 1], [1, 1])" for i in range(calls)]
    return "\n".join([*lines, f"return v{calls}\n"])


def distant_matches(calls: int) -> str:
    """Activations for `fuse`, each with all of many writes between its two calls."""
    count = calls // 4
    lines = ["input y0: float32[2]", "input x: float32[2]", "w0 = aten.clone(x)"]
    lines += [f"s{i} = aten.sigmoid(x)" for i in range(count)]
    lines += [f"w{i + 1} = aten.neg_(w{i})" for i in range(count)]
    for i in range(count):
        lines += [f"m{i} = aten.mul.Tensor(x, s{i})", f"y{i + 1} = aten.add.Tensor(y{i}, m{i})"]
    return "\n".join([*lines, f"return y{count}, w{count}\n"])
