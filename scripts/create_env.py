"""Installs conda-forge packages into a folder: create_env.py PREFIX [SPEC...].

Without specs it installs environment.yml. It uses micromamba, mamba or conda, and on a machine
with none of them py-rattler, which it installs beside PREFIX.
"""

from __future__ import annotations

import asyncio
import importlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

ENVIRONMENT = Path(__file__).resolve().parent.parent / "environment.yml"
CHANNEL = "conda-forge"


def pinned_specs() -> list[str]:
    dependencies = ENVIRONMENT.read_text().partition("dependencies:")[2]
    return re.findall(r"^\s*- (\S+)", dependencies, flags=re.MULTILINE)


def with_pins(specs: list[str]) -> list[str]:
    """Gives each bare name the version that environment.yml pins it to."""
    pins = {spec.partition("=")[0]: spec for spec in pinned_specs()}
    return [pins.get(spec, spec) for spec in specs]


def install_with_rattler(prefix: Path, specs: list[str]) -> None:
    if importlib.util.find_spec("rattler") is None:
        home = prefix.parent / "rattler"
        if not (home / "rattler").exists():
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(home)]
            subprocess.run([*pip, "py-rattler>=0.15,<1"], check=True)
        sys.path.insert(0, str(home))
        importlib.invalidate_caches()
    rattler = importlib.import_module("rattler")
    # It takes a build string only after a space.
    specs = [re.sub(r"=([\d.]*\d)(\.\*)?=", r" \1.* ", spec) for spec in specs]

    async def solve_and_install() -> None:
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve([CHANNEL], specs, virtual_packages=virtual)
        await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())

    asyncio.run(solve_and_install())
    # Its threads can crash Python's finalisation, after all the work is done.
    sys.stdout.flush()
    os._exit(0)


def main() -> None:
    prefix = Path(sys.argv[1]).resolve()
    specs = with_pins(sys.argv[2:]) or pinned_specs()
    prefix.parent.mkdir(parents=True, exist_ok=True)
    print(f"Installing {len(specs)} packages from {CHANNEL} into {prefix}", flush=True)
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if tool is None:
        install_with_rattler(prefix, specs)
        return
    verb = "install" if (prefix / "conda-meta" / "history").exists() else "create"
    options = ["--yes", "--quiet", "--override-channels", "--channel", CHANNEL]
    sys.exit(subprocess.call([tool, verb, *options, "--prefix", str(prefix), *specs]))


if __name__ == "__main__":
    main()
