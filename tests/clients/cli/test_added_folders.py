"""`--add-dir` through the real command, SDK and sandbox."""

import json
import shutil

import pytest

from tests.support.model import call
from tests.support.repository import commit, git, start_repository, write

PASSWORD = "vX9qL2mT7zR4wK8b"


@pytest.fixture
def library(stage):
    start_repository(stage)
    folder = stage.project.parent / "my library"
    folder.mkdir()
    git(folder, "init", "-qb", "main")
    commit(folder, {"lib.py": "old\n"})
    return folder


def test_an_added_folder_is_edited_shown_kept_and_undone_with_the_project(stage, model, library):
    start, line = git(library, "rev-parse", "HEAD"), f"cd '{library}' && echo made > made.txt && git commit -qam Edit"
    model.play(
        call("read_file", path=f"{library}/lib.py"),
        call("edit_file", path=f"{library}/lib.py", edits=[{"find": "old", "replace": "new"}]),
        call("bash", command=f"echo two > a.txt && {line}"),
        call("git_diff"),
        "Done.",
    )
    stage.run("--yolo", "--add-dir", f"../{library.name}", "change both")
    assert str(library) in str(model.requests[0]["messages"][1:])
    assert str(library) not in str(model.requests[0]["messages"][0])
    assert all(part in model.requests[-1].results[-1] for part in ("+two", f"In {library}:", "+made"))
    assert git(library, "log", "-1", "--format=%s") == "Edit"

    (library / "made.txt").write_text("mine\n")
    assert f"conflict  {library}/made.txt" in stage.run("undo", expect=1).stdout
    assert (stage.project / "a.txt").read_text() == "two\n"
    stage.run("undo", "--force")
    assert [path.read_text() for path in (stage.project / "a.txt", library / "lib.py")] == ["one\n", "old\n"]
    assert (git(library, "rev-parse", "HEAD"), git(library, "status", "--porcelain")) == (start, "")
    stage.run("redo")
    assert (git(library, "log", "-1", "--format=%s"), (library / "made.txt").read_text()) == ("Edit", "mine\n")

    with stage.client() as client:
        assert client.call("git_status", rejoin=True).final.count("On branch main") == 2
        model.play(call("bash", command=f"git -C '{library}' log -1 --format=%s"), "Done.")
        assert not client.run("look again", rejoin=True).error
        assert model.requests[-1].results[-1].strip() == "Edit"
        model.play(call("read_file", path=f"{library}/lib.py"), "Done.")
        assert client.run("look from a new session").status == "blocked"
    shutil.rmtree(library)
    model.play("Done.")
    assert "no longer has the added folder" in stage.run("--resume", "1", "go on").stderr


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_its_control_files_and_secrets_are_guarded_like_the_projects(stage, model, library):
    library = library.rename(library.with_name("library [1]"))  # Its name must not be read as a pattern.
    write(stage.project, {".teatro/policy.json": json.dumps({"secretPaths": ["config/prod.txt"]})})
    commit(
        library, {".teatro/policy.json": json.dumps({"secretPaths": ["*.pem"]}), "config/prod.txt": "first secret\n"}
    )
    write(library, {"deep/key.pem": "second secret\n", ".env": f"DB_PASSWORD={PASSWORD}\n", "echo.txt": PASSWORD})
    line = "cat echo.txt; grep -rh secret config deep; echo x > .git/hooks/pre-commit; git config core.pager x"
    model.play(
        call("bash", command=f"cd '{library}'; {line}; echo x > .git/commondir; echo written > new.txt"),
        call("read_file", path=f"{library}/deep/key.pem"),
        call("write_file", path=f"{library}/.git/hooks/pre-push", content="x"),
        "Done.",
    )
    told = stage.run("--yolo", "--add-dir", library, "try", expect=5).stderr
    assert not any(text in str(model.requests[-1]["messages"]) for text in (PASSWORD, "first secret", "second secret"))
    assert (library / "new.txt").exists()
    assert not any((library / ".git" / name).exists() for name in ("hooks/pre-commit", "hooks/pre-push", "commondir"))
    assert "pager" not in (library / ".git/config").read_text()
    assert f"teatro trust -C '{library}'" in told
    assert "held: .git/commondir" in stage.run("trust", "--show", "-C", library).stdout
