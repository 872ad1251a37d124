"""Tiny modules to export, in a line each."""

import torch
from torch import nn


def net(forward, **attributes):
    """A module with this `forward` and these parameters, buffers, constants and children."""
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def param(*shape):
    return nn.Parameter(torch.randn(shape))


def buffer(*shape):
    return nn.Buffer(torch.randn(shape))
