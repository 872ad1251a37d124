"""What a call may raise, or warn of."""

from __future__ import annotations

from typing import Any


class Error(Exception):
    """Any failure of pt2opt. `status` is what the command would exit with."""

    def __init__(self, message: str, status: int = 2) -> None:
        super().__init__(message)
        self.status = status


class CheckFailed(Error):
    """The rewritten program behaves differently from the original, so nothing was written."""

    def __init__(self, message: str, report: dict[str, Any]) -> None:
        super().__init__(message, 1)
        self.report = report
        """The report of the whole run, with each decision."""
        self.figures: dict[str, Any] = report["checks"][-1]["comparison"]
        """How far apart the two programs are, as `verify` gives it."""

    def __reduce__(self) -> tuple[Any, ...]:
        # So that it can come back from a pool of processes.
        return CheckFailed, (str(self), self.report)


class Pt2optWarning(UserWarning):
    """What the command would print as a warning."""
