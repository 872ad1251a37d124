"""Edits, speeds up and shrinks `torch.export` programs, and checks the results.

Each function runs the command of its name. Its other keywords are that command's flags, which
`pt2opt COMMAND --help` lists: `min_snr=20` is `--min-snr 20`, `check=True` is `--check`, and a list
repeats a flag. `target` is `--for`, and `program_name` is `--program`.
"""

from __future__ import annotations

import os
from typing import Any

from pt2opt import _child
from pt2opt._archive import Archive
from pt2opt._errors import CheckFailed, Error, Pt2optWarning
from pt2opt._result import Result
from pt2opt._scratch import Batches, Passes, Program, Scratch, StateDict, StrPath

__all__ = [
    "CheckFailed",
    "Error",
    "Pt2optWarning",
    "Result",
    "bench",
    "diff",
    "inspect",
    "rewrite",
    "verify",
]


def rewrite(
    program: Program,
    passes: Passes | None = None,
    *,
    output: StrPath | None = None,
    inputs: Batches | None = None,
    check_inputs: Batches | None = None,
    state_dict: StateDict | None = None,
    **flags: Any,
) -> Result:
    """Runs passes on a program. The program that is passed in stays as it is.

    Args:
        program: An `ExportedProgram`, the path of a saved one, or an earlier result.
        passes: A pipeline such as "fast,quantize", or a list as in a pipeline file.
        output: A file to write the result to as well.
        inputs: Batches to calibrate on: tuples or dicts of tensors from any iterable, or paths.
        check_inputs: Batches to check on. They turn the check on, which else runs on `inputs`.
        state_dict: Tensors or a path for `set-weights`, which runs first unless `passes` has it.

    Raises:
        CheckFailed: If the check finds that the result behaves differently.
        Error: For any other failure.
    """
    with Scratch() as scratch:
        source = scratch.program(program)
        archive = scratch.path("result.pt2")
        written = os.fspath(archive if output is None else output)
        own: dict[str, Any] = {"output": written}
        if isinstance(passes, str):
            own["passes"] = passes
        elif passes is not None:
            own["pipeline_file"] = scratch.pipeline_file(passes)
        if inputs is not None:
            own["calibrate"] = scratch.batches(inputs, "inputs")
        if check_inputs is not None:
            own["inputs"] = scratch.batches(check_inputs, "check_inputs")
            flags.setdefault("check", True)
        if state_dict is not None:
            own["state_dict"] = scratch.state_dict(state_dict)
        if twice := own.keys() & flags.keys():
            raise Error(f"{twice.pop()}=: another argument gives that already")

        answer = _child.run("rewrite", [source], scratch, **own, **flags)
        if not all(check["comparison"]["equal"] for check in answer.json["checks"]):
            raise CheckFailed(answer.failure(), answer.json)
        if answer.status != 0:
            raise Error(answer.failure(), answer.status)
        if flags.get("dry_run"):
            return Result(answer.json, answer.text, None, None)
        if not written.lower().endswith(".pt2"):
            # PyTorch reads only archives.
            converting = {"passes": "none", "weights": flags.get("weights_out"), "output": archive}
            _child.run("rewrite", [written], scratch, **converting)
            written = os.fspath(archive)
        return Result(answer.json, answer.text, Archive(written), flags.get("program_name"))


def inspect(program: Program, **flags: Any) -> dict[str, Any]:
    """What is in a program, and with `target=` what would be wrong, fail or be slow there."""
    with Scratch() as scratch:
        answer = _child.run("inspect", [scratch.program(program)], scratch, **flags)
    if answer.error:
        raise Error(answer.failure(), answer.status)
    return answer.json


def verify(
    a: Program, b: Program, *, inputs: Batches | None = None, **flags: Any
) -> dict[str, Any]:
    """Runs two programs and compares them. The verdict is the key "equal"."""
    with Scratch() as scratch:
        paths = [scratch.program(a, "a"), scratch.program(b, "b")]
        batches = scratch.batches(inputs, "inputs")
        return _child.run("verify", paths, scratch, inputs=batches, **flags).json


def bench(
    a: Program, b: Program | None = None, *, inputs: Batches | None = None, **flags: Any
) -> dict[str, Any]:
    """Times a program, or two against each other, on one batch."""
    with Scratch() as scratch:
        paths = [scratch.program(a, "a"), *([] if b is None else [scratch.program(b, "b")])]
        batches = scratch.batches(inputs, "inputs")
        return _child.run("bench", paths, scratch, inputs=batches, **flags).json


def diff(a: Program, b: Program, **flags: Any) -> dict[str, Any]:
    """Compares how two programs are written, without running them."""
    with Scratch() as scratch:
        paths = [scratch.program(a, "a"), scratch.program(b, "b")]
        return _child.run("diff", paths, scratch, **flags).json
