"""Inputs that can be read only once, outputs that belong to someone, and little address space."""

import os
import resource
import subprocess
from pathlib import Path

import pytest
import torch
from helpers import SAMPLE, TOOL, plain_pair, pt2opt, rewrite
from safetensors.torch import save_file


def fifo_of(path):
    """A named pipe that gives the file's bytes once."""
    name = f"{Path(path).name}.fifo"
    os.mkfifo(name)
    subprocess.Popen(["sh", "-c", 'cat "$0" > "$1"', path, name])
    return name


def test_check_reads_standard_input():
    command = [TOOL, "rewrite", "/dev/stdin", "-o", "piped.pt2", "--check"]
    done = subprocess.run(command, input=SAMPLE.read_bytes(), capture_output=True, check=True)
    assert b"equal bit for bit" in done.stderr
    assert Path("piped.pt2").read_bytes() == rewrite(SAMPLE).read_bytes()


def test_check_reads_the_program_its_weights_and_a_batch_from_fifos():
    source = plain_pair(SAMPLE)
    save_file({"x": torch.randn(2, 8)}, "batch.safetensors")
    weights, batch = fifo_of("model.safetensors"), fifo_of("batch.safetensors")
    piped = rewrite(fifo_of(source), "--weights", weights, "--check", "--inputs", batch, to="a.pt2")
    assert piped.read_bytes() == rewrite(source).read_bytes()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner_and_mode():
    result = rewrite(SAMPLE)
    os.chown(result, 1234, 5678)
    result.chmod(0o640)
    status = rewrite(result).stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 5678, 0o640)


def limited_to(megabytes):
    size = megabytes << 20
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (size, size))}


@pytest.mark.parametrize("megabytes", [1200, 1350, 1500])
def test_a_limit_on_address_space_leaves_room_for_libtorch(megabytes):
    pt2opt("rewrite", SAMPLE, "--dry-run", "--check", "--threads", 1, **limited_to(megabytes))


def test_a_limit_that_is_too_low_is_named():
    assert "ulimit -v" in pt2opt("rewrite", SAMPLE, "--dry-run", status=4, **limited_to(250)).stderr
