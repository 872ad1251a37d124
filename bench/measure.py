"""Times whole processes and single calls, and compares times."""

from __future__ import annotations

import random
import statistics
import subprocess
import sys
import tempfile
import time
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


@dataclass
class Ratio:
    """The median of the ratios of two times that were taken in turns, with an error bar."""

    median: float
    low: float
    high: float

    @staticmethod
    def of(numerators: Sequence[float], denominators: Sequence[float]) -> Ratio:
        """The bar is the 95% confidence interval of the median, by the bootstrap."""
        ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
        draw = random.Random(0)
        resampled = [statistics.median(draw.choices(ratios, k=len(ratios))) for _ in range(2000)]
        bounds = statistics.quantiles(resampled, n=40)
        return Ratio(statistics.median(ratios), bounds[0], bounds[-1])

    def __str__(self) -> str:
        return f"{self.median:.2f}x ({self.low:.2f} to {self.high:.2f})"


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


def in_turns(
    commands: Mapping[str, tuple[Command, int]], clean: Callable[[], None]
) -> dict[str, list[Cost]]:
    """Runs each command as often as it says, in turns, so that all see the same machine."""
    measure(next(iter(commands.values()))[0])  # Only to fill the page cache.
    clean()
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for turn in range(max(runs for _, runs in commands.values())):
        for name, (command, runs) in commands.items():
            if turn < runs:
                costs[name].append(measure(command))
                clean()
    return costs


def calls_in_turns(calls: Sequence[Callable[[], object]], seconds: float) -> list[list[float]]:
    """Seconds for each run of each call, after a warm-up. Who goes first changes each turn."""
    least_turns = 15
    for call in [*calls] * 3:
        call()
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < least_turns:
        first = len(times[0]) % len(calls)
        for i in [*range(first, len(calls)), *range(first)]:
            start = time.perf_counter()
            calls[i]()
            times[i].append(time.perf_counter() - start)
    return times


def median_of(runs: list[Cost]) -> Cost:
    return Cost(
        statistics.median(c.seconds for c in runs), statistics.median(c.mebibytes for c in runs)
    )


def medians(
    commands: Mapping[str, tuple[Command, int]], clean: Callable[[], None]
) -> dict[str, Cost]:
    return {name: median_of(runs) for name, runs in in_turns(commands, clean).items()}
