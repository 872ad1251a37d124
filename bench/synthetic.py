"""Programs too large for torch.export, written straight as JSON and safetensors."""

from __future__ import annotations

import json
import struct
import zipfile
from pathlib import Path
from typing import Any

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/tiny/model.json"


class Builder:
    """A program of square float32 tensors."""

    def __init__(self, side: int = 2) -> None:
        self.side = side
        self.weights: list[str] = []
        self.nodes: list[dict[str, Any]] = []

    def weight(self) -> str:
        self.weights.append(f"w{len(self.weights)}")
        return self.weights[-1]

    def call(self, operator: str, *operands: str | float) -> str:
        name = f"v{len(self.nodes)}"
        inputs = [
            {"name": key, "arg": tensor(value) if isinstance(value, str) else {"as_float": value}}
            for key, value in zip(("self", "other"), operands, strict=False)
        ]
        self.nodes.append(
            {
                "target": f"torch.ops.aten.{operator}",
                "inputs": inputs,
                "outputs": [tensor(name)],
                "metadata": {"stack_trace": name},
            }
        )
        return name

    def save(self, path: Path, result: str) -> Path:
        program = json.loads(EXAMPLE.read_text())
        del program["pt2opt"]
        module = program["graph_module"]
        meta = {
            **module["graph"]["tensor_values"]["x"],
            "sizes": [{"as_int": self.side}] * 2,
            "strides": [{"as_int": self.side}, {"as_int": 1}],
        }
        names = [*self.weights, "x", *(f"v{i}" for i in range(len(self.nodes)))]
        module["graph"].update(
            inputs=[tensor(name) for name in [*self.weights, "x"]],
            nodes=self.nodes,
            outputs=[tensor(result)],
            tensor_values=dict.fromkeys(names, meta),
        )
        stored = [{"parameter": {"arg": {"name": w}, "parameter_name": w}} for w in self.weights]
        module["signature"] = {
            "input_specs": [*stored, {"user_input": {"arg": tensor("x")}}],
            "output_specs": [{"user_output": {"arg": tensor(result)}}],
        }
        path.write_text(json.dumps(program))

        size = 4 * self.side**2
        header = json.dumps(
            {
                w: {
                    "dtype": "F32",
                    "shape": [self.side] * 2,
                    "data_offsets": [i * size, (i + 1) * size],
                }
                for i, w in enumerate(self.weights)
            }
        ).encode()
        header += b" " * (-(len(header) + 8) % 64)
        with path.with_suffix(".safetensors").open("wb") as file:
            file.write(struct.pack("<Q", len(header)) + header)
            for i in range(len(self.weights)):
                file.write(struct.pack("<f", 1 / (i + 1)) * self.side**2)
        return path


def tensor(name: str) -> dict[str, Any]:
    return {"as_tensor": {"name": name}}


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
    tensors = {fqn: weight.detach().clone() for fqn, weight in state.items()}
    for copy in range(1, copies):
        names = {name: f"c{copy}_{name}" for name in own}
        for items, original in zip(lists, originals, strict=True):
            items += renamed(original, names)
        graph["tensor_values"].update(renamed(types, names))
        tensors.update({names[fqn]: t.detach() * (1 + copy / 64) for fqn, t in state.items()})
    graph["inputs"].append(user_input)
    signature["input_specs"].append(user_spec)
    path.write_text(json.dumps(program))
    safetensors.torch.save_file(tensors, path.with_suffix(".safetensors"))
    return path
