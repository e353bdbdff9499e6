"""Writes a whole session as Markdown, for `sessions show` and `sessions export`."""

from collections.abc import Iterable, Iterator

from teatro.plain_text import fenced
from teatro.render.transcript import Call, Item, Note, Question, Transcript
from teatro_core.messages import events as e


def as_markdown(title: str, events: Iterable[e.Event], full: bool) -> Iterator[str]:
    """With `full`, attachments and tool output are included."""
    yield f"# {title}\n"
    transcript = Transcript()
    for event in events:
        for item in transcript.take(event):
            yield from (f"\n{block}\n" for block in _blocks(item, full) if block)


def _blocks(item: Item, full: bool) -> Iterator[str]:
    match item:
        case e.UserMessage():
            yield f"## User\n\n{item.text}"
            if full and item.attached:
                yield fenced(item.attached)
            yield "## Teatro"
        case e.AssistantComplete() | e.AssistantMessage():
            yield item.text.strip()
        case Note():
            yield "> " + item.text.replace("\n", "\n> ")
        case Question(state="waiting"):
            yield item.prompt.text.strip()
        case Question() if item.answer:
            yield fenced(item.answer)
        case Call(is_internal=False, state="running"):
            yield fenced(f"{item.tool_name}: {item.summary}")
        case Call(is_internal=False, result=e.ToolResult() as result):
            if result.diff:
                yield fenced(result.diff, "diff")
            elif full or result.error:
                yield fenced(result.content if full else result.content[-500:])
        case e.TaskTerminated() if item.status != "done":
            yield f"*Task {item.status}.* {item.error}"
