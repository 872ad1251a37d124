"""SmolLM2-135M for the benchmarks: its programs, and news to calibrate and to score it on."""

from __future__ import annotations

import math
import statistics
from functools import cache
from pathlib import Path

import torch
import transformers as hf
from make_workloads import SMOLLM, Logits
from real_inputs import news
from safetensors.torch import save_file
from transformers.integrations.executorch import convert_and_export_with_cache

LENGTH = 256
CALIBRATION_TEXTS = 8
SCORED_TEXTS = 16


@cache
def texts(model: str = SMOLLM) -> torch.Tensor:
    ids = torch.tensor(hf.AutoTokenizer.from_pretrained(model)(news(), verbose=False).input_ids)
    return ids[: len(ids) // LENGTH * LENGTH].view(-1, 1, LENGTH)


def calibration(parent: Path) -> Path:
    """The first texts. The last ones are scored."""
    folder = parent / "calibration"
    folder.mkdir(exist_ok=True)
    for i, ids in enumerate(texts()[:CALIBRATION_TEXTS]):
        save_file({"input_ids": ids.clone()}, folder / f"{i}.safetensors")
    return folder


def perplexity(path: Path) -> float:
    module = torch.export.load(path).module()
    losses = [
        torch.nn.functional.cross_entropy(module(ids)[0, :-1], ids[0, 1:]).item()
        for ids in texts()[-SCORED_TEXTS:]
    ]
    return math.exp(statistics.mean(losses))


def exported(folder: Path, form: str, length: int | None = None) -> Path:
    """As `training`, `core`, `torchao` or `decoder`. Without a length it is dynamic."""
    path = folder / f"{form}_{length or 'any'}.pt2"
    if path.exists():
        return path
    model = hf.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32).eval()
    if form == "torchao":
        import torchao.quantization as ao

        config = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32))
        ao.quantize_(model, config)
    if form == "decoder":
        sizes = {"batch_size": 1, "max_cache_len": LENGTH}
        model.generation_config = hf.GenerationConfig(
            use_cache=True, cache_implementation="static", cache_config=sizes
        )
        program = convert_and_export_with_cache(model, strict=False)
    else:
        shapes = None if length else ({1: torch.export.Dim("length", max=2 * LENGTH)},)
        ids = texts()[0, :, : length or 8].clone()
        program = torch.export.export(Logits(model, use_cache=False), (ids,), dynamic_shapes=shapes)
    torch.export.save(program.run_decompositions() if form == "core" else program, path)
    return path


def first_step() -> dict[str, torch.Tensor]:
    """What the decoder takes for one token."""
    return {"input_ids": texts()[0, :, :1], "cache_position": torch.tensor([0])}
