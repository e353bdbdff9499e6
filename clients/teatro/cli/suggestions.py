"""Catches a mistyped command, or another agent's habit, before it is sent to a model as a goal."""

from teatro.cli.flags import TaskFlags
from teatro_core.runtime.errors import UsageError

MODES = ("agent", "code", "plan", "ask", "review", "chat")
OTHER_NAMES = {
    "help": "--help",
    "version": "--version",
    "resume": "--resume ID",
    "continue": '--continue "goal"',
    "run": 'exec "goal"',
    "list": "sessions list",
    "ls": "sessions list",
    "history": "sessions list",
    "stop": "cancel",
    "kill": "cancel",
}


def check_habits(flags: TaskFlags) -> None:
    if flags.provider and (len(flags.provider.split()) > 1):
        raise UsageError('-p names a provider. Give the goal by itself: teatro "your goal"')
    check_model(flags.model)


def check_model(model: str | None) -> None:
    if model in MODES:
        raise UsageError(f"-m names a model. Did you mean `--mode {model}`?")
    if model and model.startswith("-"):  # it took the next flag for its value
        raise UsageError("-m names a model. For a run that stores nothing, use --memory.")


def check_near_miss(words: list[str], commands: list[str]) -> None:
    """A quoted sentence is always a goal. One or two bare words may be a slip."""
    if not words or len(words) > 2 or any(len(word.split()) != 1 for word in words):
        return
    from difflib import get_close_matches

    word, rest = words[0].lower(), words[1:]
    close = get_close_matches(word, commands, 1, 0.85 if rest else 0.75)
    meant = " ".join(close + rest) if close else None if rest else OTHER_NAMES.get(word)
    if meant:
        goal = " ".join(words)
        order = " A command comes before its flags." if words[0] in commands else ""
        raise UsageError(f"Did you mean `teatro {meant}`?{order} To send this as a goal: teatro -- {goal}")
