"""Recognises dotenv files. The executor needs this too, so it imports none of the detectors."""

import os


def is_dotenv(path: str) -> bool:
    """Checks for a file of real variables, such as `.env`, `.env.local` or `prod.env` but not `.env.example`."""
    if ".env" not in (lower := path.lower()):  # This spares the rest for nearly all of a project's files.
        return False
    parts = os.path.basename(lower).split(".")
    named = parts[:2] in (["", "env"], ["", "envrc"]) or (len(parts) > 1 and parts[-1] == "env")
    return named and {"example", "sample", "template", "dist"}.isdisjoint(parts)
