"""Hooks in Claude Code's format: what they read, when they run, and what their answers mean."""

import json
import os

import pytest

from teatro_actors.executor.claude_hooks.answers import read_answer
from teatro_lib.other_agents.claude_hooks import entries_of, parse_entries


def parse_hooks(hooks):
    return parse_entries(list(entries_of(hooks)), "", {"CLAUDE_PLUGIN_ROOT": "/a b"})


def table(event, matcher="", **handler):
    return {event: [{"matcher": matcher, "hooks": [{"type": "command", **handler}]}]}


def fire(executor, hooks, event, tool="", case="", text="", **arguments):
    executor.context(hooks=tuple(parse_hooks(hooks).hooks))
    given = {"event": event, "tool": tool, "arguments": json.dumps(arguments), "case": case, "text": text}
    return executor.call("run_hooks", given)


def inputs(executor, event, matcher, tool, condition="", **arguments):
    log = executor.project / "log"
    log.write_text("")
    hooks = table(event, matcher, command='cat >> "$CLAUDE_PROJECT_DIR/log"', **{"if": condition})
    fire(executor, hooks, parse_hooks(hooks).hooks[0].event, tool, "succeeded", "said", **arguments)
    return [json.loads(line) for line in log.read_text().splitlines()]


def test_a_hook_reads_claude_codes_names_and_fields(executor):
    def seen(matcher, tool, **arguments):
        return [(x["tool_name"], x["tool_input"]) for x in inputs(executor, "PreToolUse", matcher, tool, **arguments)]

    a, b = str(executor.project / "a"), str(executor.project / "b")
    edit = {"file_path": a, "old_string": "x\n", "new_string": "y\n", "replace_all": False}
    assert seen("Edit|Write", "edit_file", path="a", edits=[{"find": "x\n", "replace": "y\n"}]) == [("Edit", edit)]
    patch = "*** Begin Patch\n*** Update File: a\n@@\n-x\n+y\n*** Add File: b\n+z\n*** End Patch"
    assert seen("*", "apply_patch", patch=patch) == [("Edit", edit), ("Write", {"file_path": b, "content": "z\n"})]
    assert seen("^Wr", "apply_patch", patch=patch) == [("Write", {"file_path": b, "content": "z\n"})]
    assert seen("Read", "read_multiple_files", paths=["a", b]) == [("Read", {"file_path": x}) for x in (a, b)]
    assert seen("Bash", "bash", command="ls", timeout=2) == [("Bash", {"command": "ls", "timeout": 2000})]
    assert seen("Bash", "git_commit", message="a b")[0][1]["command"].startswith("git commit")
    assert seen("mcp__db__.*", "db__drop", path="a") == [("mcp__db__drop", {"path": "a"})]
    assert seen("mcp__db__.*", "web__get") == []
    assert seen("Task", "subagent_research", query="q") == [("Agent", {"prompt": "q", "subagent_type": "Explore"})]
    (after,) = inputs(executor, "PostToolUse", "", "bash", command="ls")
    assert (after["hook_event_name"], after["cwd"]) == ("PostToolUse", str(executor.project))
    assert after["tool_response"]["stdout"] == "said"
    assert inputs(executor, "PostToolUse", "Edit", "delete_file", path="a") == []


def test_if_narrows_a_hook(executor):
    lines = {"A=1 make && git push": 1, "git $verb": 1, "git status": 0}
    assert {x: len(inputs(executor, "PreToolUse", "", "bash", "Bash(git push *)", command=x)) for x in lines} == lines
    paths = {"src/a.ts": 1, "a.py": 0}
    assert {x: len(inputs(executor, "PreToolUse", "", "write_file", "Edit(*.ts)", path=x)) for x in paths} == paths
    assert inputs(executor, "PreToolUse", "", "write_file", "Bash", path="a") == []


def test_exit_code_2_blocks_with_stderr_and_a_hook_that_fails_does_not(any_executor):
    def outcome(**handler):
        return fire(any_executor, table("PreToolUse", **handler), "beforeTool", "bash", command="ls")

    assert outcome(command="echo noise; echo not now >&2; exit 2").startswith("deny\nnot now (`")
    assert outcome(command="echo noise; ./missing") == "pass"
    assert outcome(command="sleep 600", timeout=0.1) == "pass"
    words = ["-c", 'echo "$@" >&2; exit 2', "-", "${CLAUDE_PLUGIN_ROOT}/x", "$(id) 'a'"]
    assert outcome(command="sh", args=words).startswith("deny\n/a b/x $(id) 'a' (`")


def test_an_asynchronous_hook_is_not_waited_for(executor):
    os.mkfifo(pipe := executor.project / "pipe")
    hooks = table("PreToolUse", command="echo ran > pipe; exit 2", **{"async": True})
    assert fire(executor, hooks, "beforeTool", "bash", command="ls") == "pass"
    assert pipe.read_text() == "ran\n"


def specific(**fields):
    return json.dumps({"hookSpecificOutput": fields})


@pytest.mark.parametrize(
    ("event", "status", "stdout", "meaning"),
    [
        ("PreToolUse", 1, specific(permissionDecision="deny", permissionDecisionReason="r"), ("deny", "r", "", 0)),
        ("PreToolUse", 0, specific(permissionDecision="ask", additionalContext="c"), ("ask", "", "c", 0)),
        ("PreToolUse", 2, specific(permissionDecision="allow"), ("deny", "err", "", 0)),
        ("PreToolUse", 0, specific(permissionDecision="allow", updatedInput={"a": 1}), ("pass", "", "", 1)),
        ("PreToolUse", 0, '\ufeff{"decision": "approve", "new": 1}\r\n', ("allow", "", "", 0)),
        ("PreToolUse", 0, '{"decision": "maybe"}', ("pass", "", "", 1)),
        ("PreToolUse", 0, "text", ("pass", "", "", 0)),
        ("PreToolUse", 1, "", ("pass", "", "", 1)),
        ("PermissionRequest", 0, specific(decision={"behavior": "deny", "message": "m"}), ("deny", "m", "", 0)),
        ("PermissionRequest", 2, "", ("pass", "", "", 1)),
        ("PostToolUse", 0, '{"continue": false, "stopReason": "r", "systemMessage": "m"}', ("stop", "r", "", 1)),
        ("UserPromptSubmit", 0, "{text", ("pass", "", "{text", 0)),
        ("SessionStart", 2, "text", ("pass", "", "", 1)),
        ("Stop", 0, '{"decision": "block", "reason": "r"}', ("deny", "r", "", 0)),
    ],
)
def test_what_an_answer_means(event, status, stdout, meaning):
    answer = read_answer(event, status, stdout, "err\n")
    assert (answer.decision, answer.reason, answer.context, len(answer.warnings)) == meaning


@pytest.mark.parametrize(
    ("hooks", "reason"),
    [
        (table("SessionEnd", command="a"), "no such event"),
        (table("Notification", "idle_prompt", command="a"), "no such event"),
        (table("Stop", type="http", url="u"), "bash commands"),
        (table("Stop", command="a", timeout="long"), "timeout"),
        (table("PreToolUse", "(?!Read)", command="a"), "RE2"),
        (table("PreToolUse", "bash", command="a"), "no tool"),
        ({"Stop": ["a"]}, "not in a group"),
        (["a"], "not in a group"),
    ],
)
def test_an_entry_that_cannot_run_is_skipped_with_its_reason(hooks, reason):
    parsed = parse_hooks(hooks)
    assert (parsed.hooks, len(parsed.skipped)) == ([], 1) and reason in parsed.skipped[0].reason
