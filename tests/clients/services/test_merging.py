import asyncio
import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import teatro
from tests.support.daemon import Served
from tests.support.model import Reply, bash
from tests.support.repository import commit, git, start_repository, write
from tests.support.stage import eventually

LINES = "".join(f"line {number}\n" for number in range(1, 11))
# Each name in `uses` must be in `defines`.
CHECK = (
    'for name in $(cat uses); do grep -qx $name defines || { echo "error: no $name"; failed=1; }; done; exit $failed'
)
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def start_project(stage):
    files = {"a.txt": LINES, "uses": "x\n", "defines": "x\ny\n", "check.sh": CHECK, ".gitignore": "*.log\n"}
    return start_repository(stage, files | {"Makefile": "test:\n\t@sh check.sh\n"})


@pytest.fixture
def project(stage):
    return start_project(stage)


def play_goals(model, conflict="true", failure="true"):
    """The model runs a goal as a command. It meets a conflict, and a check that the merge broke, with these."""

    def move(request):
        said = [str(each["content"]) for each in request["messages"] if each["role"] == "user"][-1]
        if "They conflict with yours" in said:
            return bash(conflict)
        return bash(failure if "they fail these checks" in said else said.partition("RUN ")[2].partition("\n")[0])

    model.play(move, "Done.")


def work(client, command):
    result = client.run(f"RUN {command}", worktree=True, yolo=True)
    assert result.status == "done", result
    return result.session_id, Path(result.worktree.folder)


def assert_nothing_left(project):
    assert len(git(project, "worktree", "list").splitlines()) == 1
    assert git(project, "for-each-ref", "--format=%(refname)") == "refs/heads/main"
    assert list((project.parent / "data").glob("teatro/worktrees/*/*")) == []


def test_a_conflict_goes_back_to_the_model_and_undo_takes_the_merge_back(stage, model, project):
    play_goals(model, conflict=r"perl -0pi -e 's/<<<<<<<.*>>>>>>>[^\n]*/both/s' a.txt")
    with stage.client() as client:
        session, folder = work(client, "perl -pi -e 's/line 5/task/' a.txt; echo new > new.txt; echo x > made.log")
        write(folder, {"node_modules/left-pad/package.json": "{}", "node_modules/.gitignore": "*\n"})
        write(folder, {"new.txt": f"key = {TOKEN}\n"})
        mine = LINES.replace("line 5", "mine").replace("line 10", "mine too")
        write(project, {"a.txt": mine})
        changes, diff = client.changes(session), client.diff(session)
        assert ([file.path for file in changes.files], changes.added, changes.removed) == (["a.txt", "new.txt"], 2, 1)
        assert "-line 5\n+task\n" in diff and "+key = [REDACTED:" in diff and TOKEN not in diff

        asked, stopped = len(model.requests), client.merge(session, resolve=False)
        assert (stopped.outcome, stopped.conflicts, stopped.exit_code) == ("conflict", ("a.txt",), 1)
        assert git(project, "status", "--short") == " M a.txt" and (project / "a.txt").read_text() == mine
        assert len(model.requests) == asked

        merged = client.merge(session)
        assert (merged.outcome, merged.resolved, merged.exit_code) == ("merged", ("a.txt",), 0), merged
        assert [(check.command, check.status) for check in merged.checks] == [("make test", "passed")]
        checks = [each for each in client.attach(session, follow=False) if getattr(each, "summary", "") == "make test"]
        assert len(checks) == 2, "once after the task and once on the result, but never against files with markers"
        assert "made.log" in merged.message and "s/line 5/task/" in model.requests[-1].body.decode()
        (kept,) = stage.home.glob(f"projects/*/kept/{folder.name}-*/made.log")
        assert kept.read_text() == "x\n" and str(kept.parent) in merged.message and "left-pad" in merged.message
        assert (project / "a.txt").read_text() == mine.replace("mine\n", "both\n")
        assert (project / "new.txt").read_text() == f"key = {TOKEN}\n"
        assert_nothing_left(project)
        with pytest.raises(teatro.NotFoundError, match="merged already"):
            client.merge(session)

        assert client.undo().applied
        assert git(project, "status", "--short") == " M a.txt" and (project / "a.txt").read_text() == mine
        assert client.redo().applied and (project / "new.txt").exists()


def test_the_checks_judge_the_result_and_only_a_new_failure_stops_it(stage, model, project):
    commit(project, {"uses": "x\nold\n"})  # The check fails in the project too.
    play_goals(model)
    with stage.client() as client:
        session, _ = work(client, "echo y >> uses")
        write(project, {"defines": "x\n"})
        stopped = client.merge(session, resolve=False)
        assert (stopped.outcome, stopped.checks[0].status) == ("checks_failed", "failed"), stopped
        assert git(project, "status", "--short") == " M defines"

        play_goals(model, failure="echo y >> defines")
        merged = client.merge(session)
        assert (merged.outcome, merged.checks[0].status) == ("merged", "failed_before"), merged
        assert merged.files == ("defines", "uses")


def test_edits_that_git_does_not_see_are_merged_or_refused_and_never_lost(stage, model, project):
    library = project.parent / "library"
    git(project.parent, "init", "-qb", "main", library)
    commit(library, {"code": LINES})
    git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library)
    git(project, "commit", "-qm", "Add the library")
    write(project, {"settings.log": "old\n"})
    edit = ("edit_file", {"path": "settings.log", "edits": [{"find": "old", "replace": "new"}]})
    model.play(bash("cat settings.log; echo task >> library/code"), Reply(calls=[edit]), "Done.")
    with stage.client() as client:
        session, folder = work(client, "")
        refused = client.merge(session)
        assert refused.outcome == "refused" and "library/code" in refused.message
        (folder / "library/code").write_text(LINES)
        merged = client.merge(session, resolve=False)
    assert (merged.outcome, merged.files) == ("merged", ("settings.log",))
    assert (project / "settings.log").read_text() == "new\n"


def test_merges_from_several_clients_each_check_what_the_one_before_left(stage, model, project):
    play_goals(model)
    commands = ["echo y >> uses", "echo x > defines", "perl -pi -e 's/line 2/two/' a.txt", "echo end >> a.txt"]

    async def run(command):
        async with teatro.AsyncClient(stage.project, stage.env) as client:
            return (await client.run(f"RUN {command}", worktree=True, yolo=True)).session_id

    async def merge(session):
        async with teatro.AsyncClient(stage.project, stage.env) as client:
            merged = await client.merge(session, resolve=False)
            return merged.outcome if merged.outcome == "merged" else (await client.discard(session)) and merged.outcome

    async def all_at_once():
        return await asyncio.gather(*map(merge, await asyncio.gather(*map(run, commands))))

    outcomes = asyncio.run(all_at_once())
    assert sorted(outcomes[:2]) == ["checks_failed", "merged"] and outcomes[2:] == ["merged", "merged"]
    assert (project / "a.txt").read_text() == LINES.replace("line 2", "two") + "end\n"
    assert_nothing_left(project)


def test_a_merge_whose_client_and_executor_are_killed_is_simply_run_again(own_stage, model):
    stage, project = own_stage, start_project(own_stage)
    play_goals(model)
    with stage.client() as client:
        session, folder = work(client, "for n in $(seq 300); do echo $n > new$n; done")
    merging = stage.start("tasks", "merge", session, "--no-checks")
    executor = stage.pids()["executor"]
    while not any(name.startswith("new") for name in os.listdir(project)):  # The write has begun.
        assert merging.poll() is None, merging.stderr.read()
    os.kill(executor, signal.SIGKILL)
    merging.kill()
    with stage.client() as client:
        assert len(client.changes(session).files) == 300
        assert len(git(project, "status", "--short").splitlines()) in (0, 300)
        assert client.merge(session).exit_code == 0
    assert len(git(project, "status", "--short").splitlines()) == 300 and not folder.exists()


def test_attempts_are_compared_merged_and_discarded_over_http(own_stage, model):
    stage, project = own_stage, start_project(own_stage)
    model.play(lambda request: bash(f"echo {request['model']} > new.txt"), "Done.")
    served = Served(stage)
    try:
        first, second, third = served.post("/v1/attempts", goal="go", attempts=3, model="a,b", approve=True)[
            "sessionIds"
        ]
        with stage.client() as client:
            assert [client.attach(session).result().status for session in (first, second, third)] == ["done"] * 3
        rows = served.get(f"/v1/sessions/{third}/attempts")
        assert [(row["model"], row["passed"], row["added"]) for row in rows] == [(name, True, 1) for name in "aba"]
        assert served.get(f"/v1/sessions/{second}/changes")["files"] == [{"path": "new.txt", "added": 1, "removed": 0}]
        assert served.get(f"/v1/sessions/{second}/diff")["diff"].endswith("+b\n")
        assert "Discarded" in served.post(f"/v1/sessions/{third}/discard")["message"]
        with ThreadPoolExecutor() as pool:  # Without the task's own --yolo, the check asks.
            merged = pool.submit(served.post, f"/v1/sessions/{second}/merge", approve=False, interactive=True)
            (asked,) = eventually(lambda: served.get(f"/v1/sessions/{second}/pending"))
            served.post(f"/v1/sessions/{second}/decisions", callId=asked["callId"], approved=True)
            assert (asked["summary"], merged.result()["outcome"]) == ("make test", "merged")
        assert "discarded" in json.dumps(served.post(f"/v1/sessions/{first}/merge", expect=404))
        assert (project / "new.txt").read_text() == "b\n"
        applied = served.post("/v1/attempts", goal="go", attempts=2, model="b,c", approve=True, apply=True)
        assert applied["result"]["merge"]["sessionId"] == applied["sessionIds"][1], "the first one changed nothing"
    finally:
        served.stop()
    assert (project / "new.txt").read_text() == "c\n"
    assert_nothing_left(project)
