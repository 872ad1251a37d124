"""pt2opt's default pipeline beside `cp`, Python's bare load and save, and ExecuTorch's pass."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from measure import Command, medians

EXECUTORCH = Path(__file__).resolve().parent.parent / ".deps/ecosystem/bin/python"
IN_PYTHON = """
import sys, torch
program = torch.export.load(sys.argv[1])
{}
torch.export.save(program, sys.argv[2])
"""
PROPAGATE = """
from executorch.exir.passes.constant_prop_pass import constant_prop_pass
program = constant_prop_pass(program)
"""
# Python does the work of that fold too, though it leaves the graph as it is.
CAST = """
for name, weight in program.state_dict.items():
    program.state_dict[name] = torch.nn.Parameter(weight.bfloat16())
"""
ROWS = ["small", "deep", "bert_base", "llama_1b_core", "llama_1b_core.json", "cast"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--runs", type=int, default=7, help="of pt2opt and cp")
    parser.add_argument("--python-runs", type=int, default=3)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    options = parser.parse_args()

    def clean() -> None:
        for path in options.workloads.glob("out.*"):
            path.unlink()

    print("| Workload | pt2opt | `cp` | Python load + save | ExecuTorch | Python / pt2opt |")
    print("|---|---|---|---|---|---|")
    for row in options.rows:
        source = (options.workloads / row).with_suffix(".pt2")
        out = options.workloads / "out.pt2"
        target = out.with_suffix(Path(row).suffix or ".pt2")
        commands: dict[str, tuple[Command, int]] = {
            "pt2opt": ([options.tool.resolve(), "rewrite", source, "-o", target], options.runs),
            "cp": (["cp", source, out], options.runs),
        }
        if target == out:
            script = IN_PYTHON.format(CAST if row == "cast" else "")
            commands["python"] = ([sys.executable, "-c", script, source, out], options.python_runs)
        if target == out and EXECUTORCH.exists():
            commands["executorch"] = (
                [EXECUTORCH, "-c", IN_PYTHON.format(PROPAGATE), source, out],
                options.python_runs,
            )
        costs = medians(commands, clean)
        ratio = (
            f"{costs['python'].seconds / costs['pt2opt'].seconds:.0f}x" if "python" in costs else ""
        )
        cells = [
            costs["pt2opt"],
            f"{costs['cp'].seconds:.2f} s",
            costs.get("python", ""),
            costs.get("executorch", ""),
            ratio,
        ]
        print(f"| `{row}` | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
