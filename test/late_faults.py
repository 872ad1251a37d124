"""Programs that export well, and whose trouble with ExecuTorch shows only later, or never.

test/tool/test_targets.py holds pt2opt's findings on them to what is written here, and
test/slow/test_remedies.py holds that to ExecuTorch.
"""

import shlex
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from helpers import export, inspect, pt2opt
from modules import net, param
from torch import nn, randn
from torch.export import Dim


@dataclass
class Late:
    kind: str
    severity: str
    # A part of the line that the finding has to point to.
    source: str
    module: nn.Module
    example: torch.Tensor
    # What an app passes later, if that is not just the example in a row-major tensor.
    later: torch.Tensor | None = None
    options: dict = field(default_factory=dict)
    is_curable: bool = True

    def save(self):
        return export(self.module, self.example.clone(), **self.options)

    def input(self):
        given = self.example if self.later is None else self.later
        return given.clone(memory_format=torch.contiguous_format)

    @torch.no_grad()
    def expected(self):
        return self.module.eval()(self.input())


def around(layer):
    def forward(m, x):
        return m.layer(x).relu()

    return net(forward, layer=layer)


def dropout_in_training():
    def forward(m, x):
        return m.drop(m.fc(x))

    module = net(forward, fc=nn.Linear(8, 8), drop=nn.Dropout())
    return Late("training-mode", "wrong", "m.drop(", module, randn(4, 8))


def batch_norm_in_training():
    module = around(nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)))
    return Late("training-mode", "fails", "m.layer(x)", module, randn(2, 3, 8, 8))


def channels_last_example():
    x = randn(2, 3, 8, 8).to(memory_format=torch.channels_last)
    return Late("input-layout", "wrong", "m.layer(x)", around(nn.Conv2d(3, 4, 3)), x)


def size_without_a_bound():
    module, options = around(nn.Linear(8, 8)), {"dynamic_shapes": ({0: Dim("batch")},)}
    return Late("unbounded-size", "fails", "m.layer(x)", module, randn(2, 8), randn(7, 8), options)


def sort():
    def forward(m, x):
        return x.sort(-1).values

    return Late("no-kernel", "fails", "x.sort(-1)", net(forward), randn(4, 8))


def median():
    def forward(m, x):
        return x.median(-1).values

    return Late("no-kernel", "fails", "x.median(-1)", net(forward), randn(4, 8))


def complex_numbers():
    def forward(m, x):
        turned = torch.view_as_complex(x) * m.table
        return torch.view_as_real(turned).flatten(1)

    table = nn.Buffer(torch.polar(torch.ones(4), randn(4)))
    return Late("complex", "fails", "view_as_complex(x)", net(forward, table=table), randn(3, 4, 2))


def packed_integers():
    def forward(m, x):
        return torch._weight_int8pack_mm(x, m.weight, m.scales)

    weight = nn.Buffer(torch.randint(-128, 128, (8, 32), dtype=torch.int8))
    module = net(forward, weight=weight, scales=nn.Buffer(torch.rand(8) / 64))
    return Late("no-kernel", "fails", "_weight_int8pack_mm(", module, randn(4, 32))


def write_to_an_input():
    def forward(m, x):
        x.mul_(2)
        return m.fc(x)

    return Late(
        "written-input", "wrong", "x.mul_(2)", net(forward, fc=nn.Linear(8, 8)), randn(4, 8)
    )


def float64():
    module = around(nn.Linear(8, 8).double())
    return Late("float64", "slow", "m.layer(x)", module, randn(4, 8).double())


def int64():
    def forward(m, x):
        return x * x + x

    return Late("int64", "slow", "x * x", net(forward), torch.arange(64), is_curable=False)


def computed_weight():
    def forward(m, x):
        return F.conv2d(x, m.weight * m.mask)

    module = net(forward, weight=param(4, 3, 3, 3), mask=nn.Buffer(randn(4, 3, 3, 3).sign()))
    return Late("computed-weight", "slow", "F.conv2d(", module, randn(1, 3, 8, 8))


def cast_weight():
    def forward(m, x):
        return F.linear(x, m.weight.float())

    module = net(forward, weight=nn.Parameter(randn(1024, 512).half()))
    return Late("computed-weight", "slow", "F.linear(", module, randn(4, 512))


def expanded_weight():
    def forward(m, x):
        return F.conv2d(x, m.blur.expand(3, 1, 3, 3), groups=3)

    module = net(forward, blur=nn.Buffer(randn(1, 1, 3, 3)))
    return Late("computed-weight", "slow", "F.conv2d(", module, randn(1, 3, 8, 8))


def derived_size():
    def forward(m, x):
        return x.cos()

    options = {"dynamic_shapes": ({0: 2 * Dim("half", max=8)},)}
    return Late("derived-size", "fails", "x.cos()", net(forward), randn(6), None, options, False)


def tensor_and_its_copy():
    def forward(m, x):
        y = x.cos().t()
        return y, y.contiguous()

    return Late(
        "copied-result", "fails", "y.contiguous()", net(forward), randn(3, 4), is_curable=False
    )


def strides_of_a_view():
    def forward(m, x):
        return x.t().as_strided((2, 2), (1, 2))

    return Late("strided-view", "wrong", "as_strided(", net(forward), randn(4, 4), is_curable=False)


def maximum_of_an_image():
    def forward(m, x):
        return x.max(1).values

    return Late("unsupported-call", "fails", "x.max(1)", net(forward), randn(2, 3, 4, 4))


def resize_by_an_odd_factor():
    def forward(m, x):
        return F.interpolate(x, scale_factor=0.5, mode="bilinear")

    return Late("unsupported-call", "wrong", "F.interpolate(", net(forward), randn(1, 4, 9, 8))


def prelu_on_rows():
    module = around(nn.Sequential(nn.PReLU(8), nn.Linear(8, 8)))
    return Late("unsupported-call", "fails", "m.layer(x)", module, randn(4, 8))


def norm_after_transposed_groups():
    module = around(nn.Sequential(nn.ConvTranspose2d(4, 4, 2, 2, groups=4), nn.BatchNorm2d(4)))
    return Late("unsupported-call", "fails", "m.layer(x)", module.eval(), randn(1, 4, 5, 5))


def cache_with_gradients():
    def forward(m, x):
        m.keys[:, :2] = m.fc(x)
        return x @ m.keys.transpose(1, 2)

    module = net(forward, fc=nn.Linear(8, 8), keys=nn.Buffer(torch.zeros(1, 4, 8)))
    return Late("gradients", "fails", "m.keys[:, :2]", module, randn(1, 2, 8))


def delay_line():
    def forward(m, x):
        y = x + m.older
        m.older.copy_(m.old)
        m.old.copy_(x)
        return y

    module = net(forward, old=nn.Buffer(torch.zeros(4)), older=nn.Buffer(torch.zeros(4)))
    return Late("written-state", "fails", "m.older.copy_", module, randn(4), is_curable=False)


def squeezed_batch():
    def forward(m, x):
        return x.cos().squeeze()

    options = {"dynamic_shapes": ({0: Dim("batch", min=1, max=8)},)}
    example, later = randn(2, 1), randn(1, 1)
    return Late(
        "unsupported-call", "fails", "squeeze()", net(forward), example, later, options, False
    )


def recurrent_with_a_dynamic_batch():
    def forward(m, x):
        return m.layer(x)[0]

    module = net(forward, layer=nn.GRU(8, 4, batch_first=True)).eval()
    options = {"dynamic_shapes": ({0: Dim.AUTO(max=8)},)}
    example, later = randn(2, 3, 8), randn(5, 3, 8)
    return Late("unsupported-call", "fails", "m.layer(x)", module, example, later, options, False)


LATE_FAULTS = [
    *(dropout_in_training, batch_norm_in_training, channels_last_example, size_without_a_bound),
    *(sort, median, complex_numbers, packed_integers, write_to_an_input, float64, int64),
    *(computed_weight, cast_weight, expanded_weight),
    *(derived_size, tensor_and_its_copy, strides_of_a_view, maximum_of_an_image),
    *(resize_by_an_odd_factor, prelu_on_rows, norm_after_transposed_groups, cache_with_gradients),
    *(delay_line, squeezed_batch, recurrent_with_a_dynamic_batch),
]


def pair(x):
    return torch.complex(x, x.cos())


# Each fails in ExecuTorch until the rules of `legalize` have replaced it.
REPLACED = {
    "sort": lambda x: [x.sort(0).values, *x.sort(descending=True)],
    "stable sort": lambda x: [*x.sort(stable=True, dim=0, descending=True)],
    "argsort": lambda x: x.argsort(-1),
    "msort": lambda x: x.msort(),
    "kthvalue": lambda x: x.kthvalue(2, -1).values,
    "median": lambda x: [*x.median(-1, keepdim=True)],
    "median of all": lambda x: x.median(),
    "integer product": lambda x: torch._int_mm(
        *(t.to(torch.int8) for t in (x * 9, x.new_ones(6, 8)))
    ),
    "cast without blocking": lambda x: x.to(torch.float64, non_blocking=True),
    "var_mean": lambda x: (*torch.var_mean(x, -1), *torch.var_mean(x, -1, correction=0)),
    "std_mean": lambda x: (*torch.std_mean(x, -1, True), *torch.std_mean(x, -1, correction=0)),
    "exp2": lambda x: x.exp2(),
    "hypot": lambda x: torch.hypot(x * 1e30, x.flip(-1).floor() * 1e30),
    "global max pool": lambda x: F.adaptive_max_pool2d(x.view(-1, 1, 2, 3), 1),
    "global max pool in 1-D": lambda x: F.adaptive_max_pool1d(x.view(-1, 2, 3), 1),
    "chunk": lambda x: [part.cos() for part in x.chunk(2, -1)],
    "split": lambda x: [part.cos() for part in (*x.split(2, 1), *x.split([1, 2, 1, 2], -1))],
    "parts": lambda x: (pair(x) * pair(x + 1)).real + (pair(x) - pair(2 * x)).imag,
    "magnitude": lambda x: (pair(x) * 2 + pair(x) * x).abs(),
    "phase": lambda x: pair(x).exp().angle(),
}


def masked_rows(x):
    """A mask that hides some keys, and all keys from some queries."""
    return (x[:, :1, :, :1] > 0.5) & (x[:, :1, None, :, 1] > 0)


ATTENTION = {
    "plain": lambda x: F.scaled_dot_product_attention(x, x.cos(), x.sin()),
    "scaled": lambda x: F.scaled_dot_product_attention(x, x[:, :, 1:], x[:, :, 1:], scale=0.7),
    "causal": lambda x: F.scaled_dot_product_attention(x, x.cos(), x, is_causal=True),
    "flags": lambda x: F.scaled_dot_product_attention(x, x, x, masked_rows(x)),
    "added": lambda x: F.scaled_dot_product_attention(x, x, x, masked_rows(x).float().log()),
}


def saved_attention(name):
    """Returns the file, and inputs of three sizes."""
    module = net(lambda m, x: ATTENTION[name](x).transpose(1, 2).flatten(2))
    dims = {0: Dim.AUTO(max=4), 2: Dim.AUTO(max=200)}
    source = export(module, randn(2, 3, 5, 8), dynamic_shapes=(dims,))
    return source, [randn(batch, 3, length, 8) for batch, length in ((2, 5), (1, 3), (4, 200))]


def with_ties(*shape):
    return (randn(shape) * 2).round() / 2 + 0.25


def assess(path, target="xnnpack", status=0):
    return inspect(path, "--for", target, status=status)["target"]


def cured(remedy):
    """Runs the command that a finding prints, and returns the file that it writes."""
    name, *words = shlex.split(remedy)
    assert name == "pt2opt"
    pt2opt(*words, "--check")
    return words[words.index("-o") + 1]
