"""Where a CUDA kernel is not its CPU namesake. None of this needs a GPU."""

import math

import pytest
import torch
import torch.nn.functional as F
from helpers import counts, export, refusal, rewrite, run
from modules import net
from torch import nn, randn
from torch._subclasses import FakeTensorMode
from torch.testing import assert_close

aten = torch.ops.aten
ATTENTION = "scaled_dot_product_attention"


def exported_on_cuda(forward, *args):
    with FakeTensorMode():
        fakes = [torch.empty(x.shape, dtype=x.dtype, device="cuda:0") for x in args]
    return export(net(forward), *fakes)


def test_causal_flash_attention_aligns_its_mask_to_the_last_key():
    def forward(m, q, k):
        return aten._scaled_dot_product_flash_attention(q, k, k, 0.0, True)[0]

    q, k = randn(1, 2, 3, 8).half(), randn(1, 2, 5, 8).half()
    assert "causal mask" in refusal(exported_on_cuda(forward, q, k), "-p", "move-to-device")
    moved = rewrite(exported_on_cuda(forward, k, k + 1), "-p", "move-to-device")
    assert_close(run(moved, k, k), F.scaled_dot_product_attention(k, k, k, is_causal=True))


def test_an_overload_that_the_cpu_lacks():
    source = exported_on_cuda(lambda m, x: torch.mm(x, x, torch.float32), randn(4, 4).half())
    assert "aten.mm.dtype, which does not exist on cpu" in refusal(source, "-p", "move-to-device")


class CudaAttention(torch.overrides.TorchFunctionMode):
    """Treats a mask as CUDA's memory-efficient kernel does."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        is_attention = function is aten.scaled_dot_product_attention.default
        return (self.attend if is_attention else function)(*args, **(kwargs or {}))

    def attend(self, q, k, v, attn_mask=None, *args, **kwargs):
        if attn_mask is not None and attn_mask.is_floating_point():
            assert attn_mask.dtype == q.dtype
            overflows = (attn_mask.float() * math.log2(math.e)).isneginf()
            attn_mask = attn_mask.masked_fill(overflows, -math.inf)
        return F.scaled_dot_product_attention(q, k, v, attn_mask, *args, **kwargs)


def fused_for_cuda(module, *args):
    passes = "move-to-device:to=cuda,fuse,move-to-device:to=cpu"
    result = rewrite(export(module, *args), "-p", passes)
    with CudaAttention():
        assert_close(run(result, *args), module(*args), atol=3e-2, rtol=0)
    return result


@pytest.mark.parametrize("is_stored", [True, False])
def test_a_row_of_the_lowest_float_keeps_its_equal_weights(is_stored):
    def forward(m, q, k, v, mask):
        return (q @ k.mT * 0.5 + (m.mask if is_stored else mask)).softmax(-1) @ v

    mask = torch.full((8, 8), torch.finfo().min).triu()
    args = (*(randn(1, 2, 8, 8) for _ in range(3)), mask)
    result = fused_for_cuda(net(forward, mask=nn.Buffer(mask.clone())), *args)
    assert (ATTENTION in counts(result)) == is_stored


def test_a_float32_mask_keeps_its_queries_in_float32():
    def forward(m, q, k, v, mask):
        return F.scaled_dot_product_attention(q.float(), k.float(), v.float(), mask).half()

    fused_for_cuda(net(forward), *(randn(1, 2, 8, 8).half() for _ in range(3)), randn(8, 8))
