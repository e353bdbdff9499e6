"""Packs a user's home and project into one JSON file, and unpacks them in another place.

Stored data holds absolute paths inside length-prefixed values, so every root has a path of the same length.
"""

import hashlib
import json
import os
import sqlite3
import stat
import tempfile
from contextlib import closing
from pathlib import Path

ROOT_LENGTH = 90
ROOT = "/recorded".ljust(ROOT_LENGTH, "_")
STORE = "project-0000000000000000"
LEFT_OUT = {".git", "run", "logs", "cache", ".cache", ".config", ".local", "snapshots"}


def new_root():
    folder = os.path.realpath(tempfile.mkdtemp(prefix="teatro-"))
    root = Path(f"{folder}/".ljust(ROOT_LENGTH, "_"))
    root.mkdir()
    return root


def pack(root, model_port, printed):
    """`printed` is what the release's own commands said about the data."""
    files = {}
    for path in sorted(path for top in ("user/.teatro", "project") for path in (root / top).rglob("*")):
        name = path.relative_to(root)
        if LEFT_OUT.intersection(name.parts) or path.name.endswith(("-wal", "-shm")):
            continue
        entry = {"mode": stat.S_IMODE(path.stat().st_mode)}
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                pragmas = ("auto_vacuum", "journal_mode", "user_version")
                values = [database.execute(f"PRAGMA {pragma}").fetchone()[0] for pragma in pragmas]
                settings = [f"PRAGMA {pragma} = {value};" for pragma, value in zip(pragmas, values, strict=True)]
                entry["sql"] = [*settings, *database.iterdump()]
        elif path.is_file():
            entry["latin1"] = path.read_bytes().decode("latin-1")
        files[str(name)] = entry
    text = json.dumps({"files": files, "printed": printed}, indent=1) + "\n"
    for placeholder, real in _places(root, model_port):
        text = _replace(text, real, placeholder)
    return text


def unpack(text, root, model_port):
    """Returns what the release printed."""
    for placeholder, real in _places(root, model_port):
        text = _replace(text, placeholder, real)
    archive = json.loads(text)
    for name, entry in archive["files"].items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if "sql" in entry:
            with closing(sqlite3.connect(path)) as database:
                database.executescript("\n".join(entry["sql"]))
        elif "latin1" in entry:
            path.write_bytes(entry["latin1"].encode("latin-1"))
        else:
            path.mkdir()
        path.chmod(entry["mode"])
    (root / "user/.teatro").chmod(0o700)
    return archive["printed"]


def _places(root, model_port):
    # The store's name is worked out here, so that a change to Teatro's way of naming it fails the test.
    store = "project-" + hashlib.blake2b(os.fsencode(root / "project"), digest_size=8).hexdigest()
    addresses = [(f"{host}:00000", f"{host}:{model_port}") for host in ("127.0.0.1", "localhost")]
    return [(ROOT, str(root)), (STORE, store), *addresses]


def _replace(text, old, new):
    """SQLite writes its blobs in hexadecimal."""
    assert len(old) == len(new), (old, new)
    return text.replace(old, new).replace(old.encode().hex().upper(), new.encode().hex().upper())
