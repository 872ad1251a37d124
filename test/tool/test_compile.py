"""`torch.compile` takes what `quantize` writes."""

import os
import subprocess
import sys
from pathlib import Path

import torch
from helpers import export, rewrite, run
from lossy import assert_near
from modules import net
from torch import nn, randn

# In a process of its own, since the kernel crashes on rows that are not aligned.
WITH_INDUCTOR = """
import torch
with torch.no_grad():
    module = torch.compile(torch.export.load("out.pt2").module())
    torch.save(module(*torch.load("inputs.pt")), "results.pt")
"""


def test_inductor_keeps_the_rows_contiguous_and_aligned():
    def forward(m, transposed, unaligned):
        return m.wide(transposed.t()), m.narrow(unaligned[1:].view(2, 32))

    module = net(forward, wide=nn.Linear(32, 8), narrow=nn.Linear(32, 8).bfloat16())
    torch.save(inputs := (randn(32, 4), randn(65).bfloat16()), "inputs.pt")
    rewrite(source := export(module, *inputs), "-p", "quantize,default", "--check")
    (compiler,) = Path(sys.base_prefix, "bin").glob("*-linux-gnu-g++")
    env = {**os.environ, "CXX": str(compiler), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
    subprocess.run([sys.executable, "-c", WITH_INDUCTOR], env=env, check=True)
    for actual, expected in zip(torch.load("results.pt"), run(source, *inputs), strict=True):
        assert_near(actual, expected)


def test_the_backward_pass_is_traced_too():
    module, x = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 8)), randn(4, 32)
    result = rewrite(export(module, x), "-p", "quantize,default")
    compiled = torch.compile(torch.export.load(result).module(), backend="aot_eager")
    assert_near(compiled(x).detach(), module(x).detach())
