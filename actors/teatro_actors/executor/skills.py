"""Skills as the model meets them: in a task's instructions, and through the `skills` tool."""

import os
import time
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
from teatro_core.util.files import is_settled
from teatro_lib.other_agents import commands
from teatro_lib.other_agents.skill_files import all_skills, places_of
from teatro_lib.skills.checklists import custom_roles
from teatro_lib.skills.document import read_file
from teatro_lib.skills.library import USER_ONLY, read_skill, supporting_file, supporting_files
from teatro_lib.skills.places import Entry

MAX_ENABLED_SIZE = 128_000
MAX_INDEX_SIZE = 8_000
MAX_SUPPORTING_FILE_SIZE = 10_000_000
MAX_DESCRIPTION_LENGTH = 1024
MAX_FILES_NAMED = 100
MAX_ROLES_NAMED = 50
MAX_CACHED = 4000
# Naming the coding skill too would have models spend a turn on it in every task.
BUILT_IN_HINT = "On Teatro's settings, see the skills tool."
INDEX_HEADING = "When one of these skills fits the task, first load it by name with the skills tool:\n"

SHELL_LINES_NOTE = "\n\nIts commands that are marked with ! have not run. Run them with bash for their output."

Parts = list[str | Excerpt]

# By a file's path, these are its time of change and its description, which is None if the model is not to see it.
_descriptions: dict[str, tuple[int, bytes | None]] = {}


def instructions(home: Home, options: TaskOptions) -> Text:
    """The enabled skills in full, then an index of the user's others."""
    if options.lean or options.direct:
        return ()
    skills = all_skills(places_of(home, options))
    window = options.models[0].context_window
    parts: Parts = []
    room = min(MAX_ENABLED_SIZE, window)
    for done, name in enumerate(options.skills):
        try:
            skill = _named(skills, name)
            body = body_of(skill, options.project).encode()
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
    if options.mode != "chat" and (roles := custom_roles(home, options.project)):
        parts.append(f"\nMore roles for a plan's phases: {', '.join(roles[:MAX_ROLES_NAMED])}.")
    return text(*parts)


def body_of(skill: Entry, project: str) -> str:
    body = read_skill(skill).body
    if not skill.foreign:
        return body
    return commands.with_variables(body, skill, project) + (SHELL_LINES_NOTE if commands.shell_lines(body) else "")


class Skills(Arguments, frozen=True):
    """List the skills, load the one called `name`, or read its supporting `file`. Long text goes on at `offset`."""

    name: str = ""
    file: str = ""
    offset: Annotated[int, Meta(ge=0)] = 0


async def _preview(arguments: Skills, workspace: Workspace) -> Preview:
    """A project's files are named to the gate, whose rules on paths then hold here too."""
    skill = all_skills(places_of(workspace.home, workspace.options)).get(arguments.name.strip().lower())
    if skill is None or skill.origin != "project" or skill.problem:
        return Preview(Intent())
    return Preview(Intent(reads=(supporting_file(skill, arguments.file) or skill.path,)))


async def _run(arguments: Skills, workspace: Workspace) -> Output:
    skills = all_skills(places_of(workspace.home, workspace.options))
    limit = workspace.output_limit
    if not arguments.name:
        if arguments.file:
            raise ToolError("Give the `name` of the skill that this file belongs to.")
        return Output(text=text(*_index(skills.values(), limit)))
    skill = _named(skills, arguments.name)
    try:
        body = body_of(skill, workspace.options.project)
        is_user_only = skill.read().is_set(USER_ONLY) or commands.is_explicit_only(skill)
        if is_user_only and skill.name not in workspace.options.skills:
            raise ToolError(f"Only the user can enable this skill, with --skill {skill.name}.")
        if arguments.file:
            path, data = _supporting_text(skill, arguments.file)
            return Output(text=text(*_page(data, arguments.offset, limit, path)))
    except UsageError as error:
        raise ToolError(str(error)) from None
    page = _page(body.encode(), arguments.offset, limit, skill.path)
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
    described = [(skill, description) for skill in skills if (description := _description(skill)) is not None]
    spare = room - sum(len(skill.name) + 5 for skill, _ in described)
    share = min(MAX_DESCRIPTION_LENGTH, max(0, spare) // max(1, len(described)))
    parts: Parts = []
    whole = ""  # The redactor takes longer over many short excerpts than over one.
    for done, (skill, description) in enumerate(described):
        end = _boundary(description, share)
        room -= len(skill.name) + 5 + end
        if room < 0:
            return [*parts, f"{whole}[{len(described) - done} more skills are not listed.]\n"]
        if end == len(description):
            whole += f"- {skill.name}: {description.decode()}\n"
        else:
            line = f"{whole}- {skill.name}: ".encode()
            parts.append(clip(line + description, 0, len(line) + end, skill.path))
            whole = "\n"
    return [*parts, whole] if whole else parts


def _description(skill: Entry) -> bytes | None:
    """Every task starts with this, so a file is read again only once it has changed."""
    with suppress(UsageError, OSError):
        if not skill.problem:
            changed = os.stat(skill.path).st_ctime_ns
            if (known := _descriptions.get(skill.path)) is None or known[0] != changed:
                document = skill.read()
                known = changed, None if document.is_set(USER_ONLY) else commands.description_of(document).encode()
                if len(_descriptions) > MAX_CACHED:
                    _descriptions.clear()
                if is_settled(changed, time.time_ns()):
                    _descriptions[skill.path] = known
            return None if commands.is_explicit_only(skill) else known[1]
    return None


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
    return [f"\n\nIts folder is {skill.folder}. Read these with the skills tool's `file`: {listed}"]
