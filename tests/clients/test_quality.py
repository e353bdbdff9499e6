import asyncio
import subprocess

import pytest

import teatro
from teatro.quality import preflight
from teatro.render import reports


def git(stage, *arguments):
    identity = ("-c", "user.name=Tester", "-c", "user.email=tester@example.invalid")
    return subprocess.check_output(["git", *identity, *arguments], cwd=stage.project, env=stage.env, text=True).strip()


@pytest.fixture
def repository(stage):
    git(stage, "init", "-q")
    (stage.project / "Makefile").write_text("test:\n\t@test ! -e broken || { echo it broke; false; }\n")
    (stage.project / "old.c").write_text("old fault \n")
    git(stage, "add", ".")
    git(stage, "commit", "-qm", "Begin")
    return stage


def test_a_sound_change_passes_whatever_was_committed_before(repository):
    (repository.project / "old.c").write_text("old fault \nfine\n")
    (repository.project / "windows.c").write_bytes(b"\xef\xbb\xbfone\r\n=======\r\n")
    with repository.client() as client:
        report = preflight(client, {"yolo": True})
        assert (report.passed, reports.checks(report)) == (True, "Passed: `make test`\nPassed: the patch")
        unapproved = preflight(client)
    assert (unapproved.passed, unapproved.checks[0].ending) == (False, "skipped")


def test_faults_are_named_by_line_in_committed_staged_and_untracked_files(repository):
    project, token, base = repository.project, "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m", git(repository, "rev-parse", "@")
    (project / "old.c").write_text("old fault \n<<<<<<< HEAD\n")
    git(repository, "commit", "-qam", "Merge badly")
    (project / "staged.c").write_text("x \n")
    git(repository, "add", "staged.c")
    (project / "staged.c").write_text("x\n")
    (project / "new file.c").write_text(f"one\nkey = '{token}'\n")
    (project / "broken").touch()
    with repository.client() as client:
        report = preflight(client, {"yolo": True}, base)
    assert sorted(report.problems) == [
        "new file.c:2: a secret",
        "old.c:2: a conflict marker",
        "staged.c:1: trailing whitespace",
    ]
    assert "Failed: `make test`\n  it broke" in reports.checks(report)
    assert token not in reports.checks(report)


def test_an_env_file_that_git_would_take_is_a_problem(repository):
    (repository.project / ".env").write_text("API_TOKEN=" + "q8Zr2LmX9v" * 3 + "\n")
    with repository.client() as client:
        report = preflight(client, {"yolo": True})
    assert not report.passed
    assert report.problems[0].startswith(".env:")


def test_the_caller_answers_a_checks_approval_in_either_client(repository):
    def decline(check):
        for event in check:
            if isinstance(event, teatro.events.DecisionRequired):
                check.deny(event)

    async def approve(check):
        async for event in check:
            if isinstance(event, teatro.events.DecisionRequired):
                await check.approve(event)

    async def approved():
        async with teatro.AsyncClient(repository.project, repository.env) as client:
            return await client.checks(follow=approve)

    with repository.client() as client:
        assert [check.ending for check in client.checks(follow=decline).checks] == ["skipped"]
    report = asyncio.run(approved())
    assert ([check.ending for check in report.checks], report.problems) == (["passed"], None)
