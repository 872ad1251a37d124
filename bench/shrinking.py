"""Shrinking a 2 GB model, beside `cp` and beside doing it in Python: shrinking.py TOOL FOLDER."""

from __future__ import annotations

import sys
from pathlib import Path

import make_workloads
from measure import Command, medians

# Each is what one would write without a library: other layers, and a new export.
IN_PYTHON = """
import sys, torch, torch.nn.functional as F
from transformers import AutoModelForCausalLM

class Int8(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.scales = torch.nn.Buffer((weight.abs().amax(1) / 127).bfloat16())
        steps = (weight / self.scales[:, None]).round().clamp(-128, 127)
        self.integers = torch.nn.Buffer(steps.to(torch.int8))

    def forward(self, x):
        if not x.is_floating_point():
            return self.integers[x].float() * self.scales[x, None]
        y = torch._weight_int8pack_mm(x.bfloat16().flatten(0, 1), self.integers, self.scales)
        return y.float().unflatten(0, x.shape[:2])

class Half(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight = torch.nn.Buffer(weight.half())

    def forward(self, x):
        return F.linear(x, self.weight.float()) if x.is_floating_point() else self.weight[x].float()

model = AutoModelForCausalLM.from_pretrained(sys.argv[1], use_cache=False).eval()
made = {}
for name, layer in list(model.named_modules()):
    if isinstance(layer, (torch.nn.Linear, torch.nn.Embedding)):
        key = layer.weight.data_ptr()
        made[key] = made.get(key) or globals()[sys.argv[3]](layer.weight.detach())
        model.set_submodule(name, made[key])
torch.export.save(torch.export.export(model, (torch.randint(500, (1, 64)),)), sys.argv[2])
"""
RIVALS = {"quantize": "Int8", "mixed-precision:weights-only=true": "Half"}


def main() -> None:
    tool, folder = (Path(argument).resolve() for argument in sys.argv[1:3])
    source, checkpoint, out = (folder / name for name in ("llama_2gb.pt2", "llama_2gb", "out.pt2"))
    if not checkpoint.exists():
        make_workloads.llama_2gb_module().model.save_pretrained(checkpoint)
    print("| Passes | pt2opt | `cp` | pt2opt / `cp` | Python | Python / pt2opt |")
    print("|---|---|---|---|---|---|")
    for passes, rival in RIVALS.items():
        commands: dict[str, tuple[Command, int]] = {
            "ours": ([tool, "rewrite", source, "-o", out, "-p", passes, "-q"], 7),
            "cp": (["cp", source, out], 7),
            "python": ([sys.executable, "-c", IN_PYTHON, checkpoint, out, rival], 3),
        }
        ours, copy, python = medians(commands, lambda: out.unlink(missing_ok=True)).values()
        print(
            f"| `{passes}` | {ours} | {copy.seconds:.2f} s | {ours.seconds / copy.seconds:.1f} "
            f"| {python} | {python.seconds / ours.seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
