"""The build refuses code that goes around the layers of the architecture."""

import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT

CMAKE = Path(sys.executable).with_name("cmake")


def verdict_on(path, header):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text(f'#include "{header}"\n')
    command = [CMAKE, f"-DROOT={Path.cwd()}", "-P", ROOT / "cmake/Layers.cmake"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("path", ["passes/clean/a.cpp", "lib/fold/a.cpp", "lib/pass/a.h"])
def test_a_pass_cannot_get_at_the_means_to_change_a_graph(path):
    done = verdict_on(path, "ir/mutation.h")
    assert done.returncode != 0
    assert "may not change a graph directly" in " ".join(done.stderr.split())


def test_the_rewriter_can():
    assert verdict_on("lib/pass/a.cpp", "ir/mutation.h").returncode == 0


def test_an_include_cannot_run_upwards():
    assert "ir may not include pass" in verdict_on("lib/ir/a.cpp", "pass/rewriter.h").stderr
