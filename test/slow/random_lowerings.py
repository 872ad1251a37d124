"""Random networks, lowered to XNNPACK and run by ExecuTorch before and after pt2opt.

What lowered before a pipeline has to lower after it, and give the same numbers. The networks are
full of what tempts a pass: equal tensors, views of weights, and constants with several readers.

Usage: random_lowerings.py FIRST LAST.
"""

import functools
import multiprocessing
import os
import random
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch.nn.functional as F
from helpers import entries, rewrite
from lowering import for_xnnpack, quantized, run_pte
from modules import net
from random_programs import run_seeds
from static_networks import STATIC, save_batches
from torch import nn, randn

# Every step keeps this many channels or features, so that any can follow any other.
C = 8
FORK = multiprocessing.get_context("fork")
EXACT = ("default", "xnnpack")
LOSSY = ("quantize:for=xnnpack", "fast,quantize:for=xnnpack")


def weight(*sizes):
    """ExecuTorch copies a parameter on the way, which hides faults that a buffer shows."""
    kind = nn.Parameter if randn(()) > 0 else nn.Buffer
    return kind(randn(sizes) / (torch.Size(sizes).numel() / C) ** 0.5)


def without_bias(layer):
    """As many layers are initialized, which makes all their biases equal."""
    nn.init.zeros_(layer.bias)
    return layer


def with_a_constant(forward, tensor):
    return net(forward, c=nn.Buffer(tensor))


def twice(layer):
    return nn.Sequential(layer, nn.Tanh(), layer)


def two_kernels_alike():
    first, second = nn.Conv2d(C, C, 1), nn.Conv2d(C, C, 1)
    second.load_state_dict(first.state_dict())
    return net(lambda m, x: m.first(x) + m.second(x * 2), first=first, second=second)


def gated(m, x):
    gate, up = m.w.chunk(2)
    return F.linear(x, gate).sigmoid() * F.linear(x, up)


def attention(m, x):
    q, k, v = (F.linear(x, w, b) for w, b in zip(m.w.chunk(3), m.b.chunk(3), strict=True))
    return x + (q.unsqueeze(-1) @ k.unsqueeze(-2) / 4).softmax(-1).matmul(v.unsqueeze(-1))[..., 0]


def shared_bias(m, x):
    bias = m.b * 2
    return F.linear(F.linear(x, m.first, bias).relu() * 3, m.second, bias)


def computed_constant(m, x):
    c = m.c.exp()
    return m.conv(x + c) * c


def two_constants_alike(m, x):
    return m.conv(x * m.first) + m.second


def position_bias(m, x):
    return m.table(m.buckets).permute(2, 0, 1).unsqueeze(0) + x.mean(1, keepdim=True)


def excited(m, x):
    return x * F.hardsigmoid(m.conv(x.mean((2, 3), keepdim=True)))


def joined(m, x):
    return m.last(torch.cat([m.first(x).relu(), x], 1))


def shuffled(m, x):
    return m.conv(x).unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)


def halves(m, x):
    left, right = m.conv(x).chunk(2, 1)
    return torch.cat([right, m.narrow(left)], 1)


def as_sequence(m, x):
    return m.layers(x.flatten(2)).view_as(x)


def sequence_conv():
    return nn.Conv1d(C, C, 3, padding=1)


def image_conv(inputs=C, outputs=C):
    return nn.Conv2d(inputs, outputs, 3, padding=1)


ANYWHERE = [
    nn.ReLU6,
    nn.SiLU,
    nn.ELU,
    nn.Dropout,
    lambda: net(lambda m, x: x.clamp(-0.5, 1)),
    lambda: net(lambda m, x: x * x),
    nn.ReLU,
    nn.Hardswish,
    lambda: net(lambda m, x: x * 0.5 + 1),
    lambda: net(lambda m, x: (x + 0.25) * 2),
    lambda: net(lambda m, x: x + x.sigmoid()),
]
ON_FEATURES = [
    lambda: nn.Linear(C, C),
    lambda: without_bias(nn.Linear(C, C)),
    lambda: without_bias(nn.Linear(C, C)),
    lambda: twice(nn.Linear(C, C)),
    lambda: nn.LayerNorm(C),
    lambda: nn.Sequential(nn.Linear(C, C), nn.ReLU(), nn.Linear(C, C)),
    lambda: net(lambda m, x: x - m.layer(x), layer=nn.Linear(C, C)),
    lambda: nn.Sequential(nn.Linear(C, 1), nn.Linear(1, C)),
    lambda: net(gated, w=weight(2 * C, C)),
    lambda: net(attention, w=weight(3 * C, C), b=weight(3 * C)),
    lambda: net(shared_bias, first=weight(C, C), second=weight(C, C), b=weight(C)),
    lambda: net(lambda m, x: x @ m.w.t(), w=weight(C, C)),
    lambda: net(lambda m, x: F.linear(x, m.w.t()), w=weight(C, C)),
    lambda: net(lambda m, x: F.linear(x, m.w[1]), w=weight(2, C, C)),
    lambda: net(lambda m, x: F.linear(x, m.w[3 : 3 + C]), w=weight(2 * C, C)),
    lambda: net(lambda m, x: F.linear(x, m.w[:, C:]), w=weight(C, 2 * C)),
    lambda: net(lambda m, x: F.linear(x, (m.w * 2)[C:]), w=weight(2 * C, C)),
    lambda: with_a_constant(lambda m, x: x * m.c[1] + m.c[2], randn(3, C)),
    lambda: with_a_constant(lambda m, x: x * m.c + torch.ones(C), torch.ones(C)),
    lambda: net(lambda m, x: x + torch.arange(C) / C),
    lambda: net(lambda m, x: x @ torch.atan2(m.w.t(), x.sum()) / C, w=weight(C, C)),
]
ON_IMAGES = [
    lambda: nn.Conv2d(C, C, 3, padding=1),
    lambda: without_bias(nn.Conv2d(C, C, 1)),
    lambda: without_bias(nn.Conv2d(C, C, 3, padding=1, groups=C)),
    lambda: nn.Sequential(nn.Conv2d(C, C, 3, padding=1), nn.BatchNorm2d(C), nn.ReLU()),
    lambda: nn.ConvTranspose2d(C, C, 3, padding=1),
    lambda: nn.BatchNorm2d(C),
    lambda: nn.Sequential(nn.PReLU(C), nn.Conv2d(C, C, 1), nn.PReLU(C)),
    lambda: nn.MaxPool2d(3, 1, 1),
    lambda: nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    lambda: nn.Sequential(nn.Conv2d(C, C, 2, 2), nn.Upsample(scale_factor=2, mode="bilinear")),
    lambda: nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(C, C, 2, groups=2)),
    lambda: net(lambda m, x: (m.conv(x) + x).relu(), conv=image_conv()),
    lambda: net(as_sequence, layers=sequence_conv()),
    lambda: net(
        as_sequence,
        layers=nn.Sequential(sequence_conv(), nn.ReLU(), nn.BatchNorm1d(C), sequence_conv()),
    ),
    lambda: net(excited, conv=nn.Conv2d(C, C, 1)),
    lambda: net(joined, first=image_conv(), last=image_conv(2 * C)),
    lambda: net(shuffled, conv=image_conv()),
    lambda: net(halves, conv=image_conv(), narrow=image_conv(C // 2, C // 2)),
    two_kernels_alike,
    lambda: net(lambda m, x: F.conv2d(x, m.w.permute(0, 3, 1, 2), padding=1), w=weight(C, 3, 3, C)),
    lambda: net(lambda m, x: F.conv2d(x, m.w.permute(0, 3, 1, 2)), w=weight(C, 1, 1, C)),
    lambda: net(lambda m, x: F.conv2d(x, m.w.permute(3, 2, 0, 1), padding=1), w=weight(3, 3, C, C)),
    lambda: net(lambda m, x: F.conv2d(x, m.w.permute(0, 3, 1, 2).tanh()), w=weight(C, 1, 1, C)),
    lambda: net(lambda m, x: F.conv2d(x, m.w[C:]), w=weight(2 * C, C, 1, 1)),
    lambda: net(lambda m, x: F.conv2d(x, m.w[..., None, None]), w=weight(C, C)),
    lambda: with_a_constant(lambda m, x: x + m.c.permute(0, 3, 1, 2), randn(1, 4, 4, C)),
    lambda: with_a_constant(lambda m, x: x * m.c.view(1, C, 1, 1), randn(C)),
    lambda: net(computed_constant, c=nn.Buffer(randn(1, C, 4, 4) / 4), conv=nn.Conv2d(C, C, 1)),
    lambda: net(
        two_constants_alike,
        first=nn.Buffer(c := randn(1, C, 4, 4)),
        second=nn.Buffer(c.clone()),
        conv=nn.Conv2d(C, C, 1),
    ),
    lambda: net(
        position_bias, table=nn.Embedding(5, C), buckets=nn.Buffer(torch.randint(5, (4, 4)))
    ),
    lambda: net(
        lambda m, x: m.layer(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2), layer=nn.Linear(C, C)
    ),
]
IMAGES_TO_FEATURES = [
    lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    lambda: net(lambda m, x: x.flatten(2).transpose(1, 2)),
]


def build(chance):
    """A network and its input."""

    def some(steps, most):
        return [chance.choice(steps + ANYWHERE)() for _ in range(chance.randint(1, most))]

    if chance.random() < 0.5:
        sizes = chance.choice([(C,), (1, C), (4, C), (2, 3, C), (2, 3, C), (1, 2, 3, C)])
        return nn.Sequential(*some(ON_FEATURES, 5)).eval(), randn(sizes)
    steps = some(ON_IMAGES, 4)
    if chance.random() < 0.5:
        steps += [chance.choice(IMAGES_TO_FEATURES)(), *some(ON_FEATURES, 2)]
    return nn.Sequential(*steps, *some([], 1)).eval(), randn(chance.choice((1, 2)), C, 4, 4)


def execute(content, x, sender):
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # The runtime logs much.
    sender.send(run_pte(content, x)[0].contiguous().numpy())


def on_xnnpack(path, x, is_static=False):
    """The result, or else what went wrong. The runtime may abort, so a child process has it."""
    try:
        edge = for_xnnpack(path)
        if is_static and "dequantize_per_channel" in str(edge.exported_program().graph):
            return "a layer in int8 is outside the delegate"
        content = edge.to_executorch().buffer
    except Exception as error:
        return f"it does not lower: {error!r:.150}"
    receiver, sender = FORK.Pipe(duplex=False)
    child = FORK.Process(target=execute, args=(content, x, sender))
    child.start()
    sender.close()
    try:
        return torch.from_numpy(receiver.recv())
    except EOFError:
        return "it does not load or run"
    finally:
        child.join()


def error_of(actual, expected):
    return ((actual - expected).norm() / expected.norm().clamp_min(1e-6)).item()


def in_pytorch(path, x):
    return torch.export.load(path).module()(x)


def prepare(chance, source):
    """Saves a program that XNNPACK gets right. Returns its input, the result, and `is_int8`."""
    module, x = build(chance)
    is_int8, is_core = chance.random() < 0.4, chance.random() < 0.5
    try:
        program = torch.export.export(quantized(module, x) if is_int8 else module, (x,))
        torch.export.save(program.run_decompositions() if is_core else program, source)
        expected = in_pytorch(source, x)
    except Exception:
        return None
    before = on_xnnpack(source, x)
    if isinstance(before, str) or error_of(before, expected) > (0.1 if is_int8 else 1e-4):
        return None
    return x, before, is_int8


def fits_one_range(source, x, batches):
    """Where another batch has a far larger result, that for `x` is only a few steps of int8."""
    module = torch.export.load(source).module()
    return all(module(batch).abs().max() <= 16 * module(x).abs().max() for batch in batches)


def rewritten(source, passes):
    """None if the bar is out of reach."""
    try:
        return rewrite(source, "-p", passes)
    except AssertionError as error:
        if "out of reach" not in str(error):
            raise
    return None


@torch.no_grad()
def check(seed):
    """False if ExecuTorch itself gets none of the seed's first few programs right."""
    chance, source = random.Random(seed), Path("in.pt2")
    torch.manual_seed(seed)
    prepared = next(filter(None, (prepare(chance, source) for _ in range(4))), None)
    if prepared is None:
        return False
    x, before, is_int8 = prepared
    seen = [entries(rewrite(source, "-p", "none"))]
    batches = [torch.randn_like(x) * 1.25 for _ in range(32)]
    save_batches("calibration", iter(batches).__next__, len(batches))
    # The last two mix int8 with floats.
    static = (
        f"{STATIC}:search=false",
        f"fast,{STATIC}:search=false:keep={chance.randrange(4)}",
        f"{STATIC}:min-snr=32",
    )
    lossy = () if is_int8 else LOSSY + static if fits_one_range(source, x, batches) else LOSSY
    for passes in EXACT + lossy:
        try:
            result = rewritten(source, passes)
            if result is None or entries(result) in seen:
                continue
            seen.append(entries(result))
            after = on_xnnpack(result, x, passes in static)
            assert not isinstance(after, str), after
            # A folded call may have been computed in int8 before, or the other way round.
            expected = before if passes in EXACT else in_pytorch(result, x)
            most = 1e-4 if passes in EXACT and not is_int8 else 0.03
            assert error_of(after, expected) <= most, f"off by {error_of(after, expected):.2g}"
            assert error_of(after, before) <= 0.2, f"it has lost {error_of(after, before):.2g}"
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, -p {passes}: {error}") from error
    return True


def hasten_lowering():
    """Half of the time goes to listing operators, and to copying the histories of nodes."""
    utils = torch._export.utils
    utils._materialize_cpp_cia_ops = functools.cache(utils._materialize_cpp_cia_ops)
    torch.fx.traceback.NodeSource.__deepcopy__ = lambda source, memo: source


if __name__ == "__main__":
    hasten_lowering()
    # A forked child hangs if its parent has started threads.
    torch.set_num_threads(1)
    with ProcessPoolExecutor(mp_context=FORK) as pool:
        sys.exit(run_seeds(check, pool.map))
