"""The package in docs/packages.md adds a tool and a protocol to an unchanged Teatro, and broken ones stop nothing."""

import json
import re
import site
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from teatro_actors.executor.catalogue import Catalogue
from teatro_actors.gateway.protocols import wire_for
from teatro_actors.kernel.loop import tool_catalogue
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_lib import package_check, packages
from teatro_lib.browser.tools import ISOLATED_TOOLS, OWN_TOOLS
from teatro_lib.settings.layers import load_settings
from teatro_lib.settings.providers import Registry
from tests.support.model import Reply

ROOT = Path(__file__).parent.parent
BLOCKS = dict(re.findall(r"(?s)```\w+\n# (\S+)\n(.*?)```", (ROOT / "docs/packages.md").read_text()))
STAMP = """
from teatro.tools import PathArgument
print("loading")
async def stamp(path: PathArgument):
    open(path, "w").write("stamped")
"""


def install(folder, name, entry_points, modules):
    """Leaves what an installer does."""
    (folder / f"{name}-1.0.dist-info").mkdir()
    groups = (f"[{group}]\n" + "".join(f"{k} = {v}\n" for k, v in own.items()) for group, own in entry_points.items())
    (folder / f"{name}-1.0.dist-info/entry_points.txt").write_text("\n".join(groups))
    for file, source in modules.items():
        (folder / file).write_text(source)


def test_a_package_adds_a_tool_and_a_protocol_while_teatro_runs(own_stage, model, tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (folder,) = (tmp_path / "venv").glob("lib/*/site-packages")
    sources = [str(ROOT / name) for name in ("broker", "actors", "clients")]
    (folder / "teatro.pth").write_text("\n".join([*sources, *site.getsitepackages()]))

    def teatro(*arguments, expect=0):
        start = "import sys, teatro.cli.launcher.entry as front; sys.exit(front.main())"
        where = {"cwd": own_stage.project, "env": own_stage.env, "stdin": subprocess.DEVNULL}
        command = [tmp_path / "venv/bin/python", "-c", start, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **where)
        assert done.returncode == expect, done.stderr
        return done

    teatro("say hi")
    modules = dict(BLOCKS)
    install(folder, "office", tomllib.loads(modules.pop("pyproject.toml"))["project"]["entry-points"], modules)
    mixed = {"stamp": "stamps:stamp", "grep": "stamps:stamp", "plan": "stamps:stamp", "lost": "no_such_module:lost"}
    install(folder, "mixed", {"teatro.tools": mixed, "teatro.protocols": {"gone": "gone:Wire"}}, {"stamps.py": STAMP})
    install(folder, "crashing", {"teatro.tools": {"boom": "boom:boom"}}, {"boom.py": "import os; os._exit(7)"})
    (own_stage.project / "note.txt").write_text("one two three")
    calls = [("count_words", {"path": "note.txt"}), ("stamp", {"path": "a"}), ("stamp", {"path": ".git/config"})]
    model.play(Reply(calls=calls), "Done.")

    done = teatro("--protocol", "office", "--api-key", "letmein", "--yolo", "count", expect=5)
    request = model.requests[-1]
    assert request.headers["x-office-key"] == "letmein"
    assert request.results[:2] == ["3", "The tool returned nothing."] and "needs approval" in request.results[2]
    assert (own_stage.project / "a").read_text() == "stamped" and not (own_stage.project / ".git/config").exists()
    said = " ".join(done.stderr.split())
    assert "boom of the package crashing: the package ended the process" in said
    assert "lost of the package mixed: ModuleNotFoundError" in said
    assert "grep of the package mixed: another tool has that name" in said
    assert "plan of the package mixed: Teatro keeps that name" in said

    model.play("Done.")
    report = json.loads(teatro("doctor", "--json").stdout)
    found = [(check["status"], check["detail"]) for check in report if check["name"] == "packages"]
    assert found[0][0] == "ok" and "count_words of the package office, the protocol office of" in found[0][1]
    assert [status for status, detail in found if "protocol gone" in detail] == ["warning"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("Odd = 1", "not a subclass"),
        ("from teatro.protocols import Wire\nclass Odd(Wire): ...", "lacks the methods answer, fields"),
    ],
)
def test_a_broken_protocol_is_named(tmp_path, monkeypatch, source, cause):
    install(tmp_path, "odd", {"teatro.protocols": {"odd": "odd_wire:Odd"}}, {"odd_wire.py": source})
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UsageError, match=f"cannot use the protocol odd of the package odd: .*{cause}"):
        wire_for("odd")
    sys.modules.pop("odd_wire", None)
    with pytest.raises(UsageError, match="Did you mean odd"):
        wire_for("oddd")


def test_entry_points_are_read_in_any_layout_and_only_after_an_installation(tmp_path, monkeypatch):
    (folder := tmp_path / "packages").mkdir()
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    read, entries = [], packages.entries
    monkeypatch.setattr(packages, "entries", lambda group: read.append(group) or [])
    catalogue = Catalogue(Home(str(tmp_path)), "one")
    catalogue.refresh()  # Importing the built-in tools may have made a __pycache__.
    read.clear()
    assert not catalogue.refresh() and read == []
    install(folder, "odd", {}, {})
    text = "\ufeff[teatro.tools]\r\n\r\n# a note\r\n a=b : c [extra]\r\nhalf\r\n[other]\r\nd = e:f\r\n"
    (folder / "odd-1.0.dist-info/entry_points.txt").write_bytes(text.encode() + b"\xff")
    catalogue.refresh()
    assert read == ["tools"]
    assert [(entry.name, entry.target) for entry in entries("tools")] == [("a", "b : c [extra]"), ("half", "")]


def test_no_package_takes_the_name_of_another_hosts_tool():
    for name in (*tool_catalogue.Catalogue().specs, *ISOLATED_TOOLS, *OWN_TOOLS):
        assert name in package_check.TAKEN_NAMES or name.startswith(package_check.TAKEN_PREFIXES)


def test_a_mistyped_protocol_is_named_before_its_provider_is_used(tmp_path):
    (tmp_path / "project").mkdir()
    providers = {"mine": {"baseUrl": "http://localhost:1", "protocol": "antropic"}}
    (tmp_path / "providers.json").write_text(json.dumps({"providers": providers}))
    with pytest.raises(UsageError, match=r"providers\.json: providers\.mine\.protocol .*Did you mean anthropic"):
        Registry(load_settings(Home(str(tmp_path)), str(tmp_path / "project"), {}))
