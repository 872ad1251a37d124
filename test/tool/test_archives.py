"""Every layout, and files as people really have them."""

import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest
import torch
from helpers import (
    FIXTURES,
    PROGRAM,
    SAMPLE,
    TOOL,
    WEIGHTS_CONFIG,
    assert_same,
    assert_same_bits,
    edit,
    entries,
    export,
    graph_of,
    inspect,
    operators,
    pack,
    plain_pair,
    pt2opt,
    refusal,
    rewrite,
    run,
)
from modules import buffer, net
from safetensors.torch import load_file, save_file
from torch import nn, randn
from torch.export.pt2_archive._package import load_pt2, package_pt2
from torch.testing._internal.two_tensor import TwoTensor

X = torch.linspace(-1, 1, 16).view(2, 8)


@pytest.mark.parametrize(
    ("version", "layout"),
    [
        ("2.5", "flat-zip"),
        ("2.7", "flat-zip"),
        ("2.8", "pickled-archive"),
        ("2.9", "archive"),
        ("2.13", "archive"),
    ],
)
def test_older_versions_keep_their_layout_or_upgrade(version, layout):
    source = FIXTURES / f"versions/torch-{version}.pt2"
    before, after = inspect(source), inspect(rewrite(source, "--check"))
    assert (after["layout"], after["schema_version"]) == (layout, before["schema_version"])
    assert after["calls"] < before["calls"]
    upgraded = rewrite(source, "--upgrade", to="new.pt2")
    assert inspect(upgraded)["layout"] == "archive"
    # Today's PyTorch cannot load what 2.5 wrote; `make test-versions` has each load its own.
    reference = (
        rewrite(source, "--upgrade", "-p", "none", to="ref.pt2") if version == "2.5" else source
    )
    assert_same(reference, upgraded, X)
    if version != "2.5":
        assert_same(source, "out.pt2", X)
    through_json = rewrite(rewrite(source, to="out.json"), "-p", "none", to="back.pt2")
    assert through_json.read_bytes() == Path("out.pt2").read_bytes()


def test_a_file_of_pytorch_2_6_gets_nothing_that_it_cannot_load():
    source = FIXTURES / "versions/torch-2.6.pt2"
    result = rewrite(source, "--check")
    assert (
        "aten.clone.default" in inspect(result)["operators"].keys() - inspect(source)["operators"]
    )
    assert b'"kind"' not in entries(result)["serialized_exported_program.json"]
    assert "schema 8.2 gives higher_order.cond" in refusal(source, "--upgrade")


@pytest.mark.parametrize("version", ["2.6", "2.7"])
def test_forward_of_an_older_version_loses_an_input_that_is_fixed(version):
    source = FIXTURES / f"versions/torch-{version}.pt2"
    rewrite(source, "-p", "specialize:value=x=ones", "--check")
    # Today's PyTorch cannot load the `cond` of 2.6, so it cannot give the reference.
    save_file({"x": torch.ones_like(X)}, "ones.safetensors")
    pt2opt("run", source, "--inputs", "ones.safetensors", "-o", "results.safetensors")
    assert_same_bits(run("out.pt2"), [*load_file("results.safetensors").values()])


def test_a_newer_minor_schema_passes_through_and_a_newer_major_is_refused():
    def extend(document):
        document["schema_version"]["minor"] = 99
        graph = graph_of(document)
        softmax = graph["nodes"][-1]
        softmax["inputs"].append({"name": "news", "arg": {"as_news": {"of": "gt"}}, "mood": 1})
        for place in (
            document,
            document["graph_module"],
            graph,
            softmax,
            graph["tensor_values"]["x"],
        ):
            place["news"] = {"list": [1.5, None, "größe"]}

    source = edit(SAMPLE, extend)
    assert json.loads(entries(rewrite(source, "-p", "none"))[PROGRAM]) == json.loads(
        entries(source)[PROGRAM]
    )
    assert entries(rewrite(source))[PROGRAM].count(b'"news"') == 6
    assert "gt" in operators("out.pt2")
    assert "schema version 9.20" in refusal(
        edit(SAMPLE, lambda document: document["schema_version"].update(major=9))
    )


def test_several_programs_and_other_entries():
    programs = {
        name: torch.export.export(net(lambda m, x: x * m.w.exp(), w=buffer(4)), (randn(4),))
        for name in ("model", "draft")
    }
    package_pt2("two.pt2", exported_programs=programs, extra_files={"note.txt": "größe"})
    source = pack(
        {**entries("two.pt2"), "data/aotinductor/model/a.so": b"\0compiled", "unknown/x": b"?"}
    )
    assert "AOTInductor" in pt2opt("rewrite", source, "-o", "all.pt2", "--check").stderr
    assert entries("all.pt2")["unknown/x"] == b"?"
    loaded = load_pt2(str(rewrite("two.pt2", "--program", "draft")))
    assert loaded.extra_files == {"note.txt": "größe"}
    assert list(loaded.exported_programs["model"].state_dict) == ["w"]
    assert list(loaded.exported_programs["draft"].state_dict) == ["exp_fused_const"]
    assert torch.equal(
        loaded.exported_programs["draft"].module()(X[0, :4]), programs["draft"].module()(X[0, :4])
    )
    assert "--program" in pt2opt("rewrite", "two.pt2", "-o", "out.json", status=2).stderr
    assert inspect(rewrite("two.pt2", "--program", "draft", to="out.json"))["program"] == "draft"


def test_a_tensor_subclass_passes_through_unopened():
    module = net(
        lambda m, x: x * m.two.exp() + m.w.exp(),
        two=nn.Buffer(TwoTensor(randn(4), randn(4))),
        w=buffer(4),
    )
    source = export(module, randn(4))
    result = rewrite(rewrite(source, to="out.json"))
    assert inspect(result)["operators"]["aten.exp.default"] == 1
    assert torch.equal(torch.export.load(result).module()(X[0, :4]).b, module(X[0, :4]).b)


def test_a_custom_object_passes_through():
    argument = {"name": "obj_queue", "class_fqn": "__torch__.torch.classes.a.Queue"}

    def add_object(document):
        graph_of(document)["inputs"].insert(0, {"as_custom_obj": argument})
        graph_of(document)["custom_obj_values"]["obj_queue"] = argument
        document["graph_module"]["signature"]["input_specs"].insert(
            0, {"custom_obj": {"arg": argument, "custom_obj_name": "queue"}}
        )

    entry = {
        "path_name": "custom_obj_0",
        "is_param": False,
        "use_pickle": True,
        "tensor_meta": None,
    }
    config = "data/constants/model_constants_config.json"
    files = entries(
        edit(
            edit(SAMPLE, add_object),
            lambda document: document["config"].update(queue=entry),
            config,
        )
    )
    result = entries(
        rewrite(rewrite(pack({**files, "data/constants/custom_obj_0": b"pickle"}), to="out.json"))
    )
    assert result["data/constants/custom_obj_0"] == b"pickle"
    assert json.loads(result[config])["config"]["queue"] == entry
    assert graph_of(json.loads(result[PROGRAM]))["custom_obj_values"] == {"obj_queue": argument}


def test_every_dtype_folds_in_every_layout():
    names = [
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "uint16",
        "uint32",
        "uint64",
        "bool",
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "complex32",
        "complex64",
        "complex128",
        "float8_e4m3fn",
        "float8_e5m2",
        "float8_e4m3fnuz",
        "float8_e5m2fnuz",
        "float8_e8m0fnu",
    ]
    stored = {
        f"w_{name}": nn.Buffer(torch.tensor([[1.0, 2.0], [4.0, 8.0]]).to(getattr(torch, name)))
        for name in names
    }
    module = net(
        lambda m, x: [x * getattr(m, name).t().to(torch.complex64) for name in stored], **stored
    )
    source = export(module, randn(2))
    assert_same(source, rewrite(source), randn(2))
    assert operators("out.pt2") == {"mul"}

    document = json.loads(rewrite(source, "-p", "none", to="out.json").read_text())
    document["pt2opt"]["layout"] = "pickled-archive"
    Path("out.json").write_text(json.dumps(document))
    assert_same(source, rewrite("out.json", "-p", "none"), randn(2))
    pt2opt("diff", source, "out.pt2")


def test_an_unknown_dtype_passes_through():
    files = entries(
        export(
            net(lambda m, x: x * m.w.t(), w=nn.Buffer(torch.ones(2, 2, dtype=torch.uint8))),
            randn(2),
        )
    )
    source = pack(
        {name: content.replace(b'"dtype": 1,', b'"dtype": 99,') for name, content in files.items()}
    )
    assert inspect(rewrite(rewrite(source, to="out.json")))["tensors"][0]["dtype"] == "dtype99"


def relabel(path, old, new, to):
    files = entries(path)
    return pack(
        {n: c.replace(old, new) if n.endswith(".json") else c for n, c in files.items()}, to
    )


def test_cuda_tensors_are_computed_on_the_cpu_and_keep_their_label():
    result = rewrite(relabel(SAMPLE, b'"cpu"', b'"cuda"', "cuda.pt2"), "--check")
    assert {tensor["device"] for tensor in inspect(result)["tensors"]} == {"cuda"}
    assert operators(result) == operators(rewrite(SAMPLE, to="cpu.pt2"))
    assert_same(SAMPLE, relabel(result, b'"cuda"', b'"cpu"', "back.pt2"), X)


def test_fake_weights_are_not_folded_as_zeros():
    with torch._subclasses.FakeTensorMode():
        module, x = net(lambda m, x: x * m.a.exp() * m.b, a=buffer(4), b=buffer(4)), randn(4)
    result = rewrite(rewrite(export(module, x), to="out.json"))
    assert "exp" in operators(result)
    assert [(t["name"], t["has_values"]) for t in inspect(result)["tensors"]] == [
        ("a", False),
        ("b", False),
    ]


@pytest.mark.parametrize("root", ["", "My Model/", "a/b/"])
def test_unzipped_and_zipped_again(root):
    files = dict(sorted(entries(SAMPLE).items()))
    source = pack(
        {"data/": b"", **files, "models/.DS_Store": b"\0"},
        root=root,
        compression=zipfile.ZIP_DEFLATED,
    )
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr(f"__MACOSX/{root}models/._model.json", b"\0")
    assert rewrite(source).read_bytes() == rewrite(SAMPLE, to="clean.pt2").read_bytes()


@pytest.mark.parametrize("via", ["out.pt2", "out.json"])
def test_extra_files_keep_their_names(via):
    names = ["a.txt", "._a", ".DS_Store", "desktop.ini", "cfg\\b.json", "__MACOSX/c", "d/Thumbs.db"]
    program = torch.export.load(SAMPLE)
    torch.export.save(program, "in.pt2", extra_files={name: name for name in names})
    found = dict.fromkeys(names, "")
    torch.export.load(rewrite(rewrite("in.pt2", to=via), to="result.pt2"), extra_files=found)
    assert found == {name: name for name in names}


def test_zipped_again_with_backslashes_and_clutter_among_the_extra_files():
    files = {**entries(SAMPLE), "extra/a.txt": b"a"}
    expected = rewrite(pack(files), to="clean.pt2").read_bytes()
    files |= {"extra/.DS_Store": b"\0\0\0\1Bud1", "extra/": b""}
    source = pack({name.replace("/", "\\"): data for name, data in files.items()}, root="m\\")
    assert rewrite(source).read_bytes() == expected


def test_json_as_editors_and_shells_save_it():
    source = plain_pair(SAMPLE)
    expected = rewrite(source).read_bytes()
    text = source.read_text()
    pretty = json.dumps(json.loads(text), indent=2, sort_keys=True, ensure_ascii=False)
    assert '"-Infinity"' in text
    for saved in (
        pretty.replace("\n", "\r\n").encode(),
        text.encode("utf-8-sig"),
        pretty.encode("utf-16"),
        ("\ufeff" + text).encode("utf-16-be"),
        text.replace('"-Infinity"', "-Infinity").encode(),
    ):
        source.write_bytes(saved)
        assert rewrite(source).read_bytes() == expected


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
@pytest.mark.parametrize("name", ["wide.json", "wide.ir"])
def test_an_encoding_that_is_not_marked_as_utf16_is_named_as_the_cause(name, encoding):
    source = rewrite(SAMPLE, "-p", "none", to=name)
    source.write_bytes(source.read_text().encode(encoding))
    assert "UTF-16 without a byte order mark" in refusal(source)


def test_odd_paths_links_and_pipes():
    expected = rewrite(SAMPLE).read_bytes()
    odd = Path("mein größtes 模型.PT2")
    odd.write_bytes(SAMPLE.read_bytes())
    odd.chmod(0o444)
    os.symlink(odd, "link")
    os.symlink("target.pt2", "out link.pt2")
    rewrite("link", to="out link.pt2")
    assert Path("out link.pt2").is_symlink()
    assert Path("target.pt2").read_bytes() == expected
    subprocess.run(
        [TOOL, "rewrite", "/dev/stdin", "-qo", "piped.pt2"], input=SAMPLE.read_bytes(), check=True
    )
    assert Path("piped.pt2").read_bytes() == expected


def test_more_entries_than_a_plain_zip_holds():
    source = pack({**entries(SAMPLE), **{f"extra/{i}": str(i) for i in range(66_000)}})
    with zipfile.ZipFile(rewrite(source, "-p", "none")) as archive:
        assert archive.read("archive/extra/65999") == b"65999"
        assert len(archive.namelist()) == 66_000 + len(entries(SAMPLE))


def test_unknown_keys_of_a_config_pass_through():
    def extend(document):
        document["news"] = document["config"]["a.bias"]["news"] = [1]

    result = rewrite(rewrite(edit(SAMPLE, extend, WEIGHTS_CONFIG), to="out.json"))
    assert entries(result)[WEIGHTS_CONFIG].count(b'"news":[1]') == 2


def test_zip64_offsets_below_4_gib(monkeypatch):
    """Python's zipfile writes them from 2 GiB on, and here sooner."""
    files = entries(SAMPLE)
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 1000)
        packed = pack(files)
    pt2opt("diff", SAMPLE, packed)


def test_a_name_in_code_page_437():
    packed = pack(entries(SAMPLE) | {"extra/caf#.txt": b"text"})
    packed.write_bytes(packed.read_bytes().replace(b"caf#.txt", b"caf\x82.txt"))
    assert entries(rewrite(packed))["extra/caf\u00e9.txt"] == b"text"
