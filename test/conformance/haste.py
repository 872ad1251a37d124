"""Most of a test's time is PyTorch's. This takes out costs that have no effect on a result."""

import functools
import gc
import typing

import torch
import torch._export.utils


def hasten_pytorch() -> None:
    """Call it once, after the imports."""
    # Each collection would walk through the million objects that importing PyTorch has made.
    gc.freeze()
    gc.set_threshold(100_000)

    # Loading a program evaluates the annotations of a schema's class anew for each JSON object.
    evaluate = typing.get_type_hints
    remembered = functools.cache(evaluate)

    def get_type_hints(thing, *args, **kwargs):
        is_schema = getattr(thing, "__module__", "") == "torch._export.serde.schema"
        return remembered(thing) if is_schema else evaluate(thing, *args, **kwargs)

    typing.get_type_hints = get_type_hints

    # Decomposing looks every composite operator up again, once for each of 30 namespaces. That
    # finds something new only after an operator has been registered.
    look_up = torch._export.utils._materialize_cpp_cia_ops
    look_up_once = functools.cache(lambda count: look_up())
    torch._export.utils._materialize_cpp_cia_ops = lambda: look_up_once(
        len(torch._C._dispatch_get_registrations_for_dispatch_key("CompositeImplicitAutograd"))
    )
