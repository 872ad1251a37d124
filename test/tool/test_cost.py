"""`inspect --cost`. The conformance tests compare it with PyTorch on every model."""

import os
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from helpers import bench, cost, counted_flops, export, pt2opt, rewrite, weightless_llama
from modules import net, param
from torch import nn, randn
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim

sdpa = F.scaled_dot_product_attention


def einsum(equation):
    return lambda *operands: torch.einsum(equation, *operands)


# A function or a module, and the sizes of its inputs.
PRODUCTS = {
    "linear": (nn.Linear(5, 7), (2, 3, 5)),
    "linear of a vector": (nn.Linear(5, 7), (5,)),
    "linear to one": (nn.Linear(5, 1), (1, 1, 5)),
    "broadcast matmul": (torch.matmul, (2, 1, 3, 4), (5, 4, 6)),
    "vector and matrix": (torch.matmul, (4,), (4, 6)),
    "matrix and vector": (torch.matmul, (3, 4), (4,)),
    "baddbmm": (torch.baddbmm, (1, 1, 5), (2, 3, 4), (2, 4, 5)),
    "inner": (torch.inner, (2, 3, 4), (5, 4)),
    "tensordot": (lambda a, b: torch.tensordot(a, b, ([1, 2], [0, 1])), (2, 3, 4), (3, 4, 5)),
    "einsum": (einsum("bhqd,bhkd->bhqk"), (2, 3, 4, 5), (2, 3, 6, 5)),
    "einsum with dots": (einsum("...ij, ...jk"), (2, 1, 3, 4), (5, 4, 6)),
    "einsum that sums first": (einsum("ijx,jk->ik"), (2, 3, 7), (3, 4)),
    "einsum of three": (einsum("ij,jk,kl->il"), (20, 3), (3, 30), (30, 2)),
    "outer einsum": (einsum("i,j->ij"), (3,), (4,)),
    "distances": (torch.cdist, (2, 30, 4), (2, 3, 4)),
    "grouped convolution": (nn.Conv2d(4, 6, 3, stride=2, groups=2), (1, 4, 9, 9)),
    "same padding": (nn.Conv1d(3, 4, 3, padding="same"), (3, 8)),
    "transposed": (nn.ConvTranspose3d(4, 6, 2, stride=2, groups=2), (2, 4, 3, 1, 3)),
    "attention": (sdpa, (2, 3, 4, 8), (2, 3, 6, 8), (2, 3, 6, 5)),
    "grouped queries": (
        lambda q, k: sdpa(q, k, k, is_causal=True, enable_gqa=True),
        (1, 4, 3, 8),
        (1, 2, 3, 8),
    ),
    "encoder layer": (nn.TransformerEncoderLayer(8, 2, 16).eval(), (3, 1, 8)),
    "gru": (nn.GRU(4, 6, 2, bidirectional=True), (3, 1, 4)),
    "lstm": (nn.LSTM(4, 6, proj_size=2, batch_first=True), (2, 3, 4)),
    "lstm cell": (nn.LSTMCell(4, 6), (2, 4)),
}


@pytest.mark.sweep
@pytest.mark.parametrize("name", PRODUCTS)
def test_both_forms_have_the_flops_that_pytorch_counts(name):
    function, *sizes = PRODUCTS[name]
    module, args = net(lambda m, *args: m.f(*args), f=function), [randn(size) for size in sizes]
    core = export(module, *args, core=True, to="core.pt2")
    expected = counted_flops(torch.export.load(core), *args)
    assert expected > 0 or name in ("matrix and vector", "outer einsum")
    assert (cost(export(module, *args))["flops"], cost(core)["flops"]) == (expected, expected)


def in_no_grad(x):
    with torch.no_grad():
        y = (x + 1).sin().t()
    return y + 1


# With the peak, in tensors of the size of the input.
MEMORY = {
    "a chain": (lambda x: x.sin().cos().exp(), 2),
    "in place": (lambda x: x.sin().cos_().mul_(2), 1),
    "a view keeps its base": (lambda x: x.repeat(2, 1)[:8].sin().cos(), 3),
    "a reshape that copies": (lambda x: x.sin().t().reshape(-1), 2),
    "one that does not": (lambda x: x.sin().reshape(-1).contiguous().float(), 1),
    "dropout at rest": (lambda x: F.dropout(x.sin(), training=False), 1),
    "a cast": (lambda x: x.sin().double(), 3),
    "a broadcast": (lambda x: x.expand(9, 8, 8), 0),
    "an einsum that is a view": (lambda x: torch.einsum("ij->ji", x.sin()), 1),
    "a region": (in_no_grad, 2),
}


@pytest.mark.parametrize("name", MEMORY)
def test_the_peak_is_what_the_interpreter_holds(name):
    function, tensors = MEMORY[name]
    x = randn(8, 8)
    source = export(net(lambda m, x: function(x)), x)
    found = cost(source)
    assert (found["peak_activation_bytes"], found["input_bytes"]) == (tensors * x.nbytes, x.nbytes)
    assert bench(source)["programs"][0]["peak_activation_bytes"] == tensors * x.nbytes


def test_it_adds_up_by_operator_and_by_module_at_the_sizes_of_the_example():
    layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4), nn.Linear(4, 2))
    layers[2].weight = layers[0].weight
    module = net(lambda m, x: m.layers(x), layers=layers)
    source = export(module, randn(3, 4), dynamic_shapes=({0: Dim("n")},))
    found = cost(source)
    assert found["flops"] == 2 * 3 * (16 + 16 + 8)
    assert found["state_bytes"] == sum(p.nbytes for p in layers.parameters())
    assert list(found["symbols"].values()) == [3]
    assert found["modules"]["layers.3"] == {
        "calls": 1,
        "flops": 48,
        "state_bytes": 40,
        "result_bytes": 24,
    }
    for figure in ("flops", "state_bytes"):
        for parts in (found["operators"], found["modules"]):
            assert sum(part[figure] for part in parts.values()) == found[figure]
    assert cost(rewrite(source, "-p", "none", to="same.ir")) == found
    assert not any("hook" in path for path in found["modules"])
    assert "layers.*" in pt2opt("inspect", source, "--cost").stdout


def test_branches_and_loops():
    def forward(m, x):
        y = torch.cond(x.sum() > 0, lambda x: x @ m.w, lambda x: x @ m.w @ m.w, (x,))
        return scan(lambda h, row: (h @ m.w + row, h.clone()), x[:1] * 0, y.unsqueeze(1))

    found = cost(export(net(forward, w=param(4, 4)), randn(5, 4)))
    assert (found["flops"], found["uncounted"]) == ((2 * 5 + 5) * 2 * 16, [])


def test_what_cannot_be_counted_is_named():
    def forward(m, x):
        rounds = while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x @ x), (torch.tensor(0), x))
        return rounds[1], x[x[:, 0] > 0] @ x

    source = export(net(forward), randn(4, 4))
    found = cost(source)
    assert found["flops"] == 2 * 64
    assert ["depend on data" in found["uncounted"][0], "loops" in found["uncounted"][1]] == [1, 1]
    assert pt2opt("inspect", source, "--cost").stdout.count("not counted: ") == 2
    Path("own.ir").write_text(
        "input x: float32[2]\ny: float32[2] = mine.op(x) unchecked\nreturn y\n"
    )
    assert "mine.op" in cost("own.ir")["uncounted"][0]


def test_a_weightless_model_needs_no_libtorch():
    module, ids = weightless_llama(layers=1)
    source = export(module, ids)
    held = sum(tensor.nbytes for tensor in module.parameters())
    assert cost(source)["state_bytes"] == pytest.approx(held, abs=1024)
    pt2opt("inspect", source, "--cost", env=os.environ | {"PT2OPT_BACKEND": "none.so"})


def test_work_on_weights_alone_counts_until_it_is_folded():
    with torch.device("meta"):
        module = net(lambda m, x: x @ (m.a @ m.b), a=param(16, 2), b=param(2, 16))
        source = export(module, randn(1, 16))
    before, after = cost(source), cost(rewrite(source, "-p", "fold-meta"))
    assert (before["flops"], before["state_bytes"]) == (2 * 256 * 3, 4 * 64)
    assert (after["flops"], after["state_bytes"]) == (2 * 256, 4 * 256)
