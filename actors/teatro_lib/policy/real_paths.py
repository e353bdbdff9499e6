"""Lets the gate judge a call as it is without masking, where a secret is part of a path."""

import json
import re

from msgspec.structs import replace

from teatro_core.messages.model import ToolCall
from teatro_core.messages.tools import Inspection
from teatro_lib.policy.verdict import SessionContext, Verdict

MIN_PIECE = 6


def without_brackets(call: ToolCall) -> ToolCall:
    """A shell would take a placeholder for a glob, which its value is not."""
    return replace(call, arguments=re.sub(r"\[REDACTED:([\w.-]+)\]", r"+REDACTED+\1+", call.arguments))


def with_brackets(word: str) -> str:
    return re.sub(r"\+REDACTED\+([\w.-]+)\+", r"[REDACTED:\1]", word)


class RealPaths:
    """`values` holds the text for each placeholder that stands in one of the call's paths."""

    def __init__(self, values: dict[str, str]) -> None:
        self._values = values

    def text(self, masked: str) -> str:
        return re.sub(r"\[REDACTED:[\w.:-]+\]", lambda match: self._values.get(match[0], match[0]), masked)

    def call(self, call: ToolCall) -> ToolCall:
        escaped = RealPaths({name: json.dumps(value)[1:-1] for name, value in self._values.items()})
        return replace(call, arguments=escaped.text(call.arguments))

    def context(self, context: SessionContext) -> SessionContext:
        return replace(context, folder=self.text(context.folder), granted=frozenset(map(self.text, context.granted)))

    def inspection(self, seen: Inspection) -> Inspection:
        intent = replace(seen.intent, reads=self._all(seen.intent.reads), writes=self._all(seen.intent.writes))
        return replace(seen, intent=intent, secret_files=self._all(seen.secret_files), path_values={})

    def masked(self, verdict: Verdict) -> Verdict:
        """The verdict as it may be journaled and shown. A reason may have cut or split a value, so pieces go too."""
        names = {value: name for name, value in self._values.items()}
        whole = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        pieces = "|".join(
            re.escape(value[at : at + MIN_PIECE]) for value in names for at in range(len(value) - MIN_PIECE + 1)
        )
        pattern = f"{whole}|(?:(?={pieces}).)+.{{{MIN_PIECE - 1}}}…?" if pieces else whole

        def mask(text: str) -> str:
            return re.sub(pattern, lambda match: names.get(match[0], "…"), text, flags=re.DOTALL)

        scopes = tuple(map(mask, verdict.scopes))
        return replace(verdict, reason=mask(verdict.reason), remedy=mask(verdict.remedy), scopes=scopes)

    def _all(self, paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(self.text, paths))
