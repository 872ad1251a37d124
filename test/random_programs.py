"""Random small programs through random pipelines, with PyTorch comparing their behaviour.

`make test` tries a few seeds. For many: random_programs.py FIRST LAST.
"""

import copy
import logging
import os
import random
import shutil
import sys
import tempfile
import warnings
from pathlib import Path

import referee
import torch
import torch.nn.functional as F
from case import Case
from helpers import export, rewrite
from torch import nn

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
    lambda a, b: torch.zeros(4, 4),
    lambda a, b: torch.zeros(4),
    lambda a, b: torch.arange(4.0),
    lambda a, b: torch.ones_like(a),
    lambda a, b: a.new_full((4,), 3),
    lambda a, b: torch.tensor([1.0, 2.0, 3.0, 4.0]),
    lambda a, b: torch.cond(b.sum() > 0, lambda t: t.t().sin(), lambda t: t.t().cos() * 2, (a,)),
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


class RandomProgram(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, 4))
        self.tied = self.weight
        self.cache, self.other_cache = nn.Buffer(torch.zeros(4, 4)), nn.Buffer(torch.zeros(4, 4))
        table = torch.randn(5, 4)
        self.rows, self.row = nn.Buffer(table[:4]), nn.Buffer(table[3])
        self.hidden = nn.Buffer(torch.randn(4), persistent=False)
        self.plain = torch.randn(4, 4)
        self.steps, self.results = [], []

    def values(self, x, y):
        stored = (self.weight, self.tied, self.cache, self.other_cache, self.rows, self.row)
        values = [x, y, *stored, self.hidden, self.plain]
        for call, a, b, in_region in self.steps:
            with torch.set_grad_enabled(torch.is_grad_enabled() and not in_region):
                values.append(call(values[a], values[b]))
        return values

    def forward(self, x, y):
        values = self.values(x, y)
        return [values[i] if bare else values[i] * x.sum() for i, bare in self.results]


def build(seed):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    module, args = RandomProgram(), (torch.randn(4, 4), torch.randn(4))
    count, has_regions, in_region = 10, chance.random() < 0.3, False

    def pick():
        return chance.randrange(max(2, count - 3) if chance.random() < 0.6 else 0, count)

    for _ in range(chance.randint(6, 24)):
        in_region ^= has_regions and chance.random() < 0.25
        call = chance.choice(chance.choices((VIEWS, PURE, EFFECTS), (4, 4, 2))[0])
        is_repeat = module.steps and chance.random() < 0.1
        module.steps.append(
            chance.choice(module.steps) if is_repeat else (call, pick(), pick(), in_region)
        )
        try:
            with torch.compiler.set_stance("force_eager"):
                copy.deepcopy(module).values(*copy.deepcopy(args))
            count += 1
        except Exception:
            module.steps.pop()
    module.results = [(pick(), chance.random() < 0.3) for _ in range(chance.randint(1, 5))]
    return Case(module, args, more_args=[(-args[0], args[1])]), chance


def check(seed):
    """False if PyTorch itself cannot export, load and run the program."""
    case, chance = build(seed)
    try:
        source = export(case.module, *copy.deepcopy(case.args), core=chance.random() < 0.3)
        expected = referee.observe(source, case)
        referee.check_same(expected, referee.observe(source, case))
    except Exception:
        return False
    for passes in ("default", ",".join(chance.choices(PASSES, k=chance.randint(1, 5)))):
        flags = chance.choice(
            [(), (), ("--freeze", "buffers"), ("--max-growth", "0"), ("--skip", "aten.cos")]
        )
        try:
            result = rewrite(source, "-p", passes, *flags)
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
    return True


def main():
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    passed = failed = 0
    for seed in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        folder = Path(tempfile.mkdtemp(prefix=f"pt2opt-seed-{seed}-"))
        os.chdir(folder)
        torch.compiler.reset()
        try:
            passed += check(seed)
        except AssertionError as error:
            failed += 1
            print(f"FAIL  {' '.join(str(error).split())[:300]} (kept in {folder})", flush=True)
        else:
            shutil.rmtree(folder)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
