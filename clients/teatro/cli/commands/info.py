"""`teatro info`"""

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_json, say
from teatro.cli.settings_common import caller_in
from teatro.config.choice import Chooser
from teatro.config.report import overview
from teatro.render import views
from teatro.render.printing import fields_text
from teatro_lib.settings.config import as_text

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro info --json")
def info(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show what a task here would run with, and which layer set it."""
    found = overview(Chooser(caller_in(folder).warn_if_untrusted()))
    if as_json:
        print_json(found)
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
