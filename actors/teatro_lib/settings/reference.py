"""Writes the manual's tables from the schema and the presets: `python -m teatro_lib.settings.reference docs`."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

from teatro_lib.settings.config import as_text
from teatro_lib.settings.fields import declared, describe_type, dotted, value_at
from teatro_lib.settings.presets import PRESETS
from teatro_lib.settings.schema import ModelEntry, ProviderEntry, Settings

PAGES = ("settings.md", "models.md")
MERGES = {"replace": "", "union": " Layers add up.", "sticks": " `true` in any layer holds."}


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def _settings() -> str:
    rows = []
    for path, field in declared(Settings):
        default = value_at(Settings(), path)
        shown = "" if default is None or default == () else f"`{as_text(default)}`"
        meaning = field.key.description + MERGES[field.key.merge]
        rows.append((f"`{dotted(path)}`", meaning, _short_type(field.type), shown, field.key.untrusted.text))
    return _table(("Key", "Meaning", "Value", "Default", "Before trust"), rows)


def _short_type(hint: object) -> str:
    text = describe_type(hint).replace("text that is not empty", "text").removeprefix("one of ")
    return text.replace("a list, each item", "a list of")


def _entry(section: type[ProviderEntry | ModelEntry]) -> str:
    own = ((path, field) for path, field in declared(section) if path[0] not in ("models", "options"))
    rows = ((f"`{dotted(path)}`", field.key.description, _short_type(field.type)) for path, field in own)
    return _table(("Key", "Meaning", "Value"), rows)


def _presets() -> str:
    def code(words: Iterable[str]) -> str:
        return ", ".join(f"`{word}`" for word in words)

    rows = (
        (
            f"`{name}`",
            preset.protocol,
            code([preset.base_url, *preset.address_variables]),
            code(preset.variables),
            code(model for tier, model in preset.tiers.items() if tier == "standard"),
        )
        for name, preset in PRESETS.items()
    )
    return _table(("Preset", "Protocol", "Address, and variables that move it", "Key variables", "Default model"), rows)


def with_current_tables(page: str) -> str:
    """Puts a fresh table between each `<!-- table NAME -->` and `<!-- end -->` of a page."""
    tables = {
        "settings": _settings(),
        "provider": _entry(ProviderEntry),
        "model": _entry(ModelEntry),
        "presets": _presets(),
    }
    marked = re.compile(r"(<!-- table (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda found: found[1] + tables[found[2]] + found[3], page)


if __name__ == "__main__":
    for page_name in PAGES:
        with open(os.path.join(sys.argv[1], page_name), "r+", encoding="utf-8") as file:
            fresh = with_current_tables(file.read())
            file.seek(0)
            file.write(fresh)
            file.truncate()
