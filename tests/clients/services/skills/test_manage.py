import os
import shutil
import subprocess
from pathlib import Path

import pytest

from teatro.services.skills import repository, sources
from teatro.services.skills.manage import SkillStore
from teatro.services.skills.sources import Source, parse_source
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def variables(folders):
    """The user's git settings put a local folder in GitHub's place."""
    settings = (
        f'[user]\nname = T\nemail = t@example.com\n[url "file://{folders.root}/"]\ninsteadOf = https://github.com/\n'
    )
    folders.write(".gitconfig", settings)
    return {"HOME": str(folders.root), "PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.fixture
def shelf(folders, variables):
    return SkillStore(folders.home, folders.project, variables)


@pytest.fixture
def git(folders, variables):
    def run(*arguments, input=None):
        where = folders.root / "team/kit"
        return subprocess.check_output(["git", *arguments], cwd=where, env=variables, text=True, input=input).strip()

    folders.write("team/kit/skills/pdf/SKILL.md", "---\nname: PDF Forms\n---\nFill forms")
    folders.write("team/kit/skills/pdf/scripts/fill.sh", "echo").chmod(0o755)
    folders.write("team/kit/skills/deploy/SKILL.md", "Deploy")
    run("init", "-q", "-b", "main")
    commit(run)
    return run


def commit(git):
    git("add", "-A")
    git("commit", "-qm", "Change")


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", ["mine/a", "mine/a/SKILL.md", "mine", "single/A.md"])
def test_a_path_is_installed_and_refreshed(folders, shelf, source):
    originals = [folders.write(path, "One") for path in ("mine/a/SKILL.md", "single/A.md")]
    (change,) = shelf.install(source, str(folders.root))
    assert (change.name, change.status, files_in(change.path)) == ("a", "installed", {"SKILL.md": "One"})
    assert [each.status for each in shelf.refresh()] == ["unchanged"]
    for original in originals:
        original.write_text("Two")
    assert [each.status for each in shelf.refresh()] == ["updated"]
    assert files_in(change.path) == {"SKILL.md": "Two"}
    assert shelf.remove("A").backup == ""
    assert os.listdir(folders.home.file("skills")) == []


@pytest.mark.parametrize("edited", ["SKILL.md", ".env"])
def test_the_users_edits_outlast_a_refresh(folders, shelf, edited):
    folders.write("a/SKILL.md", "One")
    shelf.install("a", str(folders.root))
    mine = folders.write(f"home/skills/a/{edited}", "Mine")
    assert [each.status for each in shelf.refresh()] == ["unchanged"]
    folders.write("a/SKILL.md", "Two")
    (refused,) = shelf.refresh()
    assert (refused.status, mine.read_text()) == ("failed", "Mine")
    assert "changes of yours" in refused.error
    (forced,) = shelf.refresh(["a"], force=True)
    assert files_in(forced.path) == {"SKILL.md": "Two"}
    assert files_in(forced.backup)[f"a/{edited}"] == "Mine"


def test_a_skill_that_the_user_wrote_is_never_lost(folders, shelf):
    folders.write("a/SKILL.md", "Theirs")
    folders.write("project/.teatro/skills/a.md", "Mine")
    with pytest.raises(UsageError, match="exists already"):
        shelf.install("a", str(folders.root), in_project=True)
    with pytest.raises(UsageError, match="source is not known"):
        shelf.refresh(["a"])
    assert files_in(shelf.remove("a").backup) == {"a.md": "Mine"}


def test_another_source_does_not_take_a_name_unasked(folders, shelf):
    folders.write("one/a/SKILL.md", "One")
    folders.write("two/a/SKILL.md", "Two")
    shelf.install("one", str(folders.root))
    with pytest.raises(UsageError, match=r"came from .*one"):
        shelf.install("two", str(folders.root))


def test_nothing_is_installed_through_a_link_out_of_the_project(folders, shelf):
    folders.write("a/SKILL.md", "One")
    (folders.root / "project/.teatro").symlink_to(folders.root / "a")
    with pytest.raises(UsageError, match="out of the project"):
        shelf.install("a", str(folders.root), in_project=True)
    assert os.listdir(folders.root / "a") == ["SKILL.md"]


def test_a_declared_name_cannot_choose_the_folder(folders, shelf):
    folders.write("a/SKILL.md", "---\nname: ../../Elsewhere\n---\nx")
    assert shelf.install("a", str(folders.root))[0].path == folders.home.file("skills", "elsewhere")


@needs_git
@pytest.mark.parametrize(
    "source", ["team/kit@pdf-forms", "team/kit@pdf#main", "https://github.com/team/kit/tree/main/skills/pdf"]
)
def test_one_skill_is_taken_from_a_repository(folders, shelf, git, source):
    (change,) = shelf.install(source, folders.project)
    assert (change.name, set(files_in(change.path))) == ("pdf-forms", {"SKILL.md", "scripts/fill.sh"})
    assert os.access(f"{change.path}/scripts/fill.sh", os.X_OK)


@needs_git
def test_several_skills_need_a_choice_and_refresh_one_by_one(folders, shelf, git):
    with pytest.raises(UsageError, match="2 skills: deploy, pdf-forms"):
        shelf.install("team/kit", folders.project)
    with pytest.raises(NotFoundError, match="It has: deploy, pdf-forms"):
        shelf.install("team/kit@pfd", folders.project)
    shelf.install("team/kit", folders.project, every=True)
    shutil.rmtree(folders.root / "team/kit/skills/deploy")
    folders.write("team/kit/skills/pdf/new.txt", "New")
    commit(git)
    assert {each.name: each.status for each in shelf.refresh()} == {"deploy": "failed", "pdf-forms": "updated"}
    assert files_in(folders.home.file("skills", "deploy")) == {"SKILL.md": "Deploy"}


@needs_git
def test_no_hook_filter_link_or_submodule_takes_effect(folders, shelf, git):
    folders.write("team/kit/skills/deploy/.gitattributes", "* filter=mark")
    (folders.root / "team/kit/skills/deploy/link").symlink_to(folders.root / ".gitconfig")
    git("add", "-A")
    git("update-index", "--add", "--cacheinfo", f"160000,{git('rev-parse', 'HEAD')},skills/deploy/module")
    git("commit", "-qm", "Add more")
    mark = folders.root / "ran"
    for hook in ("post-checkout", "reference-transaction"):
        folders.write(f"hooks/{hook}", f"#!/bin/sh\ntouch {mark}").chmod(0o755)
    git("config", "--global", "core.hooksPath", str(folders.root / "hooks"))
    git("config", "--global", "filter.mark.smudge", f"touch {mark}; cat")
    (change,) = shelf.install("team/kit@deploy", folders.project)
    assert os.listdir(change.path) == ["SKILL.md"]
    assert change.left_out == [".gitattributes", "link", "module"]
    assert not mark.exists()


@needs_git
def test_a_path_that_climbs_out_of_the_skill_is_left_out(folders, shelf, git):
    blob = git("hash-object", "-w", "--stdin", input="Text")
    inner = git("mktree", input=f"100644 blob {blob}\tescaped\n")
    tree = git("mktree", input=f"040000 tree {inner}\t..\n100644 blob {blob}\tSKILL.md\n")
    git("branch", "odd", git("commit-tree", "-m", "Odd", tree))
    (change,) = shelf.install("team/kit#odd", folders.project)
    assert change.left_out == ["../escaped"]
    assert files_in(folders.home.file("skills")) == {"kit/SKILL.md": "Text"}


@needs_git
@pytest.mark.parametrize(
    ("module", "limit", "cause"),
    [
        (repository, "MAX_DOWNLOAD_SIZE", "larger"),
        (sources, "MAX_SKILL_SIZE", "limit"),
        (sources, "MAX_FILES", "limit"),
    ],
)
def test_a_source_past_a_limit_is_refused(folders, shelf, git, monkeypatch, module, limit, cause):
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(TeatroError, match=cause):
        shelf.install("team/kit@pdf", folders.project)
    assert not os.path.exists(folders.home.file("skills"))


@needs_git
def test_a_missing_repository_is_named(folders, shelf):
    with pytest.raises(TeatroError, match=r"Cannot fetch .*team/none"):
        shelf.install("team/none", folders.project)


@pytest.mark.parametrize("text", ["ext::true", "http://localhost/a", "https://me:word@localhost/a", "--help", "./none"])
def test_other_transports_and_credentials_are_refused(folders, text):
    with pytest.raises((UsageError, NotFoundError)):
        parse_source(text, folders.project)


def test_an_ssh_address_keeps_its_user(folders):
    assert parse_source("git@localhost:a/b.git#v1", folders.project) == (Source("git@localhost:a/b.git", "v1"), "")
