"""The files that a page of the manual may take for granted."""

import itertools
import shutil
from pathlib import Path

import torch
from helpers import ROOT, export, plain_pair, rewrite
from modules import net
from safetensors.torch import save_file
from torch import nn
from torch.export import Dim


def transformer():
    """What the manual calls `model.pt2`: token ids and a mask in, logits out."""

    def layer(m, x, mask):
        scores = m.query(x) @ x.transpose(1, 2) / 8 + (mask[:, None] - 1) * 100.0
        return x + m.mlp(scores.softmax(-1) @ x)

    def forward(m, input_ids, mask):
        x = m.embed(input_ids) * m.gain.exp()
        for one in m.layers:
            x = one(x, mask)
        return m.head(m.norm(x))

    def mlp():
        return nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 64))

    return net(
        forward,
        embed=nn.Embedding(100, 64),
        gain=nn.Buffer(torch.zeros(64)),
        layers=nn.ModuleList(net(layer, query=nn.Linear(64, 64), mlp=mlp()) for _ in range(2)),
        norm=nn.LayerNorm(64),
        head=nn.Linear(64, 100),
    )


def make_files():
    torch.manual_seed(0)
    model, ids, mask = transformer(), torch.randint(100, (2, 8)), torch.ones(2, 8).long()
    sizes = {0: Dim("batch", max=8), 1: Dim("length", max=128)}
    source = export(model, ids, mask, to="model.pt2", dynamic_shapes=(sizes, sizes))
    plain_pair(source)
    rewrite(source)
    rewrite(source, "-p", "mixed-precision", to="half.pt2")
    save_file(transformer().state_dict(), "checkpoint.safetensors")
    for folder, i in itertools.product(["batches", "held_out"], range(4)):
        Path(folder).mkdir(exist_ok=True)
        batch = {"input_ids": torch.randint(100, (4, 32)), "mask": torch.ones(4, 32).long()}
        save_file(batch, f"{folder}/{i}.safetensors")
    for name in ("examples", "rules"):
        shutil.copytree(ROOT / name, name)
