import json
import os
import pty
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import (
    ROOT,
    SAMPLE,
    TOOL,
    export,
    inspect,
    operators,
    pt2opt,
    read_json,
    refusal,
    rewrite,
    valid,
)
from modules import buffer, net
from torch import randn


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-p", "fuse-const-arg"], "did you mean 'fuse-const-args'"),
        (["-p", "duplicate:max-byte=1"], "did you mean 'max-bytes'"),
        (["-p", "dce:x=1"], "it takes none"),
        (["-p", "lift,,dce"], "empty entry"),
        (["-p", "lift:scalars=maybe"], "neither true nor false"),
        (["-p", "fuse-const-args:layout=x"], "keep, contiguous"),
        (["-p", "duplicate:node=x"], "is a user input"),
        (["-p", "duplicate:node=nothing"], "matches no parameter"),
        (["--max-growth", "lots"], "--max-growth"),
        (["--max-grwth", "1"], "did you mean '--max-growth'"),
        (["--freeze", "some"], "--freeze"),
        (["--report", "report.txt"], ".json or .html"),
        (["--print-after", "dec"], "no pass 'dec'"),
        (["--print-after", "default"], "is a pipeline"),
        (["-p", "passes.json"], "--pipeline-file"),
        (["--weights", "w.safetensors"], "holds its own weights"),
        (["--program", "other"], "no program 'other'"),
        (["-p", "trace:out=earlier.pt2"], "written twice"),
    ],
)
def test_wrong_usage(flags, words):
    assert words in refusal(SAMPLE, *flags, status=2)


def test_duplicate_refuses_to_split_a_written_buffer():
    source = export(net(lambda m, x: m.count.add_(1) * x * m.count, count=buffer(4)), randn(4))
    assert "'count' is written" in refusal(source, "-p", "duplicate:node=count", status=2)


def test_missing_input_and_unwritable_outputs():
    assert "nothing.pt2: cannot open" in refusal("nothing.pt2", status=4)
    assert (
        "no/out.pt2: cannot write" in pt2opt("rewrite", SAMPLE, "-o", "no/out.pt2", status=4).stderr
    )
    assert "no/r.json: cannot write" in refusal(SAMPLE, "--report", "no/r.json", status=4)
    assert "extension" in pt2opt("rewrite", SAMPLE, "-o", "out.onnx", status=2).stderr


def test_same_bytes_every_time_also_onto_the_input():
    once = rewrite(SAMPLE).read_bytes()
    assert rewrite(SAMPLE, "-p", "Default", to="other name.PT2").read_bytes() == once
    shutil.copy(SAMPLE, "own.pt2")
    assert rewrite("own.pt2", to="own.pt2").read_bytes() == once
    assert rewrite("own.pt2", to="own.pt2").read_bytes() == once


def test_gates_for_ci():
    pt2opt("rewrite", SAMPLE, "-o", "out.pt2", "--dry-run", "--exit-code", status=1)
    assert not os.listdir()
    pt2opt("rewrite", rewrite(SAMPLE), "--dry-run", "--exit-code")
    assert "aten.arange" in pt2opt("inspect", SAMPLE, "--fail-on-op", "aten.ar*", status=1).stderr
    pt2opt("inspect", "out.pt2", "--fail-on-op", "aten.ar*")


@pytest.mark.parametrize("spelling", ["aten::arange", "arange", "torch.ops.aten.arange.*"])
def test_a_forbidden_operator_is_found_however_it_is_spelt(spelling):
    pt2opt("inspect", SAMPLE, "--fail-on-op", spelling, status=1)
    pt2opt("inspect", SAMPLE, "--fail-on-op", spelling.replace("arange", "range"))


@pytest.mark.parametrize("passes", ["trace:only={}", "duplicate:no-copy={}"])
def test_a_glob_that_matches_nothing_gets_a_warning(passes):
    done = pt2opt("rewrite", SAMPLE, "--dry-run", "-p", passes.format("typo"))
    assert "typo matches nothing" in done.stderr
    assert "none" not in done.stdout
    assert "nothing" not in pt2opt("rewrite", SAMPLE, "--dry-run", "-p", passes.format("*")).stderr


def test_exit_code_goes_by_the_result_and_not_by_the_passes():
    def forward(m, x):  # Only a function of this name leaves stack traces.
        return x * m.b + m.b

    source = export(net(forward, b=buffer(4)), randn(4))
    gate = ("--dry-run", "--exit-code", "-p")
    pt2opt("rewrite", source, *gate, "default,duplicate", status=1)
    result = rewrite(source, "-p", "default,duplicate")
    pt2opt("rewrite", result, *gate, "default,duplicate")
    pt2opt("rewrite", result, *gate, "default", status=1)
    assert "changed by strip\n" in pt2opt("rewrite", result, *gate, "dce,strip", status=1).stderr


def test_a_pipeline_may_be_given_in_parts():
    whole = rewrite(SAMPLE, "-p", "default,strip").read_bytes()
    assert rewrite(SAMPLE, "-p", "default", "-p", "strip").read_bytes() == whole
    assert rewrite(SAMPLE, "-p", "strip").read_bytes() != whole


def test_skip_and_freeze():
    assert "t" not in operators(rewrite(SAMPLE))
    for flags in (["--skip", "aten.t"], ["--skip", "t"], ["--skip", "w"], ["--freeze", "buffers"]):
        assert "t" in operators(rewrite(SAMPLE, *flags))
    kept = {
        tensor["name"] for tensor in inspect(rewrite(SAMPLE, "--freeze", "constants"))["tensors"]
    }
    assert {"w", "a.weight", "b.weight", "scale"} <= kept
    assert "shift" not in kept
    assert "matches nothing" in pt2opt("rewrite", SAMPLE, "--dry-run", "--skip", "typo").stderr


def test_pipeline_file_equals_its_text():
    example = ROOT / "examples/tiny/pipeline.json"
    read_json(example, "pipeline")
    expected = rewrite(SAMPLE, "-p", "default,duplicate:max-bytes=4KiB,strip", to="a.pt2")
    assert rewrite(SAMPLE, "--pipeline-file", example).read_bytes() == expected.read_bytes()
    Path("bad.json").write_text('{"passes": [{"name": "lift", "scalars": true}]}')
    assert "passes[0].scalars" in refusal(SAMPLE, "--pipeline-file", "bad.json", status=2)


def test_the_named_pipeline_needs_no_options():
    done = pt2opt(
        "rewrite",
        SAMPLE,
        "-o",
        "out.pt2",
        "-p",
        "lift,duplicate,fold-meta,fuse-const-args,compute-AOT,trace",
    )
    assert "values over 1 batch" in done.stdout


def test_debugging_aids_and_verbosity():
    done = pt2opt("rewrite", SAMPLE, "--dry-run", "-q", "--print-after", "compute_aot", "--timing")
    assert done.stdout == ""
    assert "# after compute-aot\n" in done.stderr
    assert "fuse-const-args" in done.stderr
    assert "before" not in done.stderr
    assert pt2opt("rewrite", SAMPLE, "--dry-run", "-q").stderr == ""
    assert (
        "to change it: --freeze all"
        in pt2opt("rewrite", SAMPLE, "--dry-run", "-v", "--freeze", "buffers").stderr
    )


def test_help_version_and_passes():
    assert "LibTorch 2.14" in pt2opt("--version").stdout
    for command in ("rewrite", "inspect", "verify", "diff", "passes"):
        assert f"  pt2opt {command} " in pt2opt(command, "--help").stdout
    assert pt2opt("help", "diff").stdout == pt2opt("diff", "--help").stdout
    assert "did you mean 'rewrite'" in pt2opt("-q", "rewrit", status=2).stderr
    assert "-p dedup" in pt2opt("dedup", SAMPLE, status=2).stderr
    assert "after -o" in pt2opt("rewrite", SAMPLE, "out.pt2", status=2).stderr
    assert "max-total=SIZE" in pt2opt("passes", "Duplicate").stdout
    valid(json.loads(pt2opt("passes", "--json").stdout), "passes")


def test_only_passes_load_libtorch():
    def loads(*arguments):
        return "libtorch_cpu" in pt2opt(*arguments, env={"LD_DEBUG": "files"}).stderr

    assert loads("rewrite", SAMPLE, "--dry-run")
    assert not loads("rewrite", SAMPLE, "-o", "out.json", "-p", "none")
    assert not loads("inspect", SAMPLE)
    assert not loads("diff", SAMPLE, SAMPLE)


def on_terminal(*arguments, **environment):
    reader, writer = pty.openpty()
    subprocess.run(
        [TOOL, *arguments],
        stderr=writer,
        stdout=subprocess.DEVNULL,
        env={"TERM": "xterm", **environment},
    )
    text = os.read(reader, 1 << 16).decode()
    os.close(reader)
    os.close(writer)
    return text


def test_colour_and_progress_only_on_a_terminal():
    assert "\x1b[" in on_terminal("inspect", "nothing")
    assert "\x1b[" not in on_terminal("inspect", "nothing", NO_COLOR="1")
    assert "trace [" in on_terminal("rewrite", SAMPLE, "--dry-run", "-p", "trace")
    assert "trace [" not in pt2opt("rewrite", SAMPLE, "--dry-run", "-p", "trace").stderr


def test_quiet_on_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [TOOL, "inspect", SAMPLE, "--graph"], stdout=writer, stderr=subprocess.PIPE
    )
    assert (done.returncode, done.stderr) == (0, b"")
