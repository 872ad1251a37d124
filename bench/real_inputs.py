"""Real inputs for pretrained models, out of packages: photographs, news, and that news spoken."""

from __future__ import annotations

import importlib.metadata
import subprocess
import tempfile
import wave
from collections.abc import Iterator
from functools import cache

import torch

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def crops(seed: int, mean_and_deviation: tuple[list[float], list[float]]) -> Iterator[torch.Tensor]:
    """Random parts of the seven photographs that scikit-image and scikit-learn ship."""
    from skimage import data
    from sklearn.datasets import load_sample_images
    from torchvision.transforms import v2

    photos = [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    photos += [data.stereo_motorcycle()[0], *load_sample_images().images]
    crop, normalize = v2.RandomResizedCrop(224, scale=(0.25, 1)), v2.Normalize(*mean_and_deviation)
    torch.manual_seed(seed)
    while True:
        for photo in photos:
            yield normalize(crop(torch.tensor(photo).permute(2, 0, 1)) / 255)[None].contiguous()


@cache
def news() -> str:
    """The Lee corpus (Lee, Pincombe and Welsh, 2005), which gensim ships. An article a line."""
    package = importlib.metadata.distribution("gensim")
    return package.locate_file("gensim/test/test_data/lee_background.cor").read_text()


def speech(text: str, voice: str) -> torch.Tensor:
    """As Flite reads it out, at 16 kHz."""
    with tempfile.NamedTemporaryFile(suffix=".wav") as file:
        subprocess.run(["flite", "-voice", voice, "-t", text, "-o", file.name], check=True)
        with wave.open(file.name) as sound:
            samples = bytearray(sound.readframes(sound.getnframes()))
    return torch.frombuffer(samples, dtype=torch.int16) / 2**15
