"""Says that a task waits or has ended, in fixed words that hold nothing from a file, a model or a prompt."""

import os

from teatro_core.messages import events as e

MAX_NAME_LENGTH = 40
_ENDS = {"done": "Done", "failed": "Failed", "stopped": "Stopped at a limit", "blocked": "Blocked"}


def news_of(event: e.Event) -> str:
    """Returns nothing for an event that calls for nobody. Whoever cancelled a task knows of it."""
    match event:
        case e.DecisionRequired():
            return "Waiting for approval"
        case e.AskUser():
            return "Waiting for an answer"
        case e.TaskTerminated():
            return _ENDS.get(event.status, "")
    return ""


def short_name(name: str) -> str:
    """A name may hold control codes, and a semicolon would end a field of a terminal's notification."""
    start = "".join(each if each.isprintable() and each != ";" else " " for each in name[:MAX_NAME_LENGTH])
    return " ".join(start.split()) + ("…" if len(name) > MAX_NAME_LENGTH else "")


def notice(news: str, project: str, session: str) -> str:
    number = f", session {session}" if session.isdigit() else ""
    return f"{news}: {short_name(os.path.basename(project))}{number}"
