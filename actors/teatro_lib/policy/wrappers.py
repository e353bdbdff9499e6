"""Commands that run other commands."""

from collections.abc import Sequence

from msgspec import Struct

from teatro_lib.policy.flags import parse_flags
from teatro_lib.policy.words import Command, Word

SHELLS = frozenset(("sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "csh", "tcsh"))
SYSTEM_FOLDERS = ("/bin", "/usr/bin")
FROM_INPUT = Word("{}", unknown_from=0)
MAX_GUESSES = 12

# Each wrapper's flags, and how many operands come before the command.
TRANSPARENT = {
    "builtin": ("", 0),
    "command": ("-p", 0),
    "env": ("-i -u= --ignore-environment --unset=", 0),
    "nice": ("-n= -# --adjustment=", 0),
    "stdbuf": ("-ioe=", 0),
    "time": ("-p", 0),
    "timeout": ("-ks= -v --kill-after= --signal= --foreground --preserve-status", 1),
}
# These run a program of the project's own, so approving one approves that program.
RUNNERS = {
    "bundle exec": ("", 0),
    "npm exec": ("-y --yes", 0),
    "npx": ("-y -p= --yes --no-install --package=", 0),
    "pipenv run": ("", 0),
    "pnpm exec": ("", 0),
    "poetry run": ("", 0),
    "uv run": ("-q -p= --frozen --locked --no-sync --all-extras --with= --python= --extra= --group= --project=", 0),
}
ACTIVE = RUNNERS | {
    "busybox": ("", 0),
    "caffeinate": ("-dimsu -tw=", 0),
    "chroot": ("", 1),
    "chrt": ("-bfior", 1),
    "doas": ("-n -u=", 0),
    "exec": ("-cl -a=", 0),
    "flock": ("-nsux -w=", 1),
    "ionice": ("-t -cn=", 0),
    "nohup": ("", 0),
    "setsid": ("-cfw", 0),
    "strace": ("-cf -eo=", 0),
    "sudo": ("-EHknS -gu= --user= --preserve-env", 0),
    "taskset": ("-c", 1),
    "xargs": ("-0rtx -adEILnPs= --null --no-run-if-empty --max-args= --max-procs= --delimiter=", 0),
}
WRAPPERS = frozenset((*TRANSPARENT, *SHELLS, "xargs"))
SCRIPT_TAKERS = frozenset(("eval", "watch", "trap", "su", "parallel", "script", "alias"))


class Inner(Struct, frozen=True):
    """What a wrapper runs. It is `transparent` if it does nothing else; `unknown` says why there may be more."""

    commands: Sequence[Command] = ()
    script: str = ""
    assigned: Sequence[str] = ()
    transparent: bool = False
    unknown: str = ""


def is_system_program(command: Command) -> bool:
    """Whether its name means the usual program, and not a file that a project brings along."""
    folder, slash, _ = command.words[0].text.rpartition("/")
    return not slash or folder in SYSTEM_FOLDERS


def wrapper_name(command: Command) -> str:
    """The program, with its subcommand where the two make a wrapper."""
    pair = f"{command.program} {command.words[1].text}" if len(command.words) > 1 else ""
    return pair if pair in RUNNERS else command.program


def unwrap(command: Command) -> Inner | None:
    name = wrapper_name(command)
    words = command.words[2 if name != command.program else 1 :]
    if name in SHELLS:
        return _shell(name, words)
    if name in ("find", "fd"):
        return _find(words)
    if name in SCRIPT_TAKERS:
        return _script(name, words)
    wrapper = TRANSPARENT.get(name) or ACTIVE.get(name)
    if not wrapper or not words or (name == "command" and words[0].text in ("-v", "-V")):
        return None
    parsed = parse_flags(words, wrapper[0], stop_at_operand=True)
    if parsed is None:
        guesses = [Command(words[n:]) for n in range(len(words))[:MAX_GUESSES] if _could_be_program(words[n])]
        # A runner has too many options to list, and its program is among the guesses.
        listed = name in RUNNERS and len(words) <= MAX_GUESSES and all(word.known for word in words)
        return Inner(guesses, unknown="" if listed else f"the options of `{name}` are not understood")
    rest = parsed.operands[wrapper[1] :]
    assigned = []
    if not all(word.known and not word.glob for word in parsed.operands[: wrapper[1]]):
        return Inner([Command(tuple(rest))] if rest else (), unknown=f"the options of `{name}` are not understood")
    while name in ("env", "sudo", "time") and rest and "=" in rest[0].text and rest[0].known and not rest[0].glob:
        assigned.append(rest.pop(0).text)
    if not rest:
        return Inner(assigned=assigned)
    if name == "xargs":
        marks = [mark.text for mark in parsed.flags.get("-I", ())]
        rest = [_filled(word, marks) for word in rest] if marks else [*rest, FROM_INPUT]
    transparent = name in TRANSPARENT and is_system_program(command) and not (name == "env" and parsed.flags)
    unknown = f"the options of `{name}` are not understood" if rest[0].text.startswith("-") else ""
    return Inner([Command(tuple(rest))], assigned=assigned, transparent=transparent, unknown=unknown)


def _could_be_program(word: Word) -> bool:
    return not word.glob and not word.text.startswith("-") and word.text not in TRANSPARENT and word.text not in ACTIVE


def _filled(word: Word, marks: list[str]) -> Word:
    places = [word.text.index(mark) for mark in marks if mark in word.text]
    return Word(word.text, min(places)) if places and word.known else word


def _shell(name: str, words: Sequence[Word]) -> Inner | None:
    parsed = parse_flags(words, "-cefilnuvx -oO= --login --norc --noprofile --posix --version", stop_at_operand=True)
    if parsed and "--version" in parsed.flags:
        return None
    if not parsed or not parsed.operands or parsed.operands[0].text.startswith(("-", "+", "/dev/")):
        script = words[-1].text if words else ""
        return Inner(script=script, unknown=f"what `{name}` would run is only known when it runs")
    return _script(name, parsed.operands[:1]) if "-c" in parsed.flags else None


def _script(name: str, words: Sequence[Word]) -> Inner:
    certain = (name == "eval" or name in SHELLS) and all(word.known for word in words)
    if name == "trap":
        words, certain = words[:1], all(word.known for word in words)
    script = " ".join(word.text for word in words if certain or not word.text.startswith("-"))
    return Inner(script=script, unknown="" if certain else f"what `{name}` would run is only known when it runs")


def _find(words: Sequence[Word]) -> Inner | None:
    commands: list[list[Word]] = []
    inside = False
    for word in words:
        if not inside:
            inside = word.text in ("-exec", "-execdir", "-ok", "-okdir", "-x", "-X", "--exec", "--exec-batch")
            commands += [[]] if inside else []
        elif word.text == ";" or (word.text == "+" and commands[-1][-1:] == [FROM_INPUT]):
            inside = False
        else:
            commands[-1].append(_filled(word, ["{}"]))
    return Inner([Command(tuple(found)) for found in commands if found]) if commands else None
