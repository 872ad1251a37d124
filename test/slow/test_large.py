"""Files too large for `make test`. It needs 15 GB of disk."""

import zipfile

import pytest
import torch
from helpers import cost, export, operators, pt2opt, rewrite, run, weightless_llama
from modules import net
from torch import nn


def test_an_entry_and_an_archive_over_4_gib(tmp_path):
    huge = torch.zeros((4 << 30) + 64, dtype=torch.uint8)
    huge[-1] = 9
    module = net(
        lambda m, i: m.huge[i] + m.small.exp(),
        huge=nn.Buffer(huge),
        small=nn.Buffer(torch.zeros(1)),
    )
    last = torch.tensor([-1])
    source = export(module, last)
    del module, huge
    rewrite(source, to="out.json")
    source.unlink()
    assert zipfile.ZipFile(rewrite("out.json", "-p", "none")).testzip() is None
    assert run("out.pt2", last).tolist() == [10]
    pt2opt("diff", "out.json", "out.pt2")
    for path in tmp_path.iterdir():
        path.unlink()


def test_a_llama_of_70b_parameters_on_the_meta_device():
    module, ids = weightless_llama(layers=80)
    source = export(module, ids)
    found = cost(source)
    matrices = sum(layer.weight.numel() for layer in module.modules() if type(layer) is nn.Linear)
    assert found["flops"] == pytest.approx(2 * ids.numel() * matrices, rel=1e-3)
    assert found["state_bytes"] == pytest.approx(sum(p.nbytes for p in module.parameters()))
    result = rewrite(source, "-p", "fold-meta,lift")
    assert "arange" not in operators(result)
    assert run(result, ids).shape == (1, 8, 128256)
