"""The latency benchmark has a row, or a stated reason, for every command, route and tool."""

import json
from pathlib import Path

from teatro.cli import app
from teatro.cli.command_names import names
from teatro.conversation import registry
from teatro_actors.executor.catalogue import all_tools
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_lib.browser.tools import ISOLATED_TOOLS, OWN_TOOLS, specs
from tests.bench.latency.table import ROWS, UNTIMED


def commands():
    for name in names():
        verbs = getattr(app.load(name), "commands", {})
        yield from [f"{name} {verb}" for verb in verbs] or [name]
    yield from (f"/{name}" for name in registry.built_in())


def tools():
    yield from (tool.name for _, tool in all_tools() if not tool.hidden)
    yield from Catalogue().specs
    yield from (spec.definition.name for spec in specs(OWN_TOOLS | ISOLATED_TOOLS) if not spec.hidden)


def shape(method, path):
    """The same for a route and for a request to it."""
    parts = path.partition("?")[0].split("/")
    return method.upper(), *(part for at, part in enumerate(parts) if at % 2 == 0)


def test_everything_has_a_row_or_a_reason():
    lines = [f"{line} " for row in ROWS for line in (row.cli or row.name, row.chat)]
    called = {name for row in ROWS for move in row.model for name, _ in getattr(move, "calls", ())}
    called |= {row.name.removeprefix("tool ") for row in ROWS}
    asked = {shape(*row.http.split()) for row in ROWS if row.http}
    paths = json.loads((Path(__file__).parent.parent / "docs/openapi.json").read_text())["paths"]
    missing = {name for name in commands() if not any(line.startswith(f"{name} ") for line in lines)}
    missing |= {f"tool {name}" for name in tools() if name not in called}
    missing |= {f"{way.upper()} {path}" for path in paths for way in paths[path] if shape(way, path) not in asked}
    assert missing == UNTIMED.keys(), "add a row in tests/bench/latency/, or a reason in its table.py"
    assert len({row.name for row in ROWS}) == len(ROWS)
