"""What `rewrite` gives."""

from __future__ import annotations

import html
import importlib
import os
import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from pt2opt._errors import Error

if TYPE_CHECKING:
    from torch.export import ExportedProgram

# PyTorch loads the calls of these namespaces only once such a module has registered them.
REGISTRARS = {
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torchao": "torchao.quantization",
}


class Result:
    """A rewritten program, and what was done to it. It shows as its summary."""

    def __init__(
        self, report: dict[str, Any], summary: str, archive: BinaryIO | None, name: str | None
    ) -> None:
        self.report = report
        """The JSON report, as `schemas/report.schema.json` describes it."""
        self.summary = summary
        """What the command would print."""
        # An open file outlives its name, and takes no memory until the program is asked for.
        self._archive = archive
        self._name = name
        if archive is not None:
            weakref.finalize(self, archive.close)

    @cached_property
    def program(self) -> ExportedProgram:
        """The rewritten program, which is loaded on first use."""
        import torch

        archive = self._rewound()
        namespaces = {op.partition(".")[0] for op in self.report["cost"]["after"]["operators"]}
        try:
            for namespace in namespaces & REGISTRARS.keys():
                importlib.import_module(REGISTRARS[namespace])
            if self._name in (None, "model"):
                return torch.export.load(archive)
            archives = importlib.import_module("torch.export.pt2_archive._package")
            return archives.load_pt2(archive).exported_programs[self._name]
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise Error(f"PyTorch cannot load the rewritten program: {cause}", 3) from error

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the `.pt2`, whole or not at all."""
        archive, target = self._rewound(), Path(path).resolve()
        if Path(path).suffix.lower() != ".pt2":
            raise Error(f"{path}: save() writes a .pt2\n  output= writes the other forms")
        try:
            with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pt2opt-") as folder:
                with open(Path(folder, target.name), "wb") as copy:
                    shutil.copyfileobj(archive, copy)
                os.replace(copy.name, target)
        except OSError as error:
            raise Error(f"{path}: cannot write: {error.strerror}", 4) from error

    def _rewound(self) -> BinaryIO:
        if self._archive is None:
            raise Error("a dry run leaves no program")
        self._archive.seek(0)
        return self._archive

    def __repr__(self) -> str:
        return self.summary

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.summary)}</pre>"
