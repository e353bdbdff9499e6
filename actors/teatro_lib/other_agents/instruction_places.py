"""Says where each agent keeps its instructions. Later files rank higher, so Teatro's own come last."""

import os
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from teatro_lib.other_agents.homes import MANAGED_FOLDERS

Format = Literal["plain", "claude", "claude_rule", "cursor_rule", "copilot_rule", "skill"]

OVERRIDE, OVERRIDDEN = "AGENTS.override.md", "AGENTS.md"
IN_FOLDER: dict[str, Format] = {
    ".cursorrules": "plain",
    ".cursor/rules": "cursor_rule",
    ".github/copilot-instructions.md": "plain",
    ".github/instructions": "copilot_rule",
    OVERRIDE: "plain",
    OVERRIDDEN: "plain",
    ".claude/AGENTS.md": "plain",
    "GEMINI.md": "plain",
    "CLAUDE.md": "claude",
    ".claude/CLAUDE.md": "claude",
    ".claude/rules": "claude_rule",
    "AGENTS.local.md": "plain",
    "CLAUDE.local.md": "claude",
    ".teatro/instructions.md": "plain",
    "TEATRO.md": "plain",
}
# The skills tool has the skills of the folders where a task starts. Those of another folder are offered as files.
IN_SUBFOLDER: dict[str, Format] = IN_FOLDER | {".agents/skills": "skill", ".claude/skills": "skill"}
RULE_ENDINGS: dict[Format, tuple[str, ...]] = {
    "claude_rule": (".md",),
    "cursor_rule": (".mdc", ".md"),
    "copilot_rule": (".instructions.md",),
    "skill": ("SKILL.md",),
}


class Place(NamedTuple):
    """A folder, with the names that are looked for in it."""

    folder: str
    names: Mapping[str, Format]


def claude_home(user_home: str, environment: Mapping[str, str]) -> str:
    return environment.get("CLAUDE_CONFIG_DIR") or os.path.join(user_home, ".claude")


def user_places(user_home: str, environment: Mapping[str, str]) -> Iterator[Place]:
    codex_home = environment.get("CODEX_HOME") or os.path.join(user_home, ".codex")
    places = (
        *(Place(folder, {"CLAUDE.md": "claude"}) for folder in MANAGED_FOLDERS),
        Place(codex_home, {OVERRIDE: "plain", OVERRIDDEN: "plain"}),
        Place(os.path.join(user_home, ".gemini"), {"GEMINI.md": "plain"}),
        Place(
            claude_home(user_home, environment), {"AGENTS.md": "plain", "CLAUDE.md": "claude", "rules": "claude_rule"}
        ),
    )
    return (place for place in places if os.path.isabs(place.folder))
