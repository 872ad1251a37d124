"""What `quantize` does to real models: quantized.py TOOL FOLDER [pytorch] [executorch] [minilm].

Exits with 1 if it misses a target for size or loss. A time is shown against its rival's, with an
error bar. What does not depend on pt2opt is kept in FOLDER.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torchao.quantization as ao
import transformers as hf
from executorch.runtime import Runtime
from language_model import LENGTH, calibration, exported, first_step, perplexity, texts
from make_workloads import MINILM, Hidden
from measure import Ratio
from pte import lowered, megabytes

TOOL, FOLDER = sys.argv[1], Path(sys.argv[2])
# ExecuTorch takes twice as long to lower a dynamic length, so a .pte has the one of decoding.
PTE_LENGTH = 1
SENTENCE_LENGTH = 32
SECONDS = 20


def rewritten(source: Path, passes: str, name: str) -> Path:
    result = FOLDER / f"{name}.pt2"
    subprocess.run([TOOL, "rewrite", source, "-o", result, "-p", passes, "-q"], check=True)
    return result


def timings(calls: list[Callable[[], object]], rival: int) -> list[str]:
    """The median time of each after a warm-up, and its ratio to the rival's. They take turns."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end or len(times[0]) < 8:
        for own, call in zip(times, calls, strict=True):
            start = time.perf_counter()
            call()
            own.append(1000 * (time.perf_counter() - start))
    return [
        f"{statistics.median(own[3:]):.1f} ms"
        + (f", {Ratio.of(own[3:], times[rival][3:])}" if i != rival else "")
        for i, own in enumerate(times)
    ]


def calls_of(files: list[Path], *args: torch.Tensor) -> list[Callable[[], list[torch.Tensor]]]:
    methods = [Runtime.get().load_program(file).load_method("forward") for file in files]
    return [partial(method.execute, args) for method in methods]


def cosine(*pair: torch.Tensor) -> float:
    a, b = (y.double().flatten() for y in pair)
    if not 0.9 < a.norm() / b.norm() < 1.1:
        raise RuntimeError("the results differ in scale, which their cosine would hide")
    return torch.cosine_similarity(a, b, dim=0).item()


def in_pytorch() -> bool:
    source, decoder = exported(FOLDER, "training"), exported(FOLDER, "decoder")
    paths = [source, rewritten(source, "quantize", "int8")]
    step = first_step()
    decoders = [decoder, rewritten(decoder, "quantize", "int8_decoder")]
    sizes, scores = [*map(megabytes, paths)], [*map(perplexity, paths)]
    tokens = timings([partial(torch.export.load(p).module(), **step) for p in decoders], rival=0)
    prompts = timings([partial(torch.export.load(p).module(), texts()[0]) for p in paths], rival=0)
    print(f"| | Size | Perplexity | One token | {LENGTH} tokens at once |\n|---|--:|--:|--:|--:|")
    for i, name in enumerate(["float32", "`quantize`"]):
        print(
            f"| {name} | {sizes[i]:.0f} MB ({sizes[i] / sizes[0]:.1%}) "
            f"| {scores[i]:.2f} ({scores[i] / scores[0] - 1:+.1%}) "
            f"| {tokens[i]} | {prompts[i]} |"
        )
    limits = [(sizes, 0.27), (scores, 1.015)]
    return all(after <= most * before for (before, after), most in limits)


def in_executorch() -> bool:
    plain = "quantize:for=xnnpack:bits=4"
    calibrated = f"{plain}:inputs={calibration(FOLDER)}"
    programs = {
        "float32": (exported(FOLDER, "training"), exported(FOLDER, "training", PTE_LENGTH)),
        "torchao's 8da4w": (
            exported(FOLDER, "torchao", LENGTH),
            exported(FOLDER, "torchao", PTE_LENGTH),
        ),
    }
    for form, name in [("training", "pt2opt, calibrated"), ("core", "The same from Core ATen")]:
        result = rewritten(exported(FOLDER, form), calibrated, f"int4_{form}")
        fix = f"specialize:shape=input_ids=1x{PTE_LENGTH}"
        programs[name] = result, rewritten(result, fix, f"int4_{form}_fixed")
    files = [lowered(fixed) for _, fixed in programs.values()]
    sizes, scores = [*map(megabytes, files)], [perplexity(path) for path, _ in programs.values()]
    ids = texts()[-1, :, :PTE_LENGTH].contiguous()
    calls = calls_of(files, ids)
    times = timings([*calls], rival=1)
    print("| | `.pte` | One token | Perplexity | Cosine with PyTorch |")
    print("|---|--:|--:|--:|--:|")
    for i, (name, (_, fixed)) in enumerate(programs.items()):
        agreement = cosine(calls[i]()[0], torch.export.load(fixed).module()(ids))
        print(
            f"| {name} | {sizes[i]:.0f} MB | {times[i]} "
            f"| {scores[i]:.2f} ({scores[i] / scores[0] - 1:+.1%}) | {agreement:.4f} |"
        )
    score = perplexity(rewritten(exported(FOLDER, "training"), plain, "int4_plain"))
    print(f"| pt2opt, not calibrated | | | {score:.2f} ({score / scores[0] - 1:+.1%}) | |")
    return all(
        sizes[i] <= sizes[1] and scores[i] - scores[0] <= (scores[1] - scores[0]) / 2
        for i in (2, 3)
    )


def minilm_in_executorch() -> bool:
    """With 8 bits, on a text of sentence length. It is not calibrated."""
    ids = texts(MINILM)[0, :, :SENTENCE_LENGTH].clone()
    args = ids, torch.ones_like(ids)
    model = Hidden(hf.AutoModel.from_pretrained(MINILM))
    expected = model(*args)
    source, core, rival = (FOLDER / f"minilm_{form}.pt2" for form in ("float", "core", "torchao"))
    if not rival.exists():
        program = torch.export.export(model, args)
        torch.export.save(program, source)
        torch.export.save(program.run_decompositions(), core)
        ao.quantize_(model, ao.Int8DynamicActivationIntxWeightConfig(torch.int8, ao.PerAxis(0)))
        torch.export.save(torch.export.export(model, args), rival)
    programs = {
        "float32": source,
        "torchao": rival,
        "pt2opt": rewritten(source, "quantize:for=xnnpack", "minilm_int8"),
        "The same from Core ATen": rewritten(core, "quantize:for=xnnpack", "minilm_int8_core"),
    }
    files = [*map(lowered, programs.values())]
    calls = calls_of(files, *args)
    sizes, times = [*map(megabytes, files)], timings([*calls], rival=1)
    print(f"| | `.pte` | {SENTENCE_LENGTH} tokens | Cosine with float32 |\n|---|--:|--:|--:|")
    for name, size, took, call in zip(programs, sizes, times, calls, strict=True):
        print(f"| {name} | {size:.0f} MB | {took} | {cosine(call()[0], expected):.4f} |")
    return all(sizes[i] <= sizes[1] for i in (2, 3))


def main() -> int:
    torch.set_grad_enabled(False)
    FOLDER.mkdir(parents=True, exist_ok=True)
    parts = {"pytorch": in_pytorch, "executorch": in_executorch, "minilm": minilm_in_executorch}
    missed = [name for name in sys.argv[3:] or parts if not parts[name]()]
    for name in missed:
        print(f"MISSED a target in {name}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
