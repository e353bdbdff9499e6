"""Turns settings, keys and flags into a task's options, and edits them."""
