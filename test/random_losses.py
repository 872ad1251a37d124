"""`mixed-precision` on a random program.

Such a program may blow up any rounding, so its numbers are not compared. All else is: that it
runs, its types and strides, and which results share memory.
"""

import referee
import torch
from helpers import rewrite

OPTIONS = ["dtype=float16", "dtype=bfloat16", "weights-only=true"]


def check(source, case, expected, options):
    result = rewrite(source, "-p", f"mixed-precision:{options}")
    for before, after in zip(expected, referee.observe(result, case), strict=True):
        if before is referee.REFUSED:
            return
        if isinstance(before, torch.Tensor):
            assert (before.dtype, before.shape) == (after.dtype, after.shape)
        elif isinstance(before, referee.Strides):
            assert before.that_matter() == after.that_matter()
        else:
            assert before == after
