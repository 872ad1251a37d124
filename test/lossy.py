"""How PyTorch judges a lossy rewrite."""

import torch
import torch.utils._pytree as pytree
from helpers import run


def cosine(expected, actual):
    """The least over the float results, which have to be finite and of the same types."""
    least = 1.0
    for a, b in zip(pytree.tree_leaves(expected), pytree.tree_leaves(actual), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.is_floating_point() and a.numel() > 0:
            assert b.isfinite().all()
            a, b = a.double().flatten(), b.double().flatten()
            least = min(least, (a @ b / (a.norm() * b.norm())).item())
    return least


def cosine_of(source, result, *args):
    return cosine(run(source, *args), run(result, *args))


def dtypes(path):
    """Of the stored tensors, by name."""
    program = torch.export.load(path)
    return {name: t.dtype for name, t in (program.state_dict | program.constants).items()}


def casts(path):
    """What each cast of the top graph reads."""
    graph = torch.export.load(path).graph
    cast = torch.ops.aten._to_copy.default
    return [node.args[0].name for node in graph.find_nodes(op="call_function", target=cast)]
