"""ExecuTorch's side of the tests: lowering a program, and running the result."""

import torch
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.runtime import Runtime


def run_pte(content, *args):
    return Runtime.get().load_program(content).load_method("forward").execute(list(args))


def lower(path, *args):
    """The outputs of the program on ExecuTorch's portable kernels."""
    return run_pte(exir.to_edge(torch.export.load(path)).to_executorch().buffer, *args)


def for_xnnpack(path):
    return exir.to_edge_transform_and_lower(
        torch.export.load(path), partitioner=[XnnpackPartitioner()]
    )


def delegate(path, *args):
    """The outputs with XNNPACK, and the operators that it was not given."""
    edge = for_xnnpack(path)
    targets = [
        str(getattr(n.target, "__name__", n.target))
        for n in edge.exported_program().graph.nodes
        if n.op == "call_function"
    ]
    left = [name for name in targets if name not in ("getitem", "executorch_call_delegate")]
    return run_pte(edge.to_executorch().buffer, *args), left


def quantized(module, *args):
    """The module as torchao's PT2E flow leaves it, with int8 weights per channel."""
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xnnpack
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e

    quantizer = xnnpack.XNNPACKQuantizer().set_global(
        xnnpack.get_symmetric_quantization_config(is_per_channel=True)
    )
    prepared = prepare_pt2e(torch.export.export(module, args).module(), quantizer)
    prepared(*args)
    return convert_pt2e(prepared)
