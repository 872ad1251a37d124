"""What `rewrite` gives."""

from __future__ import annotations

import html
import importlib
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pt2opt import _child
from pt2opt._archive import Archive
from pt2opt._errors import Error
from pt2opt._scratch import Scratch, StrPath

if TYPE_CHECKING:
    from torch.export import ExportedProgram

# PyTorch loads the calls of these namespaces only once such a module has registered them.
REGISTRARS = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
}


class Result:
    """A rewritten program, and what was done to it. It shows as its summary.

    As a path, it stands for the `.pt2` that pt2opt wrote.
    """

    def __init__(
        self, report: dict[str, Any], summary: str, archive: Archive | None, name: str | None
    ) -> None:
        self.report = report
        """The JSON report, as `schemas/report.schema.json` describes it."""
        self.summary = summary
        """What the command would print."""
        self._archive = archive
        self._name = name

    @cached_property
    def program(self) -> ExportedProgram:
        """The rewritten program, which is loaded on first use."""
        import torch

        path = self.__fspath__()
        namespaces = {op.partition(".")[0] for op in self.report["cost"]["after"]["operators"]}
        try:
            for namespace in namespaces & REGISTRARS.keys():
                importlib.import_module(REGISTRARS[namespace])
            with open(path, "rb") as file:
                if self._name in (None, "model"):
                    return torch.export.load(file)
                archives = importlib.import_module("torch.export.pt2_archive._package")
                return archives.load_pt2(file).exported_programs[self._name]
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise Error(f"PyTorch cannot load the rewritten program: {cause}", 3) from error

    def save(self, path: StrPath) -> None:
        """Writes what `output=` would have written, whatever has been done to `program` since."""
        with Scratch() as scratch:
            _child.run("rewrite", [self], scratch, passes="none", output=path)

    def __fspath__(self) -> str:
        if self._archive is None:
            raise Error("a dry run leaves no program")
        return str(self._archive.path())

    def __getstate__(self) -> dict[str, Any]:
        # PyTorch cannot pickle a program, and it can be loaded again.
        return {name: value for name, value in vars(self).items() if name != "program"}

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary)}</pre>"
