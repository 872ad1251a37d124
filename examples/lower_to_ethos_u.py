"""Lowers a program to ExecuTorch for an Ethos-U: lower_to_ethos_u.py IN.pt2 OUT.pte CHIP.

CHIP is as Vela names it, such as ethos-u55-128 or ethos-u85-256.
"""

import sys
from pathlib import Path

import torch
from executorch.backends.arm.ethosu import EthosUCompileSpec, EthosUPartitioner
from executorch.exir import to_edge_transform_and_lower
from executorch.kernels import quantized  # noqa: F401  For conversions outside the delegate.

if __name__ == "__main__":
    program = torch.export.load(sys.argv[1])
    partitioner = EthosUPartitioner(EthosUCompileSpec(sys.argv[3]))
    edge = to_edge_transform_and_lower(program, partitioner=[partitioner])
    Path(sys.argv[2]).write_bytes(edge.to_executorch().buffer)
