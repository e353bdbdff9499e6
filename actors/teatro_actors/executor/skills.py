"""Skills as the model meets them: in a task's instructions, and through the `skills` tool."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

from msgspec import Meta

from teatro_actors.executor.tool import Preview, Tool, ToolError, clip, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Arguments, Excerpt, Intent, Output, Text
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib.skills.document import read_file
from teatro_lib.skills.library import USER_ONLY, find_skills, read_skill, supporting_file, supporting_files
from teatro_lib.skills.places import Entry

MAX_ENABLED_SIZE = 128_000
MAX_INDEX_SIZE = 8_000
MAX_SUPPORTING_FILE_SIZE = 10_000_000
MAX_DESCRIPTION_LENGTH = 1024
MAX_FILES_NAMED = 100
# Naming the coding skill too would have models spend a turn on it in every task.
BUILT_IN_HINT = "On Teatro's settings, see the skills tool."
INDEX_HEADING = "When one of these skills fits the task, first load it by name with the skills tool:\n"

Parts = list[str | Excerpt]


def instructions(home: Home, options: TaskOptions) -> Text:
    """The enabled skills in full, then an index of the user's others."""
    if options.lean or options.direct:
        return ()
    skills = find_skills(home, options.project)
    window = options.models[0].context_window
    parts: Parts = []
    room = min(MAX_ENABLED_SIZE, window)
    for done, name in enumerate(options.skills):
        try:
            skill = _named(skills, name)
            body = read_skill(skill).body.encode()
        except (ToolError, UsageError):
            parts.append(f"The skill {name} is enabled but cannot be read. Tell the user so.\n\n")
            continue
        share = min(len(body), room // (len(options.skills) - done))
        room -= share
        parts += [f"The skill {name} is active:\n", *_page(body, 0, share, skill.path), *_file_names(skill), "\n\n"]
    if options.mode != "chat" and "skills" not in options.policy.disabled:
        others = [skill for skill in skills.values() if skill.origin != "built-in" and skill.name not in options.skills]
        if index := _index(others, min(MAX_INDEX_SIZE, window // 4)):
            parts += [INDEX_HEADING, *index]
        parts.append(BUILT_IN_HINT)
    return text(*parts)


class Skills(Arguments, frozen=True):
    """List the skills, load the one called `name`, or read its supporting `file`. Long text goes on at `offset`."""

    name: str = ""
    file: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0


async def _preview(arguments: Skills, workspace: Workspace) -> Preview:
    """A project's files are named to the gate, whose rules on paths then hold here too."""
    skill = find_skills(workspace.home, workspace.options.project).get(arguments.name.strip().lower())
    if skill is None or skill.origin != "project" or skill.problem:
        return Preview(Intent())
    return Preview(Intent(reads=(supporting_file(skill, arguments.file) or skill.path,)))


async def _run(arguments: Skills, workspace: Workspace) -> Output:
    skills = find_skills(workspace.home, workspace.options.project)
    limit = workspace.output_limit
    if not arguments.name:
        if arguments.file:
            raise ToolError("Give the `name` of the skill that this file belongs to.")
        return Output(text=text(*_index(skills.values(), limit)))
    skill = _named(skills, arguments.name)
    try:
        document = read_skill(skill)
        if document.is_set(USER_ONLY) and skill.name not in workspace.options.skills:
            raise ToolError(f"Only the user can enable this skill, with --skill {skill.name}.")
        if arguments.file:
            path, data = _supporting_text(skill, arguments.file)
            return Output(text=text(*_page(data, arguments.offset, limit, path)))
    except UsageError as error:
        raise ToolError(str(error)) from None
    page = _page(document.body.encode(), arguments.offset, limit, skill.path)
    return Output(text=text(f"Loaded the skill {skill.name} ({skill.origin}).\n\n", *page, *_file_names(skill)))


TOOL = Tool("skills", Skills, "read", _run, _preview, traits=("at_home", "unmasked"))


def _named(skills: dict[str, Entry], name: str) -> Entry:
    if skill := skills.get(name.strip().lower()):
        return skill
    raise ToolError("No skill has this name. Call skills with no arguments to list them.")


def _supporting_text(skill: Entry, relative: str) -> tuple[str, bytes]:
    path = supporting_file(skill, relative)
    if path is None:
        raise ToolError("The skill has no such file.", *_file_names(skill))
    data = read_file(path, MAX_SUPPORTING_FILE_SIZE)
    if b"\0" in data:
        raise ToolError("This file is not UTF-8 text, so it cannot be shown.")
    return path, data


def _index(skills: Iterable[Entry], room: int) -> Parts:
    """A line for each skill. Descriptions shrink to fit, so that as many names as possible are seen."""
    described = []
    for skill in skills:
        with suppress(UsageError):
            document = skill.read()
            if not document.is_set(USER_ONLY):
                described.append((skill, document.description.encode()))
    spare = room - sum(len(skill.name) + 5 for skill, _ in described)
    share = min(MAX_DESCRIPTION_LENGTH, max(0, spare) // max(1, len(described)))
    parts: Parts = []
    for done, (skill, description) in enumerate(described):
        end = _boundary(description, share)
        room -= len(skill.name) + 5 + end
        if room < 0:
            return [*parts, f"[{len(described) - done} more skills are not listed.]\n"]
        parts += [f"- {skill.name}: ", clip(description, 0, end, skill.path), "\n"]
    return parts


def _page(data: bytes, offset: int, limit: int, path: str) -> Parts:
    if offset and offset >= len(data):
        raise ToolError(f"The offset is past the end: there are {len(data)} bytes.")
    end = _boundary(data, offset + limit)
    more = [f"\n[{len(data) - end} more bytes; go on with the skills tool at offset {end}.]"] if end < len(data) else []
    return [clip(data, offset, end, path), *more]


def _boundary(data: bytes, end: int) -> int:
    """`end`, moved back to the start of a character."""
    if end >= len(data):
        return len(data)
    return next((at for at in range(end, max(-1, end - 4), -1) if data[at] & 0xC0 != 0x80), end)


def _file_names(skill: Entry) -> list[str]:
    names = supporting_files(skill, MAX_FILES_NAMED + 1)
    if not names:
        return []
    listed = ", ".join(names[:MAX_FILES_NAMED]) + (" and more" if len(names) > MAX_FILES_NAMED else "")
    closed = "" if skill.origin == "project" else ", which sandboxed commands cannot reach"
    return [f"\n\nIts folder is {skill.folder}{closed}. Read these with the skills tool's `file`: {listed}"]
