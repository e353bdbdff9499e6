"""`teatro info`"""

import os

import msgspec
import typer

from teatro.cli.common import FolderOption, JsonFlag, print_json, say
from teatro.cli.settings_common import caller_in
from teatro.config.choice import Chooser
from teatro.config.misplaced import misplaced_settings
from teatro.config.report import overview
from teatro.plain_text import one_line
from teatro.render import views
from teatro.render.printing import fields_text, warn
from teatro.services.other_agents import readings
from teatro_core.util.project import is_within
from teatro_lib.other_agents.reading import Reading
from teatro_lib.settings.config import as_text

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro info --json")
def info(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show what a task here would run with, and which layer set it."""
    loaded = caller_in(folder).warn_if_untrusted()
    for notice in misplaced_settings(loaded):
        warn(notice)
    found, read = overview(Chooser(loaded)), readings(loaded)
    if any(reading.waiting for reading in read):
        found = msgspec.structs.replace(found, trust="waiting")
    if as_json:
        print_json(msgspec.to_builtins(found) | {"agentFiles": read})
        return
    fields: dict[str, object] = {"Home": found.home, "Project": found.project, "Trust": found.trust}
    fields["Files"] = ", ".join(found.files) or "none"
    if model := found.model:
        fields |= {
            "Model": f"{model.ref} ({found.model_source})",
            "Address": f"{model.base_url} ({model.protocol})",
            "Key": found.key_source or "none",
            "Window": f"{model.context_window:,} tokens ({model.context_window_source})",
            "Prices": views.prices(model),
        }
    fields |= {"Problem": found.problem, "Compaction": found.compaction}
    say(fields_text(fields | {row.key: f"{as_text(row.value)} ({row.layer})" for row in found.settings}))
    if read:
        say("\n".join(["\nAgent files:", *(line for each in read for line in _lines(each, found.project))]))


def _lines(reading: Reading, project: str) -> list[str]:
    path = os.path.relpath(reading.path, project) if is_within(reading.path, project) else reading.path
    counts = {"in use": reading.honoured, "waiting for `teatro trust`": reading.waiting}
    state = ", ".join(f"{count} {label}" for label, count in counts.items() if count) or "not used"
    skipped = [f"    not honoured: {one_line(each.entry, 100)}: {each.reason}" for each in reading.skipped]
    return [f"  {path} ({reading.kind}): {state}{reading.when and f', {reading.when}'}", *skipped]
