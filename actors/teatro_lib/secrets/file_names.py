"""Which files hold variables. The executor asks this too, so it loads none of the detectors."""

import os


def is_dotenv(path: str) -> bool:
    """Whether a file holds real variables, as `.env`, `.env.local` and `prod.env` do and `.env.example` does not."""
    parts = os.path.basename(path).lower().split(".")
    named = parts[:2] in (["", "env"], ["", "envrc"]) or (len(parts) > 1 and parts[-1] == "env")
    return named and {"example", "sample", "template", "dist"}.isdisjoint(parts)
