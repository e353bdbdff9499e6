"""Swaps the secrets in a snapshot's text files for stand-ins, and swaps them back in the changes that come home."""

import hmac
import os
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from teatro_actors.executor.dotenv_files import DotenvFiles
from teatro_actors.executor.git.ignored import save
from teatro_actors.executor.git.merging import LINK
from teatro_actors.executor.remote.objects import Objects, terminated
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import Grant
from teatro_core.messages.tools import Excerpt
from teatro_core.messages.workers import FileChange, FileVersion
from teatro_lib.git.program import CACHES
from teatro_lib.secrets.engine import RedactionEngine
from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.vault import Vault

PREFIX = b"teatro_withheld_"
STAND_IN = re.compile(PREFIX + b"[0-9a-f]{16}")
REMNANT = re.compile(b"(?i)teatro_with|tro_withh|withheld.[0-9a-f]{12}")  # Most edits leave one of these.
BATCH_BYTES = 32_000_000
BINARY_PROBE = 8000  # Like git, it takes a file with a NUL among these first bytes for a binary one.


class Masks(msgspec.Struct):
    """`values` are by stand-in. `returned` are the stand-ins that came home in each file, by the file's name.

    A value that came home stays masked in its file, or a worker could get it by moving it out of a detector's sight.
    """

    key: bytes
    values: dict[bytes, bytes] = {}
    returned: dict[bytes, set[bytes]] = {}


class File(NamedTuple):
    mode: str
    blob: str
    name: bytes


class Scanned(NamedTuple):
    """`terms` are all that decided what counts as a secret. `blobs` holds the blob that is sent for each file."""

    terms: object
    blobs: dict[File, str]


_scanned: dict[str, Scanned] = {}  # by store
_lock = threading.Lock()


def masked_tree(
    objects: Objects, workspace: Workspace, origin: str, patterns: tuple[str, ...]
) -> tuple[str, list[str]]:
    """Returns the tree of the index with its secrets masked, and the names of the files that had any."""
    rows = (row.partition(b"\t") for row in objects.run("ls-files", "-z", "--stage").split(b"\0")[:-1])
    files = [File(facts[:6].decode(), facts[7:47].decode(), name) for facts, _, name in rows]
    files = [file for file in files if file.mode != LINK]
    grant = Grant(environment=workspace.environment, credentials={}, redact_patterns=patterns)
    blobs = _scan(files, objects, workspace, origin, grant)
    masked = [file for file in files if blobs[file] != file.blob]
    if not masked:
        return objects.name("write-tree"), []
    spare = objects.with_index(shutil.copyfile(objects.index, objects.index + "-masked"))
    with suppress(FileNotFoundError):
        os.unlink(spare.index + ".lock")  # A process that was killed left it.
    entries = (f"{file.mode} {blobs[file]}\t".encode() + file.name for file in masked)
    spare.run("update-index", "-z", "--index-info", feed=terminated(entries))
    return spare.name("write-tree"), [os.fsdecode(file.name) for file in masked]


def unmasked(changes: Sequence[FileChange], workspace: Workspace, origin: str) -> Sequence[FileChange]:
    """Returns the changes as they would be if the worker had had the real files.

    A binary file stays as it is, since a value of another length would break its offsets.
    """
    if not any(version and PREFIX in version.content for each in changes for version in (each.before, each.after)):
        return changes
    with _masks(workspace, origin) as masks:

        def restored(version: FileVersion | None) -> FileVersion | None:
            if version is None or version.mode == LINK or _is_binary(version.content):
                return version
            content = STAND_IN.sub(lambda found: masks.values.get(found[0], found[0]), version.content)
            return replace(version, content=content)

        for change in changes:
            if change.after and (used := masks.values.keys() & STAND_IN.findall(change.after.content)):
                masks.returned.setdefault(change.path, set()).update(used)
        return [
            FileChange(path=change.path, before=restored(change.before), after=restored(change.after))
            for change in changes
        ]


def is_damaged(change: FileChange) -> bool:
    """Returns whether an unmasked change would leave a stand-in, even an edited one, where a secret belongs."""
    if not change.after or not set(os.fsdecode(change.path).split("/")).isdisjoint(CACHES):
        return False
    before = change.before.content if change.before else b""
    return len(REMNANT.findall(change.after.content)) > len(REMNANT.findall(before))


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:BINARY_PROBE]


def _scan(files: list[File], objects: Objects, workspace: Workspace, origin: str, grant: Grant) -> dict[File, str]:
    """Only new and changed files are read, unless the terms have changed."""
    home, options = workspace.home, workspace.options
    dotenv = DotenvFiles(options).changes()
    terms = (os.stat(objects.folder + "/HEAD").st_ctime_ns, Vault(home).stamp(), grant, dotenv)
    earlier = _scanned.get(objects.folder)
    known = earlier.blobs if earlier and earlier.terms == terms else {}
    blobs = {file: known[file] for file in files if file in known}
    if len(blobs) < len(files):
        # Files with secrets are read first and again, so that their values are known in the new ones.
        pending = [file for file in blobs if blobs[file] != file.blob] + [file for file in files if file not in blobs]
        batches = list(_batches(pending, objects))
        with closing(RedactionEngine(home, durable=False)) as engine, _masks(workspace, origin) as masks:
            scope = engine.scope(grant, options.project, options.folder, store=False)
            scope.find(dotenv)
            for batch in batches + batches[:-1]:  # The second pass masks what a later batch has revealed.
                contents = objects.contents({file.blob for file in batch})
                blobs |= {file: file.blob for file in batch}
                texts = [file for file in batch if not _is_binary(contents[file.blob])]
                paths = (os.path.join(options.project, os.fsdecode(file.name)) for file in texts)
                text = tuple(
                    Excerpt(data=contents[file.blob], source=path) for file, path in zip(texts, paths, strict=True)
                )
                for file, found in zip(texts, scope.find(text), strict=True):
                    if found or file.name in masks.returned:
                        content = _mask(contents[file.blob], found, file.name, masks)
                        blobs[file] = objects.name("hash-object", "-w", "--stdin", feed=content)
    _scanned[objects.folder] = Scanned(terms, blobs)
    return blobs


def _batches(files: list[File], objects: Objects) -> Iterator[list[File]]:
    sizes = objects.sizes({file.blob for file in files})
    batch: list[File] = []
    size = 0
    for file in files:
        if batch and size + sizes[file.blob] > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(file)
        size += sizes[file.blob]
    yield batch


def _mask(content: bytes, found: list[Finding], name: bytes, masks: Masks) -> bytes:
    def stand_in(value: bytes) -> bytes:
        word = PREFIX + hmac.digest(masks.key, value, "sha256")[:8].hex().encode()
        masks.values[word] = value
        return word

    parts, position = [], 0
    for finding in found:
        parts += [content[position : finding.start], stand_in(content[finding.start : finding.end])]
        position = finding.end
    content = b"".join((*parts, content[position:]))
    returned = {masks.values[word]: word for word in masks.returned.get(name, ())}
    # Stand-ins come first, so that a short value is not found within one.
    pattern = b"|".join((STAND_IN.pattern, *map(re.escape, sorted(returned, key=len, reverse=True))))
    return re.sub(pattern, lambda match: returned.get(match[0], match[0]), content)


@contextmanager
def _masks(workspace: Workspace, origin: str) -> Iterator[Masks]:
    """Opens the saved masks. They are on disk, owner-only, since changes may come home after a restart."""
    path = os.path.join(workspace.home.project_store(origin), "masked")
    with _lock:
        stored = msgspec.msgpack.encode(Masks(os.urandom(32)))
        with suppress(FileNotFoundError), open(path, "rb") as file:
            stored = file.read()
        masks = msgspec.msgpack.decode(stored, type=Masks)
        yield masks
        if masks != msgspec.msgpack.decode(stored, type=Masks):
            save(path, masks)
