"""Calls in other agents' forms."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_actors.executor.catalogue import all_tools
from teatro_actors.kernel.loop.hosting import Place
from teatro_actors.kernel.loop.normalise import normalised
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_lib import aliases
from teatro_lib.policy.gate import SessionContext
from teatro_lib.toolkit.spec import BadArgumentsError, parse_arguments
from tests.support.fuzzing import quick
from tests.support.model import Reply, bash, call

TOOLS = {tool.name: tool for _, tool in all_tools()}
CATALOGUE = Catalogue(tool.spec for tool in TOOLS.values())
PATCH = "*** Begin Patch\n*** Update File: a\n-old\n+new $x\n*** End Patch\n"
EDIT = {"path": "a", "edits": [{"find": "x", "replace": ""}]}


def own(name, arguments, shell_at="/p"):
    place = Place("executor", "", TaskOptions(project="/p", folder="/p", models=()), SessionContext(shell_at, ""))
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    result = normalised(ToolCall(id="1", name=name, arguments=text), CATALOGUE, place)
    return result.name, json.loads(result.arguments)


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("edit_file", {"path": "a", "edits": [{"find": "x", "replace": "", "find2": "", "all": None}]}),
        ("edit_file", {"path": "a", "edits": json.dumps(EDIT["edits"])}),
        ("edit_file", {"path": "a", "edits": EDIT["edits"][0], "description": "Drop x"}),
        ("edit_file", {"path": "a", "find": "x", "replace": ""}),
        ("edit_file", {"edits": [{"path": "a", "oldText": "x", "newText": ""}]}),
        ("edit_file", json.dumps(json.dumps(EDIT))),
        ("Edit", {"file_path": "a", "old_string": "x", "new_string": ""}),
        ("MultiEdit", {"filePath": "a", "edits": [{"old_string": "x", "new_string": ""}]}),
        ("str_replace_based_edit_tool", {"command": "str_replace", "path": "a", "old_str": "x", "new_str": ""}),
        ("toolbox", {"name": "edit", "args": {"file": "a", "old": "x", "new": ""}}),
    ],
)
def test_every_form_of_one_edit_becomes_the_same_call(name, given):
    assert own(name, given) == ("edit_file", EDIT)


@pytest.mark.parametrize(
    ("name", "given", "tool", "expected"),
    [
        ("Bash", {"command": "ls", "description": "List", "timeout": 60000}, "bash", {"command": "ls", "timeout": 60}),
        ("exec_command", {"cmd": "ls", "workdir": "/p", "yield_time_ms": 9}, "bash", {"command": "ls"}),
        ("shell", {"command": ["bash", "-lc", "ls"], "timeout_ms": 500}, "bash", {"command": "ls", "timeout": 0.5}),
        ("shell", {"command": ["rm", "a b"], "workdir": "w b"}, "bash", {"command": "(cd '/p/w b' && rm 'a b')"}),
        ("bash", {"command": "a; b # c", "cwd": "w"}, "bash", {"command": "(cd /p/w && {\na; b # c\n})"}),
        ("bash", {"job": 1, "action": "output"}, "bash", {"job": 1, "action": "output", "command": ""}),
        ("Read", {"file": "a", "start_line": 5, "end_line": 6}, "read_file", {"path": "a", "offset": 5, "limit": 2}),
        ("view", {"path": "a", "view_range": [5, -1]}, "read_file", {"path": "a", "offset": 5}),
        ("read_multiple_files", {"path": "a"}, "read_multiple_files", {"paths": ["a"]}),
        (
            "Grep",
            {"query": "x", "-n": True, "-i": True, "-A": 3, "-B": 1, "output_mode": "count", "include": "*.c"},
            "grep",
            {"pattern": "x", "ignore_case": True, "context": 3, "count": True, "glob": "*.c"},
        ),
        (
            "edit_file",
            {"path": "a", "edits": [{"start_line": 2, "end_line": 3, "new": ""}, {"insert_line": 0, "text": "y"}]},
            "edit_file",
            {"path": "a", "edits": [{"lines": "2-3", "replace": ""}, {"after": "0", "replace": "y"}]},
        ),
        (
            "TodoWrite",
            {"todos": [{"content": "Fix", "status": "in_progress", "activeForm": "Fixing"}]},
            "plan",
            {"goal": "", "phases": [{"title": "Fix", "state": "doing"}]},
        ),
        ("apply_patch", {"input": PATCH}, "apply_patch", {"patch": PATCH}),
        ("apply_patch", PATCH, "apply_patch", {"patch": PATCH}),
        ("shell", {"command": ["apply_patch", PATCH.strip()]}, "apply_patch", {"patch": PATCH}),
    ],
)
def test_what_has_one_meaning_is_accepted(name, given, tool, expected):
    assert own(name, given) == (tool, expected)


@pytest.mark.parametrize(
    ("name", "given", "form"),
    [
        ("bash", {"command": "ls", "cmd": "rm x"}, "command: string"),
        ("bash", {"job": 1, "action": "input"}, "action?: input|kill|output|wait"),
        ("write_file", {"path": "a", "content": "", "append": True}, "path: string, content: string."),
        ("write_file", {"path": "a", "content": "", "overwrite": False}, "path: string, content: string."),
        ("edit_file", {"path": "a", "find": "x", "replace": "", "regex": True}, "edits: [{find?: string,"),
        ("edit_file", {"path": "a", "edits": [{"path": "b", "find": "x", "replace": ""}]}, "replace: string"),
    ],
)
def test_what_is_unclear_is_refused_with_the_right_form(name, given, form):
    with pytest.raises(BadArgumentsError) as refusal:
        parse_arguments(json.dumps(own(name, given)[1]), TOOLS[name].arguments)
    assert form in str(refusal.value)


@pytest.mark.parametrize(
    ("line", "shell_at", "folder"),
    [
        ("apply_patch <<'EOF'\n{}EOF", "/p", None),
        ("apply_patch << EOF\n{}EOF\n", "/p/web", "/p/web"),
        ('cd "a b" && apply_patch <<"PATCH"\n{}PATCH', "/p/web", "/p/web/a b"),
        ("cd .. && cat <<'EOF' | apply_patch\n{}EOF", "/p/web", None),
        ("apply_patch '{}'", "/p", None),
    ],
)
def test_a_patch_in_the_shell_becomes_a_call_of_the_tool(line, shell_at, folder):
    expected = {"patch": PATCH} | ({"folder": folder} if folder else {})
    assert own("bash", {"command": line.format(PATCH)}, shell_at) == ("apply_patch", expected)


@pytest.mark.parametrize(
    "line",
    [
        "apply_patch <<'EOF'\n{}EOF\nmake\nEOF",
        "apply_patch <<'EOF' && make\n{}EOF",
        "make && apply_patch <<'EOF'\n{}EOF",
        "cd $DIR && apply_patch <<'EOF'\n{}EOF",
        "apply_patch <<EOF\n\\$y\n{}EOF",
    ],
)
def test_a_patch_among_other_commands_is_refused_with_the_right_form(line):
    with pytest.raises(BadArgumentsError, match="must be the whole command"):
        own("bash", {"command": line.format(PATCH)})


@pytest.mark.parametrize("line", ["cat > notes <<'END'\napply_patch <<'EOF'\nEND", "./apply_patch <<X\nX", "patch -p1"])
def test_a_command_that_only_speaks_of_patches_stays(line):
    assert own("bash", {"command": line}) == ("bash", {"command": line})


KEYS = [*aliases.ARGUMENTS, *" ".join(aliases.ARGUMENTS.values()).split()[::4]]
KEYS += ["start_line", "end_line", "view_range", "lines", "workdir", "timeout_ms", "timeout", "-A", "output_mode"]
LEAVES = st.sampled_from([None, True, False, 0, 7, -1, 10**30, 1.5, "", "7", "1-", "[1]", "{}", "a"])
OBJECTS = st.dictionaries(
    st.sampled_from(KEYS),
    st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner)),
    max_size=4,
)


@quick(150)
@given(OBJECTS)
def test_no_arguments_break_it_or_reach_a_hidden_tool(arguments):
    for name in ("bash", "edit_file", "read_file", "grep", "plan", "toolbox", "str_replace_editor"):
        assert isinstance(own(name, arguments)[1], dict)
    assert own("RunHooks", arguments) == ("RunHooks", arguments)


def test_rules_and_the_diff_meet_the_rewritten_call(stage, model):
    for name in ("a", "web/a", "locked/a"):
        (stage.project / name).parent.mkdir(exist_ok=True)
        (stage.project / name).write_text("old\n")
    (stage.project / ".teatro").mkdir(exist_ok=True)
    rules = {"bash": {"deny": ["rm "]}, "edit_file": {"deny": ["locked/"]}, "apply_patch": {"deny": ["locked/"]}}
    (stage.project / ".teatro/config.json").write_text(json.dumps({"safety": {"toolRules": rules}}))
    patch = f"apply_patch <<'EOF'\n{PATCH}EOF"
    model.play(
        call("shell", cmd=["rm", "a"], workdir="web"),
        call("Edit", file_path="locked/a", old_string="old", new_string="new"),
        bash(f"cd locked && {patch}"),
        Reply(calls=[("bash", {"command": "cd web"}), ("bash", {"command": patch})]),
        call("Write", file_path="note.txt", content="x"),
        call("Read", file_path="a"),
        call("edit_file", path="a", lines=1, replace="by number"),
        "Done.",
    )
    stage.run("--yolo", "change them")
    *refused, _, patched, written, _, _ = model.requests[-1].results
    assert ["deny rule" in result for result in refused] == [True] * 3
    assert patched == "Updated web/a" and "not from the shell's folder" in written
    contents = [(stage.project / name).read_text() for name in ("a", "web/a", "locked/a")]
    assert contents == ["by number\n", "new $x\n", "old\n"]
    assert any("+new $x" in event.get("diff", "") for event in stage.events())
    model.play(bash(patch.replace("-old", "-by number")), "Done.")
    stage.run("--yolo", "--lean", "change it")
    assert (stage.project / "a").read_text() == "new $x\n"
