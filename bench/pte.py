"""Lowers programs to XNNPACK, for the benchmarks that run them in ExecuTorch."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # Registers the operators of static int8.
from executorch import exir
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.runtime import Runtime

LAYERS = {f"aten.{name}.default" for name in ("linear", "mm", "addmm", "convolution")}


def lowered(path: Path, takes_all_layers: bool = True) -> Path:
    """Fails unless XNNPACK takes every layer, if it should. A result is kept for the same bytes."""
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha1").hexdigest()[:8]
    result = path.with_name(f"{path.stem}_{digest}.pte")
    if not result.exists():
        program = torch.export.load(path)
        edge = exir.to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
        left = {getattr(n.target, "__name__", "") for n in edge.exported_program().graph.nodes}
        assert not (takes_all_layers and left & LAYERS)
        # Without this, each call would dequantize all of a table that torchao has quantized.
        config = exir.ExecutorchBackendConfig(
            do_quant_fusion_and_const_prop=any("dequantize_affine" in name for name in left)
        )
        result.write_bytes(edge.to_executorch(config).buffer)
    return result


def forward_of(pte: Path) -> Callable[[Sequence[torch.Tensor]], list[torch.Tensor]]:
    """Its results last only until the next call."""
    return Runtime.get().load_program(pte).load_method("forward").execute


def megabytes(path: Path) -> float:
    return path.stat().st_size / 1e6
