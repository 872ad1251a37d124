"""How long the jobs of the README take, in pt2opt and in Python: jobs.py TOOL FOLDER."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import in_python
import torch
from measure import Command, medians

RUNS = 3
CALIBRATION_BATCHES = 8
# The model, whether pt2opt gets it in Core ATen, the passes, and the change in Python. There,
# exporting again is enough to get back the operators that `fast` fuses.
JOBS = [
    ("mobilenet", False, "fast", "fold-norms"),
    ("minilm", True, "fast", "nothing"),
    ("minilm", False, "quantize:for=xnnpack", "8da8w"),
    ("smollm", False, "quantize", "int8-weights"),
    ("smollm", False, "quantize:for=xnnpack:bits=4", "8da4w"),
    ("smollm", False, "quantize:for=xnnpack:bits=4:inputs=batches", None),
]


def exported(model: str, is_core: bool) -> Path:
    path = Path(f"{model}{'_core' if is_core else ''}.pt2")
    if not path.exists():
        program = torch.export.export(*in_python.MODELS[model]())
        torch.export.save(program.run_decompositions() if is_core else program, path)
    return path


def main() -> None:
    tool, folder, rival = (Path(p).resolve() for p in (*sys.argv[1:3], in_python.__file__))
    (folder / "batches").mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    # The time that calibrating takes does not depend on the text.
    for i in range(CALIBRATION_BATCHES):
        torch.save(torch.randint(5000, (1, 256)), f"batches/{i}.pt")
    sources = [exported(model, is_core) for model, is_core, _, _ in JOBS]
    # The models have been downloaded, and waiting for the hub is no part of a job.
    os.environ["HF_HUB_OFFLINE"] = "1"

    out = Path("out.pt2")
    print("| Model | Passes | pt2opt | With `--check` | Python |\n|---|---|---|---|---|")
    for source, (model, _, passes, change) in zip(sources, JOBS, strict=True):
        rewrite: Command = [tool, "rewrite", source, "-o", out, "-p", passes, "-q"]
        # Random tokens lose more than text does, and a command that fails is not timed.
        commands = {"plain": rewrite, "checked": [*rewrite, "--check", "--min-top1=0"]}
        if change:
            commands["python"] = [sys.executable, rival, model, change, out]
        costs = medians(
            {name: (command, RUNS) for name, command in commands.items()},
            out.unlink,
        )
        cells = [
            source.stem,
            f"`{passes}`",
            costs["plain"],
            costs["checked"],
            costs.get("python", ""),
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
