"""Small networks for static int8, and what the tests need to quantize and to read them."""

from pathlib import Path

import torch
import torch.nn.functional as F
from modules import net
from torch import nn, randn

STATIC = "quantize:for=xnnpack:activations=static:inputs=calibration"
IMAGE = (2, 8, 12, 12)


def save_batches(folder, make, count=16):
    """`make` gives a tensor, or a tuple of them."""
    Path(folder).mkdir(exist_ok=True)
    for i in range(count):
        batch = make()
        torch.save(batch if isinstance(batch, tuple) else (batch,), f"{folder}/{i}.pt")


def norm(channels):
    layer = nn.BatchNorm2d(channels)
    for tensor in (layer.weight, layer.running_var):
        tensor.data.uniform_(0.5, 2)
    layer.running_mean.normal_(0, 0.2)
    return layer


def conv(inputs=8, outputs=8, size=3, **options):
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, **options)


def residual():
    """As ResNet writes it, in place."""

    def block(m, x):
        y = m.body(x)
        y += x
        return y.relu_()

    body = nn.Sequential(conv(bias=False), norm(8), nn.ReLU(inplace=True), conv(), norm(8))
    return nn.Sequential(
        conv(), nn.ReLU(), nn.MaxPool2d(2), net(block, body=body),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 10),
    )  # fmt: skip


def squeeze_and_excite():
    def block(m, x):
        return x * F.hardsigmoid(m.up(m.down(x.mean((2, 3), keepdim=True)).relu()))

    return nn.Sequential(
        conv(size=1), nn.Hardswish(inplace=True), conv(groups=8), nn.ReLU6(),
        net(block, down=conv(8, 4, 1), up=conv(4, 8, 1)), conv(size=1),
    )  # fmt: skip


def joined():
    """The two sides of the `cat` have unlike ranges, and one has another reader."""

    def forward(m, x):
        left = m.left(x)
        return m.last(F.max_pool2d(torch.cat([left.relu(), m.right(x * 3)], 1), 2)) + left.mean()

    return net(forward, left=conv(), right=conv(size=1), last=conv(16))


def shared():
    layer = conv()
    return nn.Sequential(layer, nn.Tanh(), layer)


def rewritten_input():
    def forward(m, x):
        x = m.first(x)
        x += m.second(x)
        return m.third(x)

    return net(forward, first=conv(), second=conv(), third=conv())


def mlp():
    return nn.Sequential(
        nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32, bias=False), nn.Linear(32, 8)
    )


def faint_channel():
    """A batch norm that has all but switched a channel off leaves it little beside its bias."""
    layer = conv()
    layer.weight.data[3] *= 1e-9
    layer.weight.data[4] = 0
    layer.bias.data[3:5] = 1
    return nn.Sequential(layer, conv())


# A network, the sizes of its input, and how many layers it has.
NETWORKS = {
    "residual": (residual, IMAGE, 4),
    "squeeze and excite": (squeeze_and_excite, IMAGE, 5),
    "joined": (joined, IMAGE, 3),
    "mean": (
        lambda: net(lambda m, x: m.b(m.a(x).mean((2, 3))), a=conv(), b=nn.Linear(8, 4)),
        IMAGE,
        2,
    ),
    "shared": (shared, IMAGE, 2),
    "rewritten input": (rewritten_input, IMAGE, 3),
    "faint channel": (faint_channel, IMAGE, 2),
    "grouped": (lambda: nn.Sequential(conv(groups=2, stride=2), conv(8, 16, groups=8)), IMAGE, 2),
    "same padding": (lambda: nn.Conv2d(8, 4, (3, 4), padding="same", dilation=(2, 1)), IMAGE, 1),
    "transposed": (
        lambda: nn.Sequential(nn.ConvTranspose2d(8, 6, 3, 2, 1, 1), nn.ReLU(), conv(6)),
        IMAGE,
        2,
    ),
    "1-D": (
        lambda: nn.Sequential(nn.Conv1d(8, 6, 3), nn.ReLU(), nn.Conv1d(6, 6, 5, 2, groups=6)),
        (2, 8, 40),
        2,
    ),
    "linear": (mlp, (4, 16), 3),
    "linear on tokens": (mlp, (2, 5, 16), 3),
}


def uneven(activation):
    """One channel after the second layer is a thousand times as large as the others."""
    layers = [conv(), conv(bias=False), activation, conv(groups=8), conv(), nn.ReLU(), conv()]
    layers[1].weight.data[0] *= 1000
    layers[3].weight.data[0] /= 1000
    return nn.Sequential(*layers)


def unlike_sides():
    """The small side of the `cat` has a reader of its own."""

    def forward(m, x):
        small = m.small(x)
        return m.both(torch.cat([small, m.large(x * 30)], 1)), m.own(small)

    return net(forward, small=conv(), large=conv(), both=conv(16), own=conv())


def image():
    return randn(IMAGE)


def layers_in_int8(path):
    """How many layers read a dequantized input and weight, and have only a quantize after them."""

    def calls(node, name):
        return isinstance(node, torch.fx.Node) and name in str(node.target)

    def is_static(node):
        users = list(node.users)
        if len(users) == 1 and any(calls(users[0], name) for name in ("relu", "hardtanh")):
            users = list(users[0].users)
        return (
            calls(node.args[0], "dequantize_per_tensor")
            and len(node.args[0].users) == 1
            and calls(node.args[1], "dequantize_per_channel")
            and len(users) == 1
            and calls(users[0], ".quantize_per_tensor")
        )

    graphs = [module.graph for module in torch.export.load(path).graph_module.modules()]
    nodes = [node for graph in graphs for node in graph.nodes]
    return sum(is_static(n) for n in nodes if calls(n, "aten.conv") or calls(n, "aten.linear"))
