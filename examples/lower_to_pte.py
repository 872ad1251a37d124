"""Lowers a program to ExecuTorch with XNNPACK: lower_to_pte.py IN.pt2 OUT.pte."""

import sys
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import to_edge_transform_and_lower

if __name__ == "__main__":
    program = torch.export.load(sys.argv[1])
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    Path(sys.argv[2]).write_bytes(edge.to_executorch().buffer)
