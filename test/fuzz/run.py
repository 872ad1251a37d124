"""Runs libFuzzer targets at once, seeded from the fixtures: run.py BUILD SECONDS [TARGET...]."""

import io
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ("archive", "program", "safetensors", "pickle", "pipeline", "text", "rules")


def seeds():
    for path in [
        *ROOT.glob("test/fixtures/versions/*.pt2"),
        *ROOT.glob("build/exports/*rules*/*.pt2"),
    ]:
        if path.stat().st_size > 40_000:
            continue
        if "versions" in path.parts:
            yield "archive", path.read_bytes()
        archive = zipfile.ZipFile(path)
        for name in archive.namelist():
            if name.endswith(("/model.json", "program.json")):
                yield "program", archive.read(name)
            if name.endswith(".pt") and "versions" in path.parts:
                inner = zipfile.ZipFile(io.BytesIO(archive.read(name)))
                yield (
                    "pickle",
                    inner.read(next(n for n in inner.namelist() if n.endswith("data.pkl"))),
                )
    yield "program", (ROOT / "examples/tiny/model.json").read_bytes()
    yield "safetensors", (ROOT / "examples/tiny/model.safetensors").read_bytes()
    yield "safetensors", (ROOT / "test/fixtures/json-form-1/model.safetensors").read_bytes()
    for path in [*ROOT.glob("test/passes/**/*.ir"), *ROOT.glob("test/fixtures/**/*.ir")]:
        yield "text", re.sub(rb"#>.*\n", b"", path.read_bytes())
    common = (ROOT / "rules/common.rules").read_bytes()
    for path in [*ROOT.glob("rules/**/*.rules"), *ROOT.glob("test/**/*.rules")]:
        needs_common = path.parent.name in ("rules", "fuse") and path.stem != "common"
        yield "rules", (common if needs_common else b"") + path.read_bytes()
    yield "pipeline", (ROOT / "examples/tiny/pipeline.json").read_bytes()
    yield "pipeline", b"default,duplicate:node=a:max-bytes=1.5MiB,trace:threshold=1e3,lift:scalars"


def main():
    build, seconds = Path(sys.argv[1]).resolve(), sys.argv[2]
    for number, (target, content) in enumerate(seeds()):
        (build / "corpus" / target).mkdir(parents=True, exist_ok=True)
        (build / "corpus" / target / f"seed-{number}").write_bytes(content)
    runs = {}
    for target in sys.argv[3:] or TARGETS:
        flags = [f"-max_total_time={seconds}", "-timeout=60", f"-artifact_prefix={build}/{target}-"]
        with open(build / f"{target}.log", "w") as log:
            command = [build / "bin/fuzz", *flags, build / "corpus" / target]
            # Two targets load LibTorch, which frees nothing that it registers.
            options = {"ASAN_OPTIONS": "detect_leaks=0"} if target in ("text", "rules") else {}
            runs[target] = subprocess.Popen(
                command, env={**os.environ, **options, "FUZZ_TARGET": target}, stderr=log
            )
    for target, run in runs.items():
        run.wait()
        log = (build / f"{target}.log").read_text(errors="replace")
        print(target, *re.findall(r"^(?:Done|SUMMARY|.*Test unit written).*", log, re.MULTILINE))
    return int(any(run.returncode for run in runs.values()))


if __name__ == "__main__":
    sys.exit(main())
