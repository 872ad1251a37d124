"""The programs behind the golden files. Each is rewritten, printed, and run by PyTorch."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from helpers import graph_of, make_inline, node_of
from modules import buffer, net, param
from torch import nn, randn
from torch.testing._internal.two_tensor import TwoTensor

qd = torch.ops.quantized_decomposed
GRID = (0.05, 0, -128, 127, torch.int8)


@dataclass
class Golden:
    module: nn.Module
    args: tuple = field(default_factory=lambda: (randn(4),))
    # What follows the name of the pass in the pipeline, and further flags.
    options: str = ""
    flags: tuple = ()
    export: dict = field(default_factory=dict)
    # Changes the program's JSON into something that export would not write.
    edit: Callable | None = None
    runs: bool = True


GOLDENS: dict[str, dict[str, Callable[[], Golden]]] = {}


def golden(pass_name):
    def register(build):
        GOLDENS.setdefault(pass_name, {})[build.__name__] = build
        return build

    return register


@torch.library.custom_op("goldens::cube", mutates_args=())
def cube(x: torch.Tensor) -> torch.Tensor:
    return x * x * x


cube.register_fake(torch.empty_like)
aot, fuse = golden("compute-aot"), golden("fuse-const-args")


@aot
def constructors_and_templates():
    return Golden(
        net(lambda m, x: x + torch.arange(4) + torch.ones_like(x.cos()) + x.new_full((), 3))
    )


@aot
def only_some_operators():
    return Golden(net(lambda m, x: x + torch.arange(4) + torch.ones(4)), options=":op=aten.ones")


@aot
def written_and_returned_results_are_cloned():
    return Golden(net(lambda m, x: (torch.zeros(4).add_(x) * 2, torch.eye(2).t())))


@aot
def declines():
    def forward(m, x):
        return x + torch.rand(4) + torch.empty(4).copy_(x) + x @ torch.ones(4, 64) @ torch.ones(64)

    return Golden(net(forward), flags=("--max-growth", "512"))


@fuse
def chain_and_view():
    m = net(
        lambda m, x: x @ m.w.t() + (m.b * 2).exp(),
        w=param(3, 4),
        b=nn.Buffer(randn(3), persistent=False),
    )
    return Golden(m)


@fuse
def writes_before_the_first_varying_one_fold():
    def forward(m, x):
        table = torch.zeros(2, 4)
        table[0] = m.w
        before = x * table.sum(0)
        table[1] += x
        table.mul_(2)
        return before + table

    return Golden(net(forward, w=param(4)))


@fuse
def numbers_and_symbols():
    def forward(m, x):
        return x[m.keep.nonzero().flatten()] * m.gain.item()

    return Golden(
        net(
            forward,
            keep=nn.Buffer(torch.tensor([True, False, True, True])),
            gain=nn.Buffer(torch.tensor(0.5)),
        )
    )


@fuse
def subgraphs():
    def forward(m, x):
        with torch.no_grad():
            table = m.w.cos()
        return torch.cond(x.sum() > 0, lambda x: x @ m.w.t(), lambda x: x @ m.w + table[0], (x,))

    return Golden(net(forward, w=param(4, 4)))


@fuse
def sole_users_only():
    return Golden(
        net(lambda m, x: x * m.w.exp() * m.w * m.v.exp(), w=param(4), v=param(4)),
        options=":single-user=true",
    )


@fuse
def linear_layers_stay_whole_on_request():
    m = net(lambda m, x: torch.mm(x, m.w.exp().t()), w=param(3, 4))
    return Golden(m, (randn(1, 4),), ":keep-linear=true")


@fuse
def contiguous_where_nobody_can_tell():
    def forward(m, x):
        return x @ m.w.t(), x + m.v.t()

    w = nn.Parameter(torch.arange(12.0).view(3, 4))
    return Golden(net(forward, w=w, v=param(4, 3)), (torch.ones(4),), ":layout=contiguous")


@fuse
def declines_state():
    def forward(m, x):
        m.count.add_(1)
        return x * m.count.exp() * m.shown.exp() * m.w.exp() * m.cold.exp(), m.shown[0]

    m = net(forward, count=buffer(4), shown=buffer(4), w=param(4), cold=buffer(4))
    return Golden(m, flags=("--freeze", "buffers", "--skip", "cold"))


@fuse
def declines_operators():
    def forward(m, x):
        torch.ops.aten._print("")
        return x + F.dropout(m.w) + cube(m.b.exp()) + m.w.sin() + torch.ones(4)

    return Golden(net(forward, w=param(4), b=buffer(4)), flags=("--skip", "aten.sin"))


@fuse
def declines_sparse_results():
    return Golden(net(lambda m, x: m.w.exp().to_sparse() @ x, w=buffer(4, 4)))


@fuse
def declines_a_comparison_that_bfloat16_would_round():
    def forward(m, x):
        return x * (m.ids < 1001.5), x * (m.ids < 0.5)

    return Golden(net(forward, ids=nn.Buffer(torch.arange(1000, 1004))))


@fuse
def a_check_that_takes_a_token():
    module = net(lambda m, x: x @ torch.linalg.inv(m.w), w=buffer(4, 4))
    return Golden(module, export={"core": True})


@fuse
def declines_what_a_kernel_or_another_machine_would_notice():
    def forward(m, x):
        packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(m.q, 1)
        return x.cfloat() @ m.w.mH, x * m.w.conj(), packed.sum() * x

    weight = nn.Buffer(randn(4, 4, dtype=torch.complex64))
    return Golden(net(forward, w=weight, q=nn.Buffer(torch.ones(16, 32, dtype=torch.int32))))


@fuse
def declines_to_store():
    def forward(m, x):
        weight = qd.dequantize_per_tensor(qd.quantize_per_tensor(m.w, *GRID), *GRID).t()
        return x @ weight + m.w[0].exp().expand(2, 4), m.w.repeat(16, 1) @ x

    return Golden(net(forward, w=param(4, 4)), flags=("--max-growth", "64"))


@fuse
def declines_a_size_that_is_checked_against_one_that_varies():
    mask = torch.tensor([True, False, True, True])
    m = net(lambda m, x, picked: m.w[m.mask] + x[picked], w=param(4), mask=nn.Buffer(mask))
    return Golden(m, (randn(4), mask.flip(0)))


@fuse
def a_region_that_stays_lets_go_of_its_last_result():
    def forward(m, x):
        with torch.no_grad():
            m.count.add_(1)
            scale = m.w * 2
        return x * scale

    return Golden(net(forward, w=param(4), count=buffer(1)))


@aot
def declines_a_template_whose_real_strides_may_differ():
    x = randn(1, 4, 2, 2).to(memory_format=torch.channels_last)
    return Golden(net(lambda m, x: torch.ones_like(F.group_norm(x, 2))), (x,))


@fuse
def declines_in_vmap():
    return Golden(net(lambda m, x: x + torch.vmap(torch.sum)(m.w), w=buffer(4, 3)))


@fuse
def declines_preserved_values():
    inner = net(lambda m, x, bias: x + bias)
    m = net(lambda m, x: m.inner(x, m.b.exp().neg()), inner=inner, b=param(4))
    return Golden(m, export={"preserve_module_call_signature": ("inner",)})


@fuse
def declines_under_other_modes():
    def forward(m, x):
        with torch.no_grad():
            x = x * m.w.exp()
        with torch.autocast("cpu"):
            return x * m.w.sin()

    def edit(document):
        node_of(document, "higher_order")["inputs"][0]["arg"] = {"as_bool": True}
        graph_of(document)["nodes"][1]["inputs"][0]["arg"] = {"as_string": "cuda"}

    return Golden(net(forward, w=param(4)), edit=edit, runs=False)


@fuse
def constant_control_flow_folds_unless_it_is_random():
    def forward(m, x):
        calm = torch.cond(m.flag, lambda w: w.sin(), lambda w: w.cos(), (m.w,))
        return (
            x * calm * torch.cond(m.flag, lambda w: torch.rand_like(w), lambda w: w.cos(), (m.w,))
        )

    return Golden(net(forward, flag=nn.Buffer(torch.tensor(True)), w=buffer(4)))


@fuse
def declines_a_weight_with_a_gradient_output():
    def edit(document):
        specs = document["graph_module"]["signature"]["output_specs"]
        specs[1] = {
            "gradient_to_parameter": {
                "arg": specs[1]["user_output"]["arg"]["as_tensor"],
                "parameter_name": "w",
            }
        }

    return Golden(net(lambda m, x: (x * m.w.exp(), x * 2), w=param(4)), edit=edit, runs=False)


@fuse
def declines_what_cannot_be_computed():
    def forward(m, x):
        return x * m.w[m.index].sum() * m.w.exp() * m.w.expand(9_000_000_000, 4).contiguous().sum()

    def edit(document):
        graph_of(document)["tensor_values"]["exp"]["dtype"] = 8

    return Golden(
        net(forward, w=param(4), index=nn.Buffer(torch.tensor([7]))), edit=edit, runs=False
    )


def on_meta(forward, **options):
    with torch.device("meta"):
        return Golden(net(forward, w=param(4, 4)), (randn(4),), runs=False, **options)


@fuse
def declines_the_meta_device():
    return on_meta(lambda m, x: x @ m.w.t())


@golden("fold-meta")
def weights_and_constructors_fold_to_their_ends():
    return on_meta(lambda m, x: x @ (m.w.t() * 2).half().float() + torch.ones(4, device="meta"))


@golden("fold-meta")
def declines_random_calls_writes_gaps_and_values():
    def forward(m, x):
        real = torch.ones((), device="cpu")
        return x * torch.rand(4, device="meta") * m.w.exp().add_(1) * m.w[:, 0] * (m.w * real)

    return on_meta(forward)


def read_constants(m, x):
    with torch.no_grad():
        x = x * m.a
    return torch.cat([x + m.a, m._lifted_tensor_constant0]), m.b


@golden("lift")
def once_each_with_free_names_also_for_subgraphs_and_outputs():
    m = net(read_constants, a=randn(4), b=randn(2), _lifted_tensor_constant0=buffer(4))
    return Golden(m, edit=make_inline)


@golden("lift")
def without_user_inputs():
    return Golden(net(lambda m: m.w * m.a, w=param(4), a=randn(4)), (), edit=make_inline)


@golden("lift")
def numbers_where_nothing_changes():
    def forward(m, x, half, small):
        return x * 2, half * 0.1, half.sum() * 0.1, small + 300, small + 1, small / 2.5, x**2

    args = (randn(4), randn(4).half(), torch.tensor([1, 2], dtype=torch.int8))
    return Golden(net(forward), args, ":scalars=true")


def share(m, x):
    m.count.add_(1)
    picked = torch.searchsorted(m.edges, x, sorter=m.order) + m.order
    return torch.cat([x * m.w, m.w, m.w]), picked, m.count * x, m.edges + x


def sharing():
    edges = torch.arange(4.0)
    return net(
        share,
        w=param(4),
        count=buffer(4),
        edges=nn.Buffer(edges, persistent=False),
        order=torch.arange(4),
    )


@golden("duplicate")
def in_lists_and_keywords_but_not_what_is_written():
    return Golden(sharing())


@golden("duplicate")
def by_name_and_within_the_total():
    return Golden(
        sharing(), options=":node=w:node=c_order:node=edges:no-copy=edges:max-bytes=1:max-total=20"
    )


@golden("dce")
def keeps_effects():
    def forward(m, x):
        x.cos().exp()
        torch.rand(3)
        m.count.add_(1)
        torch._assert_async(x.isfinite().all())
        with torch.no_grad():
            _, y = x * m.w, x + 1
        return y

    return Golden(
        net(forward, w=param(4), spare=param(2), kept=param(2), count=buffer(1)),
        flags=("--skip", "kept"),
    )


@golden("simplify")
def calls_that_do_nothing():
    def forward(m, x, n):
        y = F.dropout(x.float().cos(), 0.5, False).float().view(4).detach().clone()[:]
        return y * 0 + 0, (n + 0) * 1 * 2

    return Golden(net(forward), (randn(4), torch.arange(4)))


@golden("simplify")
def chains_of_views():
    def forward(m, x):
        return (
            x.unsqueeze(0).view(6, 4).unsqueeze(1).cos(),
            x.transpose(0, 1).mT.cos(),
            x.mT.mT.cos(),
        )

    return Golden(net(forward), (randn(2, 3, 4),))


@golden("simplify")
def declines_where_an_alias_or_a_stride_would_show():
    def forward(m, x):
        y = x.cos()
        return (
            x.clone(),
            y,
            y.clone(),
            x.sin().clone().add_(1),
            x @ m.w.detach(),
            m.w[:1].t().view(4, 1) * 2,
        )

    return Golden(net(forward, w=param(4, 4)))


@golden("simplify")
def declines_for_conjugates_autograd_and_inputs_that_may_alias():
    def forward(m, x, y, z):
        before = y.clone()
        x.add_((y * m.w).detach())
        return before * 2, torch.view_as_real(z.conj().clone()) * 2

    return Golden(net(forward, w=param(4)), (randn(4), randn(4), randn(2, dtype=torch.complex64)))


@golden("duplicate")
def for_users_inside_subgraphs():
    def forward(m, x):
        with torch.no_grad():
            return x * m.w + m.w

    return Golden(net(forward, w=param(4)))


@golden("cse")
def equal_calls_and_views():
    return Golden(net(lambda m, x: x.cos()[1:] + x.cos()[1:] + (x * 2)[1:] + (x * 2.0)[1:]))


@golden("cse")
def declines_outputs_writes_randomness_and_dequantize():
    def forward(m, x):
        q = qd.quantize_per_tensor(x, *GRID)
        total = qd.dequantize_per_tensor(q, *GRID) + qd.dequantize_per_tensor(q, *GRID)
        return x.cos(), x.cos(), total + x.sin().add_(1) + x.sin() + torch.rand(4) + torch.rand(4)

    return Golden(net(forward))


@golden("dedup")
def equal_tensors_but_not_caches():
    def forward(m, x):
        m.keys.add_(x)
        return x + m.a + m.b + m.minus + m.keys + m.values

    zeros = {name: nn.Buffer(torch.zeros(4)) for name in ("a", "b", "keys")}
    return Golden(
        net(forward, **zeros, values=nn.Buffer(torch.ones(4)), minus=nn.Buffer(-torch.zeros(4)))
    )


def normed(forward):
    """With a tiny eps and fresh statistics, folding rounds nothing."""
    return net(
        forward,
        conv=nn.Conv1d(2, 2, 1, bias=False),
        norm=nn.BatchNorm1d(2, eps=1e-30),
        w=param(2, 2),
    ).eval()


@golden("fold-batch-norm")
def convolution_without_a_bias():
    return Golden(normed(lambda m, x: m.norm(m.conv(x))), (randn(1, 2, 3),))


@golden("fold-batch-norm")
def declines_shared_results_computed_weights_and_other_axes():
    def forward(m, x):
        y = m.conv(x)
        return m.norm(y) + y, m.norm(F.linear(x[0], m.w.exp())), m.norm(F.linear(x, m.w))

    return Golden(normed(forward), (randn(1, 2, 2),))


@golden("strip")
def checks_go_on_request():
    def forward(m, x):
        torch._assert_async(x.isfinite().all())
        return x.half()

    return Golden(net(forward), options=":asserts=true")


def pair():
    return TwoTensor(randn(4), randn(4))


@golden("unwrap-subclasses")
def nested_unused_and_inside_a_region():
    def forward(m, x):
        with torch.no_grad():
            y = x * m.w.a
        return y + m.w.a + m.nested.b.a

    nested = nn.Buffer(TwoTensor(pair(), pair()))
    return Golden(net(forward, w=nn.Parameter(pair()), nested=nested, idle=nn.Buffer(pair())))


@golden("unwrap-subclasses")
def declines_whole_uses_results_and_protected_weights():
    def forward(m, x):
        return x * m.whole.a + m.whole.exp().b + m.kept.a + m.w.a, m.returned.a

    buffers = {name: nn.Buffer(pair()) for name in ("whole", "kept", "returned")}
    flags = ("--skip", "kept", "--freeze", "buffers")
    return Golden(net(forward, w=nn.Parameter(pair()), **buffers), flags=flags)
