"""What `quantize` does to real models: quantized.py TOOL RELEASED_TOOL FOLDER [PART]...

The parts are pytorch, executorch, gpt2, memory and minilm. Exits with 1 if it misses a target for
size, loss or memory. A time is shown against its rival's, with an error bar. What does not depend
on pt2opt is kept in FOLDER.
"""

from __future__ import annotations

import statistics
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import executorch.kernels.quantized  # noqa: F401 (It has the kernel for torchao's table.)
import llama_cpp
import torch
import torchao.quantization as ao
import transformers as hf
from executorch.runtime import Runtime
from language_model import GPT2, LENGTH, Scores, calibration, exported, first_step, texts
from make_workloads import MINILM, Hidden, export, llama_1b_module
from measure import Cost, Ratio, calls_in_turns, measure
from pte import forward_of, lowered, megabytes

TOOL, RELEASED_TOOL, FOLDER = sys.argv[1], sys.argv[2], Path(sys.argv[3])
FOUR_BITS = "quantize:for=xnnpack:bits=4"
SENTENCE_LENGTH = 32
SECONDS = 20
COSTS: dict[Path, Cost] = {}


def rewritten(source: Path, passes: str, name: str, tool: str = TOOL) -> Path:
    result = FOLDER / f"{name}.pt2"
    COSTS[result] = measure([tool, "rewrite", source, "-o", result, "-p", passes, "-q"])
    return result


def timings(calls: list[Callable[[], object]], rival: int) -> list[str]:
    """The median time of each after a warm-up, and its ratio to the rival's. They take turns."""
    times = calls_in_turns(calls, SECONDS)
    return [
        f"{1000 * statistics.median(own):.1f} ms"
        + (f", {Ratio.of(own, times[rival])}" if i != rival else "")
        for i, own in enumerate(times)
    ]


def calls_of(files: list[Path], *args: torch.Tensor) -> list[Callable[[], list[torch.Tensor]]]:
    return [partial(forward_of(file), args) for file in files]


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
    sizes, scores = (
        [*map(megabytes, paths)],
        [Scores.in_pytorch(p).loss().perplexity for p in paths],
    )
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


def all_lowered(paths: list[Path]) -> list[Path]:
    """Each takes minutes, on one core."""
    with ProcessPoolExecutor(2, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        return [*pool.map(lowered, paths)]


def in_xnnpack(file: Path, is_decoder: bool) -> Scores:
    method = Runtime.get().load_program(file).load_method("forward")

    def decode(ids: torch.Tensor) -> torch.Tensor:
        steps = [(ids[:, i : i + 1].clone(), torch.tensor([i])) for i in range(LENGTH)]
        return torch.cat([method.execute(step)[0] for step in steps], 1)

    return Scores(decode if is_decoder else lambda ids: method.execute([ids.clone()])[0])


def in_executorch() -> bool:
    source, calibrated = exported(FOLDER, "training"), f"{FOUR_BITS}:inputs={calibration(FOLDER)}"
    hqq, release, usual, small, decoder = (
        "torchao's `hqq_scale_only`",
        "The last release",
        "pt2opt",
        "`max-size=106.5MB`",
        "pt2opt, a decoding step",
    )
    programs = {
        hqq: exported(FOLDER, "hqq"),
        release: rewritten(source, calibrated, "int4_release", RELEASED_TOOL),
        usual: rewritten(source, calibrated, "int4"),
        small: rewritten(source, f"{calibrated}:max-size=106.5MB", "int4_small"),
        decoder: rewritten(exported(FOLDER, "decoder"), calibrated, "int4_decoder"),
    }
    files = dict(zip(programs, all_lowered([*programs.values()]), strict=True))
    sizes = {name: megabytes(file) for name, file in files.items()}
    whole = [file for name, file in files.items() if name != decoder]
    tokens, prompts = (
        [*timings([*calls_of(whole, texts()[-1, :, :length].clone())], rival=1), ""]
        for length in (1, LENGTH)
    )
    scores = {name: in_xnnpack(file, name == decoder) for name, file in files.items()}
    losses = {name: score.loss() for name, score in scores.items()}
    print(f"| | `.pte` | Perplexity | KL | Top token | One token | {LENGTH} tokens | To quantize |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for (name, path), token, prompt in zip(programs.items(), tokens, prompts, strict=True):
        cost = COSTS.get(path, "")
        print(f"| {name} | {sizes[name]:.1f} MB | {losses[name]} | {token} | {prompt} | {cost} |")

    print("\n| In PyTorch | Perplexity | KL | Top token | To quantize |\n|---|--:|--:|--:|--:|")
    plain, core = "Not calibrated", "From Core ATen"
    for name, program, passes in [
        (plain, source, FOUR_BITS),
        (core, exported(FOLDER, "core"), calibrated),
        ("`max-size=124MB`", source, f"{calibrated}:max-size=124MB"),
        ("`max-kl=0.03`", source, f"{calibrated}:max-kl=0.03"),
    ]:
        result = rewritten(program, passes, "int4_other")
        losses[name] = Scores.in_pytorch(result).loss()
        print(f"| {name} | {losses[name]} | {COSTS[result]} |")

    print("\n| On second halves | File | Perplexity | KL | Top token |\n|---|--:|--:|--:|--:|")
    for name in (hqq, usual, small):
        print(f"| {name} | {sizes[name]:.1f} MB | {scores[name].loss(LENGTH // 2)} |")
    half = scores[usual].loss(LENGTH // 2)
    for name, file, loss in llama_cpp.losses(FOLDER, half.perplexity / (1 + half.increase)):
        print(f"| {name} | {megabytes(file):.1f} MB | {loss} |")

    targets = [(usual, 125, 0.08), (small, 108, 0.12)]
    return (
        all(sizes[name] <= size and losses[name].increase <= most for name, size, most in targets)
        and max(losses[decoder].kl, losses[core].kl) <= 1.1 * losses[usual].kl
        and losses[plain].kl <= losses[hqq].kl
        and losses["`max-kl=0.03`"].kl <= 0.03
    )


def gpt2_in_pytorch() -> bool:
    source = exported(FOLDER, "training", GPT2)
    calibrated = f"{FOUR_BITS}:inputs={calibration(FOLDER, GPT2)}"
    print("| GPT-2 | Perplexity | KL | Top token |\n|---|--:|--:|--:|")
    kls = []
    for remark, passes in [("", calibrated), (", not calibrated", FOUR_BITS)]:
        for name, tool in [("The last release", RELEASED_TOOL), ("pt2opt", TOOL)]:
            loss = Scores.in_pytorch(rewritten(source, passes, "int4_gpt2", tool), GPT2).loss()
            print(f"| {name}{remark} | {loss} |")
            kls.append(loss.kl)
    return kls[1] <= 0.6 * kls[0]


def memory_for_llama() -> bool:
    """The Llama of `make bench`, in the float32 that XNNPACK takes. Its weights are random."""
    source, batches = FOLDER / "llama_1b.pt2", FOLDER / "llama_1b_batches"
    torch.manual_seed(0)
    if not source.exists():
        torch.export.save(export(llama_1b_module(torch.float32)), source)
    batches.mkdir(exist_ok=True)
    for i in range(32):
        torch.save(torch.randint(32000, (1, 64)), batches / f"{i}.pt")
    result = rewritten(source, f"{FOUR_BITS}:inputs={batches}", "int4_llama")
    result.unlink()
    print(f"A Llama of {megabytes(source):,.0f} MB, calibrated on 2,048 tokens: {COSTS[result]}")
    # One block is 232 MiB, and the widest input 64 MiB, of which a fit holds several copies.
    return COSTS[result].mebibytes <= 1200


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
    parts = {
        "pytorch": in_pytorch,
        "executorch": in_executorch,
        "gpt2": gpt2_in_pytorch,
        "memory": memory_for_llama,
        "minilm": minilm_in_executorch,
    }
    missed = [name for name in sys.argv[4:] or parts if not parts[name]()]
    for name in missed:
        print(f"MISSED a target in {name}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
