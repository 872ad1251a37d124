"""`trace` beside the same statistics through torch.fx.Interpreter: tracing.py TOOL FOLDER."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from measure import measure


class Statistics(torch.fx.Interpreter):
    def run_node(self, node: torch.fx.Node) -> Any:
        result = super().run_node(node)
        if node.op == "call_function" and isinstance(result, torch.Tensor) and result.numel():
            x = result.float()
            counts = (x.isnan().sum(), x.isinf().sum())
            node.meta["seen"] = [t.item() for t in (*x.aminmax(), x.mean(), *counts)]
        return result


def trace_in_python(source: str, batches: str) -> None:
    torch.set_grad_enabled(False)
    module = torch.export.load(source).module(check_guards=False)
    for path in sorted(Path(batches).iterdir()):
        Statistics(module).run(torch.load(path))


def main() -> None:
    tool, source = Path(sys.argv[1]).resolve(), Path(sys.argv[2]) / "bert_base.pt2"
    for count in (2, 200):
        with tempfile.TemporaryDirectory() as folder:
            for i in range(count):
                torch.save(torch.randint(0, 500, (1, 64)), f"{folder}/{i}.pt")
            ours = measure([tool, "rewrite", source, "--dry-run", "-p", f"trace:inputs={folder}"])
            python = measure([sys.executable, __file__, "--python", source, folder])
            print(f"{count} batches: pt2opt {ours}; torch.fx.Interpreter {python}", flush=True)


if __name__ == "__main__":
    trace_in_python(*sys.argv[2:]) if sys.argv[1] == "--python" else main()
