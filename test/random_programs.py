"""Random small programs through random pipelines, with PyTorch comparing their behaviour.

`make test` tries a few seeds. For many: random_programs.py FIRST LAST.
"""

import contextlib
import copy
import dataclasses
import functools
import itertools
import logging
import os
import random
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import random_edits
import random_losses
import referee
import torch
import torch.nn.functional as F
import torch.utils._pytree as pytree
from case import Case
from haste import hasten_pytorch
from helpers import rewrite
from torch import nn

LEAST_VALID_SHARE = 0.9
PASSES = [
    "compute-aot",
    "fuse-const-args",
    "fuse-const-args:single-user=true",
    "fold-meta",
    "lift",
    "lift:scalars=true",
    "duplicate",
    "dedup",
    "simplify",
    "cse",
    "dce",
    "strip",
    "default",
]

# Each takes two tensors of the program, and may ignore them or fail on their shapes.
VIEWS = [
    lambda a, b: a.transpose(0, -1),
    lambda a, b: a.t(),
    lambda a, b: a[0],
    lambda a, b: a[1:],
    lambda a, b: a[:],
    lambda a, b: a[..., ::2],
    lambda a, b: a.view(-1),
    lambda a, b: a.view(a.shape),
    lambda a, b: a.reshape(2, -1),
    lambda a, b: a.reshape(4, 4),
    lambda a, b: a.flatten(),
    lambda a, b: a.unsqueeze(0),
    lambda a, b: a.unsqueeze(-1),
    lambda a, b: a.squeeze(),
    lambda a, b: a.expand(4, 4),
    lambda a, b: a.expand_as(b),
    lambda a, b: a.detach(),
    lambda a, b: a.diagonal(),
    lambda a, b: a.split(2)[1],
    lambda a, b: a.unbind()[-1],
    lambda a, b: a.contiguous(),
    lambda a, b: a.float(),
    lambda a, b: a.type_as(b),
    lambda a, b: a.view_as(b),
    lambda a, b: a.as_strided((2, 2), (1, 2)),
    lambda a, b: F.dropout(a, 0.5, False),
    lambda a, b: torch.einsum("ij->ji", a),
    lambda a, b: torch.broadcast_tensors(a, b)[0],
    lambda a, b: a[:1],
    lambda a, b: a[:2],
    lambda a, b: a[-2:],
    lambda a, b: a[:, None],
    lambda a, b: a[: b.shape[0]],
    lambda a, b: a.squeeze(0),
    lambda a, b: a.chunk(2)[0],
    lambda a, b: a.view(a.shape[0], -1),
    lambda a, b: a.reshape(a.shape),
    lambda a, b: a.reshape(-1, 4, 1, 1),
    lambda a, b: a.reshape(-1, 2, 2, 4).permute(0, 3, 1, 2),
    lambda a, b: a.permute(0, 2, 3, 1),
    lambda a, b: a.flatten(1),
    lambda a, b: a.expand(a.shape),
    lambda a, b: a.contiguous(memory_format=torch.channels_last),
]
PURE = [
    lambda a, b: a + b,
    lambda a, b: a * b,
    lambda a, b: a * 2,
    lambda a, b: a * 1,
    lambda a, b: a + 0,
    lambda a, b: a.cos(),
    lambda a, b: a.cos(),
    lambda a, b: a.clone(),
    lambda a, b: a.clone(),
    lambda a, b: a.half(),
    lambda a, b: a.long(),
    lambda a, b: a.sum(0),
    lambda a, b: a.max(0).values,
    lambda a, b: a @ b,
    lambda a, b: torch.cat([a, b]),
    lambda a, b: torch.cat([a]),
    lambda a, b: torch.where(a > 0, a, b),
    lambda a, b: a * b.flatten()[0].item(),
    lambda a, b: a.mean(-1, keepdim=True),
    lambda a, b: a * b.shape[0],
    lambda a, b: a.new_ones(a.shape),
    lambda a, b: a.clone(memory_format=torch.contiguous_format),
    lambda a, b: F.conv2d(a, b.reshape(-1, 4, 1, 1)),
    lambda a, b: F.conv2d(a, torch.ones(4, 4, 3, 3), padding=1),
    lambda a, b: F.adaptive_avg_pool2d(a, 1),
    lambda a, b: torch.zeros(4, 4),
    lambda a, b: torch.zeros(4),
    lambda a, b: torch.arange(4.0),
    lambda a, b: torch.ones_like(a),
    lambda a, b: a.new_full((4,), 3),
    lambda a, b: torch.tensor([1.0, 2.0, 3.0, 4.0]),
    lambda a, b: torch.cond(b.sum() > 0, lambda t: t.t().sin(), lambda t: t.t().cos() * 2, (a,)),
]
# What `fast` looks for.
FUSIBLE = [
    lambda a, b: a * a.sigmoid(),
    lambda a, b: a * b.sigmoid(),
    lambda a, b: a.sigmoid().mul_(a),
    lambda a, b: a * F.relu6(a + 3) / 6,
    lambda a, b: 0.5 * a * (1 + torch.erf(a / 2**0.5)),
    lambda a, b: a * torch.rsqrt(a.pow(2).mean(-1, keepdim=True) + 1e-3) * b,
    lambda a, b: F.layer_norm(a, [4], eps=1e-3) * b + b,
    lambda a, b: (a[None] @ b[None].mT / 2).softmax(-1) @ b[None],
    lambda a, b: (a[None] @ a[None].mT + b).softmax(-1) @ a[None],
    lambda a, b: F.scaled_dot_product_attention(a[None], a[None], b[None]),
    lambda a, b: a @ b.t(),
    lambda a, b: F.linear(a, b).mul_(2) + 1,
    lambda a, b: F.linear(a, b) + 2 * F.linear(F.linear(a, b[:2]), b[:, :2]),
    lambda a, b: F.conv2d(F.conv2d(a, torch.ones(4, 4, 1, 1) / 4).relu_(), b.reshape(-1, 4, 1, 1)),
    lambda a, b: F.conv2d(a, torch.ones(4, 4, 3, 3) / 8, padding=1) * b.reshape(-1, 1, 1),
    lambda a, b: a.transpose(0, -1).contiguous().transpose(0, -1).reshape(-1),
]
EFFECTS = [
    lambda a, b: a.add_(1),
    lambda a, b: a.mul_(2),
    lambda a, b: a.add_(b.clone()),
    lambda a, b: a.copy_(b.clone()),
    lambda a, b: a[0].fill_(5),
    lambda a, b: a[..., 1:].neg_(),
    lambda a, b: a.clone().t_(),
    lambda a, b: torch.rand(4),
    lambda a, b: a.uniform_(1, 2),
    lambda a, b: F.dropout(a, 0.5, True),
]


# The first input at a batch size.
INPUTS = [
    lambda batch: torch.randn(batch, 4),
    lambda batch: torch.randn(batch, 4),
    lambda batch: torch.randn(batch, 1, 4),
    lambda batch: torch.randn(batch, 4, 2, 2),
    lambda batch: torch.randn(batch, 2, 2, 4).permute(0, 3, 1, 2),
    lambda batch: torch.randn(batch, 4, 1, 1),
]
# How the caller wraps it. The key "y" is also the name of the second input.
WRAPPINGS = [lambda x: x, lambda x: x, lambda x: {"y": x, "n": 2}, lambda x: [(x,), None]]
NESTINGS = [
    list,
    tuple,
    lambda results: {f"r{-i}": result for i, result in enumerate(results)},
    lambda results: (results[0], {"rest": results[1:], "none": None}),
]


class RandomProgram(nn.Module):
    STARTING_VALUES = 10

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4))
        self.tied = self.weight
        self.cache, self.other_cache = nn.Buffer(torch.zeros(4, 4)), nn.Buffer(torch.zeros(4, 4))
        table = torch.randn(5, 4)
        self.rows, self.row = nn.Buffer(table[:4]), nn.Buffer(table[3])
        self.hidden = nn.Buffer(torch.randn(4), persistent=False)
        self.plain = torch.randn(4, 4)
        self.steps, self.results, self.nest = [], [], list

    def values(self, x, y):
        stored = (self.weight, self.tied, self.cache, self.other_cache, self.rows, self.row)
        values = [*stored, self.hidden, self.plain, y, x]
        # PyTorch cannot load a region that has no result, so each of them hands this on.
        baton = self.hidden
        for in_region, steps in itertools.groupby(self.steps, key=lambda step: step[3]):
            with torch.no_grad() if in_region else contextlib.nullcontext():
                for call, a, b, _ in steps:
                    values.append(call(values[a], values[b]))
                baton = baton.sin() if in_region else baton
        return values, [] if baton is self.hidden else [baton + y]

    def forward(self, x, y):
        x = next(leaf for leaf in pytree.tree_leaves(x) if isinstance(leaf, torch.Tensor))
        values, more = self.values(x, y)
        results = [values[i] if bare else values[i] * x.sum() for i, bare in self.results]
        return self.nest(results + more)


def runs(module, inputs, y):
    try:
        with torch.compiler.set_stance("force_eager"):
            for x in inputs:
                copy.deepcopy(module).values(x.clone(), y.clone())
    except Exception:
        return False
    return True


def build(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    module, y = RandomProgram(), torch.randn(4)
    is_dynamic = chance.random() < 0.5
    # Steps have to run at all of these, which keeps export from fixing a dynamic size.
    batches = (3, 5, 1, 0)[: chance.randint(2, 4)] if is_dynamic else (chance.choice((4, 4, 1)),)
    make, wrap = chance.choice(INPUTS), chance.choice(WRAPPINGS)
    inputs = [make(batch) for batch in batches]
    has_regions, in_region = chance.random() < 0.3, False

    def pick():
        count = module.STARTING_VALUES + len(module.steps)
        return chance.randrange(count - 3 if chance.random() < 0.6 else 0, count)

    for _ in range(chance.randint(8, 32)):
        in_region ^= has_regions and chance.random() < 0.25
        call = chance.choice(chance.choices((VIEWS, PURE, FUSIBLE, EFFECTS), (5, 4, 2, 1.5))[0])
        is_repeat = module.steps and chance.random() < 0.1
        module.steps.append(
            chance.choice(module.steps) if is_repeat else (call, pick(), pick(), in_region)
        )
        if not runs(module, inputs, y):
            module.steps.pop()
    module.results = [(pick(), chance.random() < 0.4) for _ in range(chance.randint(1, 5))]
    module.nest = chance.choice(NESTINGS)

    rest, kwargs = chance.choice([((y,), {}), ((), {"y": y})])
    others = [-inputs[0], *(make(batch) for batch in (5, 1, 0) if is_dynamic)]
    case = Case(module, (wrap(inputs[0]), *rest), kwargs, decompose=chance.random() < 0.3)
    case.more_args = [(wrap(x), *rest) for x in others]
    if is_dynamic:
        case.dynamic_shapes = torch.export.ShapesCollection()
        case.dynamic_shapes[inputs[0]] = {0: torch.export.Dim.AUTO}
    return case, chance


@torch.no_grad()
def accepts(program, args, kwargs):
    try:
        program.module()(*copy.deepcopy(args), **copy.deepcopy(kwargs))
    except Exception:
        return False
    return True


def prepare(case, path="in.pt2"):
    """Saves the program, and returns how it behaves on those of its inputs that it takes."""
    program = dataclasses.replace(case, module=copy.deepcopy(case.module), decompose=False).export()
    # Not all that can be exported can be made functional, and the rest is worth trying as it is.
    with contextlib.suppress(Exception):
        program = program.run_decompositions() if case.decompose else program
    torch.export.save(program, path)
    program = torch.export.load(path)
    case.more_args = [args for args in case.more_args if accepts(program, args, case.kwargs)]
    expected = referee.observe(path, case)
    referee.check_same(expected, referee.observe(path, case))
    return expected


def check(seed):
    """False if PyTorch itself cannot export, load and run the program."""
    case, chance = build(seed)
    source = Path("in.pt2")
    try:
        expected = prepare(case, source)
    except Exception:
        return False
    for passes in ("default", ",".join(chance.choices(PASSES, k=chance.randint(1, 5)))):
        flags = chance.choice(
            [(), (), ("--freeze", "buffers"), ("--max-growth", "0"), ("--skip", "aten.cos")]
        )
        try:
            result = rewrite(source, "-p", passes, "--check", *flags)
            referee.check_same(expected, referee.observe(result, case))
            growth = referee.stored_bytes(result) - referee.stored_bytes(source)
            if passes == "default" and "--max-growth" in flags:
                assert growth <= 0
            elif passes == "default":
                assert rewrite(result, *flags, to="twice.pt2").read_bytes() == result.read_bytes()
                if seed % 4 == 0:
                    referee.check_consumers(source, result)
        except Exception as error:
            raise AssertionError(
                f"seed {seed}, -p {passes} {' '.join(flags)}: {error!r}"
            ) from error
    try:
        # Without --check, whose fixed tolerances are too tight for the sums that these blow up.
        result = rewrite(source, "-p", "fast")
        referee.check_close(expected, referee.observe(result, case))
    except Exception as error:
        raise AssertionError(f"seed {seed}, -p fast: {error!r}") from error
    options = random_losses.OPTIONS[seed % len(random_losses.OPTIONS)]
    try:
        random_losses.check(source, case, expected, options)
    except Exception as error:
        raise AssertionError(f"seed {seed}, -p mixed-precision:{options}: {error!r}") from error
    for edit in (random_edits.specialize, random_edits.extract, random_edits.legalize):
        passes = []
        try:
            edit(source, case, chance, passes)
        except Exception as error:
            raise AssertionError(f"seed {seed}, -p {','.join(passes)}: {error!r}") from error
    return True


def try_seed(check_seed, seed):
    """Checks it in a folder of its own, which is kept if it fails. Returns None then."""
    folder = Path(tempfile.mkdtemp(prefix=f"pt2opt-seed-{seed}-"))
    os.chdir(folder)
    torch.compiler.reset()
    try:
        is_valid = check_seed(seed)
    except AssertionError as error:
        print(f"FAIL  {' '.join(str(error).split())[:300]} (kept in {folder})", flush=True)
        return None
    shutil.rmtree(folder)
    return bool(is_valid)


def run_seeds(check_seed, mapper=map):
    """Checks the seeds that the command line names."""
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    hasten_pytorch()
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    verdicts = list(mapper(functools.partial(try_seed, check_seed), seeds))
    passed, failed, lost = map(verdicts.count, (True, None, False))
    print(f"{passed} passed, {failed} failed, {lost} lost to PyTorch")
    return 1 if failed or passed < LEAST_VALID_SHARE * len(seeds) else 0


if __name__ == "__main__":
    sys.exit(run_seeds(check))
