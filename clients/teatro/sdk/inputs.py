"""Checks a task's goal and attachments before anything starts."""

import codecs
import os
import re
import stat
from collections.abc import Iterable, Mapping

from teatro_core.messages.model import Image
from teatro_core.messages.tasks import FIRST, LAST, Attachment
from teatro_core.messages.tools import MARGIN
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.util.images import as_image

MAX_GOAL_LENGTH = 1_000_000
MAX_ARGUMENTS_LENGTH = 4_000_000  # as for a model's reply
MAX_INPUT_SIZE = 100 * 2**20
MAX_FOLDER_ENTRIES = 1_000
BINARY_WITHIN = 8_000  # bytes, as git judges it
TOO_LARGE = f"The input is past the limit of {MAX_INPUT_SIZE >> 20} MB. Leave it in a file, and name that in the goal."


def valid_text(text: str) -> str:
    """Arguments may hold bytes that are not UTF-8, which no message can carry."""
    return text.encode(errors="replace").decode()


def require_known(arguments: Mapping[str, object], known: type) -> None:
    """Refuses a keyword that is not a key of the TypedDict `known`, as Python does for a plain function."""
    if unknown := arguments.keys() - known.__annotations__:
        raise TypeError(f"Unknown arguments: {', '.join(sorted(unknown))}")


def checked_goal(goal: str) -> str:
    if not goal.strip():
        raise UsageError('The goal is empty. Try: teatro "explain this project"')
    if len(goal) > MAX_GOAL_LENGTH:
        raise UsageError(f"The goal is over {MAX_GOAL_LENGTH:,} characters. Give a short goal, and pipe the rest in.")
    if "\0" in goal:
        raise UsageError("The goal holds NUL bytes, as binary and UTF-16 files do. Give it as UTF-8 text.")
    return valid_text(goal)


def checked_arguments(text: str) -> str:
    if len(text) > MAX_ARGUMENTS_LENGTH:
        raise UsageError(
            f"The call's arguments are past the limit of {MAX_ARGUMENTS_LENGTH:,} characters. Send them in parts."
        )
    return text


def gather(
    piped: bytes, paths: Iterable[str | os.PathLike[str]], folder: str
) -> tuple[tuple[Attachment, ...], tuple[Image, ...]]:
    given = [Attachment(name="", data=piped)] if piped and not piped.isspace() else []
    room = MAX_INPUT_SIZE - len(piped)
    ranges: list[tuple[int, int] | None] = [None] * len(given)
    for name in (os.fspath(each) for each in paths):
        path, lines = split_range(os.path.join(folder, os.path.expanduser(name)))
        given.append(Attachment(name=valid_text(name), data=_read(path, name, room)))
        ranges.append(lines)
        room -= len(given[-1].data)
    if room < 0:
        raise UsageError(TOO_LARGE)
    texts, images = [], []
    for each, lines in zip(given, ranges, strict=True):
        if image := as_image(each.name or "The piped input", each.data):
            images.append(image)
        else:
            texts.append(_lines_of(_as_text(each), *lines) if lines else _ends_of(_as_text(each)))
    return tuple(texts), tuple(images)


def split_range(path: str) -> tuple[str, tuple[int, int] | None]:
    """Splits `#L10-20` or `#L10` from a path, unless a file has that very name."""
    found = re.fullmatch(r"(?s)(.+)#L?(\d{1,9})(?:-L?(\d{1,9}))?", path)
    if found is None or os.path.lexists(path):
        return path, None
    return found[1], (int(found[2]), int(found[3] or found[2]))


def _lines_of(given: Attachment, first: int, last: int) -> Attachment:
    """The lines keep their margins, since a secret such as a private key may begin before them."""
    data = given.data
    count = data.count(b"\n") + (data[-1:] not in (b"", b"\n"))
    if not 1 <= first <= min(last, count):
        raise UsageError(f"Cannot attach {given.name}: give lines from 1 to {count:,}, the lower number first.")
    start = len(data) - len(data.split(b"\n", first - 1)[-1])
    end = len(data) - len(data.split(b"\n", last)[-1]) if last < count else len(data)
    if end - start > FIRST:
        raise UsageError(f"Cannot attach {given.name}: those lines are over {FIRST >> 20} MB. Give fewer.")
    low = max(0, start - MARGIN)
    return Attachment(name=given.name, data=data[low : end + MARGIN], start=start - low, end=end - low)


def _as_text(given: Attachment) -> Attachment:
    """The redactor knows a secret only in UTF-8. NUL bytes may come down a pipe, as from `find -print0`."""
    if given.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        given = Attachment(name=given.name, data=given.data.decode("utf-16", "replace").encode())
    if given.name and b"\0" in given.data[:BINARY_WITHIN]:
        raise UsageError(f"Cannot attach {given.name}: it is neither text nor an image. Convert it to one of those.")
    return given


def _ends_of(given: Attachment) -> Attachment:
    skipped = len(given.data) - FIRST - LAST
    return (
        Attachment(name=given.name, data=given.data[:FIRST] + given.data[-LAST:], skipped=skipped)
        if skipped > 0
        else given
    )


def _listing(path: str) -> bytes:
    with os.scandir(path) as entries:
        names = sorted(entry.name + ("/" if entry.is_dir() else "") for entry in entries)
    more = [f"[and {len(names) - MAX_FOLDER_ENTRIES:,} more]"] if len(names) > MAX_FOLDER_ENTRIES else []
    heading = "This is a folder, which holds:" if names else "This is an empty folder."
    return "\n".join([heading, *names[:MAX_FOLDER_ENTRIES], *more]).encode(errors="replace")


def _read(path: str, name: str, room: int) -> bytes:
    try:
        info = os.stat(path)
        if stat.S_ISDIR(info.st_mode):
            return _listing(path)
        if room < 0 or (stat.S_ISREG(info.st_mode) and info.st_size > room):
            raise UsageError(TOO_LARGE)
        with open(path, "rb") as file:
            return file.read(room + 1)
    except FileNotFoundError:
        raise NotFoundError(f"Cannot attach {name}: there is no such file.") from None
    except OSError as error:
        raise UsageError(f"Cannot attach {name}: {error.strerror}.") from None
