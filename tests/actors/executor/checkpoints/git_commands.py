"""A repository in which a task and its user both work, and the git commands that each may run."""

import os
import subprocess

from tests.support.trees import fill, repository_state, state_of

# With fixed dates, the same commit has the same id in two repositories.
VARIABLES = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Test"), ("EMAIL", "test@example.invalid"), ("DATE", "1700000000 +0000"))
}


def shell(folder, line):
    variables = VARIABLES | {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["sh", "-c", line], cwd=folder, env=variables, capture_output=True)


def make_repository(folder):
    files = {f"{who}/{name}": f"{name}\n" for who in ("task", "user") for name in "abc"}
    fill(folder, files | {".gitignore": "*.env\n", "task.env": "old\n", "user.env": "old\n"})
    fill(folder, {"shared": "task\n1\n2\n3\n4\nuser\n"})
    shell(folder, "git init -q --template= -b main && git add . && git commit -m Start")
    for who in ("task", "user"):
        shell(folder, f"git branch {who}-old; git tag {who}-v0; echo kept >> {who}/a; git stash push -m {who}-first")
    return folder


def everything(project):
    """An ended task's sandbox may still be taking its mount point out of `.git`."""
    return state_of(project, but=[".git"]), repository_state(project)


# Each side has its own files, branches, tags and stashes, and its own end of the file `shared`.
MOVES = [
    "echo {n} >> {who}/{file}",
    "rm -f {who}/{file}",
    "mkdir -p {who}/new{n} && echo {n} > {who}/new{n}/{file}",
    "mv {who}/{file} {who}/moved",
    "chmod +x {who}/{file}",
    "echo {n} > {who}.env",
    "perl -pi -e 's/^{who}.*/{who} {n}/' shared",
    "echo {n} >> {who}/{file}; git add -A {who}",
    "git rm -q --cached {who}/{file}",
    "git branch {who}-{n} {start}",
    "git branch -D {who}-old",
    "git branch -f {who}-old $(git commit-tree -m {n} -p {start} {start}^{{tree}})",
    "git tag -a -m {n} {who}-v{n} {start}",
    "git tag -d {who}-v0",
    "git stash store -m {who}-{n} $(git commit-tree -m {who}{n} -p {start} -p {staged} {start}^{{tree}})",
    "git stash drop $(git stash list | grep {who}- | tail -1 | cut -d: -f1 | grep . || echo none)",
    "git pack-refs --all; git status",
]
# Only one side moves the branch that is checked out, since commits on top of each other are a conflict.
HEAD_MOVES = [
    "echo {n} >> {who}/{file}; git add {who}; git commit -m {n} {who}",
    "git checkout -b {who}-work{n}",
    "git checkout --detach",
    "git reset --soft {start}",
]
