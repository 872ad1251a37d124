"""`set-weights` takes checkpoints as their libraries write them."""

import json
from pathlib import Path

import huggingface_hub
import numpy
import pytest
import torch
from helpers import export, refusal, rewrite, run
from modules import buffer, net
from safetensors.torch import save_file, save_model
from torch import nn, randn
from torch.testing import assert_close

X = torch.ones(2, 4)


def layers():
    return nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))


def assert_takes(options, old, new, x=X):
    """The program of `old` then computes what `new` does."""
    assert_close(run(rewrite(export(old, x), "-p", f"set-weights:{options}"), x), new(x))


def test_the_old_names_of_a_weight_norm():
    old, new = (
        nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 4, 3), dim=2))
        for _ in range(2)
    )
    weights = {"0.weight_g": randn(1, 1, 3), "0.weight_v": randn(4, 4, 3), "0.bias": randn(4)}
    torch.save(weights, "new.pt")
    new.load_state_dict(weights)
    assert_takes("file=new.pt", old, new, randn(1, 4, 8))


def test_a_batch_norm_without_its_counter():
    old, new = (nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval() for _ in range(2))
    torch.save({k: t for k, t in new.state_dict().items() if "num_batches" not in k}, "new.pt")
    assert_takes("file=new.pt", old, new)


def test_the_index_says_which_shard_has_a_tensor():
    weights = (new := layers()).state_dict()
    places = {key: f"{key.partition('.')[2]}.safetensors" for key in weights}
    for shard in set(places.values()):
        save_file({key: t if places[key] == shard else -t for key, t in weights.items()}, shard)
    Path("m.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    assert_takes("file=m.safetensors.index.json", layers(), new)


@pytest.mark.parametrize("shard_bytes", [1000, 64], ids=["whole", "sharded"])
def test_ties_that_the_hub_has_dropped(shard_bytes):
    new = layers()
    new[1].weight = new[0].weight
    Path("folder").mkdir()
    huggingface_hub.save_torch_model(new, "folder", max_shard_size=shard_bytes)
    assert_takes("file=folder", layers(), new)


def test_the_config_names_the_weights():
    Path("folder").mkdir()
    Path("folder/config.json").write_text('{"transformers_weights": "tuned.safetensors"}')
    save_file(layers().state_dict(), "folder/model.safetensors")
    save_file((new := layers()).state_dict(), "folder/tuned.safetensors")
    assert_takes("file=folder", layers(), new)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_every_protocol_of_pickle(protocol):
    beside = {"loss": numpy.float64(0.25), "seen": {1, 2}, "state": numpy.zeros(3), "raw": b"x"}
    new = layers()
    torch.save({"state_dict": new.state_dict(), **beside}, "new.pt", pickle_protocol=protocol)
    assert_takes("file=new.pt", layers(), new)


def test_a_slice_that_save_model_has_dropped():
    def make():
        whole = buffer(4, 4)
        return net(lambda m, x: x @ m.w + m.part.sum(0), w=whole, part=nn.Buffer(whole[1:3]))

    save_model(new := make(), "new.safetensors")
    assert_takes("file=new.safetensors", make(), new)


def test_a_state_dict_that_was_cast_whole():
    old, new = (nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).eval() for _ in range(2))
    torch.save({key: tensor.double() for key, tensor in new.state_dict().items()}, "new.pt")
    assert_takes("file=new.pt", old, new)


def test_an_unused_tensor_of_four_bits():
    packed = torch.zeros(4, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    save_file({**(new := layers()).state_dict(), "draft": packed}, "new.safetensors")
    assert_takes("file=new.safetensors", layers(), new)


def test_keys_that_a_library_has_renamed():
    old, new = (net(lambda m, x: m.blocks(x), blocks=layers()) for _ in range(2))
    renamed = {
        "vit." + key.replace("blocks", "encoder.layer").replace("weight", "kernel"): tensor
        for key, tensor in new.state_dict().items()
    }
    save_file(renamed, "new.safetensors")
    message = refusal(export(old, X), "-p", "set-weights:file=new.safetensors")
    assert "'blocks.0.weight' | 'vit.encoder.layer.0.kernel'" in message
    assert "rename=" in message
    renames = "rename=encoder.layer=middle:rename=middle=blocks:rename=kernel=weight"
    assert_takes(f"file=new.safetensors:{renames}", old, new)


@pytest.mark.parametrize(("rename", "status"), [("weight", 2), ("=x", 2), ("weight=bias", 3)])
def test_a_rename_that_makes_no_sense(rename, status):
    save_file(layers().state_dict(), "new.safetensors")
    passes = f"set-weights:file=new.safetensors:rename={rename}"
    assert "renam" in refusal(export(layers(), X), "-p", passes, status=status)
