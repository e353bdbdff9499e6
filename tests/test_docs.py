import re
from pathlib import Path

import pytest

from teatro.cli import app
from teatro.cli import reference as command_reference
from teatro.cli.command_names import names
from teatro_core.messages import reference

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_protocol_reference_follows_the_declarations():
    for name, text in reference.pages().items():
        assert (ROOT / "docs" / name).read_text() == text, "run: scripts/references"


def test_the_command_reference_follows_the_parsers():
    assert (ROOT / "docs/commands.md").read_text() == command_reference.as_text(), "run: scripts/references"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def test_every_command_has_a_purpose_and_an_example():
    def without_help(command, name):
        own = [] if command.help and "teatro" in (command.epilog or "") else [name]
        verbs = getattr(command, "commands", {}).items()
        return own + [missing for verb, each in verbs for missing in without_help(each, f"{name} {verb}")]

    assert [missing for name in names() for missing in without_help(app.load(name), name)] == []


def test_the_files_of_one_step_exist():
    section = (ROOT / "docs/architecture.md").read_text().partition("## One step")[2].partition("\n## ")[0]
    paths = re.findall(r"`(\S+\.py)`", section)
    assert 0 < len(paths) <= 12
    assert [path for path in paths if not (ROOT / "actors" / path).is_file()] == []
