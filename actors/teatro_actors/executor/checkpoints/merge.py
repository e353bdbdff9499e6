"""Takes one change out of a file that someone else has changed too."""

import os
import stat
import subprocess
import tempfile

from teatro_actors.executor.checkpoints.store import Entry
from teatro_actors.executor.checkpoints.tree import Tree
from teatro_actors.executor.files.programs import Programs


def without_change(tree: Tree, now: Entry | None, before: Entry | None, after: Entry | None) -> Entry | None:
    """Returns `now` less the change from `before` to `after`, or None if the two changes collide."""
    if not (now and before and after) or not all(stat.S_ISREG(e.mode) and not e.gap for e in (now, before, after)):
        return None
    if len({now.mode, before.mode, after.mode}) == 3:
        return None
    mode = before.mode if now.mode == after.mode else now.mode
    if now.digest == after.digest:
        return Entry(mode, before.digest)
    if before.digest in (now.digest, after.digest):
        return Entry(mode, now.digest)
    digest = _merge_lines(tree, now, after, before)
    return Entry(mode, digest) if digest else None


def _merge_lines(tree: Tree, ours: Entry, base: Entry, theirs: Entry) -> bytes | None:
    git = Programs(tree.workspace).find("git")
    if git is None:
        return None
    with tempfile.TemporaryDirectory(dir=tree.store.folder) as folder:
        versions = {"ours": ours, "base": base, "theirs": theirs}
        for name, entry in versions.items():
            with open(os.path.join(folder, name), "wb") as file:
                file.writelines(tree.store.chunks(entry.digest))
        alone = {"GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": tree.store.folder}
        if subprocess.run([git, "merge-file", *versions], cwd=folder, env=alone, capture_output=True).returncode:
            return None
        with open(os.path.join(folder, "ours"), "rb") as merged:
            return tree.store.put_file(merged)
