"""How PyTorch judges a lossy rewrite."""

import torch
import torch.utils._pytree as pytree
from helpers import run


def cosine(expected, actual):
    """The least over the float results, which have to be finite and of the same types.

    A result at the wrong scale gets the cosine that its error would mean at the right one.
    """
    least = 1.0
    for a, b in zip(pytree.tree_leaves(expected), pytree.tree_leaves(actual), strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.is_floating_point() and a.numel() > 0:
            assert a.isfinite().all() and b.isfinite().all()
            a, b = a.double().flatten(), b.double().flatten()
            if not torch.equal(a, b):
                error = (a - b).square().sum() / a.square().sum()
                angle = a @ b / (a.norm() * b.norm()).clamp_min(1e-300)
                least = min(least, angle.item(), 1 - error.item() / 2)
    return least


def cosine_of(source, result, *args):
    return cosine(run(source, *args), run(result, *args))


def assert_near(actual, expected, share=0.03):
    """The norm of the error is at most this share of the truth's."""
    assert actual.shape == expected.shape
    error = ((actual - expected).norm() / expected.norm()).item()
    assert error <= share, f"off by {error:.1%}"


def dtypes(path):
    """Of the stored tensors, by name."""
    program = torch.export.load(path)
    return {name: t.dtype for name, t in (program.state_dict | program.constants).items()}


def casts(path):
    """What each cast of the top graph reads."""
    graph = torch.export.load(path).graph
    cast = torch.ops.aten._to_copy.default
    return [node.args[0].name for node in graph.find_nodes(op="call_function", target=cast)]
