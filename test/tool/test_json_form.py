import json
import shutil
from pathlib import Path

import pytest
import torch
from helpers import (
    PROGRAM,
    ROOT,
    SAMPLE,
    assert_same,
    entries,
    export,
    inspect,
    operators,
    plain_pair,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    run,
    weightless_llama,
)
from modules import net, param
from safetensors.torch import load_file, save_file, save_model
from torch import nn, randn

X = torch.linspace(-1, 1, 16).view(2, 8)
NAMED = "lift,duplicate,fold-meta,fuse-const-args,compute-AOT"


def change_weights(change):
    source = plain_pair(SAMPLE)
    save_file(change(load_file("model.safetensors")), "changed.safetensors")
    return source, "--weights", "changed.safetensors"


def test_plain_files_in_and_loadable_files_out():
    source = plain_pair(SAMPLE)
    read_json(source, "program")
    result = rewrite(source, "-p", NAMED, "--weights-out", "new.safetensors", to="out.json")
    read_json(result, "program")
    assert torch.equal(
        load_file("new.safetensors")["t_fused_const"], load_file("model.safetensors")["w"].t()
    )
    assert_same(SAMPLE, rewrite(result, "--weights", "new.safetensors", "-p", "none"), X)


def test_converting_loses_nothing():
    base = randn(6, 4)
    stored = {
        "whole": nn.Parameter(randn(3, 4).t()),
        "rows": nn.Buffer(base[1:3]),
        "column": nn.Buffer(base[:, 2], persistent=False),
        "wide": nn.Buffer(randn(2, dtype=torch.complex128)),
        "odd": nn.Buffer(randn(4).to(torch.float8_e4m3fnuz)),
        "none": param(0, 4),
        "spread": randn(1).expand(4),
    }
    module = net(
        lambda m, x: (
            x @ m.whole,
            x * m.rows,
            m.column * 2,
            m.wide * 2,
            m.odd.float(),
            x * m.spread,
        ),
        **stored,
    )
    module.tied = module.whole
    torch.export.save(
        torch.export.export(module, (randn(4),)), "in.pt2", extra_files={"note": "größe"}
    )
    direct = rewrite("in.pt2", "-p", "none", to="direct.pt2")
    read_json(rewrite("in.pt2", "-p", "none", to="out.json"), "program")
    assert entries(rewrite("out.json", "-p", "none")) == entries(direct)
    assert json.loads(entries(direct)[PROGRAM]) == json.loads(entries("in.pt2")[PROGRAM])
    assert_same("in.pt2", "out.pt2", randn(4))
    saved = load_file("out.safetensors")
    assert torch.equal(saved["whole"], module.whole)
    assert "tied" not in saved


def test_strides_come_from_the_graph():
    conv = nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)
    source = export(conv, randn(1, 3, 4, 4))
    assert_same(source, rewrite(plain_pair(source)), randn(1, 3, 4, 4))


def test_shards():
    source = plain_pair(SAMPLE)
    tensors = load_file("model.safetensors")
    where = {name: f"part-{i % 2}.safetensors" for i, name in enumerate(tensors)}
    for shard in set(where.values()):
        save_file({name: t for name, t in tensors.items() if where[name] == shard}, shard)
    expected = rewrite(source, to="expected.pt2").read_bytes()
    Path("model.safetensors").unlink()
    assert "--weights" in refusal(source, status=4)
    index = Path("model.safetensors.index.json")
    index.write_text(json.dumps({"metadata": {}, "weight_map": where}))
    read_json(index, "safetensors-index")
    assert rewrite(source).read_bytes() == expected
    for outside in (
        "../part-0.safetensors",
        "a/../../b",
        str(Path("part-0.safetensors").resolve()),
    ):
        index.write_text(json.dumps({"weight_map": {**where, "w": outside}}))
        assert "outside the folder" in refusal(source)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (
            lambda ts: {k.replace("shift", "shifts"): t for k, t in ts.items()},
            ["'shift'", "nearest keys: 'shifts'"],
        ),
        (lambda ts: {"model." + k: t for k, t in ts.items()}, ["prefix 'model.'"]),
        (lambda ts: {**ts, "w": randn(8, 4)}, ["'w' is float32[8, 4]", "float32[8, 8]"]),
        (lambda ts: {**ts, "w": ts["w"].half()}, ["'w' is float16[8, 8]"]),
    ],
)
def test_wrong_weights_are_explained(change, words):
    message = refusal(*change_weights(change))
    assert all(word in message for word in words), message


def test_extra_tensors_get_one_warning():
    source = change_weights(lambda ts: {**ts, "spare": randn(1), "more": randn(1)})
    message = pt2opt("rewrite", *source, "--dry-run", "--check").stderr
    assert message.count("warning") == 1
    assert "2 tensors" in message


def test_ties_are_told_and_never_guessed():
    module = nn.Sequential(nn.Embedding(6, 4), nn.Linear(4, 6))
    module[1].weight = module[0].weight
    ids = torch.tensor([5, 0])
    original = export(module, ids)
    source = plain_pair(original)
    untied = inspect(source)["stored_bytes"]
    save_model(module, "model.safetensors")
    assert inspect(source)["stored_bytes"] == untied - 96
    save_file(
        {k: t.clone() for k, t in load_file("model.safetensors").items()}, "model.safetensors"
    )
    assert "--tie 1.weight=0.weight" in refusal(source)
    for tie in ("1.weight=0.weight", "0.weight=1.weight"):
        assert_same(original, rewrite(source, "--tie", tie), ids)
    assert "did you mean" in refusal(source, "--tie", "1.weigt=0.weight", status=2)


def test_a_graph_is_never_paired_with_other_weights():
    rewrite(SAMPLE, "-p", "none", to="old.json")
    rewrite(SAMPLE, "-p", "duplicate", to="new.json")
    assert "one step" in pt2opt("rewrite", "new.json", "-o", "new.json", status=2).stderr
    pt2opt("rewrite", "new.json", "-o", "other.json", "--weights-out", "new.safetensors", status=2)
    rewrite(export(nn.Linear(2, 2), randn(2)), to="a.json")
    rewrite(export(nn.Linear(2, 2), randn(2)), to="b.json")
    shutil.copy("a.safetensors", "b.safetensors")
    assert "ids differ" in refusal("b.json")


def test_a_checkpoint_is_only_replaced_when_it_is_named():
    save_file({"mine": randn(2)}, "model.safetensors")
    assert "--weights-out" in pt2opt("rewrite", SAMPLE, "-o", "model.json", status=2).stderr
    assert list(load_file("model.safetensors")) == ["mine"]
    rewrite(SAMPLE, "--weights-out", "model.safetensors", to="model.json").unlink()
    pt2opt("verify", SAMPLE, rewrite(SAMPLE, to="model.json"))


def test_the_example_with_an_inline_constant():
    example = ROOT / "examples/tiny/model.json"
    read_json(example, "program")
    assert run(rewrite(example, "-p", "none"), torch.ones(1, 2)).tolist() == [[13, 27]]
    assert (
        "shift"
        in read_json(rewrite(example, "-p", "dce", to="out.json"), "program")["pt2opt"][
            "inline_constants"
        ]
    )


def test_a_stored_pair_of_format_version_1_opens():
    assert_same(SAMPLE, rewrite(ROOT / "test/fixtures/json-form-1/model.json", "-p", "none"), X)


def test_a_weightless_model_folds_and_runs():
    module, ids = weightless_llama(layers=1)
    source = export(module, ids, core=True)
    result = rewrite(source, "-p", "fold-meta,lift")
    assert "arange" in operators(source) - operators(result)
    assert inspect(result)["stored_bytes"] == 0
    assert run(result, ids).shape == (1, 8, 128256)
