"""The examples in CONTRIBUTING.md work once they are added to the source, as it says."""

import re
import shutil
import site
import subprocess
import venv
from pathlib import Path

from tests.support.model import call

ROOT = Path(__file__).parent.parent
SOURCES = ("broker", "actors", "clients")


def installed_copy(folder):
    """A copy of the source in an environment of its own, which borrows this one's libraries. Returns its Python."""
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name)
    venv.create(folder / "venv", symlinks=True)
    (packages,) = (folder / "venv").glob("lib/*/site-packages")
    (packages / "copy.pth").write_text("\n".join([*(str(folder / name) for name in SOURCES), *site.getsitepackages()]))
    return folder / "venv/bin/python"


def test_a_tool_a_provider_a_client_and_a_slash_command_take_one_file_each(own_stage, model, tmp_path):
    python = installed_copy(copy := tmp_path / "copy")
    examples = re.findall(r"(?s)```python\n# (?!tests/)(\S+)\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text())
    assert len(examples) == 4
    for path, source in examples:
        (copy / path).write_text(source)
    declarations = copy / "broker/teatro_core/messages/model.py"
    declarations.write_text(declarations.read_text().replace("PROTOCOLS = (", 'PROTOCOLS = ("tenant", '))
    (own_stage.project / "note.txt").write_text("seven b")
    model.play(call("file_size", path="note.txt"), lambda request: f"It has {request.results[-1]}.")

    def teatro(*arguments):
        command = [python, "-c", "import sys, teatro.cli.launcher.entry as front; sys.exit(front.main())", *arguments]
        where = {"cwd": own_stage.project, "env": own_stage.env, "stdin": subprocess.DEVNULL}
        done = subprocess.run(command, capture_output=True, text=True, **where)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert teatro("narrate", "how large is it?") == "using file_size\nIt has 7 bytes.\n"
    teatro("--protocol", "tenant", "--api-key", "letmein", "how large is it?")
    assert model.requests[-1].headers["x-tenant-key"] == "letmein"
    listing = "from teatro.conversation.registry import built_in; print(built_in()['hello'].purpose)"
    assert subprocess.check_output([python, "-c", listing], cwd=own_stage.project, text=True) == "Say hello\n"
