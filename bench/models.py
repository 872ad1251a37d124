"""What `fast` gains in stock PyTorch, on one thread: models.py TOOL FOLDER [NAME...].

Exits with 1 if a model gives other results, or keeps an adapter. A gain has an error bar, and is
marked if all of that lies below its target.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import make_workloads
import peft
import pretrained
import timm
import torch
import torchvision
import transformers as hf
from measure import Ratio, calls_in_turns

SECONDS = 8
# A program against itself stays within this.
NOISE = 0.03


@dataclass
class Model:
    export: Callable[[], torch.export.ExportedProgram]
    least_speedup: float = 1 - NOISE
    linears: int | None = None
    # The target holds for both IR forms unless this names one.
    forms: tuple[str, ...] = ("training", "core")


def classifier(build: Callable[[], torch.nn.Module]) -> Callable[[], torch.export.ExportedProgram]:
    return lambda: torch.export.export(build().eval(), (pretrained.picture(),))


def from_timm(name: str) -> Callable[[], torch.export.ExportedProgram]:
    return classifier(lambda: timm.create_model(name, pretrained=True))


def frozen_resnet() -> torch.nn.Module:
    model = torchvision.models.resnet18(norm_layer=torchvision.ops.FrozenBatchNorm2d)
    model.load_state_dict(timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict())
    return model


def minilm_with_lora() -> torch.export.ExportedProgram:
    base = hf.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    config = peft.LoraConfig(r=8, target_modules=["query", "value"], init_lora_weights=False)
    ids = torch.randint(0, 5000, (1, 256))
    model = make_workloads.Hidden(peft.get_peft_model(base, config).get_base_model())
    return torch.export.export(model, (ids, torch.ones_like(ids)))


def from_the_tests(name: str) -> Callable[[], torch.export.ExportedProgram]:
    def export() -> torch.export.ExportedProgram:
        module, args, options, _ = pretrained.MODELS[name]()
        return torch.export.export(module, args, **options)

    return export


MODELS = {
    "MiniLM, 256 tokens": Model(make_workloads.minilm, 1.2, forms=("core",)),
    "MiniLM with a LoRA": Model(minilm_with_lora, linears=36),
    "MobileNetV3": Model(from_timm("mobilenetv3_large_100.ra_in1k"), 1.3),
    "ResNet-18": Model(from_timm("resnet18.a1_in1k"), 1.12),
    "ResNet-18, frozen norms": Model(classifier(frozen_resnet), 1.12),
    **{name: Model(from_the_tests(name)) for name in pretrained.MODELS},
}


def saved(name: str, form: str, folder: Path) -> Path:
    path = folder / f"{''.join(filter(str.isalnum, name))}_{form}.pt2"
    if not path.exists():
        torch.manual_seed(0)
        program = MODELS[name].export()
        torch.export.save(program.run_decompositions() if form == "core" else program, path)
    return path


def count_linears(tool: str, path: Path) -> int:
    operators = json.loads(subprocess.check_output([tool, "inspect", path, "--json"]))["operators"]
    return sum(operators.get(f"aten.{name}.default", 0) for name in ("linear", "addmm", "mm"))


def passes_check(tool: str, source: Path, result: Path) -> bool:
    """Writes the result either way, so that its row can be measured."""
    command = [tool, "rewrite", str(source), "-o", str(result), "-p", result.stem, "-q"]
    has_passed = subprocess.run([*command, "--check"]).returncode == 0
    if not has_passed:
        subprocess.run(command, check=True)
    return has_passed


def measure(tool: str, name: str, form: str, folder: Path) -> bool:
    """Prints a row of the table, and says whether it passes `--check` and no adapter is left."""
    model, source = MODELS[name], saved(name, form, folder)
    results = [folder / f"{passes}.pt2" for passes in ("default", "fast")]
    verdicts = [passes_check(tool, source, result) for result in results]
    programs = [torch.export.load(path) for path in (source, *results)]
    modules, args = [program.module() for program in programs], programs[0].example_inputs[0]
    actual, expected = modules[-1](*args), modules[0](*args)
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)
    before, *after = calls_in_turns([partial(module, *args) for module in modules], SECONDS)
    default, fast = (Ratio.of(before, own) for own in after)
    linears = [count_linears(tool, result) for result in results]
    times = [f"{1000 * statistics.median(own):.1f} ms" for own in (before, after[-1])]
    sizes = [f"{path.stat().st_size / 1e6:.0f} MB" for path in (source, results[-1])]
    error = (actual - expected).abs().max().item()
    cells = " | ".join([*times, str(fast), str(default), *sizes, f"{error:.0e}"])
    note = f"{linears[0]} linears, then {linears[1]}" if model.linears else ""
    mark = f" BELOW {model.least_speedup}" if fast.high < model.least_speedup else ""
    mark += "" if all(verdicts) else " FAILS --check"
    print(f"| {name} | {form} | {cells} | {note}{mark} |", flush=True)
    return all(verdicts) and model.linears in (None, linears[1])


def main() -> int:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    tool, folder = sys.argv[1], Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    print("| Model | Form | Time | After `fast` | Gain | Of `default` | Size | After | Error | |")
    print("|---|---" + "|--:" * 7 + "|---|")
    names = sys.argv[3:] or MODELS
    met = [measure(tool, name, form, folder) for name in names for form in MODELS[name].forms]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
