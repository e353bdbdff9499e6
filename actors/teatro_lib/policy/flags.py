"""Splits a command's arguments into flags and operands, as getopt does."""

from collections.abc import Sequence
from functools import cache

from msgspec import Struct

from teatro_lib.policy.words import Word


class Parsed(Struct, frozen=True):
    """`flags` maps each flag that was given to its values."""

    flags: dict[str, list[Word]]
    operands: list[Word]


def parse_flags(
    words: Sequence[Word], known: str, stop_at_operand: bool = False, any_glob: bool = False
) -> Parsed | None:
    """None if a flag is not among `known`, or a word could turn into one when the line runs.

    In `known`, `-abc` lists short flags, a final `=` marks those that take a value, and a final `?` those whose value
    can only be attached. `-#` admits a number, as in `head -20`. A glob such as `*` turns into a flag where a
    file's name starts with a dash; `any_glob` admits it, for a program that has no harmful flag.
    """
    table = _table(known)
    parsed = Parsed({}, [])
    rest = iter(words)
    for word in rest:
        text = word.text
        if text == "--":
            break
        if not word.known or (word.glob and text[0] in "*?[" and not any_glob):
            return None
        if not text.startswith("-") or text == "-":
            parsed.operands.append(word)
            if stop_at_operand:
                break
            continue
        if "-#" in table and text[1:].isdigit():
            continue
        if text.startswith("--"):
            name, equals, attached = text.partition("=")
            candidates = [(name, attached if equals else None)]
        else:
            candidates = [("-" + letter, text[n + 2 :] or None) for n, letter in enumerate(text[1:40])]
        for name, value in candidates:
            if name not in table:
                return None
            values = parsed.flags.setdefault(name, [])
            if table[name] == "=" and value is None:
                following = next(rest, None)
                if following is None or not following.known or following.glob:
                    return None
                values.append(following)
            elif table[name] and value is not None:
                values.append(Word(value))
            if table[name]:
                break
        else:
            if len(text) > 40 and not text.startswith("--"):
                return None
    parsed.operands.extend(rest)
    return parsed


@cache
def _table(known: str) -> dict[str, str]:
    table = {}
    for entry in known.split():
        names = entry.rstrip("=?")
        for name in [names] if names.startswith("--") else ["-" + letter for letter in names[1:]]:
            table[name] = entry[len(names) :]
    return table
