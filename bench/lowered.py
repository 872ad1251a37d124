"""`-p fast --for xnnpack` beside the program as exported: lowered.py TOOL FOLDER [MODEL...].

Exits with 1 if a `.pte` is wrong. The two take turns in ExecuTorch's runtime, on one thread.
"""

from __future__ import annotations

import statistics
import sys
from functools import partial
from pathlib import Path

import pretrained
import torch
from executorch.extension.pybindings import portable_lib
from measure import Ratio, calls_in_turns, measure
from pte import forward_of, lowered

TOOL, FOLDER = sys.argv[1], Path(sys.argv[2])
MODELS = ("ResNet-18", "MobileNetV3", "T5-small", "Whisper-tiny", "SmolLM2", "BERT-base")
SECONDS = 10
# Relative to the largest result.
MOST_ERROR = 1e-4


def exported(name: str) -> Path:
    path = FOLDER / f"{name}.pt2"
    if not path.exists():
        module, args, options, _ = pretrained.FOR_DEVICES[name]()
        torch.export.save(torch.export.export(module, args, **options), path)
    return path


def compare(name: str) -> bool:
    """Prints the model's row, and returns whether the result is right."""
    source, result = exported(name), FOLDER / f"{name}_fast.pt2"
    inspecting = measure([TOOL, "inspect", source, "--for", "xnnpack"])
    measure([TOOL, "rewrite", source, "-o", result, "-p", "fast", "--for", "xnnpack"])

    program = torch.export.load(source)
    args = [tensor.contiguous() for tensor in program.example_inputs[0]]
    with torch.no_grad():
        expected = program.module()(*args)
    files = [lowered(path, takes_all_layers=False) for path in (source, result)]
    portable_lib._unsafe_reset_threadpool(1)
    calls = [partial(forward_of(file), args) for file in files]
    error = (calls[1]()[0] - expected).abs().max() / expected.abs().max()

    seconds = calls_in_turns(calls, SECONDS)
    before, after = (1000 * statistics.median(times) for times in seconds)
    print(
        f"| {name} | {inspecting.seconds:.2f} s "
        f"| {before:.1f} → {after:.1f} ms | {Ratio.of(*seconds)} | {error:.0e} |",
        flush=True,
    )
    return error <= MOST_ERROR


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    print("| Model | `inspect --for` | One call | Speed | Error |")
    verdicts = [compare(name) for name in sys.argv[3:] or MODELS]
    sys.exit(0 if all(verdicts) else 1)
