"""Reads a folder whole, so that two states of it can be compared."""

import os
import stat
import subprocess


def state_of(root, times=False, but=()):
    """Each path's mode, and its bytes or its target. With `times`, also when it was last touched.

    It does not enter the folders at the top that `but` names.
    """
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root):
            folders[:] = [name for name in folders if name not in but]
        for path in (os.path.join(folder, name) for name in folders + files):
            status, content = os.lstat(path), None
            if stat.S_ISLNK(status.st_mode):
                content = os.readlink(path)
            elif stat.S_ISREG(status.st_mode):
                with open(path, "rb") as file:
                    content = file.read()
            found[os.path.relpath(path, root)] = (oct(status.st_mode), content, times and status.st_ctime_ns)
    return found


def names_below(root):
    """Lists the names of files and folders. Unlike `rglob`, it goes on when a running process removes a folder."""
    return {name for _, folders, files in os.walk(root) for name in folders + files}


def git(folder, *words, **options):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    environment = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", *identity, *words]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True, **options).stdout


def fill(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def repository_state(folder):
    """HEAD, the branches and tags, the stashes and the index."""
    head = git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    refs = git(folder, "for-each-ref", "refs/heads", "refs/tags")
    return head, refs, git(folder, "stash", "list", "--format=%H %gs"), git(folder, "ls-files", "--stage", "-v")
