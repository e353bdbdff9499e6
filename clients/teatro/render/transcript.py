"""A whole session as Markdown, for `sessions show` and `sessions export`."""

import re
from collections.abc import Iterable, Iterator

from teatro_core.messages import events as e


def as_markdown(title: str, events: Iterable[e.Event], full: bool) -> Iterator[str]:
    """With `full`, attachments and tool output are included."""
    yield f"# {title}\n"
    for event in events:
        match event:
            case e.UserMessage():
                yield f"\n## User\n\n{event.text}\n"
                yield _block(event.attached) if full and event.attached else ""
                yield "\n## Teatro\n"
            case e.AssistantComplete() | e.AssistantMessage() | e.AskUser() if event.text.strip():
                yield f"\n{event.text.strip()}\n"
            case e.ToolStarted(errand=True) | e.ToolResult(errand=True):
                continue
            case e.ToolStarted():
                yield _block(f"{event.tool_name}: {event.summary}")
            case e.ToolResult() if event.diff:
                yield _block(event.diff, "diff")
            case e.ToolResult() if full or event.error:
                yield _block(event.content if full else event.content[-500:])
            case e.TaskTerminated() if event.status != "done":
                yield f"\n*Task {event.status}.* {event.error}\n"


def _block(text: str, language: str = "") -> str:
    return f"\n{fenced(text, language)}\n"


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block, whose fence is longer than any run of backticks in the text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
