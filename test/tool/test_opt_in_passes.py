import pytest
import referee
import torch
from helpers import assert_same, entries, export, inspect, operators, rewrite, run
from modules import net, param
from torch import nn, randn

LAYERS = {
    "conv1d": (lambda: nn.Conv1d(4, 6, 2, padding="same"), (2, 4, 5)),
    "grouped": (lambda: nn.Conv2d(4, 6, 2, groups=2, bias=False), (2, 4, 5, 5)),
    "channels_last": (
        lambda: nn.Conv2d(4, 6, 2).to(memory_format=torch.channels_last),
        (2, 4, 5, 5),
    ),
    "conv3d": (lambda: nn.Conv3d(4, 6, 2), (1, 4, 3, 3, 3)),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 2, stride=2, groups=2), (2, 4, 3, 3)),
    "linear": (lambda: nn.Linear(4, 6), (3, 4)),
    "linear_without_bias": (lambda: nn.Linear(4, 6, bias=False), (3, 4)),
}


@pytest.mark.parametrize("core", [False, True])
def test_batch_norm_folds_into_every_kind_of_layer(core):
    def with_norm(build, shape):
        norm = {2: nn.BatchNorm1d, 3: nn.BatchNorm1d, 4: nn.BatchNorm2d, 5: nn.BatchNorm3d}[
            len(shape)
        ](6, affine=len(shape) != 5)
        for tensor in (*norm.parameters(), norm.running_mean, norm.running_var):
            tensor.data.uniform_(0.5, 1.5)
        return nn.Sequential(build(), norm, *([nn.BatchNorm1d(6)] if len(shape) == 3 else []))

    def forward(m, *inputs):
        # The first weight has another user, which must not see the fold.
        return *(layer(x) for layer, x in zip(m.layers, inputs, strict=True)), m.layers[0][0](
            -inputs[0]
        )

    module = net(
        forward, layers=nn.ModuleList(with_norm(*entry) for entry in LAYERS.values())
    ).eval()
    inputs = [randn(shape) for _, shape in LAYERS.values()]
    source = export(module, *inputs, core=core)
    for passes in ("fold-batch-norm", "default,fold-batch-norm"):
        result = rewrite(source, "-p", passes)
        assert not any("batch_norm" in name for name in operators(result))
        torch.testing.assert_close(run(result, *inputs), run(source, *inputs), check_stride=True)


def test_batch_norm_in_training_stays():
    source = export(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)), randn(3, 4))
    assert "batch_norm" in operators(rewrite(source, "-p", "fold-batch-norm"))


def test_batch_norm_folds_inside_cond():
    def forward(m, x):
        return torch.cond(x.sum() > 0, m.normed, m.plain, (x,))

    normed = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    normed[1].running_mean.normal_()
    x = randn(3, 4).abs()
    source = export(net(forward, normed=normed, plain=nn.Linear(4, 4)).eval(), x)
    result = rewrite(source, "-p", "fold-batch-norm")
    assert "batch_norm" not in operators(result)
    for sign in (1, -1):
        torch.testing.assert_close(run(result, sign * x), run(source, sign * x))


def test_strip_leaves_no_path_and_unflatten_works():
    def forward(m, x):
        with torch.no_grad():
            return m.layer(x)

    x = randn(2, 4)
    source = export(
        net(
            lambda m, x: m.inner(forward(m, x)),
            layer=nn.Linear(4, 4),
            inner=nn.Sequential(nn.Linear(4, 2)),
        ),
        x,
    )
    result = rewrite(source, "-p", "strip")
    assert any(b".py" in content for content in entries(source).values())
    assert not any(b".py" in content for content in entries(result).values())
    assert torch.equal(torch.export.unflatten(torch.export.load(result))(x), run(source, x))


def test_copies_have_storages_of_their_own_outside_the_budget():
    source = export(net(lambda m, x: (x * m.w + m.w) / m.w, w=param(4)), randn(4))
    result = rewrite(source, "-p", "duplicate", "--max-growth", "0")
    state = torch.export.load(result).state_dict
    assert list(state) == ["w", "p_w_copy_0", "p_w_copy_1"]
    assert len({tensor.data_ptr() for tensor in state.values()}) == 3
    assert_same(source, result, randn(4))


def test_the_largest_results_yield_first_and_casts_pay_for_themselves():
    def forward(m, x):
        return x * m.big.half(), x * m.w.repeat(64, 1), x * m.w.repeat(8, 1)

    result = rewrite(
        export(net(forward, big=param(64, 4), w=param(4)), randn(4)), "--max-growth", "0"
    )
    assert {tuple(t["shape"]) for t in inspect(result)["tensors"]} == {(4,), (8, 4), (64, 4)}
    assert operators(result) == {"mul", "repeat"}
    assert inspect(result)["bytes_by_dtype"]["float16"] == 512


def test_one_call_on_tied_tensors_is_stored_once():
    def forward(m, x):
        return x * m.a.exp(), x + m.b.exp(), x - m.turned.exp()

    table = randn(4, 4)
    views = {"a": table, "b": table[:], "turned": table.T}
    module = net(forward, **{name: nn.Buffer(view) for name, view in views.items()})
    result = rewrite(export(module, randn(4)), "-p", "fuse-const-args")
    assert operators(result) == {"mul", "add", "sub"}
    assert inspect(result)["stored_bytes"] == 2 * table.nbytes
    assert_same("in.pt2", result, randn(4))


def test_a_storage_is_trimmed_to_what_is_read():
    source = export(net(lambda m, x: x * m.table[32:34], table=param(64, 16)), randn(16))
    assert inspect(rewrite(source))["stored_bytes"] == 2 * 16 * 4
    assert_same(source, "out.pt2", randn(16))


def test_strip_keeps_the_check_that_a_preserved_signature_depends_on():
    def forward(m, x):
        torch.ops.aten._assert_tensor_metadata(m.inner(x), dtype=torch.float32)
        return x * 2

    module = net(forward, inner=net(lambda m, x: x.cos()))
    source = export(module, randn(2), preserve_module_call_signature=("inner",))
    assert referee.check_consumers(source, rewrite(source, "-p", "strip:asserts=true")) == []
