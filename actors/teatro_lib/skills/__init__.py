"""Guidance that users keep in Markdown: skills, roles for plan phases, and slash commands."""

from teatro_lib.skills.checklists import roles
from teatro_lib.skills.library import enabled_skills, find_skills
from teatro_lib.skills.slash import CustomCommand, custom_commands, expand

__all__ = ["CustomCommand", "custom_commands", "enabled_skills", "expand", "find_skills", "roles"]
