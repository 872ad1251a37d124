"""Language models for the benchmarks: their programs, and news to calibrate and score on."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
import transformers as hf
from make_workloads import SMOLLM, Logits
from real_inputs import news
from safetensors.torch import save_file
from transformers.integrations.executorch import convert_and_export_with_cache

GPT2 = "openai-community/gpt2"
LENGTH = 256
CALIBRATION_TEXTS = 8
SCORED_TEXTS = 16


@cache
def texts(model: str = SMOLLM) -> torch.Tensor:
    ids = torch.tensor(hf.AutoTokenizer.from_pretrained(model)(news(), verbose=False).input_ids)
    return ids[: len(ids) // LENGTH * LENGTH].view(-1, 1, LENGTH)


@cache
def in_floats(model: str) -> torch.nn.Module:
    return Logits(pretrained(model), use_cache=False)


def pretrained(model: str) -> hf.PreTrainedModel:
    return hf.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32).eval()


def calibration(parent: Path, model: str = SMOLLM) -> Path:
    """The first texts. The last ones are scored."""
    folder = parent / f"calibration_{Path(model).name}"
    folder.mkdir(exist_ok=True)
    for i, ids in enumerate(texts(model)[:CALIBRATION_TEXTS]):
        save_file({"input_ids": ids.clone()}, folder / f"{i}.safetensors")
    return folder


@dataclass
class Loss:
    """Against the model in floats."""

    perplexity: float
    increase: float
    kl: float
    top1: float

    def __str__(self) -> str:
        return f"{self.increase:+.1%} | {self.kl:.3f} | {self.top1:.1%}"


class Scores:
    """What a model loses at each token of the scored texts."""

    def __init__(self, logits_of: Callable[[torch.Tensor], torch.Tensor], model: str = SMOLLM):
        by_text = []
        for ids in texts(model)[-SCORED_TEXTS:]:
            exact, own = (f(ids)[0, :-1].log_softmax(-1) for f in (in_floats(model), logits_of))
            surprises = [-log.gather(1, ids[0, 1:, None])[:, 0] for log in (exact, own)]
            kl = (exact.exp() * (exact - own)).sum(-1)
            by_text.append(torch.stack([*surprises, kl, exact.argmax(-1) == own.argmax(-1)]))
        self.figures = torch.stack(by_text)

    @staticmethod
    def in_pytorch(path: Path, model: str = SMOLLM) -> Scores:
        return Scores(torch.export.load(path).module(), model)

    def loss(self, first_token: int = 0) -> Loss:
        exact, own, kl, top1 = self.figures[..., first_token:].mean((0, 2)).tolist()
        return Loss(math.exp(own), math.expm1(own - exact), kl, top1)


def with_hqq(model: hf.PreTrainedModel) -> None:
    """What ExecuTorch's `export_llm` does for `8da4w`, with a table in 8 bits."""
    import torchao.quantization as ao

    method = {"intx_choose_qparams_algorithm": "hqq_scale_only"}
    table = ao.IntxWeightOnlyConfig(torch.int8, ao.PerAxis(0), **method)
    ao.quantize_(model, table, lambda module, _: isinstance(module, torch.nn.Embedding))
    ao.quantize_(
        model, ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32), **method)
    )


def exported(folder: Path, form: str, name: str = SMOLLM) -> Path:
    """As `training`, `core` or `hqq`, which take any length, or as `decoder`."""
    path = folder / f"{Path(name).name}_{form}.pt2"
    if path.exists():
        return path
    model = pretrained(name)
    if form == "hqq":
        with_hqq(model)
    if form == "decoder":
        sizes = {"batch_size": 1, "max_cache_len": LENGTH}
        model.generation_config = hf.GenerationConfig(
            use_cache=True, cache_implementation="static", cache_config=sizes
        )
        # Otherwise the cache is exported as constants, and ExecuTorch cannot lower writes to those.
        program = convert_and_export_with_cache(model, strict=True)
    else:
        shapes = ({1: torch.export.Dim("length", max=2 * LENGTH)},)
        ids = texts(name)[0, :, :8].clone()
        program = torch.export.export(Logits(model, use_cache=False), (ids,), dynamic_shapes=shapes)
    torch.export.save(program.run_decompositions() if form == "core" else program, path)
    return path


def first_step() -> dict[str, torch.Tensor]:
    """What the decoder takes for one token."""
    return {"input_ids": texts()[0, :, :1], "cache_position": torch.tensor([0])}
