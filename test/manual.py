"""Runs the fenced blocks of a page of the manual, in order, in the working folder.

| Block                                  | What happens                                    |
| `sh`                                   | Each line is run                                |
| `console`                              | Each `$ ` line is run, and prints what is shown |
| `python`                               | It is run as a script                           |
| After `<!-- file: NAME -->`            | It is saved under that name                     |
| After `<!-- run by: make TARGET -->`   | Nothing: it is too slow, and that target has it |

A page that starts with `<!-- all run by: make TARGET -->` leaves all its blocks to that target. A
command has to exit with 0, unless its line ends in a comment such as `# exits with 1`. In what it
is shown to print, numbers may differ, and `...` stands for anything.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from helpers import ROOT, TOOL

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"(?:^<!-- (file|run by): ([^\n]*) -->\n)?^```(\w*)\n(.*?)^```", re.M | re.S)


@dataclass
class Block:
    language: str
    text: str
    file: str | None
    run_by: str | None

    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        if self.language == "console":
            return [line.removeprefix("$ ") for line in lines if line.startswith("$ ")]
        return [line for line in lines if line and self.language == "sh"]

    def runs(self):
        return not self.file and (self.language == "python" or bool(self.commands()))

    def shown(self):
        """The pieces of output that the page quotes."""
        lines = self.text.splitlines() if self.language == "console" else []
        return [piece for line in lines if not line.startswith("$ ") for piece in line.split("...")]


def blocks_of(page):
    whole = re.match(r"<!-- all run by: (.*) -->", page.read_text())
    return [
        Block(
            language,
            text,
            file=value if mark == "file" else None,
            run_by=value if mark == "run by" else whole and whole[1],
        )
        for mark, value, language, text in BLOCK.findall(page.read_text())
    ]


def pages_for(target):
    """Those that have something for `target` to run, or with None for `make test`."""
    return [
        page
        for page in PAGES
        if any(block.runs() and block.run_by == target for block in blocks_of(page))
    ]


def on_path():
    """The environment of a user who has installed pt2opt."""
    folders = [Path(TOOL).parent, Path(sys.executable).parent, os.environ["PATH"]]
    packages = filter(None, [str(ROOT / "build/python"), os.environ.get("PYTHONPATH")])
    return {
        **os.environ,
        "PATH": os.pathsep.join(map(str, folders)),
        "PYTHONPATH": os.pathsep.join(packages),
    }


def run_command(command, env=None):
    """Returns all that it printed."""
    stated = re.search(r"# exits with (\d)", command)
    shell = ["bash", "-o", "pipefail", "-c", command]
    done = subprocess.run(
        shell, env=env or on_path(), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    assert done.returncode == (int(stated[1]) if stated else 0), f"{command}\n{done.stdout}"
    return done.stdout


def without_figures(text):
    return " ".join(re.sub(r"[-+]?\d[\d.,e+-]*", "0", text).split())


def follow(page, target=None, env=None):
    """Does what the page says, in the blocks that are left to `target`, or else to no target."""
    blocks = [block for block in blocks_of(page) if block.run_by == target]
    assert any(map(Block.runs, blocks)), f"{page} leaves nothing to {target}"
    for block in blocks:
        if block.file:
            Path(block.file).write_text(block.text)
        elif block.language == "python":
            Path("block.py").write_text(block.text)
            run_command("python block.py", env)
        else:
            printed = "".join(run_command(command, env) for command in block.commands())
            for piece in block.shown():
                assert without_figures(piece) in without_figures(printed), f"{piece}\n{printed}"
