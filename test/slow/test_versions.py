"""Each PyTorch version loads what pt2opt made of its own file."""

import subprocess

import pytest
from helpers import FIXTURES, ROOT, counts, inspect, rewrite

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

EXPORT_DYNAMIC = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(8, 8), torch.nn.Linear(8, 8)
        self.second.weight = self.first.weight

    def forward(self, x, *, mask):
        return (self.second(self.first(x).relu_()) * mask).view(x.shape[0], 2, 4)

net, dims = Net(), {0: torch.export.Dim("batch", max=8)}
example = (torch.randn(3, 8),), {"mask": torch.ones(3, 8)}
program = torch.export.export(net, *example, dynamic_shapes={"x": dims, "mask": dims})
torch.export.save(program, "own.pt2")
torch.save(net.state_dict(), "state.pt")
"""

COMPARE_EDITS = """
import torch
whole, fixed, first, second, filled = (
    torch.export.load(f"{name}.pt2").module()
    for name in ("own", "fixed", "first", "second", "filled")
)
torch.export.load("graph.pt2")
x, mask = torch.randn(1, 8), torch.ones(1, 8)
with torch.no_grad():
    results = fixed(x), second(first(x, mask=mask), mask), filled(x, mask=mask)
    assert all(torch.equal(result, whole(x, mask=mask)) for result in results)
"""

EXPORT_LAYERS = """
import torch
from torch import nn

images = [nn.ReLU(), nn.Conv2d(64, 256, 3, padding=1), nn.SiLU(), nn.Conv2d(256, 256, 1)]
rows = [nn.LayerNorm(256), nn.Linear(256, 64), nn.GELU(), nn.Linear(64, 64)]
net, x = nn.Sequential(*images, nn.Flatten(2), *rows), torch.randn(2, 64, 16, 16)
program = torch.export.export(net, (x,), dynamic_shapes=({0: torch.export.Dim("batch")},))
torch.export.save(program, "own.pt2")
"""

COMPARE_FOR_X86 = """
import torch, torch._inductor.config
torch.set_grad_enabled(False)
original = torch.export.load("own.pt2").module()
for name, share in (("integers", 0.04), ("onednn", 1e-5)):
    program = torch.export.load(f"{name}.pt2")
    modules = [program.module(), program.run_decompositions().module()]
    torch._inductor.config.freezing = name == "onednn"
    modules.append(torch.compile(program.module()))
    for batch in (3, 1, 0):
        x = torch.randn(batch, 64, 16, 16)
        results = [module(x) for module in modules]
        # As on a CPU without VNNI.
        with torch.backends.mkldnn.flags(enabled=False):
            results.append(modules[0](x))
        truth = original(x)
        for result in results:
            assert result.shape == truth.shape and (result - truth).norm() <= share * truth.norm()
"""
VERSIONS = [f"2.{minor}" for minor in range(5, 17) if minor != 14]


@pytest.mark.parametrize("version", VERSIONS)
def test_the_writer_loads_what_was_edited(version):
    python = ROOT / f".deps/torch-{version}/bin/python"
    subprocess.run([python, "-c", EXPORT_DYNAMIC], check=True)
    for name, passes in {
        "fixed": "specialize:shape=x=1x8:value=mask=ones,default",
        "first": "extract:output=first",
        "second": "extract:input=first",
        "graph": "strip:weights=true",
    }.items():
        rewrite("own.pt2", "-p", passes, "--check", to=f"{name}.pt2")
    rewrite("graph.pt2", "-p", "set-weights:file=state.pt", "--check", to="filled.pt2")
    subprocess.run([python, "-c", COMPARE_EDITS], check=True)


@pytest.mark.parametrize("version", VERSIONS)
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


@pytest.mark.parametrize("version", ["2.12", "2.13", "2.15", "2.16"])
def test_each_runs_decomposes_and_compiles_what_is_made_for_x86(version):
    python = ROOT / f".deps/torch-{version}/bin/python"
    subprocess.run([python, "-c", EXPORT_LAYERS], check=True)
    integers = rewrite("own.pt2", "-p", "fast,quantize:for=x86", "--check", to="integers.pt2")
    assert counts(integers)["_int_mm"] == 4
    rewrite("own.pt2", "-p", "fast,use-onednn", "--check", to="onednn.pt2")
    subprocess.run([python, "-c", COMPARE_FOR_X86], check=True)
