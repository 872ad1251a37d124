"""Weights that are tensor subclasses. TwoTensor is PyTorch's own, with two tensors `a` and `b`."""

import io
import json
import zipfile

import pytest
import referee
import torch
from helpers import (
    WEIGHTS_CONFIG,
    assert_runs_as_in_pytorch,
    assert_same,
    entries,
    export,
    faults,
    inspect,
    operators,
    pack,
    pt2opt,
    refusal,
    rewrite,
)
from modules import buffer, net
from torch import nn, randn
from torch.testing._internal.two_tensor import TwoTensor

X = randn(1, 64)


def quantized():
    def forward(m, x):
        with torch.no_grad():
            y = x @ m.weight.a.t().float()
        return (y * m.weight.b[0] + m.bias.exp()).clone().sin()

    integers = torch.randint(-9, 9, (2, 64, 64), dtype=torch.int8)
    weight = nn.Parameter(TwoTensor(integers[0].clone(), integers[1].clone()), requires_grad=False)
    return export(nn.Sequential(net(forward, weight=weight, bias=buffer(64))), X)


def test_inspect_shows_the_tensors_inside():
    summary = inspect(quantized())
    weight = summary["tensors"][0]
    assert weight["class"].endswith(".TwoTensor")
    assert weight["inner_tensors"] == [
        {"name": name, "dtype": "int8", "shape": [64, 64], "bytes": 4096} for name in "ab"
    ]
    assert summary["bytes_by_dtype"]["int8"] == 8192
    assert sum(summary["bytes_by_dtype"].values()) == summary["stored_bytes"]
    assert "TwoTensor(a int8[64, 64], b int8[64, 64])" in pt2opt("inspect", "in.pt2").stdout


@pytest.mark.parametrize("form", ["pt2", "json"])
def test_the_program_runs_and_the_rest_of_it_is_rewritten(form):
    source = quantized()
    assert_runs_as_in_pytorch(source, X)
    result = rewrite(rewrite(source, "-p", "none", to=f"copy.{form}"), "--check")
    assert not {"exp", "clone"} & operators(result)
    assert_same(source, result, X)


def test_unwrapped_weights_are_plain_and_fold():
    source = quantized()
    plain = rewrite(source, "-p", "unwrap-subclasses", "--check", to="plain.pt2")
    assert list(torch.export.load(plain).state_dict) == ["0.weight_a", "0.weight_b", "0.bias"]
    assert not any(b"TwoTensor" in content for content in entries(plain).values())
    assert referee.check_consumers(source, plain) == []
    result = rewrite(source, "-p", "unwrap-subclasses,default", "--check")
    assert not {"t", "select"} & operators(result)
    assert inspect(result)["bytes_by_dtype"]["float32"] == 64 * 4, "the weight has to stay int8"
    assert_same(source, result, X)


def test_a_taken_name_gets_a_number():
    two = nn.Buffer(TwoTensor(randn(64), randn(64)))
    source = export(net(lambda m, x: x * m.w.a.add_(1) + m.w_a, w=two, w_a=buffer(64)), X)
    result = rewrite(source, "-p", "unwrap-subclasses", "--check")
    assert set(torch.export.load(result).state_dict) == {"w_a", "w_a_1"}
    assert_same(source, result, X, keeps_names=False)


def test_a_write_to_an_inner_tensor_is_state():
    def counter(step, to):
        two = nn.Buffer(TwoTensor(torch.zeros(64), torch.zeros(64)))
        forward = lambda m, x: (m.two.a.add_(step), x + m.two.b)[1]  # noqa: E731
        return export(net(forward, two=two), X, to=to)

    assert faults(counter(1, "a.pt2"), counter(2, "b.pt2")) == ["buffer two_a"]
    assert "add_" in operators(rewrite("a.pt2", "-p", "unwrap-subclasses,default", "--check"))


def test_an_operator_on_the_subclass_itself_cannot_be_run():
    source = export(net(lambda m, x: x * m.two, two=nn.Buffer(TwoTensor(X, X + 1))), X)
    assert "'b_two' is a tensor subclass" in refusal(source, "--check")


@pytest.mark.parametrize(
    "damage",
    [
        lambda pickle: pickle[:40],
        lambda pickle: pickle.replace(b"CharStorage", b"ByteStorage"),
        lambda pickle: pickle.replace(b"\x01\x00\x00\x00a", b"\x01\x00\x00\x00z"),
    ],
    ids=["cut short", "another dtype", "another name"],
)
def test_a_pickle_that_does_not_fit_passes_through_and_is_not_run(damage):
    files = entries(quantized())
    path = "data/weights/" + json.loads(files[WEIGHTS_CONFIG])["config"]["0.weight"]["path_name"]
    inner = entries(io.BytesIO(files[path]))
    files[path] = pack({**inner, "data.pkl": damage(inner["data.pkl"])}, "w.pt").read_bytes()
    source = pack(files, compression=zipfile.ZIP_DEFLATED)
    assert files[path] in entries(rewrite(source, "-p", "unwrap-subclasses,default")).values()
    assert "holds no such tensor" in refusal(source, "--check")
