"""Teatro relies on private parts of these libraries, so they are pinned. A new version must pass here first.

Ghostty's binding is pinned too. Each test in `clients/web/test_emulator.py` goes through its private parts.
"""

import importlib.metadata

import typer
import typer.core

from teatro.cli import typer_patch
from teatro_actors.gateway.connections import Connection


def test_httpcore_reads_through_the_patched_stream(model):
    connection, reads = Connection(model.url, {}), []
    connection.before_read = lambda: reads.append(True)
    try:
        connection.send("GET", f"{model.url}/models", {}, (), 10)
    finally:
        connection.close()
    assert reads


def test_httpx_keeps_its_command_line_in_the_module_that_is_left_out():
    source = importlib.metadata.distribution("httpx").locate_file("httpx/__init__.py").read_text()
    assert "from ._main import main" in source


def test_typer_converts_through_the_patch_and_keeps_its_descriptors(monkeypatch):
    app, checked = typer.Typer(add_completion=False), []

    @app.command()
    def count(number: int) -> int:
        return number

    # Setting it to itself fails if Typer has renamed it, and puts it back afterwards.
    monkeypatch.setattr(typer.core, "build_runtime_param", typer.core.build_runtime_param)
    monkeypatch.setattr(typer_patch, "_is_plain", lambda annotation: checked.append(annotation) or True)
    typer_patch.convert_plainly()
    command = typer.main.get_command(app)
    assert command.main(["7"], standalone_mode=False) == 7
    assert int in checked
    assert command.params[0].type_descriptor.annotation is int
