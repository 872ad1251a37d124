"""`move-to-device`, on a machine that has only a CPU."""

import io

import pytest
import referee
import torch
import torch.nn.functional as F
from helpers import (
    FIXTURES,
    assert_fit_for_pytorch,
    assert_same,
    assert_same_bits,
    assert_types_are_true,
    entries,
    export,
    inspect,
    operators,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import buffer, net, param
from torch import nn, randn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.export.passes import move_to_device_pass


def move(source, options, *flags, to="out.pt2"):
    return rewrite(source, "-p", f"move-to-device:{options}", *flags, to=to)


def from_text(text):
    with open("in.ir", "w") as file:
        file.write(text)
    return "in.ir"


def devices_in(program):
    """For each call: the devices of its results, and those that it is given."""
    return [
        [
            str(torch.device(getattr(leaf, "device", leaf)))
            for leaf in torch.utils._pytree.tree_leaves(
                (node.meta.get("val"), node.kwargs.get("device"), node.args)
            )
            if isinstance(leaf, torch.Tensor | torch.device) or leaf == "cpu"
        ]
        for node in referee.calls(program)
    ]


def on_fake_cuda():
    def forward(m, x):
        y = F.linear(x, m.weight) + torch.arange(4, device=x.device) + m.shift
        return torch.ones(4, device="cuda:0").to("cuda:0", torch.float16) * y, y.new_zeros(2)

    with FakeTensorMode(), torch.device("cuda:0"):
        module = net(
            forward, weight=nn.Parameter(torch.empty(4, 4)), shift=nn.Buffer(torch.empty(4))
        )
        x = torch.empty(3, 4)
    with torch.no_grad():
        return torch.export.export(module, (x,))


def test_it_agrees_with_pytorch_on_a_fake_cuda_export():
    program = on_fake_cuda()
    torch.export.save(program, "cuda.pt2")
    ours = torch.export.load(move("cuda.pt2", "to=cpu"))
    assert_fit_for_pytorch("out.pt2")
    with torch.no_grad():
        theirs = move_to_device_pass(program, "cpu")
    assert devices_in(ours) == devices_in(theirs)
    assert {str(t.device) for t in (*ours.state_dict.values(), *ours.example_inputs[0])} == {"cpu"}
    pt2opt("diff", "cuda.pt2", move("out.pt2", "to=cuda", to="back.pt2"))


@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize("options", ["to=cuda", "to=cuda:index=3", "to=mps", "to=xpu"])
def test_there_and_back_is_no_change(options, core):
    def forward(m, x):
        y = torch.cond(x.sum() > 0, lambda x: x + torch.ones(4), torch.neg, (m.layer(x),))
        with torch.autocast("cpu", torch.bfloat16):
            return (y @ m.w).to("cpu") * m.scale * torch.tensor([2.0])

    module = net(forward, layer=nn.Linear(4, 4), w=param(4, 4), scale=buffer(4))
    x = randn(1, 4)
    source = export(module, x, core=core)
    check = ["--check"] * core  # Only Core ATen has no autocast left.
    there = move(source, options, *check, to="there.pt2")
    label = options[3:].replace("index=", "") + ("" if "index" in options else ":0")
    assert {tensor["device"] for tensor in inspect(there)["tensors"]} == {label}
    assert '"cpu"' not in entries(there)["models/model.json"].decode()
    locations = set()
    torch.load(
        io.BytesIO(entries(there)["data/sample_inputs/model.pt"]),
        map_location=lambda storage, location: locations.add(location) or storage,
    )
    assert locations == {label}
    pt2opt("rewrite", there, "--dry-run", "--exit-code", "-p", f"move-to-device:{options}")
    back = move(there, "to=cpu", *check)
    pt2opt("diff", source, back)
    assert_same(source, back, x)
    assert_same_bits(torch.export.load(back).example_inputs, ((x,), {}))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("versions/*.pt2")), ids=lambda p: p.stem)
def test_every_layout_moves(path):
    there = move(path, "to=cuda", "--check", to="there.pt2")
    assert {tensor["device"] for tensor in inspect(there)["tensors"]} == {"cuda:0"}
    pt2opt("diff", path, move(there, "to=cpu"))


def test_attention_and_batch_norm_get_their_general_forms():
    source = from_text(
        "parameter w: float32[2]@cuda:0 values [2, 3]\n"
        "input q: float32[1, 2, 3, 8]@cuda:0\n"
        "input bias: float32[1, 2, 3, 3]@cuda:0\n"
        "a: float32[1, 2, 3, 8]@cuda:0 strides [48, 8, 16, 1], b: float32[1, 2, 0]@cuda:0, "
        "c: int64[], d: int64[] = aten._scaled_dot_product_efficient_attention"
        "(q, q, q, bias, False, scale=0.5) unchecked\n"
        "e: float32[1, 2, 3, 8]@cuda:0, f: float32[0]@cuda:0, g: float32[0]@cuda:0, "
        "h: uint8[0]@cuda:0 = aten.cudnn_batch_norm(q, w, w, w, w, False, 0.1, 0.01) unchecked\n"
        "turned = aten.transpose.int(a, 1, 2)\n"
        "flat = aten.view(turned, [3, 16])\n"
        "return flat, e\n"
    )
    assert "cannot compare" in refusal(source, "-p", "move-to-device", "--check")
    move(source, "to=cpu")
    q, bias, w = randn(1, 2, 3, 8), randn(1, 2, 3, 3), torch.tensor([2.0, 3.0])
    attention = F.scaled_dot_product_attention(q, q, q, bias, scale=0.5)
    expected = attention.transpose(1, 2).reshape(3, 16), F.batch_norm(q, w, w, w, w, eps=0.01)
    assert_same_bits(run("out.pt2", q, bias), expected)
    assert "--skip protects it" in refusal(source, "-p", "move-to-device", "--skip", "e")


def test_the_attention_of_the_cpu_is_replaced_on_the_way_out():
    operator = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
    q = randn(1, 2, 3, 8)
    source = export(net(lambda m, q: operator(q, q, q, is_causal=True)[0]), q)
    back = move(move(source, "to=cuda", to="there.pt2"), "to=cpu")
    assert "scaled_dot_product_attention" in operators(back)
    assert_same_bits(run(back, q), run(source, q))
    both = export(net(lambda m, q: operator(q, q, q)), q)
    message = refusal(both, "-p", "move-to-device:to=cuda")
    assert "_scaled_dot_product_flash_attention_for_cpu" in message
    assert "only the first of its results" in message


def test_an_operator_without_a_general_form_is_named():
    source = from_text(
        "input x: float32[4]@cuda:0\n"
        "y: float32[4]@cuda:0, kept: uint8[4]@cuda:0 = aten._fused_dropout(x, 0.5) unchecked\n"
        "return y\n"
    )
    assert "aten._fused_dropout.default, which does not exist on cpu" in refusal(
        source, "-p", "move-to-device:to=cpu"
    )


@pytest.mark.parametrize("has_gpu_operator", [False, True])
def test_autocast_goes_on_giving_the_recorded_dtypes(has_gpu_operator):
    convolution = (
        "q: float32[1, 1, 4, 4]@cuda:0 = aten.view(x, [1, 1, 4, 4]) unchecked\n"
        "c: float32[1, 1, 1, 1]@cuda:0 = aten.cudnn_convolution(q, q, [0, 0], [1, 1], [1, 1], 1, "
        "False, False, False) unchecked\n"
    )
    source = from_text(
        "input x: float32[4, 4]@cuda:0\n"
        f"{convolution * has_gpu_operator}"
        'y: float32[4]@cuda:0 = higher_order.wrap_with_autocast("cuda", float16, True, False, '
        "@body, x) unchecked\n"
        "graph body(x: float32[4, 4]@cuda:0)\n"
        "  p: float16[4, 4]@cuda:0 = aten.matmul(x, x) unchecked\n"
        "  e: float32[4, 4]@cuda:0 = aten.exp(p) unchecked\n"
        "  s: float32[4]@cuda:0 = aten.sum.dim_IntList(e, [0]) unchecked\n"
        "  return s\n"
        "aten._assert_tensor_metadata(y, dtype=float32, device=cuda:0)\n"
        "return y\n"
    )
    x = torch.full((4, 4), 2.0)
    result = rewrite(move(source, "to=cpu", to="moved.pt2"), "--check")
    assert_same_bits(run(result, x), (x.half() @ x.half()).float().exp().sum(0))
    assert_types_are_true(result, x)


def test_autocast_for_a_device_that_was_not_in_use_stays_without_effect():
    source = from_text(
        "input x: float32[2, 2]@cuda:0\n"
        'y = higher_order.wrap_with_autocast("cpu", bfloat16, True, False, @body, x)\n'
        "graph body(x)\n"
        "  p: float32[2, 2]@cuda:0 = aten.matmul(x, x) unchecked\n"
        "  return p\n"
        "return y\n"
    )
    x = randn(2, 2)
    assert_same_bits(run(move(source, "to=cpu"), x), x @ x)


@pytest.mark.parametrize(
    "transfer",
    ["to.dtype_layout(x, dtype=float32, layout=strided, device=cpu)", "type_as(x, on_cpu)"],
)
def test_a_transfer_that_is_written_stays_a_copy(transfer):
    source = from_text(
        "input x: float32[2]@cuda:0\n"
        "on_cpu = aten.ones([1], device=cpu)\n"
        f"y = aten.{transfer}\n"
        "z = aten.add_.Tensor(y, 1)\n"
        "return z\n"
    )
    x = torch.zeros(2)
    assert run(move(source, "to=cpu", "--check"), x).tolist() == [1, 1]
    assert x.tolist() == [0, 0]


def test_wrong_targets_are_refused():
    with torch.device("meta"):
        source = export(nn.Linear(2, 2), randn(2))
    assert "run set-weights first" in refusal(source, "-p", "move-to-device:to=cpu")
    for options in ("to=gpu", "to=cpu:index=1", "to=cuda:index=-1"):
        refusal(source, "-p", f"move-to-device:{options}", status=2)
