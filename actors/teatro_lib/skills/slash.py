"""The user's own slash commands: prompts with placeholders. Nothing in them is run."""

import re

from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.skills.places import Entry, Origin, user_entries

MAX_PROMPT_LENGTH = 4_000_000
_PLACEHOLDER = r"(\\?)\$(ARGUMENTS\b|[1-9](?![.,]?\d))"
_WORD = r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)"""


class CustomCommand(Struct, frozen=True):
    """`name` has no slash. `hint` describes the arguments. One with a `problem` is listed, and `expand` raises it."""

    name: str
    origin: Origin
    description: str
    hint: str = ""
    template: str = ""
    problem: str = ""


def custom_commands(home: Home, project: str) -> dict[str, CustomCommand]:
    """Returns the user's commands by lower-case name."""
    return {name: _command(entry) for name, entry in sorted(user_entries(home, project, "commands").items())}


def expand(command: CustomCommand, arguments: str) -> str:
    """Builds the prompt. Arguments that no placeholder takes are added at the end, so that none is lost."""
    if command.problem:
        raise UsageError(command.problem)
    arguments = arguments.strip()
    words = list(re.finditer(_WORD, arguments))
    values = {str(number): word for number, word in enumerate(words_in(arguments)[:9], 1)}
    values["ARGUMENTS"] = arguments
    template = _with_code_escaped(command.template, len(words))
    used = [key for escaped, key in re.findall(_PLACEHOLDER, template) if not escaped]
    if sum(len(values.get(key, "")) for key in used) > MAX_PROMPT_LENGTH:
        raise UsageError(f"/{command.name} would grow past {MAX_PROMPT_LENGTH:,} characters. Give it less text.")
    prompt = re.sub(_PLACEHOLDER, lambda at: at[0][1:] if at[1] else values.get(at[2], ""), template)
    taken = set(used)
    rest = [word[0] for number, word in enumerate(words, 1) if str(number) not in taken]
    if "ARGUMENTS" in taken or not rest:
        return prompt
    return f"{prompt}\n\n{' '.join(rest) if taken else arguments}"


def words_in(arguments: str) -> list[str]:
    """Splits arguments into words and quoted phrases."""
    return [word[word.lastindex or 0] for word in re.finditer(_WORD, arguments)]


def _with_code_escaped(template: str, given: int) -> str:
    """Escapes $1 to $9 in code, where they usually are the code's own, as in awk '{print $1}'."""
    from markdown_it import MarkdownIt

    def in_span(span: re.Match[str]) -> str:
        parts = span[0].split("'")  # every second part is in single quotes
        return "'".join(_escaped(part, 0 if number % 2 else given) for number, part in enumerate(parts))

    fences = [token.map for token in MarkdownIt().parse(template) if token.type == "fence" and token.map]
    fenced = {number for start, end in fences for number in range(start, end)}
    lines = re.split(r"(?<=\n)|(?<=\r)(?!\n)", template)
    return "".join(
        _escaped(line, 0) if number in fenced else re.sub("`[^`]+`", in_span, line) for number, line in enumerate(lines)
    )


def _escaped(code: str, given: int) -> str:
    """Escapes the numbered placeholders above `given`."""
    return re.sub(_PLACEHOLDER, lambda at: f"\\${at[2]}" if at[2].isdigit() and int(at[2]) > given else at[0], code)


def _command(entry: Entry) -> CustomCommand:
    try:
        document = entry.read()
        if not document.body:
            raise UsageError(f"{entry.location} holds no prompt. Write one in it.")
    except UsageError as error:
        return CustomCommand(entry.name, entry.origin, str(error), problem=str(error))
    return CustomCommand(entry.name, entry.origin, document.description, document.field("argument-hint"), document.body)
