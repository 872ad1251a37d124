"""Eager PyTorch beside ONNX Runtime and OpenVINO: serving.py TOOL FOLDER [PART or MODEL...].

The programs take turns, on one thread and on two, and on inputs that did not calibrate. It lists
the targets that it misses, and exits with 1 if one is for accuracy. What does not depend on pt2opt
is kept in FOLDER.
"""

from __future__ import annotations

import logging
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path

import language_model
import peers
import torch
from measure import Ratio
from peers import Model
from real_workloads import Batch, batches_in, prepared

TOOL, FOLDER = sys.argv[1], Path(sys.argv[2])
THREADS = (1, 2)
SECONDS = 12
LEAST_TURNS = 8
X86 = "fast,quantize:for=x86"
# A program against itself stays within this.
NOISE = 0.03

# Gives a model for so many threads.
Program = Callable[[int], Model]
# Whether each target is met.
Verdicts = dict[str, bool]


def rewritten(source: Path, passes: str, name: str, *flags: str | Path) -> Path:
    result = source.with_name(f"{source.stem}_{name}.pt2")
    subprocess.run([TOOL, "rewrite", source, "-o", result, "-p", passes, "-q", *flags], check=True)
    return result


def in_pytorch(path: Path) -> Program:
    module = torch.export.load(path).module()
    return lambda _: module


def in_peers(path: Path, precision: str) -> dict[str, Program]:
    return {
        f"ONNX Runtime, {precision}": partial(peers.on_onnx_runtime, path),
        f"OpenVINO, {precision}": partial(peers.on_openvino, path),
    }


class Race:
    """The times of some programs that take turns."""

    def __init__(self, programs: dict[str, Program], batches: Sequence[Batch]) -> None:
        self.programs, self.batches = programs, batches
        self.seconds = {threads: self.timed(threads) for threads in THREADS}

    def timed(self, threads: int) -> dict[str, list[float]]:
        torch.set_num_threads(threads)
        models = {name: program(threads) for name, program in self.programs.items()}
        seconds: dict[str, list[float]] = {name: [] for name in models}
        end = time.perf_counter() + SECONDS
        for turn, batch in enumerate(cycle(self.batches)):
            if turn >= LEAST_TURNS and time.perf_counter() > end:
                break
            for name, model in models.items():
                # The threads of the last program stop spinning, and this one gets the cache as it
                # would have it on a server.
                time.sleep(0.02)
                model(*batch)
                start = time.perf_counter()
                model(*batch)
                seconds[name].append(time.perf_counter() - start)
        return seconds

    def fastest(self, names: Sequence[str], threads: int) -> str:
        return min(names, key=lambda name: statistics.median(self.seconds[threads][name]))

    def speed(self, name: str, rivals: Sequence[str], threads: int) -> Ratio:
        """Over the fastest of the rivals."""
        seconds = self.seconds[threads]
        return Ratio.of(seconds[self.fastest(rivals, threads)], seconds[name])

    def results(self, name: str) -> torch.Tensor:
        model = self.programs[name](max(THREADS))
        return torch.cat([model(*batch).clone() for batch in self.batches]).double()

    def show(self, title: str, rivals: Sequence[str], accuracy: dict[str, str]) -> None:
        print(f"\n| {title} | One thread | Two threads | Accuracy |\n|---|--:|--:|--:|")
        for name in self.programs:
            cells = [
                f"{1000 * statistics.median(self.seconds[threads][name]):.1f} ms"
                + ("" if name in rivals else f", {self.speed(name, rivals, threads)}")
                for threads in THREADS
            ]
            print(f"| {name} | {' | '.join(cells)} | {accuracy.get(name, '')} |", flush=True)

    def reaches(self, name: str, rivals: Sequence[str], least: float) -> Verdicts:
        return {
            f"speed of {name} at {least:g} of {self.fastest(rivals, threads)}, threads={threads}": (
                self.speed(name, rivals, threads).median >= least
            )
            for threads in THREADS
        }


def quantized(folder: Path) -> dict[str, Program]:
    source = folder / "float.pt2"
    calibrated = f"{X86}:inputs={folder / 'calibration'}"
    return {
        "PyTorch": in_pytorch(source),
        "`for=x86`": in_pytorch(rewritten(source, X86, "x86")),
        "with `inputs=`": in_pytorch(rewritten(source, calibrated, "calibrated")),
    }


def encoder(name: str) -> Verdicts:
    folder = prepared(name, FOLDER)
    rival = "ONNX Runtime, int8"
    programs = quantized(folder) | in_peers(peers.in_floats(folder), "float32")
    programs[rival] = partial(peers.on_onnx_runtime, peers.in_dynamic_int8(folder))
    race = Race(programs, batches_in(folder / "held_out"))
    truth = race.results("PyTorch").flatten()
    cosines = {
        one: torch.cosine_similarity(truth, race.results(one).flatten(), dim=0).item()
        for one in ("`for=x86`", "with `inputs=`", rival)
    }
    race.show(name, [rival], {one: f"cosine {cosine:.4f}" for one, cosine in cosines.items()})
    return race.reaches("`for=x86`", [rival], 1) | {
        "cosine with inputs=": cosines["with `inputs=`"] >= 0.999,
        "cosine without": cosines["`for=x86`"] > cosines[rival],
    }


def cnn(name: str) -> Verdicts:
    folder = prepared(name, FOLDER)
    floats = in_peers(peers.in_floats(folder), "float32")
    integers = in_peers(peers.in_static_int8(folder), "int8")
    race = Race(quantized(folder) | floats | integers, batches_in(folder / "held_out"))
    truth = race.results("PyTorch")
    snrs = {
        one: 20 * (truth.norm() / (truth - race.results(one)).norm()).log10().item()
        for one in ("`for=x86`", "with `inputs=`", *integers)
    }
    race.show(name, [*floats], {one: f"SNR {snr:.1f} dB" for one, snr in snrs.items()})
    over_int8 = (str(race.speed("`for=x86`", [*integers], threads)) for threads in THREADS)
    print(f"| `for=x86` over the faster int8 | {' | '.join(over_int8)} | |")
    return race.reaches("`for=x86`", [*floats], 2) | {
        "SNR": min(snrs["`for=x86`"], snrs["with `inputs=`"]) >= 25
    }


def language(name: str) -> Verdicts:
    folder = FOLDER / name
    folder.mkdir(exist_ok=True)
    source, decoder = (language_model.exported(folder, form) for form in ("training", "decoder"))
    calibrated = f"{X86}:inputs={language_model.calibration(folder)}"
    paths = {
        "PyTorch": source,
        "`for=x86`": rewritten(source, X86, "x86"),
        "with `inputs=`": rewritten(source, calibrated, "calibrated"),
    }
    scores = {
        one: language_model.Scores.in_pytorch(path).loss().perplexity for one, path in paths.items()
    }
    losses = {one: score / scores["PyTorch"] - 1 for one, score in scores.items()}
    texts = [*zip(language_model.texts()[-language_model.SCORED_TEXTS :])]
    prompt = Race({one: in_pytorch(path) for one, path in paths.items()}, texts)
    accuracy = {one: f"perplexity {scores[one]:.2f} ({loss:+.1%})" for one, loss in losses.items()}
    prompt.show(f"{name}, {language_model.LENGTH} tokens", ["PyTorch"], accuracy)

    def stepping(path: Path) -> Program:
        step = partial(torch.export.load(path).module(), **language_model.first_step())
        return lambda _: step

    decoders = {
        "PyTorch": stepping(decoder),
        "`for=aten`": stepping(rewritten(decoder, "fast,quantize", "aten")),
        "`for=x86`": stepping(rewritten(decoder, X86, "x86")),
    }
    decoding = Race(decoders, [()])
    decoding.show(f"{name}, one token", ["`for=aten`"], {})
    return (
        prompt.reaches("`for=x86`", ["PyTorch"], 2)
        | decoding.reaches("`for=x86`", ["`for=aten`"], 1)
        | {f"perplexity of {one}": loss <= 0.02 for one, loss in losses.items()}
    )


def in_floats(name: str) -> Verdicts:
    folder = prepared(name, FOLDER)
    source, rival = folder / "float.pt2", "ONNX Runtime, float32"
    # The benchmark ends if the result fails the `rounding` test.
    result = rewritten(
        source, "fast,use-onednn", "onednn", "--check", "--inputs", folder / "held_out"
    )
    programs = {
        "`fast`": in_pytorch(rewritten(source, "fast", "fast")),
        "`fast,use-onednn`": in_pytorch(result),
    }
    race = Race(
        programs | in_peers(peers.in_floats(folder), "float32"), batches_in(folder / "held_out")
    )
    race.show(name, [rival], {"`fast,use-onednn`": "passes `rounding`"})
    verdicts = race.reaches("`fast,use-onednn`", ["`fast`"], 1 - NOISE)
    return verdicts | ({} if "resnet" in name else race.reaches("`fast,use-onednn`", [rival], 0.9))


PARTS: dict[str, tuple[Callable[[str], Verdicts], list[str]]] = {
    "encoders": (encoder, ["minilm", "bert-base"]),
    "cnns": (cnn, ["resnet-18", "resnet-50"]),
    "language": (language, ["smollm2-135m"]),
    "floats": (in_floats, ["minilm", "vit-base", "resnet-50"]),
}


def main() -> int:
    torch.set_grad_enabled(False)
    logging.disable(logging.WARNING)
    FOLDER.mkdir(parents=True, exist_ok=True)
    cpu = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    has_vnni = "avx512_vnni" in cpu["flags"].split()
    print(
        f"{cpu['model name']}, family {cpu['cpu family']},",
        f"{'with' if has_vnni else 'WITHOUT'} AVX-512 VNNI.",
        f"PyTorch {torch.__version__}, {peers.versions()}.",
        "A ratio is the speed over the faster of the rows that have none.",
    )
    asked = sys.argv[3:] or ([*PARTS] if has_vnni else ["floats"])
    missed = [
        f"{name}: {target}"
        for part, (run, names) in PARTS.items()
        for name in names
        if part in asked or name in asked
        for target, is_met in run(name).items()
        if not is_met
    ]
    print("", *(f"MISSED {target}" for target in missed), sep="\n")
    return int(any(": speed " not in target for target in missed))


if __name__ == "__main__":
    sys.exit(main())
