"""Reads a slash command's words as the arguments of a service.

A service first takes a `Caller` or its `Operations`. Its other positional parameters are the command's words, and its
keyword-only ones are the flags.
"""

import getopt
import shlex
from collections.abc import Callable, Generator, Mapping, Sequence
from inspect import Parameter, signature
from typing import Any, NamedTuple, get_origin

import msgspec

from teatro.conversation import calls
from teatro.conversation.conversation import Conversation
from teatro.render import views
from teatro.sdk.operations import Operations
from teatro.services.caller import Caller
from teatro_core.runtime.errors import UsageError

# Every other flag is spelled as its parameter is.
_SPELLINGS = {
    "in_home": ("--global",),
    "every": ("--all",),
    "yolo": ("--yolo", "--approve", "-a"),
    "env": ("--env", "-e"),
    "header": ("--header", "-H"),
}


class Verb(NamedTuple):
    service: Callable[..., Any]
    view: Callable[[Any], str] = views.edit


def words_of(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        raise UsageError("A quotation mark is not closed.") from None


async def run_verb(
    conversation: Conversation, name: str, verbs: Mapping[str, Verb], words: Sequence[str], in_worktree: bool = False
) -> None:
    if words[0] not in verbs:
        raise UsageError(f"After /{name}, use one of: {', '.join(verbs)}.")
    await run(conversation, f"{name} {words[0]}", verbs[words[0]], words[1:], in_worktree)


async def run(
    conversation: Conversation, name: str, verb: Verb, words: Sequence[str], in_worktree: bool = False
) -> None:
    as_json = Parameter("json", Parameter.KEYWORD_ONLY, default=False, annotation=bool)
    first, *parameters = signature(verb.service).parameters.values()
    values = parse(name, [*parameters, as_json], words)
    view = _json if values.pop("json", False) else verb.view

    def work(caller: Caller) -> str:
        with caller:
            value = verb.service(caller.operations if first.annotation is Operations else caller, **values)
            return view(caller.complete(value) if isinstance(value, Generator) else value)

    await calls.show(conversation, work, in_worktree)


def parse(name: str, parameters: Sequence[Parameter], words: Sequence[str]) -> dict[str, Any]:
    """Returns the values that `words` give, by parameter, each converted to its annotation."""
    usage = f"Use it like this: /{name} {' '.join(map(_usage, parameters))}"
    flags = {flag: each for each in parameters if each.kind is each.KEYWORD_ONLY for flag in _flags(each)}
    short = "".join(f[1:] + ("" if p.annotation is bool else ":") for f, p in flags.items() if f[1] != "-")
    long = [f[2:] + ("" if p.annotation is bool else "=") for f, p in flags.items() if f[1] == "-"]
    try:
        given, rest = getopt.gnu_getopt(list(words), short + "h", [*long, "help"])
    except getopt.GetoptError as error:
        raise UsageError(f"The {error.msg}. {usage}") from None
    values: dict[str, Any] = {}
    for flag, value in given:
        if flag not in flags:
            raise UsageError(usage)
        if _is_list(each := flags[flag]):
            values.setdefault(each.name, []).append(value)
        else:
            values[each.name] = True if each.annotation is bool else value
    for each in parameters:
        if rest and each.kind is not each.KEYWORD_ONLY:
            values[each.name], rest = (rest, []) if _is_list(each) else (rest[0], rest[1:])
    if rest or any(each.default is each.empty and each.name not in values for each in parameters):
        raise UsageError(usage)
    return {each.name: _converted(each, values[each.name]) for each in parameters if each.name in values}


def _converted(parameter: Parameter, value: object) -> object:
    if parameter.annotation in (str, str | None):  # a lax conversion would read the word null as None
        return value
    try:
        return msgspec.convert(value, parameter.annotation, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"{value!r} does not suit {_usage(parameter).strip('[]')}: {error}.") from None


def _flags(parameter: Parameter) -> tuple[str, ...]:
    return _SPELLINGS.get(parameter.name, (f"--{parameter.name.replace('_', '-')}",))


def _is_list(parameter: Parameter) -> bool:
    return get_origin(parameter.annotation) is Sequence


def _usage(parameter: Parameter) -> str:
    text = parameter.name.upper() + ("..." if _is_list(parameter) else "")
    if parameter.kind is parameter.KEYWORD_ONLY:
        text = _flags(parameter)[0] + ("" if parameter.annotation is bool else f" {parameter.name.upper()}")
    return text if parameter.default is parameter.empty else f"[{text}]"


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
