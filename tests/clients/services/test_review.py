import json
import re
import signal
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro.services.findings import Finding, read_findings
from teatro_core.runtime.errors import TeatroError
from teatro_lib.git import patch
from tests.support.model import Refusal, Reply, bash, call
from tests.support.repository import commit, git, plant_programs, start_repository, write

FOUND = {"file": "a.txt", "line": 1, "severity": "high", "title": "Wrong word", "detail": "Say one."}
ANSWER, NOTHING = json.dumps({"findings": [FOUND]}), '{"findings": []}'
DIFF = "diff --git a/a.txt b/a.txt\n--- a/a.txt\n+++ b/a.txt\n@@ -1 +1 @@\n-one\n+uno\n"


def sent(model):
    return [request["messages"][-1]["content"] for request in model.requests if request.turn == 0]


def test_the_whole_diff_is_reviewed_but_for_secret_paths_and_no_program_runs(stage, model):
    project = start_repository(stage)
    files = {"a.txt": "uno\n", "new.py": "fresh\n", "hush": "private words\n", "blob": b"\0"}
    write(project, files | {".teatro/policy.json": '{"secretPaths": ["hush"]}'})
    marker = plant_programs(project)
    model.play(ANSWER)
    assert stage.run("review").stdout.splitlines() == [
        "a.txt:1: high: Wrong word",
        "    Say one.",
        "Not reviewed: hush (a secret path)",
        "Not reviewed: blob (binary, too large, or marked -diff)",
        "1 finding in 3 files.",
    ]
    (text,) = sent(model)
    assert "+uno" in text and "+fresh" in text and "private words" not in text
    assert not marker.exists()


def test_a_review_changes_nothing_and_a_refused_call_does_not_block_it(stage, model):
    outside = stage.project.parent / "outside"
    outside.write_text("x")
    model.play(call("write_file", path="x", content="y"), bash("touch x"), call("read_file", path=str(outside)), ANSWER)
    report = stage.json("review", "--yolo", "--sandbox", "off", "--fail-on", "critical", input=DIFF)
    assert (report["status"], report["findings"]) == ("done", [FOUND])
    assert not (stage.project / "x").exists()


@pytest.mark.parametrize(
    ("answer", "status"), [(ANSWER, "done"), ("Looks good to me!", "failed"), (Refusal(400, "no"), "failed")]
)
def test_a_severe_finding_or_no_readable_answer_exits_1(stage, model, answer, status):
    model.play(answer)
    assert stage.json("review", "--fail-on", "HIGH", input=DIFF, expect=1)["status"] == status


def test_an_interrupt_cancels_the_review(stage, model):
    write(start_repository(stage), {"a.txt": "uno\n"})
    model.play(Reply(NOTHING, pieces=2, gate=(gate := threading.Event())))
    process = stage.start("review")
    model.await_requests(1)
    process.send_signal(signal.SIGINT)
    stage.finish(process, expect=130)
    assert stage.events(1)[-1]["error"] == "Cancelled by the user."
    gate.set()


def test_an_empty_diff_exits_4_and_other_input_3(stage, model):
    project = start_repository(stage)
    assert "nothing to review" in stage.json("review", expect=4)["error"]
    write(project, {"a.txt": "dirty\n"})
    assert "--no-stdin" in stage.run("review", input="", expect=4).stderr
    assert "not a unified diff" in stage.run("review", input="hello", expect=3).stderr
    assert "line ends" in stage.run("review", input=DIFF.replace("\n", "\r"), expect=3).stderr
    assert not model.requests


def test_base_starts_at_the_merge_base_and_a_shallow_clone_gets_advice(stage, model, tmp_path):
    project = start_repository(stage)
    git(project, "branch", "topic")
    commit(project, {"later.txt": "on main\n"})
    git(project, "switch", "-q", "topic")
    commit(project, {"mine.txt": "on topic\n"})
    model.play(NOTHING)
    assert stage.run("review", "--base", "main", "--security").stdout == "No findings in 1 file.\n"
    assert "+on topic" in sent(model)[0] and "on main" not in sent(model)[0] and "injection" in sent(model)[0]
    git(tmp_path, "clone", "-q", "--depth=1", "--no-single-branch", f"file://{project}", "shallow")
    assert "fetch-depth: 0" in stage.run("review", "--base", "origin/main", cwd=tmp_path / "shallow", expect=3).stderr


def test_a_diff_larger_than_the_window_is_reviewed_in_parts(stage, model):
    lines = [f"line number {n}" for n in range(2000)]
    write(start_repository(stage), {"big.txt": "\n".join(lines) + "\n"})
    model.play(ANSWER)
    report = stage.json("review", "--context-window", "16000")
    assert (report["parts"], report["findings"]) == (3, [FOUND])
    assert re.findall(r"(?m)^\+(line.*)", "".join(sent(model))) == lines


@pytest.mark.parametrize("answer", [ANSWER, f"Here:\n```json\n{ANSWER}\n```", NOTHING + ANSWER.replace("high", "High")])
def test_findings_are_read_through_prose_and_fences(answer):
    assert read_findings(answer) == [Finding(**FOUND)]


@pytest.mark.parametrize(
    "answer", ["", "[]", '{"findings": null}', NOTHING + ANSWER[:-9], ANSWER.replace("high", "bad")]
)
def test_anything_else_is_a_failure(answer):
    with pytest.raises(TeatroError):
        read_findings(answer)


@pytest.mark.parametrize(
    "text", ["\ufeff" + DIFF, DIFF.replace("\n", "\r\n"), "\n" + DIFF[:-1], DIFF.replace("diff", "\x1b[1mdiff")]
)
def test_a_diff_reads_the_same_however_it_was_saved(text):
    assert patch.parse(text.encode()) == patch.parse(DIFF.encode())


def test_quoted_names_and_plain_diffs_are_understood():
    files = patch.parse(b'--- "a/\\303\\251 x"\t2020\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n' + DIFF.encode())
    assert [file.names[-1] for file in files] == ["é x", "a.txt"]


def test_a_private_key_is_never_divided():
    key = "+-----BEGIN {0}-----\n{1}+-----END {0}-----\n".format("PRIVATE KEY", "+AAAA\n" * 20)
    parts = patch.divide(patch.parse((DIFF + "+filler\n" * 20 + key).encode()), 300)
    assert len(parts) == 2 and key in parts[1]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(" +-"), st.text("aé@+- ", max_size=20)), min_size=1, max_size=60),
    st.integers(150, 600),
)
def test_parts_fit_and_keep_every_line_at_its_number(rows, limit):
    body = [mark + text for mark, text in rows]
    diff = DIFF.partition("@@")[0] + "@@ -7,1 +9,1 @@\n" + "\n".join(body) + "\n"
    seen = []
    for part in patch.divide(patch.parse(diff.encode()), limit):
        assert len(part.encode()) <= limit
        hunk, *lines = part.split("\n")[3:-1]
        assert int(re.match(patch.HUNK, hunk)[3]) == 9 + sum(line[0] != "-" for line in seen)
        seen += lines
    assert seen == body


def test_a_review_does_not_become_the_active_session(stage, model):
    write(start_repository(stage), {"a.txt": "uno\n"})
    model.play(NOTHING)
    stage.run("my own work")
    stage.run("review")
    assert stage.json("go on", "--continue")["sessionId"] == 1
