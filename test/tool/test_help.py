"""The help, the man page and the completions, each read by the program that it is for."""

import contextlib
import json
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TOOL, commands, flags_in, pt2opt

BIN = Path(sys.executable).parent
SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(pt2opt completion bash)"),
    "zsh": (
        [BIN / "zsh", "-f"],
        "autoload compinit; compinit -uD; source <(pt2opt completion zsh)",
    ),
    "zsh from fpath": ([BIN / "zsh", "-f"], "fpath+=$PWD; autoload compinit; compinit -uD"),
}
COMPLETIONS = {
    "rew": "rewrite",
    "help ver": "help verify",
    "rewrite mod": "rewrite model.pt2",
    "-q inspect mod": "-q inspect model.pt2",
    "rewrite model.pt2 --max-g": "rewrite model.pt2 --max-growth",
    "rewrite model.pt2 --freeze bu": "rewrite model.pt2 --freeze buffers",
    "rewrite model.pt2 --freeze=bu": "rewrite model.pt2 --freeze=buffers",
    "rewrite model.pt2 --weights mod": "rewrite model.pt2 --weights model.pt2",
    "rewrite model.pt2 -p quan": "rewrite model.pt2 -p quantize",
    "rewrite model.pt2 -p fast,dup": "rewrite model.pt2 -p fast,duplicate",
    "rewrite model.pt2 -p quantize:bi": "rewrite model.pt2 -p quantize:bits=",
    "rewrite model.pt2 -p cse,quantize:for=xn": "rewrite model.pt2 -p cse,quantize:for=xnnpack",
    "rewrite model.pt2 -p trace:inputs=mod": "rewrite model.pt2 -p trace:inputs=model.pt2",
    "rewrite model.pt2 --print-after de": "rewrite model.pt2 --print-after dedup",
    "rewrite model.pt2 -p extract:module=mod": "rewrite model.pt2 -p extract:module=mod",
    "inspect model.pt2 --max-g": "inspect model.pt2 --max-g",
    "passes fold-b": "passes fold-batch-norm",
}


def type_into(shell, keys):
    terminal, its_end = pty.openpty()
    environment = {"PATH": f"{Path(TOOL).parent}:/usr/bin:/bin", "TERM": "xterm", "HOME": "."}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), its_end)
    with subprocess.Popen(shell, env=environment, start_new_session=True, **streams):
        os.close(its_end)
        os.write(terminal, keys.encode())
        with contextlib.suppress(OSError):  # Reading fails once the shell has ended.
            while os.read(terminal, 4096):
                pass
    os.close(terminal)


@pytest.mark.parametrize("name", SHELLS)
def test_tab_completes(name):
    shell, setup = SHELLS[name]
    Path("model.pt2").touch()
    Path("_pt2opt").write_text(pt2opt("completion", "zsh").stdout)
    # After the tab, Control-A and Control-E put the line into a command that saves it.
    lines = [f"pt2opt {typed}\t\x01echo \x05 >> lines" for typed in COMPLETIONS]
    type_into(shell, "\n".join([setup, *lines, "exit", ""]))
    assert Path("lines").read_text().splitlines() == [f"pt2opt {c}" for c in COMPLETIONS.values()]


def test_the_man_page_has_every_flag_and_pass():
    groff = [BIN / "groff", "-man", "-ww", "-Tutf8", "-P-cbou"]
    done = subprocess.run(groff, input=pt2opt("man").stdout, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for command in commands():
        assert f"pt2opt {command} " in done.stdout
        assert flags_in(pt2opt(command, "--help").stdout) <= flags_in(done.stdout)
    for entry in json.loads(pt2opt("passes", "--json").stdout)["passes"]:
        assert re.search(rf"^ +{entry['name']}\b", done.stdout, re.MULTILINE)
        assert all(f"{option['name']}=" in done.stdout for option in entry["options"])


def listed_under_headings(text):
    groups = re.findall(r"^(\S.*):\n((?:  .*\n)+)", text, re.MULTILINE)
    return {title: re.findall(r"^  (\S+)", lines, re.MULTILINE) for title, lines in groups}


def test_commands_and_passes_are_grouped_by_job():
    assert listed_under_headings(pt2opt("--help").stdout)["Compare two"] == [
        "verify",
        "bench",
        "diff",
    ]
    groups = listed_under_headings(pt2opt("passes").stdout)
    assert groups["Clean up"] == ["dedup", "simplify", "cse", "dce"]
    for entry in json.loads(pt2opt("passes", "--json").stdout)["passes"]:
        assert entry["name"] in groups[entry["job"]]


def test_help_fits_a_terminal():
    for words in (["--help"], ["passes"], *([command, "--help"] for command in commands())):
        assert max(map(len, pt2opt(*words).stdout.splitlines())) <= 100, words
