"""`bench` beside PyTorch's `module()`: running.py TOOL FOLDER."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch

TURNS = 3


def in_pt2opt(tool: str, paths: list[Path], threads: int) -> list[float]:
    command = [tool, "bench", *map(str, paths), "--json", "--threads", str(threads)]
    answer = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    return [program["median_ms"] for program in answer["programs"]]


def in_pytorch(calls: list[tuple[torch.nn.Module, tuple[object, ...]]]) -> list[float]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(33):
        for own, (module, args) in zip(times, calls, strict=True):
            start = time.perf_counter()
            module(*args)
            own.append(1000 * (time.perf_counter() - start))
    return [statistics.median(own[3:]) for own in times]


def main() -> None:
    torch.set_grad_enabled(False)
    tool, folder = sys.argv[1], Path(sys.argv[2])
    print("| Workload | Threads | pt2opt | `module()` | Ratio |\n|---|--:|--:|--:|--:|")
    for names in (["deep"], ["minilm", "minilm_core"]):
        paths = [folder / f"{name}.pt2" for name in names]
        calls = [(p.module(), p.example_inputs[0]) for p in map(torch.export.load, paths)]
        for threads in (1, 2):
            torch.set_num_threads(threads)
            turns = [(in_pt2opt(tool, paths, threads), in_pytorch(calls)) for _ in range(TURNS)]
            for i, name in enumerate(names):
                ours, theirs = (statistics.median(t[side][i] for t in turns) for side in (0, 1))
                cells = f"{ours:.1f} ms | {theirs:.1f} ms | {theirs / ours:.2f}"
                print(f"| `{name}` | {threads} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
