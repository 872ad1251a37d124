"""Collects calls of ATen's operators, as export would record them.

Most come from OpInfo, the samples that PyTorch tests its own operators on.
"""

from __future__ import annotations

import contextlib
import itertools
import sys
import types
import unittest
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.utils._pytree as pytree
from features import features_of, tensors_in
from own_samples import functions_to_record, whole_samples
from sample import Sample, bound
from torch.utils._python_dispatch import TorchDispatchMode

# OpInfo wants expecttest for a base class alone.
sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))  # type: ignore[arg-type]
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402

DTYPES = "float32 float16 bfloat16 float64 int64 int32 int8 uint8 bool complex64"
# The parameters that a model passes its own tensors for.
WEIGHTS = {
    "weight",
    "bias",
    "running_mean",
    "running_var",
    "params",
    "w_ih",
    "w_hh",
    "b_ih",
    "b_hh",
}
NEVER_SAVED = ("prim", "torch_nn.")
LARGEST_SAMPLE = 20_000
MOST_SAMPLES_IN_FLOAT32, MOST_SAMPLES_OTHERWISE = 120, 6


def is_plain(tensor: torch.Tensor) -> bool:
    is_lazy = tensor.is_conj() or tensor.is_neg()
    known = str(tensor.dtype).removeprefix("torch.") in DTYPES.split()
    is_dense = tensor.layout == torch.strided and tensor.is_cpu
    return known and is_dense and not is_lazy and tensor.numel() <= LARGEST_SAMPLE


def out_of_place(op: Any) -> Any:
    """ExecuTorch starts by making a program functional, so `add_` fares as `add` does."""
    name, overload = op.__name__.split(".")
    if not name.endswith("_") or name.endswith("__"):
        return op
    return getattr(getattr(torch.ops.aten, name[:-1], None), overload, op)


class Recorder(TorchDispatchMode):
    """Keeps each distinct call, and those of Core ATen that it decomposes to."""

    def __init__(self) -> None:
        super().__init__()
        self.samples: dict[str, dict[str, Sample]] = defaultdict(dict)
        self.decompositions = torch.export.default_decompositions().materialize()
        self.depth = 0

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args_before, kwargs_before = copied((args, kwargs or {}))
        results = op(*args, **kwargs or {})
        decomposition = self.decompositions.get(op, op.decompose if op._can_decompose() else None)
        if self.depth == 0 or decomposition is None:
            self.keep(out_of_place(op), args_before, kwargs_before, results)
        if decomposition is not None and self.depth < 16:
            self.depth += 1
            args_before, kwargs_before = copied((args_before, kwargs_before))
            with contextlib.suppress(Exception), self:
                decomposition(*args_before, **kwargs_before)
            self.depth -= 1
        return results

    def keep(self, op: Any, args: Any, kwargs: dict[str, Any], results: Any) -> None:
        writes_elsewhere = any(p.is_out for p in op._schema.arguments)
        if writes_elsewhere or not all(map(is_plain, tensors_in((args, kwargs, results)))):
            return
        arguments = bound(op, args, kwargs)
        stored = tuple(k for k, v in arguments.items() if k in WEIGHTS and tensors_in(v))
        features = features_of(arguments, results, stored)
        # Export records only the keywords that are passed.
        for parameter in op._schema.arguments:
            if parameter.kwarg_only and parameter.name not in kwargs:
                del arguments[parameter.name]
        sample = Sample(str(op), op, arguments, features, stored)
        self.samples[sample.op].setdefault(repr(features), sample)


def copied(nest: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, nest)


def calls_of_opinfo(dtype: torch.dtype) -> Iterator[Callable[[], Any]]:
    most = MOST_SAMPLES_IN_FLOAT32 if dtype == torch.float32 else MOST_SAMPLES_OTHERWISE
    for info in op_db:
        if dtype not in info.supported_dtypes("cpu"):
            continue
        aliases = [alias.op for alias in info.aliases]
        torch.manual_seed(0)
        with contextlib.suppress(Exception):
            for sample in list(itertools.islice(info.sample_inputs("cpu", dtype), most)):
                for function in (info.op, *(aliases if dtype == torch.float32 else ())):
                    yield partial(function, sample.input, *sample.args, **sample.kwargs)


def collect() -> dict[str, list[Sample]]:
    """By operator. The more ordinary samples of each come first."""
    recorder = Recorder()
    dtypes = [getattr(torch, name) for name in DTYPES.split()]
    torch.manual_seed(0)
    for call in itertools.chain(functions_to_record(dtypes), *map(calls_of_opinfo, dtypes)):
        # In this mode, an operator reaches the recorder before PyTorch decomposes it.
        with contextlib.suppress(Exception), torch.inference_mode(), recorder:
            call()
    samples = {op: list(found.values()) for op, found in recorder.samples.items()}
    for found in samples.values():
        found.sort(key=lambda s: (s.features["empty"], s.features["scalar"]))
    for sample in whole_samples():
        samples.setdefault(sample.op, []).append(sample)
    return {op: found for op, found in sorted(samples.items()) if not op.startswith(NEVER_SAVED)}
