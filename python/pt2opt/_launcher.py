"""Starts the pt2opt executable on the LibTorch of the installed PyTorch."""

from __future__ import annotations

import importlib.util
import os
import sys
from pathlib import Path

from pt2opt import _pytorch
from pt2opt._backend import backend_for

EXECUTABLE = Path(__file__).parent / "bin" / "pt2opt"
LOAD_OPS = "--load-ops"


def may_run_operators(arguments: list[str]) -> bool:
    command = next((word for word in arguments if not word.startswith("-")), "help")
    asks_for_help = bool({"-h", "--help"} & set(arguments))
    only_reads = command in ("help", "inspect", "diff", "passes", "completion", "man")
    # `inspect --for` tries the remedies that it names.
    has_target = any(word.partition("=")[0] == "--for" for word in arguments)
    return (has_target or not only_reads) and not asks_for_help


def library_path(name: str) -> str:
    """The folder of the installed package `name`, unless a file or folder here has that name."""
    spec = importlib.util.find_spec(name) if name.isidentifier() else None
    if spec is None or not spec.submodule_search_locations or Path(name).exists():
        return name
    return next(iter(spec.submodule_search_locations))


def with_packages_found(arguments: list[str]) -> list[str]:
    found = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        flag, _, value = word.partition("=")
        if flag == LOAD_OPS and value:
            word = f"{LOAD_OPS}={library_path(value)}"
        found.append(library_path(word) if before == LOAD_OPS else word)
    return found


def environment_for(arguments: list[str]) -> dict[str, str]:
    torch = _pytorch.find()
    environment = {**os.environ, "PT2OPT_LIBTORCH_VERSION": torch.version}
    if may_run_operators(arguments):
        environment["PT2OPT_BACKEND"] = str(backend_for(torch))
    folders = [str(torch.libraries), environment.get("LD_LIBRARY_PATH", "")]
    environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    return environment


def main() -> None:
    arguments = with_packages_found(sys.argv[1:])
    try:
        environment = environment_for(arguments)
    except _pytorch.SetupError as error:
        print(f"pt2opt: error: {error}", file=sys.stderr)
        sys.exit(4)
    os.execve(EXECUTABLE, ["pt2opt", *arguments], environment)
