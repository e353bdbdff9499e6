"""Tells what Teatro takes from other agents' skills and commands, and which of them wait for trust."""

from collections.abc import Iterator
from contextlib import suppress

from teatro_core.runtime.errors import UsageError
from teatro_lib.other_agents.allowed_tools import allowed_tools, trust_content
from teatro_lib.other_agents.commands import shell_lines
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.skill_files import Places, all_skills, entries, places_in
from teatro_lib.other_agents.trust import NeedsTrust, is_trusted
from teatro_lib.settings.layers import Loaded
from teatro_lib.skills.places import Entry

# These are used, or only describe the file.
KNOWN_KEYS = (
    *("name", "description", "when_to_use", "argument-hint", "arguments", "disable-model-invocation"),
    *("user-invocable", "license", "metadata", "compatibility", "version", "author", "tags", "category"),
    "allowed-tools",
)
REASONS = {
    "model": "It runs with the task's model.",
    "context": "It runs in the task itself.",
    "paths": "It is offered for every path.",
}


def readings(loaded: Loaded) -> Iterator[Reading]:
    places = places_in(loaded.home, loaded.project, loaded.folder, loaded.environment)
    in_use = all_skills(places)
    paths = {skill.path for skill in in_use.values()}
    for entry in (*entries(places, "skills"), *entries(places, "commands")):
        winner = in_use.get(entry.name)
        if winner == entry:
            yield _reading(entry, loaded, places)
        elif winner and entry.path not in paths:  # Otherwise it is a link to a file that is listed.
            yield _unused(entry, f"{winner.location} has the same name, and ranks higher.")


def needing_trust(loaded: Loaded) -> Iterator[NeedsTrust]:
    places = places_in(loaded.home, loaded.project, loaded.folder, loaded.environment)
    for entry in all_skills(places).values():
        with suppress(UsageError):
            if entry.foreign and entry.origin == "project":
                document = entry.read()
                subjects = [f"/{entry.name} runs: {line}" for line in shell_lines(document.body)]
                if items := allowed_tools(entry, document, places).items:
                    subjects.append(f"/{entry.name} allows: {', '.join(items)}")
                if subjects:
                    yield NeedsTrust(entry.location, trust_content(document), tuple(subjects))


def _reading(entry: Entry, loaded: Loaded, places: Places) -> Reading:
    try:
        document = entry.read()
    except UsageError as error:
        return _unused(entry, str(error))
    unused = (key for key in document.fields if key not in KNOWN_KEYS)
    allowed = allowed_tools(entry, document, places)
    loosening = len(shell_lines(document.body)) + len(allowed.items)
    waits = loosening and entry.origin == "project" and not is_trusted(loaded, entry.location, trust_content(document))
    return Reading(
        path=entry.location,
        kind="skill" if entry.folder else "command",
        honoured=1 if waits else 1 + loosening,
        waiting=loosening if waits else 0,
        skipped=(
            *allowed.skipped,
            *(Skipped(key, REASONS.get(key, "Teatro does not use this key.")) for key in unused),
        ),
    )


def _unused(entry: Entry, reason: str) -> Reading:
    return Reading(
        path=entry.location, kind="skill" if entry.folder else "command", skipped=(Skipped(entry.name, reason),)
    )
