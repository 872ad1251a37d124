"""Pretrained models, each in a folder with real inputs to calibrate it and to score it on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import torch
import transformers as hf
from make_workloads import MINILM, Hidden
from real_inputs import IMAGENET, crops, news, speech

Batch = tuple[torch.Tensor, ...]
# A model, the batches that calibrate it, and others that it is scored on.
Workload = tuple[torch.nn.Module, Iterable[Batch], Iterable[Batch]]


class FirstResult(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def on_photos(model: torch.nn.Module, scale: tuple[list[float], list[float]]) -> Workload:
    return model, zip(islice(crops(0, scale), 32)), zip(islice(crops(1, scale), 64))


def cnn(name: str) -> Workload:
    import timm

    return on_photos(timm.create_model(name, pretrained=True), IMAGENET)


def vit() -> Workload:
    model = hf.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
    return on_photos(FirstResult(model), ([0.5] * 3, [0.5] * 3))


def encoder(name: str) -> Workload:
    """On the first 128 tokens of articles. The shorter ones are padded."""
    tokenizer = hf.AutoTokenizer.from_pretrained(name)

    def batches(articles: list[str]) -> Iterator[Batch]:
        for text in articles:
            batch = tokenizer(
                text, padding="max_length", truncation=True, max_length=128, return_tensors="pt"
            )
            yield batch["input_ids"], batch["attention_mask"]

    articles = news().splitlines()
    return (
        Hidden(hf.AutoModel.from_pretrained(name)),
        batches(articles[:32]),
        batches(articles[-64:]),
    )


def whisper() -> Workload:
    """On the first words of articles, in four voices. Some fill the 30 seconds, and some do not."""
    name = "openai/whisper-tiny"
    extractor = hf.AutoFeatureExtractor.from_pretrained(name)

    def batches(articles: list[str]) -> Iterator[Batch]:
        voices, lengths = cycle(["slt", "rms", "awb", "kal16", "slt"]), cycle([100, 20, 50])
        for text in articles:
            sound = speech(" ".join(text.split()[: next(lengths)]), next(voices)).numpy()
            yield (extractor(sound, sampling_rate=16000, return_tensors="pt").input_features,)

    articles = news().splitlines()
    model = FirstResult(hf.WhisperModel.from_pretrained(name).encoder)
    return model, batches(articles[:32]), batches(articles[-16:])


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "mobilenet-v3": partial(cnn, "mobilenetv3_large_100.ra_in1k"),
    "mobilenet-v2": partial(cnn, "mobilenetv2_100.ra_in1k"),
    "efficientnet-b0": partial(cnn, "efficientnet_b0.ra_in1k"),
    "resnet-18": partial(cnn, "resnet18.a1_in1k"),
    "resnet-50": partial(cnn, "resnet50.a1_in1k"),
    "vit-base": vit,
    "minilm": partial(encoder, MINILM),
    "bert-base": partial(encoder, "google-bert/bert-base-uncased"),
    "whisper-encoder": whisper,
}


def prepared(name: str, parent: Path) -> Path:
    """A folder with `float.pt2`, `calibration/` and `held_out/`. One that is there is kept."""
    folder = parent / name
    if (folder / "float.pt2").exists():
        return folder
    model, calibration, held_out = WORKLOADS[name]()
    for part, batches in (("calibration", calibration), ("held_out", held_out)):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for i, batch in enumerate(batches):
            torch.save(batch, folder / part / f"{i:02}.pt")
    torch.export.save(torch.export.export(model.eval(), batch), folder / "float.pt2")
    return folder


def batches_in(folder: Path) -> list[Batch]:
    return [torch.load(path) for path in sorted(folder.iterdir())]
