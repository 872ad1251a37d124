"""Runs a command of the tool as a child process, so that no kernel can take Python down."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pt2opt import _launcher
from pt2opt._errors import Error, Pt2optWarning
from pt2opt._pytorch import SetupError
from pt2opt._scratch import PATHS, Scratch, StrPath

# `for` is no name in Python, and `program` is the first argument.
RENAMED = {"target": "for", "program_name": "program"}
# cli/terminal.cpp starts each of its messages with it. Other text is LibTorch's, or a crash's.
RECORD_SEPARATOR = "\x1e"


@dataclass
class Answer:
    status: int
    json: dict[str, Any]
    text: str
    error: str

    def failure(self) -> str:
        return f"{self.error}\n{self.text}".strip()


def spelling_of(value: object) -> str:
    return os.fspath(value) if isinstance(value, PATHS) else str(value)


def words_of(flags: Mapping[str, Any]) -> list[str]:
    """Which flags there are, and what they take, is for the tool to say."""
    words = []
    for name, given in flags.items():
        flag = "--" + RENAMED.get(name, name).replace("_", "-")
        for value in given if isinstance(given, (list, tuple, set)) else [given]:
            if value is None or value is False:
                continue
            if not spelling_of(value):
                raise Error(f"{name}: is empty")
            # As one word, so that no flag can take the next one for its value.
            words.append(f"{flag}={spelling_of(value)}")
    return words


def listen(lines: Iterable[str], scratch: Scratch) -> dict[str, list[str]]:
    """The messages by kind. Progress and warnings are passed on as they come."""
    messages = defaultdict(list)
    for line in lines:
        other, _, record = line.partition(RECORD_SEPARATOR)
        kind, text = json.loads(record) if record.endswith("]\n") else ("text", "")
        messages["text"].append(other)
        if kind == "warning":
            # It points at the user's call, which is this far up.
            warnings.warn(scratch.hide(text).strip(), Pt2optWarning, stacklevel=5)
        elif kind != "progress":
            messages[kind].append(text)
        elif sys.stderr is not None and sys.stderr.isatty():
            print(text, end="", file=sys.stderr, flush=True)
    return messages


def wait_for(arguments: list[str], scratch: Scratch) -> tuple[int, str, dict[str, list[str]]]:
    environment = {**_launcher.environment_for(arguments), "PT2OPT_TAG_MESSAGES": "1"}
    with (
        open(scratch.path("stdout"), "w+", encoding="utf-8") as stdout,
        subprocess.Popen(
            [_launcher.EXECUTABLE, *arguments],
            env=environment,
            stdout=stdout,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        ) as child,
    ):
        try:
            messages = listen(child.stderr or (), scratch)
        except BaseException:
            # This signal lets it remove what it has begun to write.
            child.terminate()
            child.wait()
            raise
        child.wait()
        stdout.seek(0)
        return child.returncode, stdout.read(), messages


def run(command: str, operands: Sequence[StrPath], scratch: Scratch, /, **flags: Any) -> Answer:
    """Raises unless the command gives its JSON."""
    # An operand that starts with a dash would be read as a flag.
    paths = [f"./{path}" if path.startswith("-") else path for path in map(spelling_of, operands)]
    arguments = [command, *paths, *_launcher.with_packages_found(words_of({**flags, "json": True}))]
    try:
        status, printed, messages = wait_for(arguments, scratch)
    except (SetupError, OSError, ValueError) as error:
        raise Error(f"cannot start pt2opt: {error}", 4) from error
    text, error_text = (scratch.hide("".join(messages[kind])).strip() for kind in ("text", "error"))
    if status < 0:
        error_text = f"pt2opt was ended by {signal.Signals(-status).name}"
    answer = Answer(status, {}, text, error_text)
    if status not in (0, 1) or not printed.startswith("{"):
        raise Error(answer.failure() or printed, status)
    answer.json = json.loads(scratch.hide(printed))
    return answer
