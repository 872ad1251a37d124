"""Checks that cost is linear: scaling.py TOOL FOLDER. It needs 30 GB of disk for a moment."""

from __future__ import annotations

import json
import shutil
import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from measure import Command, measure

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/tiny/model.json"
PASSES = "default,duplicate,lift:scalars=true,fold-batch-norm,strip,trace"


class Builder:
    """Writes a program of square float32 tensors straight as JSON, which export is too slow for."""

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


def main() -> None:
    tool, folder = Path(sys.argv[1]).resolve(), Path(sys.argv[2]) / "scaling"
    folder.mkdir(parents=True, exist_ok=True)
    source, out = folder / "in.json", folder / "out.pt2"
    commands: dict[str, Command] = {
        "rewrite": ["rewrite", source, "-o", out, "-p", PASSES, "--report", folder / "report.json"],
        "inspect": ["inspect", source, "--json"],
        "inspect --dot": ["inspect", source, "--dot", "--node", "v5", "--depth", "1000000"],
        "diff": ["diff", source, out],
        "verify": ["verify", source, out],
    }
    print("| Shape | Command | 10,000 calls | 100,000 calls | Time | Memory |")
    print("|---|---|---|---|---|---|")
    shapes: list[Callable[[Builder, int], str]] = [layers, chain, fan]
    for shape in shapes:
        costs = []
        for calls in (10_000, 100_000):
            builder = Builder()
            builder.save(source, shape(builder, calls))
            costs.append([measure([tool, *command]) for command in commands.values()])
        for name, small, large in zip(commands, *costs, strict=True):
            ratios = (
                f"{large.seconds / small.seconds:.1f}x | {large.mebibytes / small.mebibytes:.1f}x"
            )
            print(f"| {shape.__name__} | `{name}` | {small} | {large} | {ratios} |", flush=True)

    builder = Builder(side=5000)
    builder.save(source, layers(builder, 800))
    print("\n10 GB, every weight computed anew:", measure([tool, "rewrite", source, "-o", out]))
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
