"""`torch.compile` takes what `quantize` and `use-onednn` write."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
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


def with_inductor(**settings):
    """The results of out.pt2 on inputs.pt."""
    (compiler,) = Path(sys.base_prefix, "bin").glob("*-linux-gnu-g++")
    env = {**os.environ, "CXX": str(compiler), "TORCHINDUCTOR_COMPILE_THREADS": "1", **settings}
    subprocess.run([sys.executable, "-c", WITH_INDUCTOR], env=env, check=True)
    return torch.load("results.pt")


def test_inductor_keeps_the_rows_contiguous_and_aligned():
    def forward(m, transposed, unaligned):
        return m.wide(transposed.t()), m.narrow(unaligned[1:].view(2, 32))

    module = net(forward, wide=nn.Linear(32, 8), narrow=nn.Linear(32, 8).bfloat16())
    torch.save(inputs := (randn(32, 4), randn(65).bfloat16()), "inputs.pt")
    rewrite(source := export(module, *inputs), "-p", "quantize,default", "--check")
    for actual, expected in zip(with_inductor(), run(source, *inputs), strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize(
    ("passes", "settings"),
    [("quantize:for=x86", {}), ("use-onednn", {"TORCHINDUCTOR_FREEZING": "1"})],
)
def test_inductor_takes_what_is_made_for_x86(passes, settings):
    def forward(m, images, sound, token):
        rows = m.image(images.relu()).flatten(2).transpose(1, 2)
        return m.q(rows) * m.k(rows), m.sound(sound), m.token(token.t())

    layers = {name: nn.Linear(64, 128) for name in ("q", "k", "token")}
    module = net(
        forward, image=nn.Conv2d(64, 64, 3, padding=1), sound=nn.Conv1d(64, 64, 3), **layers
    )
    torch.save(inputs := (randn(2, 64, 30, 30), randn(1, 64, 900), randn(64, 1)), "inputs.pt")
    rewrite(source := export(module, *inputs), "-p", f"fast,{passes}", "--check")
    for actual, expected in zip(with_inductor(**settings), run(source, *inputs), strict=True):
        assert_near(actual, expected)


@pytest.mark.parametrize("target", ["aten", "x86"])
def test_the_backward_pass_is_traced_too(target):
    module, x = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64)), randn(2000, 32)
    result = rewrite(export(module, x), "-p", f"quantize:for={target},default")
    compiled = torch.compile(torch.export.load(result).module(), backend="aot_eager")
    assert_near(compiled(x).detach(), module(x).detach())
