"""What a task starts with: the instruction files, and its attachments cut to size."""

import codecs
import os

from teatro_actors.executor import skills
from teatro_actors.executor.excerpts import head_and_tail
from teatro_actors.executor.spool import Spool, Spools
from teatro_actors.executor.tool import clip, text
from teatro_core.messages.tasks import Attachment, TaskOptions
from teatro_core.messages.tools import MARGIN, Excerpt, Text
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_start
from teatro_core.util.project import folders_down, is_within
from teatro_lib.policy.rules import is_disabled

INSTRUCTION_FILES = (".teatro/instructions.md", "AGENTS.md", "CLAUDE.md", "TEATRO.md")
MAX_INSTRUCTIONS_SIZE = 128_000
MAX_ATTACHMENTS_SIZE = 400_000


def wants_overview(options: TaskOptions) -> bool:
    """The user's home folder is no project, and is too private to list unasked."""
    if options.lean or options.direct or options.only_tools or options.mode == "chat":
        return False
    if options.policy.home and is_within(options.policy.home, options.folder):
        return False
    return "overview" not in options.omitted_prompts and not is_disabled("read_file", options.policy)


def instructions(home: Home, options: TaskOptions) -> Text:
    if options.lean or options.direct:
        return ()
    files, on_skills = _from_files(home, options), skills.instructions(home, options)
    return text(*files, "\n", *on_skills) if files and on_skills else files + on_skills


def _from_files(home: Home, options: TaskOptions) -> Text:
    """Each distinct instruction file under a line that names it, the most general first."""
    limit = min(MAX_INSTRUCTIONS_SIZE, options.models[0].context_window)
    found: dict[bytes, tuple[str, str]] = {}
    for name, path in _instruction_files(home, options):
        data = read_as_utf8(path, 2 * (limit + MARGIN))
        if data.strip():
            found.setdefault(data, (name, path))
    parts: list[str | Excerpt] = []
    for (data, (name, path)), share in zip(found.items(), _shares([len(data) for data in found], limit), strict=True):
        parts += ["\n" if parts else "", f"Instructions from {name}:\n", clip(data, 0, min(share, len(data)), path)]
        if share < len(data):
            parts.append(f"\n[Cut after {share} bytes. Read the file for the rest.]")
        parts.append("\n")
    return text(*parts)


def attachments(spools: Spools, options: TaskOptions, given: tuple[Attachment, ...]) -> tuple[Text, ...]:
    if not given:
        return ()
    limit = min(MAX_ATTACHMENTS_SIZE, 2 * options.models[0].context_window)
    return tuple(
        (Excerpt(data=attachment.data),)
        if len(attachment.data) <= share
        else head_and_tail(spools, Spool.holding(spools, options.project, attachment.data, attachment.skipped), share)
        for attachment, share in zip(given, _shares([len(each.data) for each in given], limit), strict=True)
    )


def _instruction_files(home: Home, options: TaskOptions) -> list[tuple[str, str]]:
    files = [("the user's own instructions.md", home.file("instructions.md"))]
    for folder in folders_down(options.project, options.folder):
        for name in INSTRUCTION_FILES:
            path = os.path.join(folder, name)
            if os.path.exists(path) and is_within(real := os.path.realpath(path), options.project):
                files.append((os.path.relpath(path, options.project), real))
    return files


def read_as_utf8(path: str, limit: int) -> bytes:
    """Returns the start of a regular file in UTF-8, or nothing."""
    data = read_start(path, limit)
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def _shares(sizes: list[int], limit: int) -> list[int]:
    """Divide `limit` evenly, and pass on what the small ones leave."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], limit // (len(sizes) - done))
        limit -= shares[index]
    return shares
