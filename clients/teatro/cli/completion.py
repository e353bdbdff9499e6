"""Completion for shells. Their scripts only pass the line on, so they stay right when Teatro gains a command."""

import typing
from collections.abc import Sequence
from typing import Any

from teatro.cli import app
from teatro.cli.command_names import names

SCRIPTS = {
    "bash": """\
_teatro() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word")
    done < <(command teatro completion --complete -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" 2>/dev/null)
}
complete -o default -F _teatro teatro
""",
    "zsh": """\
#compdef teatro
_teatro() {
    local -a found
    found=(${(f)"$(command teatro completion --complete -- "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
    if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _teatro ]]; then _teatro; else compdef _teatro teatro; fi
""",
    "fish": """\
function __teatro_complete
    set -l before (commandline -opc)
    set -l word (commandline -ct)
    set -l found (command teatro completion --complete -- $before[2..] "$word" 2>/dev/null)
    if set -q found[1]
        printf '%s\\n' $found
    else
        __fish_complete_path "$word"
    end
end
complete -c teatro -f -a '(__teatro_complete)'
""",
}


def complete(words: Sequence[str]) -> list[str]:
    """Lists what the last word may become. With nothing, the shell offers files."""
    *before, word = words or [""]
    name, rest = app.DEFAULT, before
    if before[:1] in (["-C"], ["--cwd"], ["--workspace"]) and len(before) > 1:
        rest = before[2:]
    if not rest and not word.startswith("-"):
        return [each for each in names() if each.startswith(word)]
    if rest and rest[0] in names():
        name, *rest = rest
    command = app.load(name)
    while rest and rest[0] in getattr(command, "commands", ()):
        command, rest = command.commands[rest[0]], rest[1:]
    offered = [] if "--" in rest else _offered(command, rest, word)
    return sorted(each for each in offered if each.startswith(word))


def _offered(command: Any, rest: Sequence[str], word: str) -> list[str]:
    shown = [each for each in command.params if not each.hidden]
    options = {flag: each for each in shown for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")}
    last = next((each for each in reversed(rest) if each != "="), "")  # bash splits `--mode=` at the sign
    if last in options and not options[last].is_flag:
        return _choices(options[last])
    flag, equals, _ = word.partition("=")
    if equals and flag in options:
        return [f"{flag}={choice}" for choice in _choices(options[flag])]
    if word.startswith("-"):
        return [*options, "--help"]
    if rest:
        return []
    verbs = [name for name, verb in getattr(command, "commands", {}).items() if not verb.hidden]
    return verbs or next((_choices(each) for each in shown if each.param_type_name == "argument"), [])


def _choices(parameter: Any) -> list[str]:
    annotation = parameter.type_descriptor.annotation
    return list(map(str, typing.get_args(annotation))) if typing.get_origin(annotation) is typing.Literal else []
