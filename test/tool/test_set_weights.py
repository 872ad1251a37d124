"""`set-weights` and `strip:weights`, against an export of the model that has those weights."""

import copy
import json
from pathlib import Path

import cases_models
import pytest
import referee
import safetensors.torch
import torch
import transformers as tf
from helpers import (
    FIXTURES,
    assert_fit_for_pytorch,
    assert_same,
    assert_same_bits,
    export,
    inspect,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import buffer, net, param
from safetensors.torch import save_file
from torch import nn, randn
from torch._subclasses.fake_tensor import FakeTensorMode

IDS = torch.tensor([[1, 5, 3]])


def set_weights(source, options, *flags, to="out.pt2"):
    """The messages."""
    passes = f"set-weights:{options}"
    return pt2opt("rewrite", source, "-o", to, "-p", passes, "--check", *flags).stderr


def tied():
    module = net(
        lambda m, ids: m.head(m.norm(m.embed(ids))) * m.scale,
        embed=nn.Embedding(8, 4),
        norm=nn.BatchNorm1d(3).eval(),
        head=nn.Linear(4, 8),
        scale=nn.Buffer(torch.full((8,), 3.0), persistent=False),
    )
    module.head.weight = module.embed.weight
    nn.init.normal_(module.norm.running_mean)
    return module


def wrapped(model):
    return net(lambda m, ids: m.model(ids), model=model)


def dense(state):
    return {key: tensor.clone() for key, tensor in state.items()}


def save_shards(state):
    Path("shards").mkdir()
    shards = {key: f"part-{i % 2}.bin" for i, key in enumerate(state)}
    for name in set(shards.values()):
        torch.save({key: state[key] for key in state if shards[key] == name}, f"shards/{name}")
    Path("shards/pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))


def prefixed(state, prefix):
    return {prefix + key: tensor for key, tensor in state.items()}


SAVERS = {
    "a.safetensors": lambda m: save_file(dense(m.state_dict()), "a.safetensors"),
    "tied.safetensors": lambda m: safetensors.torch.save_model(m, "tied.safetensors"),
    "state.pt": lambda m: torch.save(m.state_dict(), "state.pt"),
    "parallel.pt": lambda m: torch.save(prefixed(m.state_dict(), "module."), "parallel.pt"),
    "training.ckpt": lambda m: torch.save(
        {
            "epoch": 3,
            "state_dict": prefixed(m.state_dict(), "_orig_mod."),
            "optimizer": torch.optim.Adam(m.parameters()).state_dict(),
        },
        "training.ckpt",
    ),
    "shards": lambda m: save_shards(m.state_dict()),
}


@pytest.mark.parametrize("wrap", [lambda module: module, wrapped], ids=["bare", "wrapped"])
@pytest.mark.parametrize("path", SAVERS)
def test_any_kind_of_checkpoint_gives_what_a_new_export_does(path, wrap):
    source, trained = export(wrap(tied()), IDS), tied()
    SAVERS[path](trained)
    assert "warning" not in set_weights(source, f"file={path}")
    again = export(wrap(trained), IDS, to="again.pt2")
    pt2opt("diff", again, "out.pt2")
    assert_same(again, "out.pt2", IDS)
    assert referee.stored_bytes("out.pt2") == referee.stored_bytes(source)


@pytest.mark.parametrize("to", ["out.pt2", "out.json"])
@pytest.mark.parametrize(
    ("given", "taken"), [(torch.bfloat16, torch.float32), (torch.float32, torch.float16)], ids=str
)
def test_tensors_are_cast_and_laid_out_as_the_program_has_them(given, taken, to):
    def build():
        module = net(lambda m, x: (x @ m.a, x @ m.b), a=param(300, 500), b=param(300, 500))
        module.b.data = module.b.data.t().contiguous().t()
        return module

    x = randn(1, 300).to(taken)
    source, trained = export(build().to(taken), x), build().to(given)
    torch.save(trained.state_dict(), "state.pt")
    message = set_weights(source, "file=state.pt,default", to=to)
    assert f"cast 2 tensors from {str(given)[6:]} to {str(taken)[6:]}" in message
    result = rewrite(to, "-p", "none", to="result.pt2")
    assert_same(export(trained.to(taken), x, to="again.pt2"), result, x)
    assert torch.export.load(result).state_dict["b"].stride() == (1, 300)


def test_what_does_not_fit_is_named():
    source, state = export(tied(), IDS), dense(tied().state_dict())

    def message(changes, options=""):
        changed = {key: t for key, t in (state | changes).items() if t is not None}
        save_file(changed, "state.safetensors")
        return refusal(source, "-p", f"set-weights:file=state.safetensors{options}")

    misspelt = {"head.bias": None, "head.bais": randn(8)}
    assert "'head.bias' is not in state.safetensors" in message(misspelt)
    assert "'head.bias' | 'head.bais'" in message(misspelt)
    assert "are tied in the program, and differ" in message({"head.weight": randn(8, 4)})
    assert "float32[9] in state.safetensors" in message({"head.bias": randn(9)}, ":partial=true")
    assert "quantize" in message({"head.bias": torch.ones(8, dtype=torch.int8)})
    assert "not in" in message(dict.fromkeys(state) | {"other": randn(1)}, ":partial=true")
    torch.save(nn.Linear(2, 2), "model.pt")
    assert "not the model itself" in refusal(source, "-p", "set-weights:file=model.pt")
    assert "torch.save" in refusal(source, "-p", f"set-weights:file={source}")
    assert "is a folder without" in refusal(source, "-p", "set-weights:file=.")
    refusal(source, "-p", "set-weights:file=absent.pt", status=4)
    refusal(source, "-p", "set-weights", status=2)
    flags = ["-o", "a.json", "--weights-out", "state.safetensors"]
    passes = "set-weights:file=state.safetensors"
    assert "is an input" in pt2opt("rewrite", source, *flags, "-p", passes, status=2).stderr


def test_part_of_the_weights_can_be_set():
    module, trained = tied(), tied()
    source = export(module, IDS)
    save_file({"head.bias": trained.head.bias.data}, "head.safetensors")
    assert "are not in head.safetensors" in set_weights(
        source, "file=head.safetensors:partial=true"
    )
    module.head.bias = trained.head.bias
    assert_same_bits(run("out.pt2", IDS), module(IDS))
    torch.save(tied().state_dict(), "all.pt")
    set_weights("out.pt2", "file=all.pt", "--skip", "head.bias", to="kept.pt2")
    assert_same_bits(torch.export.load("kept.pt2").state_dict["head.bias"], trained.head.bias)


def test_two_models_in_one_checkpoint_have_to_be_told_apart():
    source, average = export(tied(), IDS), tied()
    torch.save({"model": tied().state_dict(), "ema": average.state_dict()}, "both.pt")
    assert "equally well" in refusal(source, "-p", "set-weights:file=both.pt")
    set_weights(source, "file=both.pt:drop-prefix=ema")
    assert_same_bits(run("out.pt2", IDS), average(IDS))


@pytest.mark.parametrize("stripped", [False, True], ids=["whole", "stripped"])
def test_views_of_one_storage_stay_so(stripped):
    def build():
        table = randn(4, 4)
        views = {"rows": nn.Buffer(table[1:]), "column": nn.Buffer(table[:, 2])}
        return net(lambda m, x: (m.column.add_(x), m.rows * 2)[1], **views)

    source, trained = export(build(), randn(4)), build()
    source = rewrite(source, "-p", "strip:weights=true", to="graph.pt2") if stripped else source
    torch.export.load(source)
    save_file(dense(trained.state_dict()), "state.safetensors")
    set_weights(source, "file=state.safetensors")
    assert_same(export(trained, randn(4), to="again.pt2"), "out.pt2", randn(4))
    save_file({"rows": randn(3, 4), "column": randn(4)}, "apart.safetensors")
    assert "different values" in refusal(source, "-p", "set-weights:file=apart.safetensors")


def test_weights_that_only_the_checkpoint_ties_stay_apart():
    source = export(net(lambda m, x: m.a.add_(x) * m.b, a=buffer(3), b=buffer(3)), randn(3))
    torch.save(dict.fromkeys("ab", torch.ones(3)), "state.pt")
    set_weights(source, "file=state.pt")
    assert run("out.pt2", torch.ones(3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize("form", ["graph.pt2", "graph.json", "graph.ir"])
def test_a_stripped_program_gets_its_weights_back(form):
    module = tied()
    source = export(module, IDS)
    graph = rewrite(source, "-p", "strip:weights=true", "--check", to=form)
    assert inspect(graph)["stored_bytes"] == module.scale.nbytes
    state = dense(module.state_dict())
    for dropped in ("head.weight", "embed.weight"):
        save_file({k: t for k, t in state.items() if k != dropped}, "state.safetensors")
        set_weights(graph, "file=state.safetensors")
        pt2opt("diff", source, "out.pt2")
        assert referee.stored_bytes("out.pt2") == referee.stored_bytes(source)
    archive = rewrite(graph, "-p", "none", to="loadable.pt2")
    assert all(tensor.is_meta for tensor in torch.export.load(archive).state_dict.values())


def test_stripping_ties_nothing_that_was_apart():
    inner = net(lambda m, x, given: x @ given, weight=param(2, 2))
    module = net(lambda m, x: m.inner(x, m.other.weight), inner=inner, other=nn.Linear(2, 2))
    source = export(module, randn(2))
    torch.save(module.state_dict(), "state.pt")
    set_weights(rewrite(source, "-p", "strip:weights=true", to="graph.pt2"), "file=state.pt")
    pt2opt("diff", source, "out.pt2")


def test_a_stripped_program_that_a_release_wrote_still_opens():
    save_file(
        {"a": torch.tensor([1.0, 2.0]), "rows": torch.ones(2, 2), "row": torch.ones(2)},
        "state.safetensors",
    )
    set_weights(FIXTURES / "weight-notes/stripped.ir", "file=state.safetensors")
    assert run("out.pt2", torch.ones(2)).tolist() == [[3, 6], [2, 4]]


@pytest.mark.sweep
@pytest.mark.parametrize("core", [False, True], ids=["training", "core"])
@pytest.mark.parametrize(
    "mode", [lambda: torch.device("meta"), FakeTensorMode], ids=["meta", "fake"]
)
def test_a_model_exported_without_values_gets_them_from_a_hugging_face_folder(mode, core):
    config = tf.LlamaConfig(
        vocab_size=64, tie_word_embeddings=True, use_cache=False, **cases_models.ENCODER
    )
    real = tf.LlamaForCausalLM(config).eval()
    real.save_pretrained("folder", max_shard_size="100KB")
    with mode():
        empty = cases_models.FirstOutput(tf.LlamaForCausalLM(config).eval(), ("input_ids",))
        ids = torch.zeros(1, 3, dtype=torch.long)
    source = export(empty, ids, core=core)
    assert "'model.model.rotary_emb.inv_freq' has no values" in refusal(
        source, "-p", "set-weights:file=folder"
    )
    save_file({"rotary_emb.inv_freq": real.model.rotary_emb.inv_freq}, "buffers.safetensors")
    message = set_weights(source, "file=folder:file=buffers.safetensors")
    assert "adding 'model.' to its keys" in message
    state = torch.export.load("out.pt2").state_dict
    assert state["model.lm_head.weight"].is_set_to(state["model.model.embed_tokens.weight"])
    with torch.no_grad():
        torch.testing.assert_close(run("out.pt2", IDS), real(IDS).logits)
    assert_fit_for_pytorch("out.pt2")


FOLDS = {
    "a transpose": (lambda m, x: x @ m.a.t() @ m.b, ""),
    "equal weights": (lambda m, x: x @ m.a @ m.b, ""),
    "a constant times a weight": (lambda m, x: x @ (m.table * m.a) @ m.a @ m.b.add_(0), ""),
    "a number": (lambda m, x: x @ m.a * m.a[0, 0].item() + m.b.add_(0), ""),
    "a buffer": (lambda m, x: x @ m.a @ m.b.exp(), "--freeze=buffers"),
}


@pytest.mark.parametrize("name", FOLDS)
def test_a_program_whose_weights_were_folded_is_refused(name):
    forward, flag = FOLDS[name]
    module = net(forward, a=nn.Parameter(torch.ones(2, 2), False), b=nn.Buffer(torch.ones(2, 2)))
    module.table = randn(2, 2)
    folded = rewrite(export(module, randn(2)), *flag.split(), to="folded.pt2")
    save_file({"a": randn(2, 2), "b": randn(2, 2)}, "state.safetensors")
    for source, passes in ((folded, ""), ("in.pt2", "default,")):
        message = refusal(source, "-p", f"{passes}set-weights:file=state.safetensors:partial=true")
        assert "start from the unfolded program" in message


def test_folds_that_read_no_weight_do_no_harm():
    def build():
        return net(lambda m, x: m.layer(x + torch.arange(4).exp()), layer=nn.Linear(4, 4))

    folded, trained, x = rewrite(export(build(), randn(4)), to="folded.pt2"), build(), randn(4)
    torch.save(trained.state_dict(), "state.pt")
    set_weights(rewrite(folded, "-p", "strip:weights=true", to="graph.pt2"), "file=state.pt")
    assert_same_bits(run("out.pt2", x), trained(x))


def test_a_tied_name_that_a_pass_has_dropped_still_counts():
    trained = tied()
    state = dense(trained.state_dict())
    del state["head.weight"]
    save_file(state, "state.safetensors")
    part = rewrite(export(tied(), IDS), "-p", "extract:module=head", to="part.pt2")
    set_weights(part, "file=state.safetensors")
    x = randn(1, 3, 4)
    assert_same_bits(run("out.pt2", x), trained.head(x))
    cleaned = rewrite("in.pt2", "-p", "dce", to="cleaned.pt2")
    assert "embed.weight" not in torch.export.load(cleaned).state_dict
    set_weights(cleaned, "file=state.safetensors")
    assert_same_bits(run("out.pt2", IDS), trained(IDS))


def test_the_steps_before_the_weights_are_checked_on_seeded_ones():
    module = tied()
    graph = rewrite(export(copy.deepcopy(module), IDS), "-p", "strip:weights=true", to="graph.pt2")
    torch.save(module.state_dict(), "state.pt")
    passes = "extract:output=norm,set-weights:file=state.pt"
    message = pt2opt("rewrite", graph, "-o", "out.pt2", "-p", passes, "--check").stderr
    assert "with seeded values" in message
    assert_same_bits(run("out.pt2", IDS), module.norm(module.embed(IDS)))
    rewrite(graph, "-p", "extract:output=norm", "--check")


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("versions/*.pt2")), ids=lambda p: p.stem)
def test_every_layout_can_be_stripped_and_filled(path):
    rewrite(path, "-p", "none", to="pair.json")
    set_weights(rewrite(path, "-p", "strip:weights=true", to="graph.pt2"), "file=pair.safetensors")
    pt2opt("verify", path, "out.pt2")
