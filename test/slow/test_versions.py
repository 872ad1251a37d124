"""Each PyTorch version loads what pt2opt made of its own file."""

import subprocess

import pytest
from helpers import FIXTURES, ROOT, inspect, rewrite

COMPARE = """
import sys, torch
x = torch.linspace(-1, 1, 16).view(2, 8)
first, *others = (torch.export.load(path).module()(x) for path in sys.argv[1:])
assert all(torch.equal(first, other) for other in others)
"""

EXPORT = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.randn(8, 8))
        self.register_buffer("count", torch.zeros(8))

    def forward(self, x):
        self.count.add_(1)
        with torch.no_grad():
            y, z = x * self.w.exp()[0], self.w.sum(0)
        y = torch.cond(y.sum() > 0, lambda y: y @ self.w.t(), lambda y: y + self.w[1].cos(), (y,))
        return (y + z + self.count + torch.zeros(8).add_(x[0])).unsqueeze(0).unsqueeze(0)[0, 0]

torch.export.save(torch.export.export(Net(), (torch.randn(2, 8),)), "own.pt2")
"""


@pytest.mark.parametrize("version", [f"2.{minor}" for minor in range(5, 17) if minor != 14])
def test_the_writer_loads_the_result(version):
    python = ROOT / f".deps/torch-{version}/bin/python"
    with open("export_own.py", "w") as script:
        # These cannot load a no_grad region, even one that they saved themselves.
        is_old = version in ("2.5", "2.6")
        script.write(EXPORT.replace("with torch.no_grad()", "if True") if is_old else EXPORT)
    subprocess.run([python, "export_own.py"], check=True)
    for source in (*FIXTURES.glob(f"versions/torch-{version}.pt2"), "own.pt2"):
        results = [
            rewrite(source, "-p", p, to=f"{i}.pt2")
            for i, p in enumerate(("default", "none", "duplicate,lift:scalars=true,strip"))
        ]
        assert inspect(results[0])["calls"] < inspect(source)["calls"]
        rewrite(source, "--check")
        subprocess.run([python, "-c", COMPARE, source, *results], check=True)
