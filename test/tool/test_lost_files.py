"""A run that fails, or is asked to write over what it reads, loses no file."""

import os
from pathlib import Path

import pytest
from helpers import TOOL, export, pt2opt, rewrite
from modules import net
from safetensors.torch import save_file
from torch import nn, randn


@pytest.fixture
def source():
    save_file({"input": randn(1, 2)}, "x.safetensors")
    return export(nn.Linear(2, 2), randn(1, 2))


def assert_refused_and_kept(path, *command, status=2, **options):
    before = Path(path).read_bytes()
    message = pt2opt(*command, status=status, **options).stderr
    assert Path(path).read_bytes() == before
    return message


@pytest.mark.parametrize("output", ["out.pt2", "out.json", "out.ir"])
def test_a_write_that_fails_only_at_close(source, output):
    rewrite(source, to=output)
    library = Path(TOOL).parent.parent / "test/libover_quota.so"
    command = ("rewrite", export(nn.Linear(3, 3), randn(3)), "-o", output)
    env = {**os.environ, "LD_PRELOAD": str(library)}
    assert "quota" in assert_refused_and_kept(output, *command, status=4, env=env)


@pytest.mark.parametrize(
    "command",
    [
        "rewrite in.pt2 -o out.pt2 -p trace:out=x.safetensors --check --inputs x.safetensors",
        "rewrite in.pt2 -o out.pt2 -p trace:out=x.safetensors --check --inputs .",
        "rewrite in.pt2 -o out.json --weights-out x.safetensors --check --inputs x.safetensors",
        "rewrite in.pt2 -o out.pt2 -p trace:inputs=.:out=x.safetensors",
        "run in.pt2 --inputs x.safetensors -o x.safetensors",
    ],
)
def test_the_inputs_are_not_overwritten(source, command):
    assert_refused_and_kept("x.safetensors", *command.split())


def test_the_pipeline_file_is_not_overwritten(source):
    Path("fast.json").write_text('{"passes": ["fast"]}')
    command = ("rewrite", source, "-o", "fast.json", "--pipeline-file", "fast.json")
    assert_refused_and_kept("fast.json", *command)


def test_the_config_of_a_checkpoint_is_not_overwritten(source):
    save_file(nn.Linear(2, 2).state_dict(), "model.safetensors")
    Path("config.json").write_text("{}")
    command = ("rewrite", source, "-o", "out.pt2", "-p", "set-weights:file=.")
    assert_refused_and_kept("config.json", *command, "--report", "config.json")


def test_results_are_not_taken_for_stale_weights(source):
    pt2opt("run", source, "-o", "out.safetensors")
    assert_refused_and_kept("out.safetensors", "rewrite", source, "-o", "out.ir")


def test_a_text_that_was_cut_short_among_its_results():
    text = rewrite(export(net(lambda m, x: (x + 1, x * 2)), randn(2)), "-p", "none", to="edit.ir")
    whole = text.read_text()
    text.write_text(whole[: whole.index(", mul", whole.index("\nreturn"))])
    assert "cut" in pt2opt("rewrite", text, "-o", "out.pt2", status=3).stderr
