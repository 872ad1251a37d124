"""Edits of a saved program, beside exporting it again and beside `cp`."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from make_workloads import SMOLLM
from measure import Command, medians

EXPORT_AGAIN = """
import sys, torch
from make_workloads import smollm_at
torch.export.save(smollm_at(sys.argv[2], dynamic=sys.argv[3] == "dynamic"), sys.argv[1])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", type=Path)
    parser.add_argument("workloads", type=Path)
    parser.add_argument("--runs", type=int, default=7, help="of pt2opt and cp")
    parser.add_argument("--python-runs", type=int, default=3)
    options = parser.parse_args()
    tool, folder = options.tool.resolve(), options.workloads.resolve()
    smollm, llama, out = (folder / f"{name}.pt2" for name in ("smollm", "llama_1b_core", "out"))
    checkpoint = snapshot_download(SMOLLM, allow_patterns=["config.json", "*.safetensors"])

    def rewrite(source: Path, passes: str, to: Path = out) -> Command:
        return [tool, "rewrite", source, "-o", to, "-p", passes, "-q"]

    def export_again(sizes: str) -> Command:
        script = f"import sys; sys.path.append({json.dumps(str(Path(__file__).parent))})"
        return [sys.executable, "-c", script + EXPORT_AGAIN, out, checkpoint, sizes]

    llama_weights = llama.with_suffix(".safetensors")
    if not llama_weights.exists():
        subprocess.run(rewrite(llama, "none", llama.with_suffix(".json")), check=True)

    middle = "model.model.layers.7"
    copy: Command = ["cp", llama, out]
    rows: list[tuple[Path, str, str, Command]] = [
        (smollm, "specialize:shape=input_ids=1x64,default", "export", export_again("static")),
        (smollm, f"set-weights:file={checkpoint},default", "export", export_again("dynamic")),
        (llama, f"extract:output={middle}", "`cp`", copy),
        (llama, f"extract:input={middle}", "`cp`", copy),
        (llama, f"set-weights:file={llama_weights}", "`cp`", copy),
    ]
    print("| Workload | Passes | pt2opt | Rival | Its cost | Rival / pt2opt |")
    print("|---|---|---|---|---|---|")
    for source, passes, name, rival in rows:
        runs = options.runs if rival is copy else options.python_runs
        costs = medians(
            {"ours": (rewrite(source, passes), options.runs), "rival": (rival, runs)},
            lambda: out.unlink(missing_ok=True),
        )
        shown = passes.replace(f"={checkpoint}", "=FOLDER").replace(f"={llama_weights}", "=F")
        ratio = costs["rival"].seconds / costs["ours"].seconds
        cells = [
            f"`{source.stem}`",
            f"`{shown}`",
            costs["ours"],
            name,
            costs["rival"],
            f"{ratio:.1f}",
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
