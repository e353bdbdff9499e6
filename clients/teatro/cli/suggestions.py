"""Catches a mistyped command, or a misplaced word, before it is sent to a model as a goal."""

from teatro.cli.flags import TaskFlags
from teatro.config.project import Project
from teatro.config.resolve import chooser_for
from teatro_core.runtime.errors import UsageError

MODES = ("agent", "code", "plan", "ask", "review", "chat")


def check_flags(flags: TaskFlags, goal: str) -> None:
    check_model(flags.model)
    if flags.provider and not goal:  # It may be a goal of one word, which only the settings can tell.
        home, _, folder, environment = Project.at(flags.folder, None)
        registry = chooser_for(home, folder, environment, {"trust": flags.trust}).registry
        try:
            registry.get(flags.provider)
        except UsageError as error:
            raise UsageError(f'{error} -p names a provider. A goal needs no flag: teatro "your goal"') from None


def check_loose_pattern(flags: TaskFlags, words: list[str]) -> None:
    """`--allow bash 'npm test'` would allow every command, and add the pattern to the goal."""
    if len(words) > 1 and any(len(word.split()) > 1 for word in words):
        for tool in (*(flags.allow or ()), *(flags.deny or ())):
            if len(tool.split()) == 1:
                raise UsageError(f"Quote a tool and its pattern together, as '{tool} PATTERN', and the goal as one.")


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
    if close:
        meant, goal = " ".join(close + rest), " ".join(words)
        order = " A command comes before its flags." if words[0] in commands else ""
        raise UsageError(f"Did you mean `teatro {meant}`?{order} To send this as a goal: teatro -- {goal}")
