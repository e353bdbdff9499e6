"""Runs hooks that were written for Claude Code, with its input and its rules for an answer."""
