"""Pairs of random programs that differ in one way. `verify` has to say of each what PyTorch does.

`make test` tries each twist once. For many: differing_pairs.py FIRST LAST.
"""

import copy
import dataclasses
import subprocess
import sys

import random_programs
import referee
import torch
import torch.utils._pytree as pytree
from helpers import TOOL
from torch import nn
from torch.export import Dim

# Each makes a part of the result, in one way or the other, from the module and an input of its own.
TWISTS = {
    "nothing": lambda m, z, other: z.sin(),
    "order of keys": lambda m, z, other: dict([("a", z.sin()), ("b", z.cos())][:: 1 - 2 * other]),
    "one weight": lambda m, z, other: z * m.scale[other],
    "keys swapped": lambda m, z, other: {"ab"[other]: z.sin(), "ba"[other]: z.cos()},
    "another key": lambda m, z, other: {"ab"[other]: z.sin()},
    "tuple or list": lambda m, z, other: (list if other else tuple)([z.sin()]),
    "bare or wrapped": lambda m, z, other: (z.sin(),) if other else z.sin(),
    "a number": lambda m, z, other: 3 + other,
    "dtype": lambda m, z, other: z.long().double() if other else z.long().float(),
    "strides": lambda m, z, other: z.t().contiguous().t() * 2 if other else z * 2,
    "copy or the input": lambda m, z, other: z.view(-1, 4) if other else z.clone(),
    "copy or the state": lambda m, z, other: m.total[:] if other else m.total.clone(),
    "one result twice": lambda m, z, other: (s := z.sin(), s[:] if other else z.sin()),
    "one more draw": lambda m, z, other: (torch.rand(1 + other), z.sin())[1],
    "written input": lambda m, z, other: (z.sin(), z.add_(other))[0],
    "written buffer": lambda m, z, other: (m.total.add_(1 + other), z.sin())[1],
    "written hidden buffer": lambda m, z, other: (m.unsaved.add_(1 + other), z.sin())[1],
    "written parameter": lambda m, z, other: (m.frozen.add_(1 + other), z.sin())[1],
    "at batch one": lambda m, z, other: z.squeeze() * 2 if other else z * 2,
    "at batch zero": lambda m, z, other: torch.ones_like(z[:1] if other else m.total[:1]).sum(),
    "when fed back": lambda m, z, other: read_and_count(m, z, other),
    "narrower range": lambda m, z, other: z.sin(),
}
HARMLESS = ("nothing", "order of keys")


def read_and_count(m, z, reads_late):
    early = z.clone()
    count = m.total.add_(1)
    return count, (z if reads_late else early) * 2


class Twisted(nn.Module):
    def __init__(self, inner, twist, other):
        super().__init__()
        self.inner, self.twist, self.other = copy.deepcopy(inner), twist, other
        self.scale = nn.Parameter(torch.tensor([1, 1 + 2e-7]))
        self.frozen = nn.Parameter(torch.ones(2), requires_grad=False)
        self.total = nn.Buffer(torch.zeros(3, 4))
        self.unsaved = nn.Buffer(torch.zeros(2), persistent=False)

    def forward(self, z, x, y):
        return self.twist(self, z, self.other), self.inner(x, y)


def twisted(case, name, other):
    z = torch.arange(12.0).view(3, 4)
    most = 6 if other and name == "narrower range" else 9
    shapes = torch.export.ShapesCollection()
    shapes[z] = {0: Dim("n", max=most)}
    first = pytree.tree_leaves(case.args)[0]
    if case.dynamic_shapes:
        shapes[first] = case.dynamic_shapes[first]
    return dataclasses.replace(
        case,
        module=Twisted(case.module, TWISTS[name], other),
        args=(z, *case.args),
        more_args=[(torch.ones(batch, 4), *case.args) for batch in (1, 0, 8)],
        dynamic_shapes=shapes,
        # Decomposing drops an unused draw, and moves a write to the end.
        decompose=case.decompose and name not in ("one more draw", "when fed back"),
    )


def check(seed):
    """False if PyTorch itself cannot export, load and run the two, or if the twist is lost."""
    name = list(TWISTS)[seed % len(TWISTS)]
    case, _ = random_programs.build(seed)
    try:
        seen = [random_programs.prepare(twisted(case, name, i), f"{i}.pt2") for i in (0, 1)]
    except Exception:
        return False
    try:
        referee.check_same(*seen)
    except (referee.Failure, AssertionError, ValueError):
        expected = 1
    else:
        expected = 0
    done = subprocess.run([TOOL, "verify", "0.pt2", "1.pt2"], capture_output=True, text=True)
    assert done.returncode == expected, f"seed {seed}, {name}: {done.stdout} {done.stderr}"
    return bool(expected) != (name in HARMLESS)


if __name__ == "__main__":
    sys.exit(random_programs.run_seeds(check))
