"""Offers the `git_*` tools, and makes private checkouts."""
