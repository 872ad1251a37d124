"""Saves what is in memory as files that the tool reads. They last for one call."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pt2opt._errors import Error
from pt2opt._result import Result

if TYPE_CHECKING:
    from torch import Tensor
    from torch.export import ExportedProgram

StrPath: TypeAlias = "str | os.PathLike[str]"
Program: TypeAlias = "ExportedProgram | Result | StrPath"
Batch: TypeAlias = "Tensor | Sequence[Any] | Mapping[str, Any]"
Batches: TypeAlias = "Iterable[Batch | StrPath] | Mapping[str, Any] | StrPath"
StateDict: TypeAlias = "Mapping[str, Tensor] | StrPath"
Passes: TypeAlias = "str | Sequence[str | Mapping[str, Any]]"

PATHS = (str, os.PathLike)


@contextmanager
def saving(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        status = 4 if isinstance(error, OSError) else 3
        raise Error(f"cannot save {what}: {error}", status) from error


class Scratch(tempfile.TemporaryDirectory[str]):
    """Each method gives the path of its argument, and passes on one that is a path already.

    PyTorch takes seconds to import, so only what is in memory imports it.
    """

    def __init__(self) -> None:
        super().__init__(prefix="pt2opt-")

    def __enter__(self) -> Scratch:  # type: ignore[override]
        return self

    def path(self, name: str) -> Path:
        return Path(self.name, name)

    def hide(self, text: str) -> str:
        """The text without the name of this folder, which will be gone when it is read."""
        return text.replace(self.name + os.sep, "")

    def program(self, program: Program, name: str = "program") -> StrPath:
        if isinstance(program, PATHS):
            return program
        path = self.path(f"{name}.pt2")
        if isinstance(program, Result):
            program.save(path)
            return path
        import torch

        if not isinstance(program, torch.export.ExportedProgram):
            raise Error(
                f"expected an ExportedProgram or a path, and got {type(program).__name__}\n"
                "  torch.export.export(model, inputs) makes one of a module"
            )
        with saving("the program"):
            torch.export.save(program, path)
        return path

    def batches(self, batches: Batches | None, name: str) -> list[StrPath]:
        if batches is None:
            return []
        # A dict or a tensor can be iterated, but is one batch.
        is_one = isinstance(batches, (*PATHS, Mapping)) or hasattr(batches, "shape")
        if not is_one and not hasattr(batches, "__iter__") and not hasattr(batches, "__getitem__"):
            raise Error(f"{name}: expected batches or paths, and got {type(batches).__name__}")
        several: Any = [batches] if is_one else batches
        folder = self.path(name)
        paths: list[StrPath] = []
        for number, batch in enumerate(several):
            if isinstance(batch, PATHS):
                paths.append(batch)
                continue
            if not folder.exists():
                folder.mkdir()
                paths.append(folder)
            with saving(f"batch {number} of {name}"):
                save_batch(batch, folder / f"{number}.pt")
        if not paths:
            raise Error(f"{name}: has no batches\n  an iterator can be used only once")
        return paths

    def state_dict(self, state_dict: StateDict | None) -> StrPath | None:
        if state_dict is None or isinstance(state_dict, PATHS):
            return state_dict
        import torch

        with saving("state_dict"):
            torch.save(dict(state_dict), self.path("state_dict.pt"))
        return self.path("state_dict.pt")

    def pipeline_file(self, passes: Passes) -> Path:
        with saving("the passes"):
            self.path("passes").write_text(json.dumps(passes, default=os.fspath))
        return self.path("passes")


def save_batch(batch: Batch, path: Path) -> None:
    import torch

    def own(tensor: Tensor) -> Tensor:
        # A slice would be saved with the whole data set that it is a view of.
        return tensor.detach().to("cpu", copy=True)

    # A tokenizer gives a mapping that is no dict, and whose class the tool does not know.
    plain = dict(batch) if isinstance(batch, Mapping) else batch
    torch.save(torch.utils._pytree.tree_map_only(torch.Tensor, own, plain), path)
