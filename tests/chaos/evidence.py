"""Gathers what a chaos run left in the home and the projects."""

import contextlib
import json
import re
import sqlite3
from pathlib import Path

import msgspec

import teatro
from teatro_core.messages.events import JournaledEvent
from teatro_core.runtime.home import Home
from tests.chaos.record import StoredSession

HOLDS_SECRETS = ("secrets.db", "vault.json", "checkpoints")  # by design
MARK = re.compile(r"mark\d+")


def as_json(event):
    return json.loads(msgspec.json.encode(event))


def stored_sessions(stage, project):
    """Each is opened as a user would open it, and then read from the file without the kernel."""
    path = Path(Home(str(stage.home)).project_store(project), "journal.db")
    if not path.exists():
        return
    decode = msgspec.msgpack.Decoder(JournaledEvent).decode
    with teatro.Client(project, stage.env) as client, contextlib.closing(sqlite3.connect(path)) as journal:
        client.sessions()
        for number, name, title, parent in journal.execute("SELECT id, name, title, parent FROM sessions").fetchall():
            session = client.attach(number)
            replayed = [as_json(event) for event in session if isinstance(event, teatro.events.Journaled)]
            session.leave()
            rows = journal.execute("SELECT body FROM events WHERE session = ? ORDER BY seq", (number,))
            events = [as_json(decode(body)) for (body,) in rows]
            yield StoredSession(project, number, name or "", title, events, replayed, parent is not None)


def read_files(record, stage, projects):
    for project in projects:
        for path in (*Path(project).glob("ran"), *Path(project).glob("notes/goal*")):
            record.effects[str(path)] = MARK.findall(path.read_text())
    for path in sorted(stage.home.rglob("*")):
        if path.is_file() and not any(part.startswith(HOLDS_SECRETS) for part in path.relative_to(stage.home).parts):
            record.written[str(path)] = path.read_bytes()
    for path in stage.home.rglob("*.db"):
        with contextlib.closing(sqlite3.connect(path)) as database:
            record.databases[str(path)] = database.execute("PRAGMA integrity_check").fetchone()[0]
    record.log = "".join(path.read_text() for path in sorted(stage.home.glob("logs/*")))
