"""Writes a whole session as Markdown, for `sessions show` and `sessions export`."""

from collections.abc import Iterable, Iterator

from teatro.plain_text import fenced
from teatro.render.transcript import Call, Chunk, Item, Note, Question, Transcript
from teatro_core.messages import events as e


def as_markdown(title: str, events: Iterable[e.Event], full: bool) -> Iterator[str]:
    """With `full`, attachments and tool output are included."""
    yield f"# {title}\n"
    transcript = Transcript()
    for event in events:
        for item in transcript.take(event):
            for block in _blocks(item, full):
                if block:
                    yield f"\n{block}\n"


def _blocks(item: Item, full: bool) -> Iterator[str]:
    match item:  # The commonest come first.
        case Call():
            yield _call_block(item, full)
        case Chunk():  # The whole reply follows its chunks.
            pass
        case e.AssistantComplete() | e.AssistantMessage():
            yield item.text.strip()
        case e.UserMessage():
            yield f"## User\n\n{item.text}"
            if full and item.attached:
                yield fenced(item.attached)
            yield "## Teatro"
        case Note():
            yield "> " + item.text.replace("\n", "\n> ")
        case Question(state="waiting"):
            yield item.prompt.text.strip()
        case Question() if item.answer:
            yield fenced(item.answer)
        case e.TaskTerminated() if item.status != "done":
            yield f"*Task {item.status}.* {item.error}"


def _call_block(call: Call, full: bool) -> str:
    if call.is_internal:
        return ""
    if call.state == "running":
        return fenced(f"{call.tool_name}: {call.summary}")
    if (result := call.result) is None:
        return ""
    if result.diff:
        return fenced(result.diff, "diff")
    if full:
        return fenced(result.content)
    return fenced(result.content[-500:]) if result.error else ""
