"""Saves what is in memory as files that the tool reads. They last for one call."""

from __future__ import annotations

import io
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeAlias

from pt2opt._errors import Error

if TYPE_CHECKING:
    from torch import Tensor
    from torch.export import ExportedProgram

StrPath: TypeAlias = "str | os.PathLike[str]"
Program: TypeAlias = "ExportedProgram | StrPath"
Batch: TypeAlias = "Tensor | Sequence[Any] | Mapping[str, Any]"
Batches: TypeAlias = "Iterable[Batch | StrPath] | Mapping[str, Any] | StrPath"
StateDict: TypeAlias = "Mapping[str, Tensor] | StrPath | Sequence[StrPath]"
Passes: TypeAlias = "str | Sequence[str | Mapping[str, Any]]"

PATHS = (str, os.PathLike)
ELSEWHERE = "TMPDIR says where temporary files go"


class LateFailingFile(io.FileIO):
    """Keeps a failure to write for later: PyTorch's zip writer would abort the process on it."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


@contextmanager
def saving(what: str, path: Path) -> Iterator[BinaryIO]:
    try:
        raw = LateFailingFile(path, "w")
        with io.BufferedWriter(raw) as file:
            yield file
        if raw.failure:
            raise raw.failure
    except OSError as error:
        raise Error(f"cannot save {what}: {error.strerror}\n  {ELSEWHERE}", 4) from error
    except Exception as error:
        raise Error(f"cannot save {what}: {error}", 3) from error


class Scratch(tempfile.TemporaryDirectory[str]):
    """Each method gives the path of its argument, and passes on one that is a path already.

    PyTorch takes seconds to import, so only what is in memory imports it.
    """

    def __init__(self) -> None:
        try:
            super().__init__(prefix="pt2opt-")
        except OSError as error:
            raise Error(f"cannot make a folder: {error}\n  {ELSEWHERE}", 4) from error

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
        import torch

        if not isinstance(program, torch.export.ExportedProgram):
            raise Error(
                f"expected an ExportedProgram or a path, and got {type(program).__name__}\n"
                "  torch.export.export(model, inputs) makes one of a module"
            )
        path = self.path(f"{name}.pt2")
        with saving("the program", path) as file:
            torch.export.save(program, file)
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
            with saving(f"batch {number} of {name}", folder / f"{number}.pt") as file:
                save_batch(batch, file)
        if not paths:
            raise Error(f"{name}: has no batches\n  an iterator can be used only once")
        return paths

    def state_dict(self, state_dict: StateDict) -> StrPath | Sequence[StrPath]:
        if not isinstance(state_dict, Mapping):
            return state_dict
        import torch

        path = self.path("state_dict.pt")
        with saving("state_dict", path) as file:
            torch.save(dict(state_dict), file)
        return path

    def pipeline_file(self, passes: Passes) -> Path:
        path = self.path("passes")
        with saving("the passes", path) as file:
            file.write(json.dumps(passes, default=os.fspath).encode())
        return path


def save_batch(batch: Batch, file: BinaryIO) -> None:
    import torch

    def own(leaf: Any) -> Any:
        if not hasattr(leaf, "__array__"):
            return leaf
        # A slice would be saved with the whole data set that it is a view of.
        return torch.as_tensor(leaf).detach().to("cpu", copy=True)

    # A tokenizer gives a mapping that is no dict, and whose class the tool does not know.
    plain = dict(batch) if isinstance(batch, Mapping) else batch
    torch.save(torch.utils._pytree.tree_map(own, plain), file)
