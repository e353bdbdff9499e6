"""The raw text in which a tool host words its results and its failures."""

from teatro_core.messages.tools import MARGIN, Excerpt, Text
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure
from teatro_lib.toolkit.spec import BadArgumentsError


class ToolError(Exception):
    """A call cannot be done. The parts tell the model why, and what to do in its place."""

    def __init__(self, *parts: str | Excerpt) -> None:
        super().__init__()
        self.text = text(*parts)


def text(*parts: str | Excerpt) -> Text:
    """Notes and excerpts, in order. Content that was cut must come as an excerpt with margins, never as a note."""
    return tuple(Excerpt(data=part.encode(errors="replace")) if isinstance(part, str) else part for part in parts)


def clip(
    data: bytes, start: int, end: int, source: str = "", first_line: int | None = None, longest_line: int | None = None
) -> Excerpt:
    """`data[start:end]`, with the margins that let the redactor see a secret across either cut."""
    before = max(0, start - MARGIN)
    return Excerpt(
        data=data[before : end + MARGIN],
        start=start - before,
        end=end - before,
        first_line=first_line,
        longest_line=longest_line,
        source=source,
    )


def explain(error: Exception, role: str = "executor") -> Text:
    """An unexpected error is logged under `role`, and only its type is shown."""
    if isinstance(error, ToolError):
        return error.text
    if isinstance(error, BadArgumentsError | TeatroError):
        return text(str(error))
    if isinstance(error, OSError):
        return text(f"{error.strerror or error}: {error.filename}" if error.filename else str(error.strerror or error))
    log_failure(role, error)
    return text(f"The tool failed with an unexpected {type(error).__name__}. Check its arguments, or try another way.")
