"""`eval` makes of a program what exporting after `model.eval()` would have given."""

import copy

import pytest
import torch
import torch.nn.functional as F
from helpers import assert_fit_for_pytorch, export, inspect, pt2opt, rewrite
from modules import net
from torch import nn, randn
from torch.export import Dim


def attention(m, x):
    return F.scaled_dot_product_attention(x, x, x, dropout_p=0.3 if m.training else 0.0)


def in_a_region(m, x):
    with torch.no_grad():
        return m.norm(m.drop(x))


MODULES = {
    "dropout": lambda: nn.Sequential(nn.Linear(6, 6), nn.Dropout(), nn.ReLU(inplace=True)),
    "dropout in place": lambda: nn.Sequential(nn.Linear(6, 6), nn.Dropout(inplace=True)),
    "channel dropout": lambda: nn.Sequential(nn.Dropout1d(), nn.AlphaDropout()),
    "batch norm": lambda: nn.Sequential(nn.Conv1d(4, 4, 1), nn.BatchNorm1d(4)),
    "instance norm": lambda: nn.InstanceNorm1d(4, affine=True, track_running_stats=True),
    "rrelu": nn.RReLU,
    "attention": lambda: net(attention),
    "encoder": lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True),
    "region": lambda: net(in_a_region, drop=nn.Dropout(), norm=nn.BatchNorm1d(4)),
}
# Decomposing turns the others into arithmetic on random numbers.
CASES = [*((name, False) for name in MODULES), ("dropout", True), ("batch norm", True)]


@pytest.mark.parametrize(("name", "core"), CASES)
@torch.no_grad()
def test_the_result_is_the_model_in_eval_mode(name, core):
    module = MODULES[name]()
    module(randn(8, 4, 6) + 1)
    shapes = ({0: Dim.AUTO},)
    source = export(copy.deepcopy(module), randn(3, 4, 6), core=core, dynamic_shapes=shapes)
    assert inspect(source)["training_nodes"]
    for passes in ("eval", "eval,fast", "default,eval"):
        result = rewrite(source, "-p", passes, "--check")
        assert inspect(result)["training_nodes"] == []
        loaded = torch.export.load(result).module()
        state = copy.deepcopy(loaded.state_dict())
        for batch in (3, 1, 200):
            x = randn(batch, 4, 6)
            torch.testing.assert_close(loaded(x), module.eval()(x), rtol=1e-4, atol=1e-5)
        torch.testing.assert_close(loaded.state_dict(), state, rtol=0, atol=0)
    assert_fit_for_pytorch(result)


def test_a_norm_without_statistics_of_its_own_is_left_alone():
    source = export(nn.BatchNorm1d(4, track_running_stats=False), randn(3, 4))
    pt2opt("rewrite", source, "--dry-run", "-p", "eval", "--exit-code")


def test_a_mask_that_the_model_draws_itself_is_a_warning():
    source = export(net(lambda m, x: x * torch.empty_like(x).bernoulli_(0.5)), randn(4))
    assert "still draws random" in pt2opt("rewrite", source, "--dry-run", "-p", "eval").stderr
