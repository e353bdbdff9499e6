"""Reads a skill's or a command's `allowed-tools`: what runs unasked in a task that the user starts with it."""

from typing import NamedTuple

from teatro_core.messages.policy import Rule
from teatro_lib.other_agents.claude_rules import READERS, Anchors, NotHonouredError, translate
from teatro_lib.other_agents.commands import with_variables
from teatro_lib.other_agents.reading import Skipped
from teatro_lib.other_agents.skill_files import Places
from teatro_lib.other_agents.tool_names import NEED_NO_GRANT
from teatro_lib.skills.document import Document
from teatro_lib.skills.places import Entry

KEY = "allowed-tools"
MAX_ITEMS = 200


class Allowed(NamedTuple):
    """`items` are those that loosen something, as they are written."""

    items: tuple[str, ...]
    rules: tuple[Rule, ...]
    skipped: tuple[Skipped, ...]


def written_items(document: Document) -> list[str]:
    """Leaves out the tools that never ask in the project, such as the readers."""
    return [item for item in dict.fromkeys(document.items(KEY)) if item not in (*READERS, "LS", *NEED_NO_GRANT)]


def allowed_tools(entry: Entry, document: Document, places: Places) -> Allowed:
    anchors = Anchors(project=places.project, user_home=places.user, settings=places.project, current=places.folder)
    written, items, rules, skipped = written_items(document), [], [], []
    for item in written[:MAX_ITEMS]:
        try:
            rules += translate(with_variables(item, entry, places.project), "allow", anchors, f"/{entry.name}").rules
            items.append(item)
        except NotHonouredError as error:
            skipped.append(Skipped(f"{KEY}: {item}", str(error)))
    if len(written) > MAX_ITEMS:
        skipped.append(Skipped(KEY, f"only the first {MAX_ITEMS} count"))
    return Allowed(tuple(items), tuple(rules), tuple(skipped))


def trust_content(document: Document) -> str:
    """Returns the part of a skill or a command that trust covers."""
    return f"{document.items(KEY)}\n{document.body}"
