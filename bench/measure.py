"""Times whole processes."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

# A child starts out with the peak memory of its parent, so the parent has to be a small one.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, usage.ru_maxrss / 1024, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def measure(command: Command) -> Cost:
    with tempfile.NamedTemporaryFile("r") as figures:
        launcher = [sys.executable, "-S", "-c", LAUNCHER, figures.name]
        done = subprocess.run(
            [*launcher, *command], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        # `diff` exits with 1 when it has done its work. For any other command that is a failure.
        if done.returncode not in ((0, 1) if command[1] == "diff" else (0,)):
            raise RuntimeError(f"{' '.join(map(str, command))}: {done.stderr[-500:]}")
        return Cost(*map(float, figures.read().split()))


def medians(
    commands: Mapping[str, tuple[Command, int]], clean: Callable[[], None]
) -> dict[str, Cost]:
    """Runs each command as often as it says, in turns, so that all see the same machine."""
    measure(next(iter(commands.values()))[0])  # Only to fill the page cache.
    clean()
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for turn in range(max(runs for _, runs in commands.values())):
        for name, (command, runs) in commands.items():
            if turn < runs:
                costs[name].append(measure(command))
                clean()
    return {
        name: Cost(
            statistics.median(c.seconds for c in runs), statistics.median(c.mebibytes for c in runs)
        )
        for name, runs in costs.items()
    }
