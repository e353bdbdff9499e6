"""Recognises dotenv files. The executor needs this too, so it imports none of the detectors."""

import os


def is_dotenv(path: str) -> bool:
    """Checks for a file of real variables, such as `.env`, `.env.local` or `prod.env` but not `.env.example`."""
    parts = os.path.basename(path).lower().split(".")
    named = parts[:2] in (["", "env"], ["", "envrc"]) or (len(parts) > 1 and parts[-1] == "env")
    return named and {"example", "sample", "template", "dist"}.isdisjoint(parts)
