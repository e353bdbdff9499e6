"""A tracked link with the project's absolute path must not lead a copy's commands to the project."""

from tests.support.model import bash
from tests.support.repository import git, start_repository, write


def test_one_that_a_checkout_brings_back_leads_into_the_worktree(stage, model):
    project = start_repository(stage, {"src/a.txt": "old\n"})
    for name in ("link", "twin"):
        (project / name).symlink_to(project / "src")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Add links")
    git(project, "tag", "linked")
    git(project, "rm", "-q", "link", "twin")
    git(project, "commit", "-qm", "Remove links")
    write(project, {"src/a.txt": "the project's\n"})
    use = "cat twin/a.txt; echo new > link/a.txt; git status --short; git checkout -q - && ls"
    model.play(bash("git checkout -q linked"), bash(use), "Done.")
    ended = stage.run("--worktree", "--yolo", "go")
    first, second = model.requests[-1].results
    assert "link, twin" in first and second == "old\n M src/a.txt\nsrc\n"
    assert (project / "src/a.txt").read_text() == "the project's\n"
    assert "Your uncommitted changes are not in it." in ended.stderr
