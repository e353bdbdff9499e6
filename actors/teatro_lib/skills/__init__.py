"""Guidance that users keep in Markdown: skills, roles for plan phases, and slash commands."""
