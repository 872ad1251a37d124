"""SmolLM2-135M gets its weights from its Hugging Face checkpoint, and has to say the same."""

import pytest
import torch
import transformers as tf
from helpers import export, inspect, pt2opt, refusal, rewrite
from huggingface_hub import snapshot_download
from modules import net
from safetensors.torch import save_file
from torch.export import Dim

NAME = "HuggingFaceTB/SmolLM2-135M"
PROMPT = "The capital of France is"
TOKENS = 12


def logits_of(model):
    return net(lambda m, ids: m.model(ids, use_cache=False).logits, model=model.eval())


def export_for_any_length(model, to):
    ids = torch.zeros(1, 8, dtype=torch.long, device=model.device)
    return export(logits_of(model), ids, to=to, dynamic_shapes=({1: Dim("length", max=64)},))


@torch.no_grad()
def generate(module):
    tokenizer = tf.AutoTokenizer.from_pretrained(NAME)
    ids = tokenizer(PROMPT, return_tensors="pt").input_ids
    for _ in range(TOKENS):
        ids = torch.cat([ids, module(ids)[:, -1:].argmax(-1)], 1)
    return tokenizer.decode(ids[0])


@pytest.fixture(scope="module")
def model():
    return tf.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)


@pytest.fixture(scope="module", params=["bfloat16", "sharded"])
def folder(request, model, tmp_path_factory):
    """The hub has the checkpoint in bfloat16."""
    if request.param == "bfloat16":
        return snapshot_download(NAME, allow_patterns=["config.json", "*.safetensors"])
    shards = tmp_path_factory.mktemp("shards")
    model.save_pretrained(shards, max_shard_size="150MB")
    assert len(list(shards.glob("*.safetensors"))) > 2
    return shards


def assert_generates_as(model, graph, options):
    result = rewrite(graph, "-p", f"set-weights:{options},default", "--check")
    text = generate(torch.export.load(result).module())
    print(f"\n{text!r}")
    assert text == generate(logits_of(model))
    assert inspect(result)["stored_bytes"] < 1.01 * sum(p.nbytes for p in model.parameters())
    result.unlink()


def test_exported_on_meta(model, folder):
    with torch.device("meta"):
        graph = export_for_any_length(tf.AutoModelForCausalLM.from_config(model.config), "meta.pt2")
    missing = "model.model.rotary_emb.inv_freq"
    assert f"'{missing}' has no values" in refusal(graph, "-p", f"set-weights:file={folder}")
    save_file({missing: model.model.rotary_emb.inv_freq}, "buffers.safetensors")
    assert_generates_as(model, graph, f"file={folder}:file=buffers.safetensors")


def test_stripped_of_its_weights(model, folder):
    """Of a model that is not trained, so that nothing right can be left over."""
    graph = export_for_any_length(tf.AutoModelForCausalLM.from_config(model.config), "graph.pt2")
    pt2opt("rewrite", graph, "-o", graph, "-p", "strip:weights=true")
    assert graph.stat().st_size < 4 << 20
    assert_generates_as(model, graph, f"file={folder}")
