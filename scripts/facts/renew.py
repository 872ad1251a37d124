"""Measures the installed ExecuTorch, and writes the tables of facts that pt2opt carries.

Usage: renew.py TABLE_FOLDER CACHE_FOLDER [OPERATOR_PATTERN]

With a pattern, it only prints those operators' rows. A sample that is in the cache is not lowered
again, so a run that was stopped goes on where it was.
"""

from __future__ import annotations

import fnmatch
import gc
import importlib.metadata
import pickle
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from choose import measure_operator
from collect import collect
from outcome import FORK, PARTITIONERS, prepare_process
from rows import rows_of
from sample import Measurement, Sample

VERSION = importlib.metadata.version("executorch")
HEAD = """\
# What ExecuTorch does with one call, for the target `{target}`. `make facts` measures this and
# writes it, and lib/target/facts.h says how to read it.
ExecuTorch {version}
"""
MOST_CRASHES = 50
# The workers inherit this, since samples cannot be pickled.
SAMPLES: dict[str, list[Sample]] = {}


def measure_with_cache(op: str) -> list[Measurement]:
    path = Path(sys.argv[2], VERSION, f"{op}.pickle")
    cache = pickle.loads(path.read_bytes()) if path.exists() else {}

    def measure(sample: Sample) -> Measurement | None:
        key = sample.key()
        if key not in cache:
            # If PyTorch crashes on the sample, the next attempt finds it given up.
            path.write_bytes(pickle.dumps(cache | {key: None}))
            torch.manual_seed(0)
            cache[key] = sample.measure()
            path.write_bytes(pickle.dumps(cache))
        return cache[key]

    return measure_operator(SAMPLES[op], measure)


def measurements_of(op: str) -> list[Measurement]:
    """A child process fills the cache, since it may crash."""
    for _ in range(MOST_CRASHES):
        child = FORK.Process(target=measure_with_cache, args=(op,))
        child.start()
        child.join()
        if child.exitcode == 0:
            break
    measurements = measure_with_cache(op)
    print(f"{op}: {len(measurements)} samples", file=sys.stderr)
    return measurements


def main() -> None:
    prepare_process()
    Path(sys.argv[2], VERSION).mkdir(parents=True, exist_ok=True)
    SAMPLES.update(collect())
    # What the first lowering imports and registers is then there for all children.
    SAMPLES["aten.cos.default"][0].measure()
    gc.freeze()
    ops = fnmatch.filter(SAMPLES, sys.argv[3] if sys.argv[3:] else "*")
    with ProcessPoolExecutor(mp_context=FORK) as pool:
        measured = dict(zip(ops, pool.map(measurements_of, ops), strict=True))
    for target in PARTITIONERS:
        table = HEAD.format(target=target, version=VERSION)
        table += "".join(rows_of(op, found, target) for op, found in measured.items() if found)
        if sys.argv[3:]:
            print(table)
        else:
            Path(sys.argv[1], f"{target}.facts").write_text(table)


if __name__ == "__main__":
    main()
