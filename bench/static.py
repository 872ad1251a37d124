"""Static int8 beside PT2E, in ExecuTorch's runtime: static.py TOOL FOLDER [MODEL...].

Exits with 1 if it misses a target. The programs take turns on one thread, on inputs that did not
calibrate. What does not depend on pt2opt is kept in FOLDER.
"""

from __future__ import annotations

import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from executorch.extension.pybindings import portable_lib
from executorch.kernels import quantized  # noqa: F401  For a conversion outside the delegate.
from measure import Command, Ratio, calls_in_turns, measure
from pte import forward_of, lowered, megabytes
from real_workloads import batches_in, prepared

TOOL, FOLDER = sys.argv[1], Path(sys.argv[2])
SECONDS = 10


@dataclass
class Goal:
    """A bar for pt2opt, and what it has to reach as multiples of PT2E's figures."""

    bar: str
    most_loss: float
    least_speed: float
    most_size: float


CNNS = {
    "mobilenet-v3": Goal("max-kl=0.04", 0.2, 0.85, 1.15),
    "efficientnet-b0": Goal("max-kl=0.04", 0.2, 0.85, 1.15),
    "mobilenet-v2": Goal("max-kl=0.02", 0.2, 0.85, 1.15),
    "resnet-18": Goal("max-kl=0.015", 0.5, 0.9, 1.1),
}
# The bars to try. The empty one is the default, and the one that has targets.
TRANSFORMERS = {"vit-base": [""], "minilm": [""], "whisper-encoder": ["", "max-kl=0.05"]}


@dataclass
class Run:
    """What one program does on the held-out inputs."""

    pte: Path
    results: list[torch.Tensor]
    seconds: list[float]

    def kl(self, truth: Run) -> float:
        a, b = (torch.cat(run.results).double().log_softmax(-1) for run in (truth, self))
        return (a.exp() * (a - b)).sum(-1).mean().item()

    def snr(self, truth: Run) -> float:
        a, b = (torch.cat(run.results).double() for run in (truth, self))
        return 20 * (a.norm() / (a - b).norm()).log10().item()

    def top1(self, truth: Run) -> float:
        a, b = (torch.cat(run.results).argmax(-1) for run in (truth, self))
        return (a == b).double().mean().item()

    def speed(self, other: Run) -> Ratio:
        return Ratio.of(other.seconds, self.seconds)


def run_in_turns(programs: list[Path], folder: Path) -> list[Run]:
    files = [lowered(program) for program in programs]
    batches = batches_in(folder / "held_out")
    portable_lib._unsafe_reset_threadpool(1)
    forwards = [forward_of(file) for file in files]
    times = calls_in_turns([partial(forward, batches[0]) for forward in forwards], SECONDS)
    return [
        Run(file, results=[forward(batch)[0].clone() for batch in batches], seconds=seconds)
        for file, forward, seconds in zip(files, forwards, times, strict=True)
    ]


def quantize(folder: Path, option: str, result: Path) -> Command:
    passes = f"quantize:for=xnnpack:activations=static:inputs={folder / 'calibration'}:{option}"
    return [TOOL, "rewrite", folder / "float.pt2", "-o", result, "-p", passes.rstrip(":")]


def passes_check(folder: Path, result: Path, bar: str) -> bool:
    flag = f"--{bar or 'min-snr=17'}"
    command: Command = [TOOL, "verify", folder / "float.pt2", result, flag]
    done = subprocess.run([*command, "--inputs", folder / "held_out"], capture_output=True)
    return done.returncode == 0


def beside_pt2e(name: str, goal: Goal, costs: list[str]) -> dict[str, bool]:
    """Prints the rows of one model, and adds one to `costs`. Returns whether each target is met."""
    folder = prepared(name, FOLDER)
    source, rival, ours, quick = (
        folder / f"{stem}.pt2" for stem in ("float", "pt2e", "ours", "quick")
    )
    script = Path(__file__).with_name("pt2e.py")
    by_rival = measure([sys.executable, script, source, folder / "calibration", rival])
    with_search = measure(quantize(folder, goal.bar, ours))
    without = measure(quantize(folder, "search=false", quick))
    costs.append(f"| {name} | {by_rival} | {without} | {with_search} |")

    floats, theirs, mine = run_in_turns([source, rival, ours], folder)
    for label, run in (("PT2E", theirs), (f"`{goal.bar}`", mine)):
        print(
            f"| {name} | {label} | {run.kl(floats):.4f} | {run.top1(floats):.0%} "
            f"| {run.speed(floats)} | {megabytes(run.pte):.2f} MB |",
            flush=True,
        )
    return {
        "check": passes_check(folder, ours, goal.bar),
        "loss": mine.kl(floats) <= goal.most_loss * theirs.kl(floats),
        "speed": mine.speed(theirs).median >= goal.least_speed,
        "size": megabytes(mine.pte) <= goal.most_size * megabytes(theirs.pte),
        "time without a search": without.seconds <= by_rival.seconds / 3,
        "memory without a search": without.mebibytes <= by_rival.mebibytes / 2,
        "time with a search": with_search.seconds < 60,
    }


def beside_floats(name: str, bar: str) -> dict[str, bool]:
    folder = prepared(name, FOLDER)
    ours = folder / "ours.pt2"
    cost = measure(quantize(folder, bar, ours))
    passes = passes_check(folder, ours, bar)
    floats, mine = run_in_turns([folder / "float.pt2", ours], folder)
    size = megabytes(mine.pte) / megabytes(floats.pte)
    print(
        f"| {name} | {f'`{bar}`' if bar else 'default'} | {'passes' if passes else 'fails'} "
        f"| {mine.snr(floats):.1f} dB | {mine.speed(floats)} | {size:.1%} | {cost} |",
        flush=True,
    )
    return {"check": passes, "speed": mine.speed(floats).median > 1, "size": size <= 0.3}


def main() -> int:
    torch.set_grad_enabled(False)
    names = sys.argv[3:] or [*CNNS, *TRANSFORMERS]
    costs: list[str] = []
    print("| | | KL | Top-1 | Speed over float | `.pte` |\n|---|---|--:|--:|--:|--:|")
    verdicts = {name: beside_pt2e(name, CNNS[name], costs) for name in names if name in CNNS}
    print("\n| | PT2E | `search=false` | With the bar |\n|---|--:|--:|--:|", *costs, sep="\n")
    print(
        "\n| | Bar | Check | SNR | Speed over float | Size | To quantize |",
        "|---|---|---|--:|--:|--:|--:|",
        sep="\n",
    )
    for name in names:
        for bar in TRANSFORMERS.get(name, []):
            verdicts.setdefault(name, beside_floats(name, bar))
    missed = [f"{name}: {what}" for name, met in verdicts.items() for what in met if not met[what]]
    for target in missed:
        print(f"MISSED {target}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
