"""`teatro ide`."""

import os

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import FolderOption
from teatro.cli.serving import NameOption, PortOption, start_daemon
from teatro.sdk.operations import Operations
from teatro_core.util.files import write_text

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro ide")
def ide(name: NameOption = None, port: PortOption = None, folder: FolderOption = None) -> None:
    """Open this project's console in the browser, signed in. Starts its daemon if none runs."""
    require_own_process()
    import pathlib
    import webbrowser

    from teatro.services.daemons.access import Access

    place = Operations(folder, None, None)
    daemon = start_daemon(place, name, None, port)
    code = Access(place.home, place.project).offer()
    # Other users can read a browser's command line, so the code travels in a private file.
    opener = os.path.join(place.home.project_store(place.project), "open.html")
    write_text(opener, f'<meta http-equiv="refresh" content="0;url={daemon.url}/#pair={code}">', private=True)
    print(f"The console is at {daemon.url}. If it asks, enter {code}", flush=True)
    webbrowser.open(pathlib.Path(opener).as_uri())
