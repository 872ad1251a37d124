"""Checks that cost is linear: how much more ten times the program takes, in each pass and command.

Exits with 1 if that is ever more than twelve times. It needs 30 GB of disk for a moment.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import synthetic
from measure import Command, measure, medians

SHAPES = {"deep": None, "chain": synthetic.chain, "fan": synthetic.fan}
# These are hard for the folding passes. `growing` takes quadratic time to run, so they are not run.
FOLDED_SHAPES = {
    "rows": synthetic.rows,
    "growing": synthetic.growing,
    "sums": synthetic.prefix_sums,
}
MOST_GROWTH = 12


def write(shape: str, times: int, workloads: Path, path: Path) -> Path:
    """A program of about 10,000 calls, `times` over."""
    build: Callable[[synthetic.Builder, int], str] | None = (SHAPES | FOLDED_SHAPES)[shape]
    if build is None:
        return synthetic.side_by_side(workloads / "deep.pt2", times, path)
    builder = synthetic.Builder()
    return builder.save(path, build(builder, 10_000 * times))


def commands_for(tool: Path, source: Path, shape: str) -> dict[str, Command]:
    rewritten, out = source.with_suffix(".pt2"), source.with_name("out.pt2")
    rewrite: Command = [tool, "rewrite", source, "-o", out]
    if shape in FOLDED_SHAPES:
        return {"-p default": rewrite}
    subprocess.run([tool, "rewrite", source, "-o", rewritten, "-q"], check=True)
    table = json.loads(subprocess.check_output([tool, "passes", "--json"]))
    edits = ("specialize", "extract", "move-to-device", "set-weights")
    names = [entry["name"] for entry in table["passes"] if entry["name"] not in edits]
    pipelines = ["none", "default", "lift:scalars=true", *names]
    return {
        **{f"-p {passes}": [*rewrite, "-p", passes] for passes in pipelines},
        "--report": [*rewrite, *(f"--report={out}.{kind}" for kind in ("json", "html"))],
        "inspect": [tool, "inspect", source],
        "inspect --json": [tool, "inspect", source, "--json"],
        "inspect --graph": [tool, "inspect", source, "--graph"],
        "inspect --dot": [tool, "inspect", source, "--dot", "--node=*", "--depth=1000000"],
        "diff": [tool, "diff", source, rewritten],
        "verify": [tool, "verify", source, rewritten],
    }


def growths(tool: Path, small: Path, large: Path, shape: str, runs: int) -> list[float]:
    on_small, on_large = commands_for(tool, small, shape), commands_for(tool, large, shape)
    os.sync()  # Or the first command shares the machine with the writing of its input.
    found = []
    for name in on_small:
        a, b = medians(
            {"small": (on_small[name], runs), "large": (on_large[name], runs)},
            lambda: small.with_name("out.pt2").unlink(missing_ok=True),
        ).values()
        time, memory = b.seconds / a.seconds, b.mebibytes / a.mebibytes
        print(f"| `{name}` | {a} | {b} | {time:.1f}x | {memory:.1f}x |", flush=True)
        found += [time, memory]
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    shapes = [*SHAPES, *FOLDED_SHAPES]
    parser.add_argument("--shapes", nargs="+", choices=shapes, default=shapes)
    options = parser.parse_args()
    tool, folder = options.tool.resolve(), options.workloads / "scaling"
    folder.mkdir(parents=True, exist_ok=True)

    found = []
    for shape in options.shapes:
        print(f"\n| {shape} | small | ten times as large | Time | Memory |\n" + "|---" * 5 + "|")
        small, large = (write(shape, n, options.workloads, folder / f"x{n}.json") for n in (1, 10))
        found += growths(tool, small, large, shape, options.runs)

    builder = synthetic.Builder(side=5000)
    source = builder.save(folder / "large.json", synthetic.layers(builder, 800))
    cost = measure([tool, "rewrite", source, "-o", folder / "out.pt2"])
    print(f"\n10 GB, every weight computed anew: {cost}")
    shutil.rmtree(folder)
    return int(max(found) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
