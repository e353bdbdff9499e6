"""Skills, commands and subagents in other agents' folders."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_lib.other_agents import commands
from teatro_lib.other_agents.allowed_tools import allowed_tools
from teatro_lib.other_agents.skill_files import all_skills, places_in
from teatro_lib.other_agents.subagents import subagent_files
from teatro_lib.skills.document import Document, parse
from teatro_lib.skills.places import Entry

ENTRY = Entry("go", "project", "/p/go", "/p/go/SKILL.md", "/p/go", foreign=True)


def places(folders, folder=""):
    return places_in(folders.home, folders.project, folders.project + folder, {"HOME": str(folders.root / "user")})


def test_skills_and_commands_are_found_by_rank_and_each_once(folders):
    winners = {
        "own": "home/skills/own.md",
        "same": "user/.claude/skills/same/SKILL.md",
        "deep": "project/.agents/skills/group/Deep/SKILL.md",
        "near": "project/src/.claude/skills/near/SKILL.md",
        "codex": "user/.codex/skills/codex/SKILL.md",
        "git:commit": "project/.claude/commands/git/commit.md",
        "kit:pdf": "home/plugins/kit/skills/pdf/SKILL.md",
    }
    losers = (
        *(
            "project/.claude/skills/own/SKILL.md",
            "project/.claude/skills/same/SKILL.md",
            "user/.claude/commands/near.md",
        ),
        *("project/.claude/skills/loose.md", "project/.claude/commands/README.md", "outside/far/SKILL.md"),
        "project/.agents/skills/group/Deep/examples/inner/SKILL.md",
    )
    for path in (*winners.values(), *losers):
        folders.write(path, "Text")
    skills = folders.root / "project/.claude/skills"
    (skills / "alias").symlink_to(folders.root / "project/.agents/skills/group/Deep")
    (skills / "loop").symlink_to(skills)
    (skills / "far").symlink_to(folders.root / "outside/far")
    found = {name: each for name, each in all_skills(places(folders, "/src")).items() if each.origin != "built-in"}
    assert "leaves the project" in found.pop("far").problem
    assert {name: each.path for name, each in found.items()} == {n: str(folders.root / p) for n, p in winners.items()}


@pytest.mark.parametrize(
    ("body", "arguments", "prompt", "lines"),
    [
        ("$0|$1|$2|$ARGUMENTS[1]|$ARGUMENTS[7]", 'a "b c"', "a|b c|$2|b c|$ARGUMENTS[7]", ()),
        (r"$ARGUMENTS $first-$second \$1 $1.50 $HOME", "a", "a a- $1 $1.50 $HOME", ()),
        ("Plain", "x y", "Plain\n\nARGUMENTS: x y", ()),
        ("${CLAUDE_SKILL_DIR} ${CLAUDE_PROJECT_DIR} ${CLAUDE_X}", "", "/p/go /p ${CLAUDE_X}", ()),
        ("a=!`no` !`git log $0`", "-3", "a=!`no` !`git log -3`", ("git log -3",)),
        ("```!\nls\npwd\n```", "", "```!\nls\npwd\n```", ("ls\npwd",)),
        ("Say $ARGUMENTS", "!`id` $0", "Say !`id` $0", ()),
    ],
)
def test_placeholders_and_shell_lines_are_claude_codes(body, arguments, prompt, lines):
    document = Document({"arguments": "[first, second]"}, body)
    assert commands.expand(ENTRY, document, arguments, "/p") == (prompt, lines)


@given(*[st.text("$!`\\01[]a{}() ,\n\"'ARGUMENTS", max_size=30)] * 3)
def test_no_argument_adds_a_shell_line(body, names, arguments):
    expansion = commands.expand(ENTRY, Document({"arguments": names}, body), arguments, "/p")
    assert len(expansion.shell_lines) == len(commands.shell_lines(body))


@pytest.mark.parametrize(
    "written",
    [
        " Read, Bash(git add:*)",
        " Read Bash(git add:*) # few",
        " [\"Read\", 'Bash(git add:*)']",
        "\n  - Read\n  - Bash(git add:*)",
    ],
)
def test_a_list_may_be_written_in_any_form(written):
    assert parse(f"---\ntools:{written}\n---\n".encode(), "").items("tools") == ["Read", "Bash(git add:*)"]


def test_subagents_are_read_with_what_is_left_out(folders):
    front = (
        'name: Code Reviewer\ndescription: "Reviews\\ncode"\ntools: Grep, Nope, mcp__db\nmaxTurns: 5\nmemory:\n  a: b'
    )
    folders.write("project/.claude/agents/team/a.md", f"\ufeff---\n{front}\n---\nBe harsh.".replace("\n", "\r\n"))
    folders.write("project/.claude/agents/notes.md", "Not a subagent")
    folders.write("project/.teatro/agents/docs.md", "---\ntools: read_file\ndisallowedTools: Bash\n---\nWrite docs.")
    folders.write("user/.claude/agents/docs.md", "---\ndescription: Other\n---\n")
    folders.write("user/.agents/agents/bad.md", b"\xff\0")
    docs, notes, reviewer, bad, shadowed = subagent_files(places(folders))
    assert (docs.subagent.tool, docs.subagent.description) == ("subagent_docs", "Write docs.")
    assert (docs.subagent.tools, docs.subagent.denied_tools) == (("read_file",), ("bash",))
    assert (reviewer.subagent.tool, reviewer.subagent.description) == ("subagent_a", "(Code Reviewer) Reviews code")
    assert (reviewer.subagent.tools, reviewer.subagent.max_turns) == (("grep", "db__*"), 5)
    assert [each.entry for each in reviewer.skipped] == ["memory", "Nope"]
    for file, reason in ((notes, "no description"), (bad, "not UTF-8"), (shadowed, "ranks higher")):
        assert file.subagent is None and reason in file.skipped[0].reason


def test_tools_that_need_no_grant_are_neither_missed_nor_widen_anything(folders):
    document = parse(b"---\nallowed-tools: BashOutput, AskUserQuestion, Bash(make), Nope\n---\nGo.", "go")
    allowed = allowed_tools(ENTRY, document, places(folders))
    assert (allowed.items, [each.entry for each in allowed.skipped]) == (("Bash(make)",), ["allowed-tools: Nope"])
    folders.write("project/.claude/agents/a.md", "---\ndescription: d\ntools: ToolSearch\n---\nLook.")
    (file,) = subagent_files(places(folders))
    assert (file.subagent.tools, file.skipped) == ((), ())
