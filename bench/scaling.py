"""How much more ten times the program takes, in each pass and command.

Exits with 1 if memory ever grows more than twelve times. Times vary too much to fail on, so each
has an error bar. It needs 30 GB of disk for a moment.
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
from measure import Command, Ratio, in_turns, measure, median_of

SHAPES = {"deep": None, "chain": synthetic.chain, "fan": synthetic.fan}
# These are hard for the folding passes. `growing` takes quadratic time to run, so they are not run.
FOLDED_SHAPES = {
    "rows": synthetic.rows,
    "growing": synthetic.growing,
    "sums": synthetic.prefix_sums,
}
# Each of these is hard for one pipeline.
TEXT_SHAPES = {
    "conds": (synthetic.conds, "specialize:value=flag=ones"),
    "kernel": (synthetic.shared_kernel, "channels-last"),
    "writes": (synthetic.distant_matches, "fuse"),
}
MOST_GROWTH = 12


def write(shape: str, times: int, workloads: Path, path: Path) -> Path:
    """A program of about 10,000 calls, `times` over."""
    if shape in TEXT_SHAPES:
        text = path.with_suffix(".ir")
        text.write_text(TEXT_SHAPES[shape][0](10_000 * times))
        return text
    build: Callable[[synthetic.Builder, int], str] | None = (SHAPES | FOLDED_SHAPES)[shape]
    if build is None:
        return synthetic.side_by_side(workloads / "deep.pt2", times, path)
    builder = synthetic.Builder()
    return builder.save(path, build(builder, 10_000 * times))


def write_rules(folder: Path) -> Path:
    """100 rules. All start at a call that is common in `deep`, and the last two apply."""
    roots = ["aten.add(t, z)", "aten.mul(t, z)", "aten.view(t, z)", "aten.permute(t, z)"]
    rules = [
        f"t = aten.mul(x, {i + 1000})\ny = {roots[i % len(roots)]}\n=>\ny = x" for i in range(98)
    ]
    rules.append("y = aten.pow(x, 2)\n=>\ny = aten.mul(x, x)")
    rules.append("s = aten.sigmoid(x)\ny = aten.mul(x, s)\n=>\ny = aten.silu(x)")
    path = folder / "hundred.rules"
    path.write_text("".join(f"rule r{i}\n{rule}\n" for i, rule in enumerate(rules)))
    return path


def commands_for(tool: Path, source: Path, shape: str) -> dict[str, Command]:
    rewritten, out = source.with_suffix(".pt2"), source.with_name("out.pt2")
    rewrite: Command = [tool, "rewrite", source, "-o", out]
    if shape in FOLDED_SHAPES:
        return {"-p default": rewrite}
    if shape in TEXT_SHAPES:
        # Reading a text derives its types, which would hide the time of the pass.
        subprocess.run([tool, "rewrite", source, "-o", rewritten, "-p", "none", "-q"], check=True)
        passes = TEXT_SHAPES[shape][1]
        return {f"-p {passes}": [tool, "rewrite", rewritten, "-o", out, "-p", passes]}
    subprocess.run([tool, "rewrite", source, "-o", rewritten, "-q"], check=True)
    table = json.loads(subprocess.check_output([tool, "passes", "--json"]))
    edits = ("specialize", "extract", "move-to-device", "set-weights", "apply-rules")
    names = [entry["name"] for entry in table["passes"] if entry["name"] not in edits]
    pipelines = ["none", "default", "fast", "lift:scalars=true", *names]
    return {
        **{f"-p {passes}": [*rewrite, "-p", passes] for passes in pipelines},
        "100 rules": [*rewrite, "-p", f"apply-rules:file={write_rules(source.parent)}"],
        "--report": [*rewrite, *(f"--report={out}.{kind}" for kind in ("json", "html"))],
        "inspect": [tool, "inspect", source],
        "inspect --json": [tool, "inspect", source, "--json"],
        "inspect --graph": [tool, "inspect", source, "--graph"],
        "inspect --dot": [tool, "inspect", source, "--dot", "--node=*", "--depth=1000000"],
        "diff": [tool, "diff", source, rewritten],
        "verify": [tool, "verify", source, rewritten],
    }


def growths(
    tool: Path, small: Path, large: Path, shape: str, runs: int, only: list[str]
) -> list[float]:
    on_small, on_large = commands_for(tool, small, shape), commands_for(tool, large, shape)
    os.sync()  # Or the first command shares the machine with the writing of its input.
    found = []
    for name in filter(on_small.__contains__, only or on_small):
        smaller, larger = in_turns(
            {"small": (on_small[name], runs), "large": (on_large[name], runs)},
            lambda: small.with_name("out.pt2").unlink(missing_ok=True),
        ).values()
        a, b = median_of(smaller), median_of(larger)
        time = Ratio.of([run.seconds for run in larger], [run.seconds for run in smaller])
        memory = b.mebibytes / a.mebibytes
        mark = " NOT LINEAR" if time.low > MOST_GROWTH else ""
        print(f"| `{name}` | {a} | {b} | {time}{mark} | {memory:.1f}x |", flush=True)
        found.append(memory)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    shapes = [*SHAPES, *FOLDED_SHAPES, *TEXT_SHAPES]
    parser.add_argument("--shapes", nargs="+", choices=shapes, default=shapes)
    parser.add_argument("--only", action="append", default=[], help="a row, such as '100 rules'")
    options = parser.parse_args()
    tool, folder = options.tool.resolve(), options.workloads / "scaling"
    folder.mkdir(parents=True, exist_ok=True)

    found = []
    for shape in options.shapes:
        print(f"\n| {shape} | small | ten times as large | Time | Memory |\n" + "|---" * 5 + "|")
        small, large = (write(shape, n, options.workloads, folder / f"x{n}.json") for n in (1, 10))
        found += growths(tool, small, large, shape, options.runs, options.only)

    if not options.only:
        builder = synthetic.Builder(side=5000)
        source = builder.save(folder / "large.json", synthetic.layers(builder, 800))
        cost = measure([tool, "rewrite", source, "-o", folder / "out.pt2"])
        print(f"\n10 GB, every weight computed anew: {cost}")
    shutil.rmtree(folder)
    if not found:
        parser.error("--only names no row of these shapes")
    return int(max(found) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
