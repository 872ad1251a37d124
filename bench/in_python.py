"""Does a job of jobs.py as one would without pt2opt: in_python.py MODEL CHANGE OUT.pt2.

It loads the model, changes it, exports it and saves it. The time counts, so it imports no more than
the job needs.
"""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable

import torch

Loaded = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]


def mobilenet() -> Loaded:
    import timm

    model = timm.create_model("mobilenetv3_large_100.ra_in1k", pretrained=True)
    return model.eval(), (torch.randn(1, 3, 224, 224),)


def minilm() -> Loaded:
    from make_workloads import MINILM, Hidden
    from transformers import AutoModel

    ids = torch.randint(5000, (1, 32))
    return Hidden(AutoModel.from_pretrained(MINILM)), (ids, torch.ones_like(ids))


def smollm() -> Loaded:
    from make_workloads import SMOLLM, Logits
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    return Logits(model, use_cache=False), (torch.randint(5000, (1, 256)),)


def fold_norms(model: torch.nn.Module) -> None:
    """Each of timm's norms also holds the activation that follows it."""
    for parent in list(model.modules()):
        for (first, layer), (second, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(layer, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, first, torch.nn.utils.fuse_conv_bn_eval(layer, norm))
                setattr(parent, second, norm.act)
    model.to(memory_format=torch.channels_last)


def with_torchao(bits: int, weights_only: bool = False) -> Callable[[torch.nn.Module], None]:
    def change(model: torch.nn.Module) -> None:
        import torchao.quantization as ao

        weights = (torch.int4, ao.PerGroup(32)) if bits == 4 else (torch.int8, ao.PerAxis(0))
        dynamic = ao.Int8DynamicActivationIntxWeightConfig(*weights)
        ao.quantize_(model, ao.Int8WeightOnlyConfig() if weights_only else dynamic)

    return change


MODELS = {load.__name__: load for load in (mobilenet, minilm, smollm)}
CHANGES: dict[str, Callable[[torch.nn.Module], None]] = {
    "nothing": lambda model: None,
    "fold-norms": fold_norms,
    "int8-weights": with_torchao(8, weights_only=True),
    "8da8w": with_torchao(8),
    "8da4w": with_torchao(4),
}

if __name__ == "__main__":
    module, args = MODELS[sys.argv[1]]()
    CHANGES[sys.argv[2]](module)
    torch.export.save(torch.export.export(module, args), sys.argv[3])
