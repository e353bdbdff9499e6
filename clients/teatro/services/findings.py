"""Reads a review's findings from a model's answer."""

import json
import re
from typing import Annotated

import msgspec

from teatro.plain_text import one_line
from teatro.sdk.result import TotalUsage
from teatro_core.messages.base import Record
from teatro_core.runtime.errors import TeatroError
from teatro_lib.browser.findings import SEVERITIES, Severity


class Finding(msgspec.Struct, frozen=True):
    """`line` is in the new file, and None for a finding about a file as a whole."""

    file: str
    line: Annotated[int, msgspec.Meta(ge=0)] | None
    severity: Severity
    title: Annotated[str, msgspec.Meta(min_length=1)]
    detail: str = ""


class ReviewReport(Record, frozen=True):
    """`skipped` says, for each file that the model did not see, why. `status` is as for a task.

    `warnings` say what else limits the review.
    """

    status: str
    findings: tuple[Finding, ...] = ()
    files: int = 0
    parts: int = 0
    skipped: dict[str, str] = {}
    warnings: tuple[str, ...] = ()
    usage: TotalUsage = TotalUsage()
    error: str | None = None
    exit_code: int = 0

    def reaches(self, severity: Severity) -> bool:
        return any(SEVERITIES.index(each.severity) >= SEVERITIES.index(severity) for each in self.findings)


def read_findings(answer: str) -> list[Finding]:
    """Reads every findings object in an answer, whatever text is around it. A broken one fails them all."""
    findings: list[Finding] = []
    opening, end = re.compile(r'"findings"\s*:\s*'), 0
    try:
        while found := opening.search(answer, end):
            rows, end = json.JSONDecoder(strict=False).raw_decode(answer, found.end())
            for row in rows if isinstance(rows, list) else ():
                if isinstance(row, dict) and isinstance(row.get("severity"), str):
                    row["severity"] = row["severity"].strip().lower()
            findings += msgspec.json.decode(json.dumps(rows), type=list[Finding], strict=False)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise _unreadable(str(error)) from None
    if not end:
        raise _unreadable(f"it says {one_line(answer, 200)!r}")
    return findings


def worst_first(findings: list[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(findings), key=lambda f: (-SEVERITIES.index(f.severity), f.file, f.line or 0)))


def _unreadable(why: str) -> TeatroError:
    return TeatroError(f"The model's answer cannot be read as findings: {why}. Try again, or with another model.")
