"""Small networks that an Ethos-U can run whole, and calls that it cannot."""

import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from helpers import export, rewrite
from modules import net
from static_networks import NETWORKS as STATIC_NETWORKS
from static_networks import conv, norm, save_batches
from torch import nn, randn

TOSA = "quantize:for=tosa:inputs=calibration"
IMAGE = (1, 8, 12, 12)
SOUND = (1, 8, 48)
TOKENS = (1, 6, 16)
IN_INT16 = "search=false:activation-bits=16"

# The tables below draw weights on import, which have to be the same whoever imports them.
torch.manual_seed(0)


def after(layer, sizes, function, **parts):
    """A layer, and then `function` of the module and of that layer's result."""
    return lambda: net(lambda m, x: function(m, m.layer(x)), layer=layer(), **parts), sizes


def on_image(function, **parts):
    return after(conv, IMAGE, function, **parts)


def on_sound(function, **parts):
    return after(lambda: nn.Conv1d(8, 8, 3, padding=1), SOUND, function, **parts)


def on_tokens(function, **parts):
    return after(lambda: nn.Linear(16, 16), TOKENS, function, **parts)


def then(place, module):
    return place(lambda m, x: m.module(x), module=module)


def varied(module):
    """With a weight and a bias that are not all alike, as after training."""
    for parameter in module.parameters():
        parameter.data.copy_(torch.linspace(0.5, 1.5, parameter.numel()))
    return module


def keyword_spotter(classes=8):
    """On the raw waveform, after M5 of Dai et al., 2017."""

    def block(inputs, outputs, size, stride=1):
        layer = nn.Conv1d(inputs, outputs, size, stride)
        return layer, nn.BatchNorm1d(outputs), nn.ReLU(), nn.MaxPool1d(2)

    def head(m, x):
        return F.log_softmax(m.last(F.avg_pool1d(x, x.shape[-1]).permute(0, 2, 1)), 2)

    return nn.Sequential(
        *block(1, 16, 48, 8), *block(16, 16, 3), *block(16, 32, 3), *block(32, 32, 3),
        net(head, last=nn.Linear(32, classes)),
    )  # fmt: skip


def attention(m, x):
    q, k, v = m.qkv(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4).unbind(0)
    return x + F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def lstm_step(m, x):
    return torch.cat(m.cell(x[:, 0], (x[:, 1], x[:, 2])), 1)


def dead_branch(m, x):
    return x + m.up(F.relu(m.down(x) - 50))


FUNCTIONS = [
    F.sigmoid, F.tanh, F.hardsigmoid, F.hardswish, F.silu, F.gelu, F.elu, F.leaky_relu, F.relu6,
    F.hardtanh, F.softplus, F.mish, F.selu, F.celu, torch.erf, torch.exp, torch.expm1, torch.sin,
    torch.cos, torch.abs, torch.neg, torch.square,
]  # fmt: skip
POSITIVE = [torch.log, torch.log1p, torch.log10, torch.reciprocal, torch.rsqrt, torch.sqrt]

# A network, and the sizes of its input.
NETWORKS = {
    **{
        name: (make, (1, *sizes[1:]))
        for name, (make, sizes, _) in STATIC_NETWORKS.items()
        if name != "joined"
    },
    **{f.__name__: on_image(lambda m, x, f=f: f(x)) for f in FUNCTIONS},
    **{f.__name__: on_image(lambda m, x, f=f: f(x.abs() + 0.5)) for f in POSITIVE},
    "keyword spotter": (keyword_spotter, (1, 1, 1024)),
    "numbers": on_image(lambda m, x: (1 - x * 3) / 2 + 0.25 - torch.add(x, x.tanh(), alpha=2)),
    "power": on_image(lambda m, x: x**3),
    "quotient": on_image(lambda m, x: x / (x.sigmoid() + 1)),
    "clamps": on_image(lambda m, x: x.clamp(-0.5, 0.7) + x.clamp_min(0.2) + x.clamp(max=0.1)),
    "extremes": on_image(lambda m, x: torch.maximum(x, x.tanh()) + torch.minimum(x, x * x)),
    "constants": on_image(lambda m, x: x * m.gain + m.shift, gain=randn(8, 1, 1), shift=randn(12)),
    "normalized input": (lambda: net(lambda m, x: m.a((x - 0.4) / 0.2), a=conv()), IMAGE),
    "relu beside negatives": on_image(lambda m, x: torch.cat([m.a(x).relu(), x], 1), a=conv()),
    "dead branch": on_image(dead_branch, down=conv(), up=conv()),
    "copies": on_image(lambda m, x: m.a(x.transpose(2, 3).contiguous().clone()), a=conv()),
    "like another": on_image(lambda m, x: (x.flatten(2) * 2).view_as(x)),
    "two readers": on_image(lambda m, x: m.a(x) + x * x.tanh(), a=conv()),
    "weight norm": then(on_sound, nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 3))),
    "channels-last": then(on_image, conv().to(memory_format=torch.channels_last)),
    "prelu": then(on_image, nn.PReLU(8)),
    "glu": then(on_sound, nn.GLU(1)),
    "max pool": then(on_image, nn.MaxPool2d(3, 2, 1)),
    "max pool to the edge": then(on_image, nn.MaxPool2d(3, 2, ceil_mode=True)),
    "max pool by 4": then(on_image, nn.MaxPool2d(4)),
    "average pool": then(on_image, nn.AvgPool2d(3, 2, 1)),
    "average pool inside": then(on_image, nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
    "average pool by 4": then(on_image, nn.AvgPool2d(4)),
    "average pool of all": then(on_image, nn.AvgPool2d(12)),
    "average pool by 2": then(on_image, nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False)),
    "pool to the same sizes": then(on_image, nn.AdaptiveAvgPool2d(12)),
    "uneven adaptive pool": then(on_image, nn.AdaptiveAvgPool2d(5)),
    "adaptive pool": then(on_image, nn.AdaptiveAvgPool2d(3)),
    "global max pool": then(on_image, nn.AdaptiveMaxPool2d(1)),
    "1-D max pool": then(on_sound, nn.MaxPool1d(3, 2, 1)),
    "1-D max pool by 4": then(on_sound, nn.MaxPool1d(4)),
    "1-D average pool": then(on_sound, nn.AvgPool1d(2)),
    "1-D global pools": on_sound(
        lambda m, x: F.adaptive_avg_pool1d(x, 1) + F.adaptive_max_pool1d(x, 1)
    ),
    "reductions": on_sound(lambda m, x: x.max(2).values + x.amin(2) + x.sum(2) / 9 + x.mean(2)),
    "statistics": on_sound(lambda m, x: torch.cat([x.mean(2), x.std(2), x.var(2)], 1)),
    "nearest": then(on_image, nn.Upsample(scale_factor=2)),
    "pads": on_image(lambda m, x: F.pad(F.pad(x, (1, 2)), (0, 0, 1, 0), value=1.5)),
    "causal": on_sound(lambda m, x: m.a(F.pad(x, (4, 0))), a=nn.Conv1d(8, 8, 3, dilation=2)),
    "1-D same padding": then(on_sound, nn.Conv1d(8, 4, 4, padding="same")),
    "slices": on_image(lambda m, x: x[:, 2:6, 1:, :-1][:, 1] + x[:, 0, :11, 1:]),
    "depthwise by 4": then(on_image, nn.Conv2d(8, 8, 4, 4, groups=8)),
    "1-D depthwise by 5": then(on_sound, nn.Conv1d(8, 16, 9, 5, 4, groups=8)),
    "strided slice": on_image(lambda m, x: x[..., ::2]),
    "chunks": on_image(lambda m, x: x.chunk(2, 1)[1] * x.split([1, 4, 3], 1)[1]),
    "stack": on_sound(lambda m, x: torch.stack([x, x.tanh()], 2).flatten(2)),
    "shuffles": on_image(lambda m, x: F.pixel_shuffle(F.channel_shuffle(x, 2), 2)),
    "repeats": on_sound(lambda m, x: x.repeat(1, 2, 1) + x[:, :1].expand(1, 16, 48)),
    "flip": on_image(lambda m, x: x.flip(1)),
    "reflection": on_image(lambda m, x: m.a(F.pad(x, (1, 2, 1, 1), "reflect")), a=conv()),
    "replication": on_image(lambda m, x: m.a(F.pad(x, (1, 2, 1, 1), "replicate")), a=conv()),
    "circular pad": on_image(lambda m, x: m.a(F.pad(x, (1, 2, 1, 1), "circular")), a=conv()),
    "1-D reflection": then(on_sound, nn.Conv1d(8, 8, 5, padding=2, padding_mode="reflect")),
    "max pool by 4 with overlap": then(on_image, nn.MaxPool2d(5, 4, 1)),
    "softmax": on_tokens(lambda m, x: x.softmax(-1)),
    "log softmax": on_tokens(lambda m, x: x.log_softmax(-1)),
    "layer norm": then(on_tokens, varied(nn.LayerNorm(16))),
    "rms norm": then(on_tokens, varied(nn.RMSNorm(16))),
    "group norm": then(on_image, varied(nn.GroupNorm(2, 8))),
    "instance norm": then(on_sound, nn.InstanceNorm1d(8)),
    "batch norm after relu": on_image(lambda m, x: m.norm(x.relu()), norm=norm(8)),
    "batch norm without weights": on_sound(
        lambda m, x: m.norm(x.relu()), norm=nn.BatchNorm1d(8, affine=False)
    ),
    "attention": on_tokens(attention, qkv=nn.Linear(16, 48)),
    "lstm cell": on_tokens(lstm_step, cell=nn.LSTMCell(16, 16)),
    "gru cell": on_tokens(lambda m, x: m.cell(x[:, 0], x[:, 1]), cell=nn.GRUCell(16, 16)),
    "many features": (lambda: nn.Linear(70000, 4), (1, 70000)),
    "class token": on_tokens(lambda m, x: torch.cat([m.token, x], 1), token=randn(1, 1, 16)),
}

# These leave the NPU of an Ethos-U55, and not that of a U85.
ONLY_ON_U85 = {
    "bilinear": then(on_image, nn.Upsample(scale_factor=2, mode="bilinear")),
    "nearest by 3": then(on_image, nn.Upsample(scale_factor=3)),
    "padded stride of 4": then(on_image, nn.Conv2d(8, 4, 5, 4, 2)),
    "transposed by 3": then(on_image, nn.ConvTranspose2d(8, 4, 3, 3)),
    "five seconds of sound": (lambda: nn.Conv1d(1, 2, 3), (1, 1, 80000)),
    "mirror": on_image(lambda m, x: x.flip(3)),
}

# These leave any NPU.
OUTSIDE = {
    "running sum": on_sound(lambda m, x: m.a(x.cumsum(2)), a=nn.Conv1d(8, 8, 1)),
    "roll": on_image(lambda m, x: m.a(x.roll(2, 2)), a=conv()),
    "transposed groups": then(on_image, nn.ConvTranspose2d(8, 4, 2, 2, groups=2)),
    "pad that crops": on_image(lambda m, x: F.pad(x, (-1, 2))),
    "mean of all": on_image(lambda m, x: m.a(x - x.mean()), a=conv()),
    "ties at the edge": then(on_image, nn.AvgPool2d(2, 1, 1, count_include_pad=False)),
    "class": on_tokens(lambda m, x: x.argmax(-1)),
}


def unlike_channels(activation, ratio):
    """One channel around the activation is `ratio` times as large as the others."""

    def make():
        layers = [conv(), conv(bias=False), activation, conv(groups=8), conv()]
        layers[1].weight.data[0] *= ratio
        layers[3].weight.data[0] /= ratio
        return nn.Sequential(*layers)

    return make, IMAGE


def quantized_for_tosa(network, options="search=false", *flags):
    """The original, the result, and an input that did not calibrate."""
    make, sizes = network
    save_batches("calibration", lambda: randn(sizes))
    source = export(make().eval(), x := randn(sizes))
    return source, rewrite(source, "-p", f"{TOSA}:{options}", *flags), x


def passes_state(m, x, state):
    both = torch.cat([state, x], 2)
    return m.layer(both), both[:, :, -4:]


def keeps_state(m, x):
    y, state = passes_state(m, x, m.state)
    m.state.copy_(state)
    return y


STREAMING = {"passed": (passes_state, [SOUND, (1, 8, 4)]), "kept": (keeps_state, [SOUND])}


def streaming(name, options, *flags):
    """Like quantized_for_tosa(), for a layer that also sees the end of the sound before."""
    forward, sizes = STREAMING[name]
    save_batches("calibration", lambda: tuple(map(randn, sizes)))
    model = net(forward, layer=nn.Conv1d(8, 8, 5), state=nn.Buffer(torch.zeros(1, 8, 4)))
    source = export(model, *(inputs := tuple(map(randn, sizes))))
    return source, rewrite(source, "-p", f"{TOSA}:{options}", *flags), inputs


def rounded(x, scale, dtype=torch.int8):
    ops, rest = torch.ops.quantized_decomposed, (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    integers = ops.quantize_per_tensor(x, scale, 0, *rest, dtype)
    return ops.dequantize_per_tensor(integers, scale, 0, *rest, dtype)


def by_hand(name):
    """A program with a fault that `quantize` never makes, marked as Arm's quantizer would."""

    def weight(m):
        return torch.ops.quantized_decomposed.dequantize_per_tensor(
            m.w, 0.002, 0, -127, 127, torch.int8
        )

    def transposed(m, x):
        y = F.conv_transpose2d(rounded(x, 2e-4, torch.int16), weight(m), stride=2)
        return rounded(y, 2e-4, torch.int16)

    forward = {
        "dropped relu": lambda m, x: rounded(F.conv2d(rounded(x, 0.03), weight(m)).relu(), 0.03),
        "unequal scales": lambda m, x: rounded(F.max_pool2d(rounded(x, 0.03), 2), 0.06),
        "transposed in int16": transposed,
    }[name]
    integers = torch.randint(-127, 127, (8, 8, 3, 3), dtype=torch.int8)
    program = torch.export.export(net(forward, w=nn.Buffer(integers)), (randn(IMAGE),))
    for node in program.graph.nodes:
        if str(node.target).startswith("aten."):
            node.meta["custom"] = {"_arm_annotation_info": {"quantized": True}}
    torch.export.save(program, "by_hand.pt2")
    return "by_hand.pt2"
