"""What a pass has relied on, or has given another meaning, a later edit must not get wrong."""

import pytest
import torch
from helpers import assert_fit_for_pytorch, export, refusal, rewrite, run
from modules import net
from torch import nn, randn
from torch.export import Dim
from torch.testing import assert_close

SET = ("-p", "set-weights:file=new.pt")


@torch.no_grad()
def retrained(module, x, passes, change):
    """The program after `passes`. The module is then changed, and its weights are in new.pt."""
    rewritten = rewrite(export(module, x), "-p", passes, to="mid.pt2")
    change(module)
    torch.save(module.state_dict(), "new.pt")
    return rewritten


def test_a_temperature_that_became_an_argument():
    def forward(m, x):
        return torch.softmax(x @ x.mT * m.t, -1) @ x * m.t

    module = net(forward, t=nn.Parameter(torch.tensor(0.3)))
    fused = retrained(module, randn(2, 4, 8), "fast", lambda m: m.t.fill_(0.05))
    assert "'t'" in refusal(fused, *SET)


def test_a_buffer_that_stands_in_for_a_constant():
    module = net(lambda m, x: x / m.std + torch.ones(8), std=nn.Buffer(torch.ones(8)))
    merged = retrained(module, randn(8), "default", lambda m: m.std.fill_(3))
    assert "'std'" in refusal(merged, *SET)


def test_the_other_weights_can_still_be_set():
    def forward(m, x):
        return m.layer(x) / m.std + torch.ones(8)

    module, x = net(forward, std=nn.Buffer(torch.ones(8)), layer=nn.Linear(8, 8)), randn(8)
    merged = retrained(module, x, "default", lambda m: m.layer.weight.normal_())
    assert_close(run(rewrite(merged, *SET), x), module(x))


def test_a_mask_whose_bound_chose_the_rule():
    def forward(m, x):
        return torch.softmax(x @ x.mT + m.mask, -1) @ x

    module = net(forward, mask=nn.Buffer(torch.zeros(4, 4)))
    fused = retrained(module, randn(2, 4, 8), "fuse", lambda m: m.mask[0].fill_(-torch.inf))
    assert "'mask'" in refusal(fused, *SET)


def test_a_pass_that_only_looked_leaves_no_note():
    module = net(lambda m, x: (x * m.t).sigmoid() * x, t=nn.Parameter(torch.tensor(0.3)))
    unchanged = retrained(module, x := randn(8), "fuse", lambda m: m.t.fill_(2))
    assert_close(run(rewrite(unchanged, *SET), x), module(x))


def test_weights_that_the_calibration_has_not_seen():
    def scaled(factor):
        module = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 16))
        change = lambda m: [weight.mul_(factor) for weight in m.parameters()]  # noqa: E731
        return retrained(module, randn(2, 16), "mixed-precision", change)

    rewrite(scaled(2), *SET)
    assert "float16" in refusal(scaled(1000), *SET)


def test_a_view_of_a_weight_that_no_checkpoint_has():
    module = net(lambda m, x: m.encoder(x) @ m.decoder, encoder=nn.Linear(8, 4))
    module.register_buffer("decoder", module.encoder.weight.detach(), persistent=False)
    copy = retrained(module, randn(2, 8), "none", lambda m: m.encoder.weight.normal_())
    assert "'decoder'" in refusal(copy, *SET)


def test_a_number_that_the_dtype_cannot_hold():
    ids = nn.Buffer(torch.zeros(2, dtype=torch.int16))
    torch.save({"ids": torch.tensor([1, 50_000])}, "new.pt")
    assert "int16" in refusal(export(net(lambda m, x: x + m.ids, ids=ids), randn(2)), *SET)


def test_a_cut_at_a_view_that_as_strided_sees_around():
    whole = randn(8)
    module = net(
        lambda m, x: x + m.w.as_strided((4,), (1,), 0), w=nn.Buffer(whole[4:]), all=nn.Buffer(whole)
    )
    assert "as_strided" in refusal(export(module, randn(4)), "-p", "extract:input=b_w", status=2)


@pytest.mark.parametrize("cut", ["output=0", "output=conv2d", "module=0", "input=0"])
def test_a_layer_that_has_taken_in_a_norm(cut):
    module = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.ReLU()).eval()
    module[1].running_mean.fill_(5)
    folded = rewrite(export(module, x := randn(1, 2, 3, 3)), "-p", "fast", to="mid.pt2")
    assert "merged" in refusal(folded, "-p", f"extract:{cut}", status=2)
    assert_close(run(rewrite(folded, "-p", "extract:output=1"), x), module[:2](x))


def test_a_part_reads_a_joined_size_off_its_input():
    head = net(lambda m, h: h.sum(0) / h.shape[0])
    module = net(lambda m, x, y: m.head(torch.cat([x, y])), head=head)
    source = export(module, randn(3, 4), randn(5, 4), dynamic_shapes=[{0: Dim.DYNAMIC}] * 2)
    part = rewrite(source, "-p", "extract:module=head", "--check")
    assert_close(run(part, h := randn(9, 4)), head(h))


@pytest.mark.parametrize(
    "join", [lambda h, x: h.sum(0) + x.sum(0), lambda h, x: h + x[::2]], ids="sa"
)
def test_a_part_with_a_halved_size(join):
    """Without the guards' code, PyTorch solves each size for its symbol."""
    module = net(lambda m, x: join(m.first(x), x), first=net(lambda m, x: x[::2] * 2))
    source = export(module, randn(8, 4), dynamic_shapes=({0: Dim.DYNAMIC},))
    path = rewrite(source, "-p", "extract:input=first,default", "--check")
    part, x = torch.export.load(path).module(check_guards=False), randn(11, 4)
    assert_close(part(module.first(x), x), module(x))
    with pytest.raises(RuntimeError):
        part(randn(3, 4), x)
    assert_fit_for_pytorch(path)


def two_heads():
    a, b = (nn.Sequential(nn.ReLU(), nn.Linear(8, 8)) for _ in range(2))
    return net(lambda m, x: m.a(x) + m.b(x), a=a, b=b)


def transposes_that_cancel():
    a = net(lambda m, x: m.layer(x).transpose(1, 2), layer=nn.Linear(8, 8))
    b = net(lambda m, x: m.layer(x.transpose(1, 2)), layer=nn.Linear(8, 8))
    return net(lambda m, x: m.b(m.a(x)), a=a, b=b)


@pytest.mark.parametrize("between", ["mid.pt2", "mid.json", "mid.ir"])
@pytest.mark.parametrize(
    ("make", "cut"),
    [(two_heads, "module=b")]
    + [(transposes_that_cancel, cut) for cut in ("module=b", "output=a", "input=a")],
)
def test_a_module_whose_edge_has_moved(make, cut, between):
    source = export(make(), randn(2, 8, 8))
    assert "other tensors" in refusal(source, "-p", f"default,extract:{cut}", status=2)
    refusal(rewrite(source, to=between), "-p", f"extract:{cut}", status=2)


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("passes", ["default", "fast", "quantize", "mixed-precision"])
def test_a_module_whose_edge_has_stayed(passes, core):
    def block():
        layers = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 16), nn.GELU(), nn.Dropout())
        return net(lambda m, x: x + m.layers(x), layers=layers)

    module, x = nn.Sequential(block(), block(), block()).eval(), randn(2, 3, 16)
    part = rewrite(export(module, x, core=core), "-p", f"{passes},extract:module=1")
    assert_close(run(part, x), module[1](x), atol=0.05, rtol=0)


def test_a_module_that_has_lost_only_its_first_call_still_gives_its_result():
    module, x = two_heads(), randn(2, 8)
    assert_close(run(rewrite(export(module, x), "-p", "default,extract:output=b"), x), module.b(x))
