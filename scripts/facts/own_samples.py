"""What models do and OpInfo has no sample of: layers in their usual forms, mixed dtypes, sizes."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from sample import Sample, name_of
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop

aten = torch.ops.aten
Function = Callable[..., Any]


def data(*sizes: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Positive, so that it suits most operators in any dtype."""
    values = torch.rand(sizes) * 4 + 1
    return values > 3 if dtype == torch.bool else values.to(dtype)


def like(x: torch.Tensor, *sizes: int) -> torch.Tensor:
    with torch._C._DisableTorchDispatch():
        return (torch.randn(sizes) / 2).to(x.dtype)


def indices(*sizes: int, dtype: torch.dtype = torch.int64) -> torch.Tensor:
    with torch._C._DisableTorchDispatch():
        return (torch.arange(math.prod(sizes)) % 3).view(sizes).to(dtype)


def written(index: Any, value: Any) -> Function:
    return lambda x: operator.setitem(x.clone(), index(x), value(x))


def attention(x: torch.Tensor, **options: Any) -> torch.Tensor:
    return F.scaled_dot_product_attention(x, like(x, *x.shape), like(x, *x.shape), **options)


MIXED_DTYPES = (torch.float32, torch.float16, torch.float64, torch.int64, torch.int32, torch.bool)

# Each gets tensors of every dtype, with ranks from 1 to 5.
ON_ANY_TENSOR: list[Function] = [
    lambda x: [aten.alias(x), x.detach(), aten.lift_fresh_copy(x), aten._unsafe_view(x, [-1])],
    lambda x: [x.view(-1), x.reshape(3, -1), x.flatten(), x.view(x.shape), x.view_as(x)],
    lambda x: [x.reshape(x.shape), x.unflatten(0, (1, -1)), x.reshape_as(x), x.flatten(1)],
    lambda x: [x[None], x[..., None], x[0], x[1:], x[..., :2], x[..., ::2], x[-2:], x[..., -1]],
    lambda x: [x[None].squeeze(0), x[None].squeeze(), x[None].squeeze((0,)), x.squeeze(-1)],
    lambda x: [x[None].expand(2, *x.shape), x.expand(x.shape), x[:1].expand_as(x)],
    lambda x: [x.transpose(0, -1), x.permute(*reversed(range(x.dim()))), x.mT, x.T, x.t()],
    lambda x: [x.clone(), aten.contiguous(x), x.clone(memory_format=torch.contiguous_format)],
    lambda x: x.clone(memory_format=torch.channels_last),
    lambda x: aten.contiguous(x, memory_format=torch.channels_last),
    lambda x: x.to(memory_format=torch.channels_last),
    lambda x: [x.split(2), x.split([1, 2]), x.chunk(2, -1), x.unbind(), x.narrow(0, 1, 2)],
    lambda x: [torch.cat([x]), torch.cat([x, x], -1), torch.cat([x, x, x]), torch.stack([x, x])],
    lambda x: [x.repeat(*[2] * x.dim()), x.flip(0), x.roll(1, 0), x.repeat_interleave(2, 0)],
    lambda x: [x.new_ones(3), x.new_zeros(3), x.new_full((3,), 1), x.new_empty(3), x.new_ones(())],
    lambda x: [torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, 1), x.clone().zero_()],
    lambda x: [torch.zeros(3, 4, dtype=x.dtype), torch.full((3,), 1, dtype=x.dtype)],
    lambda x: [torch.ones(3, dtype=x.dtype), torch.scalar_tensor(1, dtype=x.dtype)],
    lambda x: [x.new_ones((), dtype=dtype) for dtype in MIXED_DTYPES],
    lambda x: [
        make(3, dtype=dtype) for make in (x.new_ones, x.new_zeros) for dtype in MIXED_DTYPES
    ],
    lambda x: [
        make(x, dtype=dtype)
        for make in (torch.ones_like, torch.zeros_like)
        for dtype in MIXED_DTYPES
    ],
    lambda x: [x.new_full((3,), 1, dtype=dtype) for dtype in MIXED_DTYPES],
    lambda x: [torch.full_like(x, 1, dtype=dtype) for dtype in MIXED_DTYPES],
    lambda x: [torch.zeros(0), torch.ones(0), torch.zeros(()), torch.ones(())],
    lambda x: [torch.zeros(3), torch.ones(3, 4), torch.full((3,), 0.5), torch.full((), 1)],
    lambda x: [torch.arange(*span, dtype=x.dtype) for span in ([4], [1, 4], [0, 8, 2])],
    lambda x: [torch.arange(*span) for span in ([4], [4.0], [1, 4], [1.0, 4], [0, 8, 2])],
    lambda x: [x[indices(3)], x[indices(3, 4)], x[..., indices(3)], x[indices(3), indices(3)]],
    lambda x: [x[indices(3, dtype=torch.int32)], x[x != 0], x.index_select(0, indices(3))],
    lambda x: [x.index_select(-1, indices(2)), x.split(2, -1), x.unbind(-1), x.isnan()],
    lambda x: [
        x.scatter(-1, torch.zeros_like(x, dtype=torch.int64)[..., :1], each) for each in (x, 1)
    ],
    lambda x: x.index_copy(0, indices(3), x),
    written(lambda x: indices(3), lambda x: x),
    written(lambda x: (slice(None), indices(3)), lambda x: x[:, :3]),
    written(lambda x: x != 0, lambda x: 1),
    written(lambda x: 0, lambda x: 1),
    written(lambda x: slice(1, 3), lambda x: x[:2]),
    lambda x: [x.masked_fill(x != 0, 0), x.masked_fill(x != 0, -math.inf)],
    lambda x: [torch.where(x != 0, *pair) for pair in ((x, x), (x, 0), (1, x), (1.0, 0.0))],
    lambda x: [x.sum(), x.sum(0), x.sum(-1, True), x.amax(-1), x.cumsum(-1), x.max(), x.max(-1)],
    lambda x: [x.max(1, True), x.min(-1), x.min(1, True), x.amax(1, True), x.sum(1)],
    lambda x: [aten.uniform(x), aten.normal_functional(x), torch.rand_like(x), torch.randn_like(x)],
    lambda x: [x.any(), x.any(-1, True), x.all(), x.all(-1), x.argmax(-1), x.topk(2)],
    lambda x: [x.mean(), x.mean(0), x.mean(-1), x.mean(-1, True), x.var(-1), x.std(-1)],
    lambda x: [x.mean(dims, keep) for dims in ((-1, -2), (0, 1)) for keep in (True, False)],
    lambda x: [x.softmax(-1), x.softmax(0), x.log_softmax(-1), x.softmax(-1, torch.float32)],
    lambda x: [x**2, x**3, x**2.0, x**0.5, 2**x, x.clamp(0, 2), x.clamp(min=0), x.clamp(max=2.5)],
    lambda x: [F.gelu(x), F.gelu(x, approximate="tanh"), F.silu(x), F.hardswish(x), F.relu6(x)],
    lambda x: [F.dropout(x, p, train) for p in (0.0, 0.1) for train in (False, True)],
    lambda x: [F.linear(x, like(x, 5, x.size(-1)), bias) for bias in (like(x, 5), None)],
    lambda x: [x @ like(x, x.size(-1), 5), x @ like(x, *x.shape[:-2], x.size(-1), 5)],
    lambda x: x @ like(x, x.size(-1)),
    lambda x: aten.upsample_bilinear2d(x, [7, 9], False, 1.5, 1.5),
    lambda x: torch.addmm(like(x, 5), x, like(x, 4, 5)),
    lambda x: [F.layer_norm(x, [x.size(-1)], *[like(x, x.size(-1))] * n) for n in range(3)],
    lambda x: [F.rms_norm(x, [x.size(-1)], w, 1e-5) for w in (None, like(x, x.size(-1)))],
    lambda x: F.group_norm(x, 2, like(x, 4), like(x, 4)),
    lambda x: F.prelu(x, like(x, 4)),
    lambda x: [F.batch_norm(x, like(x, 4), like(x, 4).abs(), *[like(x, 4)] * n) for n in (2, 0)],
    lambda x: aten._native_batch_norm_legit_no_training(x, *[like(x, 4).abs()] * 4, 0.1, 1e-5),
    lambda x: [aten.native_dropout(x, 0.1, train) for train in (False, True)],
    lambda x: [x.clone().fill_(like(x)), x ^ x, x << 1, x >> 1, aten.__xor__(x, x)],
    lambda x: F.embedding(indices(*x.shape), like(x, 5, 4)),
    lambda x: F.embedding(indices(*x.shape, dtype=torch.int32), like(x, 5, 4), 0),
    lambda x: [attention(x), attention(x, is_causal=True), attention(x, scale=0.3)],
    lambda x: attention(x, attn_mask=like(x, *x.shape[:-1], x.size(-2))),
    lambda x: attention(x, attn_mask=indices(*x.shape[:-1], x.size(-2), dtype=torch.bool)),
    lambda x: F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], enable_gqa=True),
    lambda x: [F.pad(x, (1, 2)), F.pad(x, (-1, 1)), F.pad(x, (1, 1, 0, 1), value=1)],
    *(
        partial(F.pad, pad=(1, 1) * count, mode=mode)
        for mode in ("reflect", "replicate", "circular")
        for count in (1, 2, 3)
    ),
    *(
        partial(F.interpolate, size=size, scale_factor=factor, mode=mode)
        for mode in ("nearest", "linear", "bilinear", "bicubic", "trilinear")
        for size, factor in ((None, 2), (7, None))
    ),
]

# Each gets a tensor of every dtype with each of these numbers, and with one of every dtype.
NUMBERS = (2, 0.5)
ON_PAIRS: list[Function] = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
    *(operator.and_, operator.or_, torch.rsub),
]
ON_PAIRS_OF_TENSORS: list[Function] = [
    *(torch.maximum, torch.minimum, torch.pow, torch.logical_and, torch.logical_or),
    lambda x, y: torch.cat([x, y]),
    lambda x, y: torch.where(indices(3, 4, dtype=torch.bool), x, y),
]
CASTS: list[Function] = [
    lambda x, y: aten.to.dtype(x, y.dtype),
    lambda x, y: aten.to.dtype_layout(x, dtype=y.dtype, layout=torch.strided, device=y.device),
    lambda x, y: aten.to.device(x, y.device, y.dtype),
    lambda x, y: x.type_as(y),
    lambda x, y: y.clone().copy_(x),
]


def layers() -> Iterator[tuple[nn.Module, torch.Tensor]]:
    for dims in (1, 2, 3):
        x = data(3, 4, *[6] * dims)
        make = {name: getattr(nn, f"{name}{dims}d") for name in ("Conv", "ConvTranspose")}
        for kind, bias in itertools.product(make.values(), (True, False)):
            for options in ({}, {"padding": 1, "stride": 2}, {"groups": 4}, {"groups": 2}):
                yield kind(4, 4, 3, bias=bias, **options), x
            yield kind(4, 6, 2, dilation=2, bias=bias), x
            yield kind(4, 6, 1, bias=bias), x[0]
        yield make["Conv"](4, 4, 3, padding="same"), x
        yield make["Conv"](4, 4, 3, padding="valid"), x
        yield make["ConvTranspose"](4, 4, 3, 2, 1, output_padding=1), x
        for kind in (getattr(nn, f"{name}Pool{dims}d") for name in ("Max", "Avg")):
            for pool in (kind(2), kind(3, 2, 1), kind(3, 1, 1), kind(3, 2, ceil_mode=True)):
                yield from ((pool, x), (pool, x[0]))
        yield getattr(nn, f"AvgPool{dims}d")(3, 1, 1, count_include_pad=False), x
        for name, size in itertools.product(("Avg", "Max"), (1, 2, 3, 4)):
            yield getattr(nn, f"Adaptive{name}Pool{dims}d")(size), x
        yield getattr(nn, f"InstanceNorm{dims}d")(4, affine=True), x
        yield getattr(nn, f"Dropout{dims}d")(), x
    for kind in (nn.LSTM, nn.GRU, nn.RNN):
        yield kind(4, 5, batch_first=True), data(3, 3, 4)
        yield kind(4, 5, 2, bidirectional=True), data(3, 3, 4)
    for kind in (nn.LSTMCell, nn.GRUCell, nn.RNNCell):
        yield kind(4, 5), data(3, 4)


def functions_to_record(dtypes: list[torch.dtype]) -> Iterator[Callable[[], Any]]:
    for dtype in dtypes:
        if dtype.is_floating_point:
            for layer, x in layers():
                yield partial(layer.eval().to(dtype).requires_grad_(False), x.to(dtype))
        for rank, function in itertools.product((4, 3, 2, 1, 5), ON_ANY_TENSOR):
            yield partial(function, data(*(3, 4, 5, 6, 3)[:rank], dtype=dtype))
        x = data(3, 4, dtype=dtype)
        for function, other in itertools.product(ON_PAIRS, (*NUMBERS, x)):
            yield partial(function, x, other)
        for function, other_dtype in itertools.product(CASTS, dtypes):
            yield partial(function, x, data(3, 4, dtype=other_dtype))
            yield partial(function, data(dtype=dtype), data(dtype=other_dtype))
    for first, second in itertools.combinations(MIXED_DTYPES, 2):
        for function in ON_PAIRS + ON_PAIRS_OF_TENSORS:
            yield partial(function, data(3, 4, dtype=first), data(3, 4, dtype=second))
    for dtype, function in itertools.product((torch.float16, torch.float32), ON_PAIRS[:4]):
        yield partial(function, data(3, 4, dtype=dtype), data(dtype=torch.float64))
        yield partial(function, data(3, 4, dtype=dtype), data(3, 4, dtype=torch.int8))
        yield partial(function, data(3, 4, dtype=dtype), data(3, 4, dtype=torch.uint8))
    integers = data(32, 32, dtype=torch.int8)
    yield partial(aten._weight_int8pack_mm, data(3, 32), integers, data(32))
    yield partial(aten._int_mm, integers, integers)
    yield partial(aten._weight_norm, data(3, 4), data(3, 1), 0)


def loop(x: torch.Tensor) -> Any:
    start = (torch.zeros((), dtype=torch.int64), x)
    return while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y.cos()), start)[1]


def recurrent(kind: type[nn.RNNBase]) -> Function:
    layer = kind(6, 3, batch_first=True).eval().requires_grad_(False)
    return lambda x: layer(x)[0]


# These get a tensor with one dynamic size, and then one with two. The key is the subject.
ON_SIZES: dict[str, Function] = {
    "aten.view.default": lambda x: x.view(x.size(0), x.size(1), 2, 3),
    "aten.reshape.default": lambda x: x.reshape(x.size(0), x.size(1), -1, 3),
    "aten._unsafe_view.default": lambda x: aten._unsafe_view(x, [x.size(0) * x.size(1), 6]),
    "aten.expand.default": lambda x: x[:1].expand(x.size(0), x.size(1), 6),
    "aten.repeat.default": lambda x: x[:1].repeat(x.size(0), 1, 1),
    "aten.slice.Tensor": lambda x: x.new_ones(9, 2)[: x.size(0)],
    "aten.narrow.default": lambda x: x.new_ones(9, 2).narrow(0, 0, x.size(0)),
    "aten.select.int": lambda x: x[x.size(0) - 1],
    "aten.arange.default": lambda x: torch.arange(x.size(0)),
    "aten.arange.start": lambda x: torch.arange(1, x.size(0)),
    "aten.arange.start_step": lambda x: torch.arange(0, x.size(0), 2),
    "aten.zeros.default": lambda x: torch.zeros(x.shape),
    "aten.ones.default": lambda x: torch.ones(x.shape),
    "aten.empty.memory_format": lambda x: torch.empty(x.shape),
    "aten.full.default": lambda x: torch.full(x.shape, 0.5),
    "aten.new_zeros.default": lambda x: x.new_zeros(x.shape),
    "aten.new_ones.default": lambda x: x.new_ones(x.shape),
    "aten.new_full.default": lambda x: x.new_full(x.shape, 0.5),
    "aten.add.Tensor": lambda x: x + x.size(0),
    "aten.sub.Tensor": lambda x: x - x.size(0),
    "aten.mul.Tensor": lambda x: x * x.size(0),
    "aten.div.Tensor": lambda x: x / x.size(0),
    "aten.lt.Scalar": lambda x: x < x.size(0),
    "aten.scalar_tensor.default": lambda x: torch.scalar_tensor(x.size(0)),
    "aten.pad.default": lambda x: F.pad(x, (0, x.size(0))),
    "aten.upsample_nearest2d.vec": lambda x: F.interpolate(x[None], size=(x.size(1) * 2, 4)),
    "aten.upsample_bilinear2d.vec": lambda x: F.interpolate(
        x[None], size=(x.size(1) * 2, 4), mode="bilinear"
    ),
    "aten.lstm.input": recurrent(nn.LSTM),
    "aten.gru.input": recurrent(nn.GRU),
    "aten.rnn_tanh.input": recurrent(nn.RNN),
    "higher_order.cond": lambda x: torch.cond(x.sum() > 0, torch.cos, torch.sin, (x,)),
    "higher_order.map_impl": lambda x: map_rows(lambda row: row.cos(), x),
    "higher_order.scan": lambda x: scan(lambda a, b: (a + b, a * b), x[0], x),
    "higher_order.while_loop": loop,
}
# These get a dynamic size.
ARITHMETIC: dict[Function, Function] = {
    **{
        function: lambda n, function=function: function(n, 2)
        for function in (
            *(operator.add, operator.sub, operator.mul, operator.truediv, operator.pow),
            *(operator.floordiv, operator.mod, operator.lshift, operator.rshift),
        )
    },
    **{
        function: lambda n, function=function: function(n % 5, 3)
        for function in (
            *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
            *(torch.sym_max, torch.sym_min),
        )
    },
    operator.neg: operator.neg,
    operator.and_: lambda n: (n % 5 > 2) & (n % 3 > 0),
    operator.or_: lambda n: (n % 5 > 2) | (n % 3 > 0),
    torch.sym_not: lambda n: torch.sym_not(n % 5 > 2),
    torch.sym_float: torch.sym_float,
    math.trunc: lambda n: math.trunc(n / 3),
    math.floor: lambda n: math.floor(n / 3),
    math.ceil: lambda n: math.ceil(n / 3),
}


def quantized_samples() -> Iterator[Sample]:
    ops = torch.ops.quantized_decomposed
    scales, zeros = data(3) / 16, torch.zeros(3, dtype=torch.int64)
    for dtype in (torch.int8, torch.uint8, torch.int16):
        ends = {"quant_min": torch.iinfo(dtype).min, "quant_max": torch.iinfo(dtype).max}
        per_tensor = {"scale": 0.1, "zero_point": 0, **ends, "dtype": dtype}
        per_channel = {"scales": scales, "zero_points": zeros, "axis": 0, **ends, "dtype": dtype}
        for op, x, rest in (
            (ops.quantize_per_tensor.default, data(3, 4), per_tensor),
            (ops.dequantize_per_tensor.default, data(3, 4, dtype=dtype), per_tensor),
            (ops.quantize_per_channel.default, data(3, 4), per_channel),
            (
                ops.quantize_per_channel.default,
                data(3, 4),
                per_channel | {"scales": scales.double()},
            ),
            (ops.dequantize_per_channel.default, data(3, 4, dtype=dtype), per_channel),
        ):
            stored = tuple(name for name in ("scales", "zero_points") if name in rest)
            sample = Sample(str(op), op, {"input": x, **rest}, stored=stored)
            scalar = sample.with_arguments("scalar", {"input": x[0, 0]})
            yield from [sample] if stored else [sample, sample.varied(dynamic=1), scalar]


def per_token_samples() -> Iterator[Sample]:
    """Outside a linear layer, where no delegate takes them."""

    def round_trip(x: torch.Tensor) -> torch.Tensor:
        ops, token = torch.ops.torchao, [1, x.size(1)]
        scales = ops.choose_qparams_affine(
            x, "ASYMMETRIC", token, torch.int8, -128, 127, None, None, torch.int8
        )
        integers = ops.quantize_affine(x, token, *scales, torch.int8, -128, 127)
        return ops.dequantize_affine(integers, token, *scales, torch.int8, -128, 127)

    for name in ("choose_qparams", "quantize", "dequantize"):
        yield Sample(f"torchao.{name}_affine.default", round_trip, {"x": data(3, 4)})


def telling_samples() -> Iterator[Sample]:
    """Pairs that differ in one thing, where the other samples leave a wrong explanation open."""

    def call(op: Any, stored: str, *args: Any, **kwargs: Any) -> Sample:
        names = (parameter.name for parameter in op._schema.arguments)
        arguments = dict(zip(names, args, strict=False)) | kwargs
        return Sample(str(op), op, arguments, {"variant": stored}, tuple(stored.split()))

    x, row, matrix = data(3, 4), data(4).abs(), data(4, 4)
    for factors in ({"alpha": 0.5}, {"beta": 0.5}, {"alpha": 2}, {"beta": 2}, {"beta": 0}):
        yield call(aten.addmm.default, "self mat2", row, x, matrix, **factors)
    cpu = torch.device("cpu")
    for dtype, flag in itertools.product((torch.float64, torch.int64), ("non_blocking", "copy")):
        flags = {"non_blocking": False, "copy": False} | {flag: True}
        yield call(aten.to.dtype, "", x, dtype, **flags, memory_format=None)
        yield call(aten.to.device, "", x, cpu, dtype, **flags, memory_format=None)
        yield call(aten.to.dtype_layout, "", x, dtype=dtype, layout=x.layout, device=cpu, **flags)
    sizes = {"self": data(3, 4, 6), "split_sizes": [2, 4], "dim": -1}
    split = Sample("aten.split_with_sizes.default", aten.split_with_sizes.default, sizes)
    yield split.varied(dynamic=2, is_inner=True)
    yield split.varied(dynamic=2)
    for op, dim, keepdim in itertools.product((aten.max.dim, aten.min.dim), (1, -1), (False, True)):
        yield call(op, "", data(3, 4, 5, 6), dim, keepdim).varied(drops_rest=True)
    for rank, stored in itertools.product((2, 3, 4), ("other", "")):
        yield call(aten.matmul.default, stored, data(*[4] * rank), matrix)
    for op, rest in ((aten.batch_norm.default, [False]), (aten.native_batch_norm.default, [])):
        stored = "weight bias running_mean running_var"
        yield call(op, stored, x, row, row, row, row, False, 0.0, 1e-5, *rest)
        yield call(op, "weight bias", x, row, row, None, None, True, 0.1, 1e-5, *rest)
        yield call(op, "running_mean running_var", x, None, None, row, row, True, 0.1, 1e-5, *rest)


def on_a_size(function: Function, x: torch.Tensor) -> torch.Tensor:
    number = function(x.size(0))
    if isinstance(number, (bool, torch.SymBool)):
        return torch.cond(number, torch.cos, torch.sin, (x,))
    return x.new_full((1,), number)


def whole_samples() -> Iterator[Sample]:
    """Those whose subject needs other calls around it, or is not in ATen."""
    for (op, function), count in itertools.product(ON_SIZES.items(), (1, 2)):
        yield Sample(op, function, {"x": data(4, 5, 6)}, {"variant": str(count)}, dynamic=count)
    for subject, function in ARITHMETIC.items():
        yield Sample(name_of(subject), partial(on_a_size, function), {"x": data(8)}, dynamic=1)
    yield from telling_samples()
    yield from quantized_samples()
    yield from per_token_samples()
