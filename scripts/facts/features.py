"""The features of a call that the table's conditions can test.

lib/target/call_features.cpp gives the same words for a call in a file.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from typing import Any

import torch
import torch.utils._pytree as pytree

Features = dict[str, str]
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# These say where a result lies, which ExecuTorch ignores.
IGNORED = {"device", "layout", "pin_memory", "generator", "cudnn_enabled"}
MOST_RANK = 7


def tensors_in(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def dtypes_of(tensors: Iterable[torch.Tensor]) -> str:
    return ",".join(sorted({str(tensor.dtype).removeprefix("torch.") for tensor in tensors}))


def class_of_number(number: float) -> str:
    if isinstance(number, float):
        is_special = number in (0, 1, 2) or not math.isfinite(number)
        return str(number + 0.0) if is_special else "float"
    return "negative" if number < 0 else str(number) if number <= 2 else "more"


def class_of_dims(dims: list[int], rank: int) -> str:
    from_end = sorted(-dim if dim < 0 else rank - dim for dim in dims)
    return {(1,): "last", (1, 2): "last-two"}.get(tuple(from_end), "other")


def class_of_list(items: list[Any]) -> str:
    if any(isinstance(item, SYMBOLIC) for item in items):
        return "dynamic"
    if tensors_in(items) or None in items:
        return "gaps" if any(item is None for item in items) else "tensors"
    if not all(type(item) is int for item in items):
        return "other"
    if min(items) < 0:
        return "negative"
    return str(items[0]) if set(items) in ({0}, {1}) else "more"


def class_of(name: str, value: Any, rank: int) -> str:
    """Of any argument but a tensor. `rank` is what a dimension counts in."""
    if isinstance(value, (list, tuple)) and not value:
        return "[]"
    items = list(value) if isinstance(value, (list, tuple)) else [value]
    if name.startswith("dim") and all(type(item) is int for item in items):
        return class_of_dims(items, rank)
    if isinstance(value, (list, tuple)):
        return class_of_list(items)
    if isinstance(value, SYMBOLIC):
        return "dynamic"
    if name == "equation":
        return "other"
    if value is None or isinstance(value, (bool, str, torch.memory_format)):
        return f"'{value}'" if isinstance(value, str) else str(value).removeprefix("torch.")
    return class_of_number(value) if isinstance(value, (int, float)) else "other"


def switches_in(features: Features) -> set[tuple[str, str]]:
    """The features that pick another path through a kernel, so that each value needs a sample."""
    return {
        (name, value)
        for name, value in features.items()
        if value in ("True", "False") or value.startswith("'")
    }


def dynamism_of(tensors: list[torch.Tensor]) -> str:
    dims = [[i for i, n in enumerate(t.shape) if isinstance(n, SYMBOLIC)] for t in tensors]
    most = max(map(len, dims), default=0)
    if most == 1:
        return "inner" if dims[0] and dims[0] != [0] else "one"
    return "several" if most else "none"


def features_of(arguments: dict[str, Any], results: Any, stored: Collection[str]) -> Features:
    """`arguments` has every parameter, also those that the call leaves at their defaults."""
    operands, given = tensors_in(arguments), tensors_in(results)
    before, after = dtypes_of(operands), dtypes_of(given)
    features = {
        "dtypes": before if before == after else f"{before}>{after}",
        "dynamic": dynamism_of(operands + given),
        "empty": str(any(type(n) is int and n == 0 for t in operands + given for n in t.shape)),
        "scalar": str(any(t.dim() == 0 for t in operands[:1] + given[:1])),
        "written": "False",
    }
    rank = max((t.dim() for t in operands[:1] + given[:1]), default=0)
    for name, value in arguments.items():
        if isinstance(value, torch.Tensor):
            features[name] = "stored" if name in stored else "computed"
            features[f"{name}.rank"] = str(min(value.dim(), MOST_RANK))
        elif name not in IGNORED:
            features[name] = class_of(name, value, rank)
            if isinstance(value, (list, tuple)):
                features[f"{name}.length"] = str(min(len(value), MOST_RANK))
    return features
