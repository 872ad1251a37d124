"""Foreign, damaged and hostile files, and faults while writing."""

import io
import json
import os
import resource
import signal
import struct
import subprocess
import time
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
    edit,
    entries,
    export,
    graph_of,
    node_of,
    operators,
    pack,
    plain_pair,
    pt2opt,
    read_json,
    refusal,
    rewrite,
)
from modules import net, param
from torch import nn, randn


def saved(save, thing):
    stream = io.BytesIO()
    save(thing, stream)
    return stream.getvalue()


FOREIGN = {
    "TorchScript": lambda: saved(torch.jit.save, torch.jit.trace(nn.Linear(2, 2), randn(2))),
    "torch.save checkpoint": lambda: saved(torch.save, nn.Linear(2, 2).state_dict()),
    "ONNX": lambda: b"\x08\x09\x12\x07pytorch\x1a\x042.14",
    ".pte": lambda: b"\x1c\0\0\0ET12eh00",
    "ExecuTorch": lambda: b"<\0\0\0ET12" + bytes(200),
    "git lfs pull": lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "HTML": lambda: b"\n<!DOCTYPE html><title>404</title>",
    "safetensors file": lambda: struct.pack("<Q", 2) + b"{}",
    "no exported program": lambda: b'{"hidden_size": 64}',
    "empty": lambda: b"",
    "truncated": lambda: SAMPLE.read_bytes()[:-30],
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_foreign_file_is_named(name):
    Path("model.pt2").write_bytes(FOREIGN[name]())
    message = refusal("model.pt2")
    assert "model.pt2" in message
    assert name in message
    assert len(message.splitlines()) == 2


def flip_a_bit_of(source, fqn):
    config = json.loads(entries(source)[WEIGHTS_CONFIG])["config"]
    content = bytearray(Path(source).read_bytes())
    content[content.index(entries(source)["data/weights/" + config[fqn]["path_name"]]) + 1] ^= 1
    Path("damaged.pt2").write_bytes(content)
    return "damaged.pt2"


def test_a_wrong_crc_is_found_when_read_and_kept_when_not():
    source = export(
        net(lambda m, x: x * m.read.exp() * m.copied, read=param(4), copied=param(1, 4)), randn(4)
    )
    assert "CRC-32" in refusal(flip_a_bit_of(source, "read"))
    assert zipfile.ZipFile(rewrite(flip_a_bit_of(source, "copied"))).testzip() is not None
    assert "CRC-32" in pt2opt("rewrite", "damaged.pt2", "-o", "out.json", status=3).stderr


def meta_of_w(**changes):
    return lambda document: document["config"]["w"]["tensor_meta"].update(changes)


def specs(document, kind):
    return document["graph_module"]["signature"][kind]


def rename(tensor, name):
    tensor["as_tensor"]["name"] = name


DAMAGE = {
    "does not fit its storage": (meta_of_w(storage_offset={"as_int": 1}), WEIGHTS_CONFIG),
    "too large": (meta_of_w(sizes=[{"as_int": 2**62}] * 2), WEIGHTS_CONFIG),
    "negative": (meta_of_w(strides=[{"as_int": -8}, {"as_int": 1}]), WEIGHTS_CONFIG),
    "but the graph takes": (meta_of_w(dtype=4), WEIGHTS_CONFIG),
    "not among the stored": (lambda d: d["config"].pop("w"), WEIGHTS_CONFIG),
    "is missing": (
        lambda d: d["config"]["w"].update(path_name="../../../etc/passwd"),
        WEIGHTS_CONFIG,
    ),
    "never defined": (lambda d: rename(node_of(d, "t")["inputs"][0]["arg"], "ghost"), PROGRAM),
    "before it is defined": (lambda d: graph_of(d)["nodes"].reverse(), PROGRAM),
    "defined twice": (lambda d: rename(node_of(d, "t")["outputs"][0], "x"), PROGRAM),
    "no entry in tensor_values": (lambda d: graph_of(d)["tensor_values"].pop("t"), PROGRAM),
    "inputs but its signature": (lambda d: specs(d, "input_specs").pop(), PROGRAM),
    "in the graph but": (lambda d: specs(d, "input_specs").reverse(), PROGRAM),
    "outputs but its signature": (lambda d: specs(d, "output_specs").clear(), PROGRAM),
    "nodes[0].target: expected a string": (
        lambda d: graph_of(d)["nodes"][0].update(target=1),
        PROGRAM,
    ),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_damage_is_named(words):
    assert words in refusal(edit(SAMPLE, *DAMAGE[words]))


def test_damaged_safetensors():
    source = plain_pair(SAMPLE)
    weights = Path("model.safetensors")
    content = weights.read_bytes()
    length = struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8 : 8 + length])
    header["w"]["data_offsets"] = header["a.weight"]["data_offsets"]
    text = json.dumps(header).encode()
    for damaged, words in (
        (struct.pack("<Q", len(text)) + text + content[8 + length :], "overlap"),
        (content[:-1], "truncated"),
        (content[:40], "truncated"),
        (FOREIGN["git lfs pull"](), "git lfs pull"),
    ):
        weights.write_bytes(damaged)
        assert words in refusal(source)


def test_a_pickle_in_an_archive_is_never_executed():
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("executed",)

    files = entries(FIXTURES / "versions/torch-2.7.pt2")
    state = torch.load(io.BytesIO(files["serialized_state_dict.pt"]), weights_only=False)
    files["serialized_state_dict.pt"] = saved(torch.save, {**state, "w": Payload()})
    result = rewrite(pack(files, root=""))
    assert not Path("executed").exists()
    assert "t" in operators(result)
    assert b"mkdir" in entries(result)["serialized_state_dict.pt"]


def test_a_name_with_a_nul_does_not_cut_an_error_short():
    def misname(document):
        node_of(document, "t")["inputs"][0]["arg"] = {"as_tensor": {"name": "a\0b"}}

    assert r"'a\x00b' is used but never defined" in refusal(edit(SAMPLE, misname))


def test_a_division_that_traps_is_an_error():
    def forward(m, x):
        return x + torch.div(m.smallest, m.divisor, rounding_mode="trunc")

    # Export would itself compute plain constants, and crash.
    smallest, divisor = (torch.nn.Buffer(torch.tensor([n])) for n in (-(2**63), -1))
    source = export(net(forward, smallest=smallest, divisor=divisor), randn(4))
    assert "smallest integer by -1" in refusal(source)
    assert "div" in operators(rewrite(source, "--skip", "aten.div"))


def test_from_file_is_never_run():
    def read_secret(document):
        inputs = [
            {"name": "filename", "arg": {"as_string": "secret"}},
            {"name": "size", "arg": {"as_int": 4}},
        ]
        node_of(document, "ones").update(target="torch.ops.aten.from_file.default", inputs=inputs)

    Path("secret").write_bytes(b"top secret bytes")
    source = edit(export(net(lambda m, x: x + torch.ones(4)), randn(4)), read_secret)
    assert b"top secret" not in rewrite(source, "--report", "r.json").read_bytes()
    assert [remark["reason"] for remark in read_json("r.json", "report")["remarks"]] == ["effect"]
    assert "never run" in pt2opt("verify", source, source, status=3).stderr


def limited(kind, most):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (most, most))}


def test_limits_hold_under_a_cap_on_memory():
    capped = limited(resource.RLIMIT_DATA, 1 << 30)
    Path("deep.json").write_text(
        '{"schema_version": {"major": 8}, "x": ' + "[" * 100_000 + "]" * 100_000 + "}"
    )
    assert "nests deeper" in pt2opt("inspect", "deep.json", status=3, **capped).stderr
    with open("huge.json", "wb") as file:
        file.write(b"{  ")
        file.truncate(2 << 30)
    assert "limit of 1.0 GiB" in pt2opt("inspect", "huge.json", status=3, **capped).stderr

    bomb = bytearray(pack(entries(SAMPLE), compression=zipfile.ZIP_DEFLATED).read_bytes())
    struct.pack_into("<I", bomb, bomb.index(b"PK\1\2") + 24, 4_000_000_000)
    Path("bomb.pt2").write_bytes(bomb)
    assert "inflated size" in pt2opt("inspect", "bomb.pt2", status=3, **capped).stderr

    module = net(lambda m, x: x + m.w.expand(9_000_000_000, 4).contiguous()[0], w=param(4))
    pt2opt("rewrite", export(module, randn(4)), "-o", "out.pt2", **capped)
    assert "contiguous" in operators("out.pt2")


@pytest.mark.parametrize("name", ["out.pt2", "out.json"])
def test_a_write_that_fails_leaves_the_earlier_output(name):
    Path(name).write_text("earlier")
    done = pt2opt("rewrite", SAMPLE, "-o", name, status=4, **limited(resource.RLIMIT_FSIZE, 4096))
    assert "File too large" in done.stderr
    assert (os.listdir(), Path(name).read_text()) == ([name], "earlier")


def test_a_full_disk_on_stdout_is_an_error():
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [TOOL, "inspect", SAMPLE], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 4
    assert "No space left" in done.stderr


@pytest.fixture
def large():
    return export(net(lambda m, x: x * m.w, w=nn.Buffer(torch.ones(32 << 20))), randn(1))


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_in_mid_write_leaves_no_trace(large, cause):
    def has_written(process):
        files = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(
            f.stat().st_nlink == 0 and f.stat().st_size > 0 and int(f.name) > 2 for f in files
        )

    for _ in range(20):
        Path("out.pt2").write_text("earlier")
        process = subprocess.Popen(
            [TOOL, "rewrite", large, "-qo", "out.pt2", "-p", "none"],
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        # It runs in short bursts, so that it is caught however fast the machine is.
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            state = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if state.si_code == os.CLD_STOPPED and has_written(process):
                process.send_signal(cause)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.001)
        if process.returncode == -cause and Path("out.pt2").stat().st_size < 100:
            break
    assert process.returncode == -cause
    assert (sorted(os.listdir()), Path("out.pt2").read_text()) == (["in.pt2", "out.pt2"], "earlier")


def test_two_runs_onto_one_output_leave_one_whole_result(large):
    results = {rewrite(large, "-p", passes).read_bytes() for passes in ("none", "strip")}
    runs = [
        subprocess.Popen([TOOL, "rewrite", large, "-qo", "out.pt2", "-p", passes])
        for passes in ("none", "strip")
    ]
    assert [run.wait() for run in runs] == [0, 0]
    assert Path("out.pt2").read_bytes() in results
    assert sorted(os.listdir()) == ["in.pt2", "out.pt2"]


def test_a_schema_version_of_one_number_gets_the_same_advice():
    def advice(version, text):
        program = json.dumps({"graph_module": {}, "schema_version": version})
        old = pack({"serialized_exported_program.json": program, "version": text}, root="")
        return pt2opt("inspect", old, status=3).stderr.splitlines()[-1]

    assert advice(2, "2") == advice({"major": 3, "minor": 1}, "3.1")
