"""Erases the types of all calls, has pt2opt derive them, and compares them with PyTorch's.

Exits 1 if a type is wrong, or if too few programs get all of theirs.
"""

from __future__ import annotations

import argparse
import fnmatch
import logging
import random
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

import run as suite
import sympy
import torch
import torch.utils._pytree as pytree
from haste import hasten_pytorch
from referee import Failure, calls

SAMPLES = 40
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)


class NotDerivedError(Exception):
    """pt2opt says that it cannot tell, or leaves open a size that PyTorch knows."""


def names_in(declarations: str) -> str:
    return ", ".join(re.findall(r'(%"[^"]*"|\w+): |(?<![\w.])(?=None(?:,|$))', declarations))


def erase_types(text: str) -> str:
    lines = []
    for line in text.splitlines():
        if graph := re.fullmatch(r"(\s*graph \w+)\((.*)\)", line):
            line = f"{graph[1]}({names_in(graph[2])})"
        elif call := re.fullmatch(r"\s*(.*?) = (.*  ![\w.]+)", line):
            names = [name or "None" for name in names_in(call[1]).split(", ")]
            line = f"{', '.join(names)} = {call[2]}" if call[1] != "[]" else line
        lines.append(line)
    return "\n".join(lines)


def is_from_data(symbol: Any) -> bool:
    return symbol.name.startswith(("u", "zuf"))


class Comparison:
    """Sizes are equal if they are so throughout their ranges. Those that depend on data have
    other names on each side, and are paired where they first appear."""

    def __init__(self, recorded: torch.export.ExportedProgram) -> None:
        self.ranges = {str(size): bounds for size, bounds in recorded.range_constraints.items()}
        self.pairs: dict[Any, Any] = {}
        self.random = random.Random(0)

    def sample(self, symbol: Any) -> int:
        bounds = self.ranges.get(symbol.name)
        low = int(max(bounds.lower, 2)) if bounds else 2
        high = int(min(bounds.upper, low + 300)) if bounds else 300
        return self.random.randint(min(low, high), high)

    def same_number(self, recorded: Any, derived: Any) -> bool:

        old, new = (
            n.node.expr if isinstance(n, SYMBOLIC) else sympy.sympify(n)
            for n in (recorded, derived)
        )
        if fresh := [s for s in new.free_symbols if is_from_data(s) and s not in self.pairs]:
            if not any(map(is_from_data, old.free_symbols)):
                raise NotDerivedError(f"{old} is taken to depend on data")
            self.pairs[fresh[0]] = old if new.is_Symbol else next(iter(old.free_symbols))
        new = new.xreplace(self.pairs)
        symbols = sorted(old.free_symbols | new.free_symbols, key=str)
        samples = ({s: self.sample(s) for s in symbols} for _ in range(SAMPLES))
        return old == new or all(old.subs(values) == new.subs(values) for values in samples)

    def same(self, recorded: Any, derived: Any) -> bool:
        if recorded is None or derived is None:
            return recorded is derived
        if not isinstance(recorded, torch.Tensor):
            return not isinstance(derived, torch.Tensor) and self.same_number(recorded, derived)
        return (
            isinstance(derived, torch.Tensor)
            and (recorded.dtype, recorded.ndim) == (derived.dtype, derived.ndim)
            and all(map(self.same_number, recorded.shape, derived.shape))
        )


def check(tool: str, source: Path, scratch: Path) -> None:
    text, result = scratch / "erased.ir", scratch / "derived.pt2"
    subprocess.run([tool, "rewrite", source, "-o", text, "-p", "none", "-q"], check=True)
    text.write_text(erase_types(text.read_text()))
    command = [tool, "rewrite", text, "-o", result, "-p", "none", "-q"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        message = done.stderr.replace(str(text), "line")
        raise (NotDerivedError if "cannot derive" in message else Failure)(message)
    before, after = torch.export.load(source), torch.export.load(result)
    comparison = Comparison(before)
    for old, new in zip(calls(before), calls(after), strict=True):
        leaves = [pytree.tree_leaves(node.meta.get("val")) for node in (old, new)]
        if len(leaves[0]) != len(leaves[1]) or not all(map(comparison.same, *leaves)):
            raise Failure(f"{old.name} ({old.target}) is {leaves[0]}, not {leaves[1]}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="case files")
    parser.add_argument("--tool", default="pt2opt", help="the command to judge")
    parser.add_argument("-k", default="*", metavar="GLOB", help="only cases so named")
    parser.add_argument("--cache", type=Path, required=True, help="where run.py keeps its exports")
    parser.add_argument("--least", type=float, default=1, help="the share that has to be derived")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    hasten_pytorch()
    counts = dict.fromkeys(("equal", "not derived", "wrong"), 0)
    for file in options.files:
        folder = suite.cache_folder(options.cache, file)
        for name in fnmatch.filter(suite.load_cases(file)[0], options.k):
            try:
                torch.export.load(folder / f"{name}.pt2")
            except Exception:
                continue
            try:
                with tempfile.TemporaryDirectory() as scratch:
                    check(options.tool, folder / f"{name}.pt2", Path(scratch))
                counts["equal"] += 1
            except Exception as error:
                verdict = "not derived" if isinstance(error, NotDerivedError) else "wrong"
                print(f"{verdict}: {name}: {suite.one_line(error)}", flush=True)
                counts[verdict] += 1
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.items()))
    return int(counts["wrong"] > 0 or counts["equal"] < options.least * (sum(counts.values()) or 1))


if __name__ == "__main__":
    sys.exit(main())
