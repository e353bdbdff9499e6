"""Finds the table's habits in a line. A line that has one is never run in a meaning that was guessed."""

import os
import re
import shlex
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

from teatro.cli.command_names import names
from teatro.cli.habits.table import HABITS, Habit
from teatro.cli.outcome import before_dashes
from teatro_core.runtime.errors import UsageError

NOTHING = "\0"  # It stands after the last word, since no argument can hold it.
MAX_SHOWN_LENGTH = 200
TASK_LINES = ("", "exec", "chat")


def _like(pattern: str) -> Callable[[str], object]:
    return lambda word: re.fullmatch(pattern, word, re.DOTALL)


SHAPES: dict[str, Callable[[str], object]] = {
    "NOTHING": lambda word: word == NOTHING,
    "END": lambda word: word == NOTHING or (word.startswith("-") and len(word.split()) == 1),
    "VALUE": lambda word: word != NOTHING and not word.startswith("-"),
    "SENTENCE": lambda word: len(word.split()) > 1,
    "WORD": _like(r"[^-\s\0]\S*"),
    "SLUG": _like(r"\w+([-/]\w+)+"),
    "ID": _like(r"\d+|(?=.*\d)[\da-f][-\da-f]{6,}"),
    "AMOUNT": _like(r"[\d.]+"),
    "SETTING": _like(r"[\w.-]+=.*"),
    "TOOLS": _like(r"[a-z_,]+"),
    "RULES": _like(r"(?:(?:[A-Z]|[a-z]+_|mcp__)[\w*-]*+(?:\([^()]*\))?+[ ,]*+)++"),
    "SOURCE": _like(r"(npm|git|https|ssh):\S+"),
    "IMAGE": _like(r"(?i).*\.(png|jpe?g|gif|webp)"),
    "TRANSCRIPT": _like(r".*\.jsonl"),
    "VERB": _like(r"list|install|add|uninstall|remove|update|enable|disable|link|new|validate|marketplace"),
    "COMMAND": lambda word: word in names(),
    "FOLDER": os.path.isdir,
    "FILE": os.path.isfile,
}


class Found(NamedTuple):
    """Some words of a line. `habit` is None for Teatro's own, and `own` is None where Teatro has no such words."""

    habit: Habit | None
    typed: list[str]
    own: list[str] | None


def check_line(command: str, arguments: list[str], valued: Collection[str]) -> list[str]:
    """Raises `UsageError` with Teatro's form, or returns notices. Each of the flags in `valued` takes a value."""
    head = before_dashes(arguments)
    parts = list(_parts(HABITS[command], _split(head), valued))
    found = [part for part in parts if part.habit]
    if not any(part.habit and part.habit.kind == "refusal" for part in found):
        return [_advice(part) for part in found if part.habit and part.habit.kind == "notice"]
    lines = ["Nothing was run, since this line is written for another agent.", *(f"  {_advice(x)}" for x in found)]
    if command in TASK_LINES and not any(word.startswith("-") for word in arguments):
        lines.append(f"To send this as a goal: {_shown(['teatro', '--', *arguments])}")
    if command in TASK_LINES and all(part.own is not None and part.own[:1] != ["teatro"] for part in parts):
        words = [word for part in parts for word in part.own or ()] + arguments[len(head) :]
        lines.append(f"Run: {_shown(['teatro', *filter(None, [command]), *words])}")
    raise UsageError("\n".join(lines))


def _split(words: list[str]) -> list[str]:
    """Makes two words of `--flag=value`."""
    return [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]


def _parts(habits: tuple[Habit, ...], words: list[str], valued: Collection[str]) -> Iterator[Found]:
    at, expects_command = 0, True
    while at < len(words):
        is_flag = words[at].startswith("-") and words[at] != "-"
        candidates = (_match(habit, words, at) for habit in habits if is_flag or expects_command)
        own = words[at : at + 1 + (words[at] in valued)]
        part = next(filter(None, candidates), None) or Found(None, own, own)
        if part.habit and part.own and part.own[-1] in valued:  # Only the flag is renamed, so its value goes along.
            value = words[at + len(part.typed) :][:1]
            yield part
            at += len(part.typed)
            part = Found(None, value, value)
        yield part
        at += len(part.typed)
        expects_command = expects_command and (is_flag or part.own == [])


def _match(habit: Habit, words: list[str], at: int) -> Found | None:
    pattern, _, ahead = habit.typed.partition(" > ")
    if pattern.startswith("^") and at:
        return None
    tokens = pattern.removeprefix("^").split()
    typed = (words[at : at + len(tokens) + 1] + [NOTHING] * (len(tokens) + 1))[: len(tokens) + 1]
    if not all(map(_fits, [*tokens, *ahead.split()], typed)):
        return None
    typed.pop()
    if habit.own is None:
        return Found(habit, typed, None)
    if tokens[-1] == "RULES":
        from teatro.cli.habits.rules import own_rules

        while at + len(typed) < len(words) and _fits("RULES", words[at + len(typed)]):
            typed.append(words[at + len(typed)])
        own = own_rules(habit.own.split()[0], typed[1:])
        return Found(habit, typed, own) if own else None
    values = dict(zip(tokens, typed, strict=True))
    own = [re.sub("[A-Z]{2,}", lambda name: values.get(name[0], name[0]), word) for word in habit.own.split()]
    return Found(habit, typed, own)


def _fits(token: str, word: str) -> bool:
    spellings = (word,) if word.startswith("-") else (word, word.lower())
    return any(SHAPES[name](word) if name in SHAPES else name in spellings for name in token.split("|"))


def _advice(part: Found) -> str:
    """A setting's value may be a secret, so it is not repeated."""
    assert part.habit
    typed = _shown([word.partition("=")[0] for word in part.typed])
    if part.own is None or part.own == part.typed:
        return f"{typed}: {part.habit.note}"
    if part.habit.kind == "notice":
        return f"{part.habit.note} For what other agents mean by {typed}, use {_shown(part.own)}."
    return f"{typed}: {f'use {_shown(part.own)}' if part.own else 'leave it out'}. {part.habit.note}".rstrip()


def _shown(words: list[str]) -> str:
    return " ".join(
        "…" if before == "--api-key" or len(word) > MAX_SHOWN_LENGTH else shlex.quote(word)
        for before, word in pairwise(["", *words])
    )
