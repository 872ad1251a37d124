"""Installs conda-forge packages into a folder. It uses py-rattler, so it needs no conda."""

from __future__ import annotations

import argparse
import asyncio
import importlib
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

ENVIRONMENT = Path(__file__).resolve().parent.parent / "environment.yml"
# As in pyproject.toml, from which a build by pip has them already.
REQUIREMENTS = ["py-rattler>=0.15,<1", "pyyaml"]


def get_requirements(home: Path) -> None:
    if not home.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(home)]
        subprocess.run([*pip, *REQUIREMENTS], check=True)
    sys.path.insert(0, str(home))
    importlib.invalidate_caches()


async def install(prefix: Path, wanted: list[str], platform: str | None) -> None:
    rattler, yaml = map(importlib.import_module, ("rattler", "yaml"))
    platform = platform or str(rattler.Platform.current())
    environment = yaml.safe_load(ENVIRONMENT.read_text())
    # A bare name gets the version that environment.yml pins it to.
    pins = {spec.partition("=")[0]: spec for spec in environment["dependencies"]}
    specs = [pins.get(spec, spec) for spec in wanted or pins]
    # It takes a build string only after a space.
    specs = [re.sub(r"=([\d.]*\d)(\.\*)?=", r" \1.* ", spec) for spec in specs]
    if platform != "linux-64":
        specs = [s.replace("linux-64", platform).replace("cpu_mkl", "cpu_generic") for s in specs]
    print(f"Installing {len(specs)} packages into {prefix}", flush=True)
    virtual = rattler.VirtualPackage.detect()
    records = await rattler.solve(
        environment["channels"], specs, platforms=[platform, "noarch"], virtual_packages=virtual
    )
    await rattler.install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path)
    parser.add_argument("specs", nargs="*", help="by default those of environment.yml")
    parser.add_argument("--platform", help="such as linux-aarch64; by default this machine's")
    given = parser.parse_intermixed_args()
    prefix = given.prefix.resolve()
    if not all(map(importlib.util.find_spec, ("rattler", "yaml"))):
        get_requirements(prefix.parent / "installer")
    asyncio.run(install(prefix, given.specs, given.platform))
    # Its threads can crash Python's finalisation, after all the work is done.
    os._exit(0)


if __name__ == "__main__":
    main()
