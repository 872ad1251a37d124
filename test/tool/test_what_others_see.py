"""A rewrite changes nothing for a kernel, another machine, a back end, or a reader of state."""

import json

import pytest
import torch
import torch.nn.functional as F
from helpers import PROGRAM, assert_same, entries, export, graph_of, operators, rewrite
from modules import buffer, net
from torch import nn, randn

CONJUGATES = {
    "matrix product": lambda m, x: x @ m.w.mH,
    "through a view": lambda m, x: F.linear(x, m.w.conj().t().t()),
    "of a computed tensor": lambda m, x: x @ (m.w * 2).mH,
    "dot product": lambda m, x: torch.dot(m.w[0].conj(), x[0]),
    "negated imaginary part": lambda m, x: x.real @ m.w.conj().imag,
    "returned": lambda m, x: (x * 2, (m.w * 2).conj()),
}


@pytest.mark.parametrize("name", CONJUGATES)
@pytest.mark.parametrize("size", [1, 5, 16])
def test_a_lazy_conjugate_stays_lazy_where_a_kernel_can_tell(name, size):
    x, w = (randn(size, size, dtype=torch.complex64) for _ in range(2))
    source = export(net(CONJUGATES[name], w=nn.Buffer(w)), x)
    assert_same(source, rewrite(source, "--check"), x)


def test_the_copy_of_a_tensor_that_is_zero_by_a_flag_stays():
    source = export(net(lambda m, x: x * torch._efficientzerotensor((2,)).clone()), randn(2))
    assert_same(source, rewrite(source), torch.full((2,), torch.inf))


def test_a_packed_layout_is_left_to_the_machine_that_runs():
    def forward(m, x):
        packed = torch.ops.aten._convert_weight_to_int4pack_for_cpu(m.q % 16, 1)
        return torch.ops.aten._weight_int4pack_mm_for_cpu(x, packed, 32, m.scales)

    stored = {"q": nn.Buffer(torch.randint(0, 99, (64, 64)).int()), "scales": buffer(2, 64, 2)}
    result = rewrite(export(net(forward, **stored), randn(1, 64)), "--check")
    assert operators(result) == {
        "_convert_weight_to_int4pack_for_cpu",
        "_weight_int4pack_mm_for_cpu",
    }


def claims(path):
    """For each matrix product, whether its metadata names a linear layer, and its module's path."""
    return [
        (
            any(
                node["metadata"].get(key, "").lower().endswith("linear")
                for key in ("nn_module_stack", "source_fn_stack")
            ),
            node["metadata"]["nn_module_stack"].split(",")[-2],
        )
        for node in graph_of(json.loads(entries(path)[PROGRAM]))["nodes"]
        if "mm." in node["target"]
    ]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("shape", [(8,), (1, 8), (2, 3, 8)])
def test_calls_claim_to_be_a_linear_layer_only_while_they_are_one(shape, strict):
    layers = {"a": nn.Linear(8, 8), "b": nn.Linear(8, 8, bias=False), "c": nn.Linear(8, 8)}
    module = net(lambda m, x: m.c(m.a(x)) + m.b(x), **layers)
    source = export(module, randn(shape), core=True, strict=strict)
    whole = [(True, "a"), (True, "c"), (True, "b")]
    assert claims(source) == whole
    assert claims(rewrite(source)) == [(False, path) for _, path in whole]
    torch.export.unflatten(torch.export.load("out.pt2"))
    assert claims(rewrite(source, "-p", "xnnpack")) == whole
    assert claims(rewrite(source, "--freeze", "buffers")) == whole
    # With a batch of one dimension, there are no views around the products to merge.
    merged = claims(rewrite(source, "-p", "simplify,cse"))
    assert merged[:2] == [(len(shape) == 2, "a"), (len(shape) == 2, "c")]


def read_then_count(m, h):
    before = h.clone()
    return m.n.add_(1), before * 2


def read_state_then_write_input(m, h):
    before = m.n.clone()
    h.add_(1)
    return m.n[:], before * 2


@pytest.mark.parametrize("forward", [read_then_count, read_state_then_write_input])
def test_returned_state_may_come_back_as_an_input(forward):
    source = export(net(forward, n=nn.Buffer(torch.zeros(2))), torch.zeros(2))
    result = rewrite(source, "--check")
    assert "clone" in operators(result)
    assert_same(source, result, torch.zeros(2))


def buffers_of(path):
    return set(dict(torch.export.load(path).module().named_buffers(remove_duplicate=False)))


def test_every_name_of_written_state_stays():
    cache = torch.zeros(2, 4)
    stored = {"cache": cache, "again": cache, "row": cache[1], "unused": torch.ones(2, 4)}
    module = net(lambda m, x: m.cache.add_(x) * 2, **{k: nn.Buffer(t) for k, t in stored.items()})
    source = export(module, randn(4))
    assert buffers_of(rewrite(source, "--check")) == {"cache", "again", "row"}
    assert_same(source, "out.pt2", randn(4))


@pytest.mark.parametrize("to", ["out.pt2", "out.json"])
def test_a_buffer_stays_that_the_program_writes_under_no_name(to):
    cache = torch.zeros(4)
    module = net(lambda m, x: m.held[0].add_(x) * 2, key_cache=nn.Buffer(cache), other=buffer(4))
    module.held = [module.key_cache.detach()]
    source = rewrite(export(module, randn(4)), "-p", "none", to=to)
    assert buffers_of(rewrite(source, to="result.pt2")) == {"key_cache"}


def test_transformers_generates_from_a_rewritten_program_with_a_static_cache():
    import transformers
    from transformers.integrations import executorch

    sizes = {"hidden_size": 16, "intermediate_size": 16, "vocab_size": 32}
    config = transformers.LlamaConfig(num_hidden_layers=1, num_attention_heads=2, **sizes)
    model = transformers.LlamaForCausalLM(config).eval()
    model.generation_config = transformers.GenerationConfig(
        use_cache=True,
        cache_implementation="static",
        cache_config={"batch_size": 1, "max_cache_len": 8},
    )
    torch.export.save(executorch.convert_and_export_with_cache(model), "in.pt2")
    expected, actual = (
        executorch.TorchExportableModuleWithStaticCache.generate(
            torch.export.load(path), torch.tensor([[1, 2]]), max_new_tokens=4
        )
        for path in ("in.pt2", rewrite("in.pt2", "--check"))
    )
    assert torch.equal(actual, expected)
