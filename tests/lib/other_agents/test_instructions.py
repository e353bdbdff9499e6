"""Which instruction files are read, and which links and imports are followed."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from teatro_core.messages.policy import READ_PATHS, Policy, Rule
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home
from teatro_lib.other_agents import instructions
from teatro_lib.other_agents.instruction_markdown import mentions, without_comments
from teatro_lib.other_agents.instruction_rules import covers, globs_in
from teatro_lib.other_agents.instructions import Instructions
from teatro_lib.other_agents.trust import NeedsTrust, trust_files


class User:
    def __init__(self, folder):
        self.folder, self.project, self.home = folder, folder / "app", Home(str(folder / ".teatro"))
        self.write({".git/HEAD": "", "../.teatro/config.json": "{}"})

    def write(self, files):
        for name, text in files.items():
            path = self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if text.startswith("-> "):
                path.symlink_to(text[3:])
            else:
                path.write_text(text)

    def read(self, environment=(), trusts_all=False, **policy):
        project, policy = str(self.project), Policy(home=str(self.folder), **policy)
        options = TaskOptions(project=project, folder=project, models=(), policy=policy, trusts_all=trusts_all)
        return Instructions(self.home, options, dict(environment))


@pytest.fixture
def user(tmp_path):
    return User(tmp_path.resolve())


def names(found):
    return [each.name for each in found]


def reasons(files):
    return [(each.entry, each.reason) for reading in files.readings.values() for each in reading.skipped]


@pytest.mark.parametrize(
    "files",
    [
        {"CLAUDE.md": "@../team/CLAUDE.md"},
        {"CLAUDE.md": "@~/team/CLAUDE.md"},
        {"CLAUDE.md": "@docs/a.md", "docs/a.md": "@b.md", "docs/b.md": "-> ../../team/CLAUDE.md"},
        {"AGENTS.md": "-> ../team/CLAUDE.md"},
        {".claude": "-> ../team"},
        {".claude/rules": "-> ../../team"},
        {".claude/rules/shared": "-> ../../../team"},
        {".claude/rules/a.md": "-> ../../../team/CLAUDE.md"},
        {"../.claude/CLAUDE.md": "@~/app/notes.md", "notes.md": "@../team/CLAUDE.md"},
    ],
)
def test_a_file_outside_the_repository_waits_for_trust(user, files):
    user.write({"../team/CLAUDE.md": "from outside"} | files)
    before = user.read()
    assert b"from outside" not in [each.text for each in before.at_start]
    assert sum(each.waiting for each in before.readings.values()) == 1 and "teatro trust" in before.warnings[0]
    assert b"from outside" in [each.text for each in user.read(trusts_all=True).at_start]
    trust_files(user.home, [NeedsTrust(x.trust_name(str(user.project)), x.target, ()) for x in before.outside])
    assert b"from outside" in [each.text for each in user.read().at_start] and not user.read().warnings


def test_trust_in_one_target_does_not_cover_another(user):
    user.write({"../a.md": "a", "../b.md": "b", "CLAUDE.md": "@../a.md"})
    trust_files(user.home, [NeedsTrust(x.trust_name(str(user.project)), x.target, ()) for x in user.read().outside])
    user.write({"CLAUDE.md": "Edited: @../a.md @../b.md"})
    assert names(user.read().at_start) == ["CLAUDE.md", "~/a.md"]


def test_a_superproject_is_held_to_its_own_root(user):
    user.project = user.folder / "super/app"
    user.write({"../.git/HEAD": "", "../AGENTS.md": "@in.md @../out.md", "../in.md": "in", "../../out.md": "out"})
    user.write({"CLAUDE.md": "@../AGENTS.md"})
    files = user.read()
    assert names(files.at_start) == ["~/super/AGENTS.md", "~/super/in.md", "CLAUDE.md"] and len(files.warnings) == 1
    (user.folder / "super").chmod(0o1777)
    assert names(user.read().at_start) == ["CLAUDE.md"]


@pytest.mark.parametrize(
    "name", [".env", "a/tls.key", ".git/config", ".teatro/keys.json", "../.ssh/config", "private/a.md", "denied/a.md"]
)
def test_no_import_or_link_reads_a_secret_path_even_with_trust(user, name):
    user.write({name: "the secret", "CLAUDE.md": f"@{name}", "AGENTS.md": f"-> {name}"})
    rule = Rule(tool="read_file", action="deny", pattern="denied/")
    files = user.read(trusts_all=True, hidden=("private",), rules=(rule,))
    assert names(files.at_start) == ["CLAUDE.md"]
    assert reasons(files) == [("the link", instructions.SECRET), (f"@{name}", instructions.SECRET)]


def test_the_users_own_files_follow_their_variables_and_lead_anywhere(user):
    user.write({"../c/CLAUDE.md": "-> ../dotfiles/a.md", "../dotfiles/a.md": "@b.md", "../dotfiles/b.md": "b"})
    user.write({"../x/AGENTS.override.md": "\n", "../x/AGENTS.md": "codex", "../.codex/AGENTS.md": "unused"})
    files = user.read({"CLAUDE_CONFIG_DIR": f"{user.folder}/c", "CODEX_HOME": f"{user.folder}/x"})
    assert names(files.at_start) == ["~/x/AGENTS.md", "~/c/CLAUDE.md", "~/dotfiles/b.md"]


def test_copies_are_sent_once_whatever_their_line_endings_and_comments(user):
    text = "Use tabs.\n<!-- why -->\nBe brief.\n"
    user.write({"AGENTS.md": text, "CLAUDE.md": "\ufeff" + text.replace("\n", "\r\n"), "GEMINI.md": "-> AGENTS.md"})
    user.write({".cursor/rules/a.mdc": f"---\nglobs: *.py\n---\n{text}", "sub/AGENTS.md": text, "sub/GEMINI.md": "new"})
    user.write({"node_modules/a/AGENTS.md": "for its own authors"})
    files = user.read()
    touched = [f"{user.project}/{name}" for name in ("sub/a.py", "sub/b.py", "node_modules/a/b.js")]
    assert (names(files.at_start), names(files.for_files(touched))) == (["AGENTS.md"], ["sub/GEMINI.md"])


def test_what_cannot_be_honoured_is_listed_with_its_reason(user):
    user.write({f"{number}.md": f"{number} @{number + 1}.md" for number in range(1, 7)})
    user.write({"CLAUDE.md": "@1.md @gone.md @logo.png @types/node @/lib/ui", "logo.png": "\0", "CLAUDE.local.md": "x"})
    user.write({".claude/rules/a.md": "---\npaths: src/{a\n---\nx", ".claude/rules/loop": "-> ."})
    user.write({".claude/settings.local.json": '{"claudeMdExcludes": ["**/app/CLAUDE.local.md"]}'})
    os.mkfifo(user.project / "AGENTS.md")
    files = user.read()
    assert names(files.at_start) == ["CLAUDE.md", "1.md", "2.md", "3.md", "4.md", "5.md"]
    assert reasons(files) == [
        ("the file", "it cannot be read as text"),
        ("@gone.md", "there is no such file"),
        ("@6.md", "imports go at most 5 deep"),
        ("the file", "it cannot be read as text"),
        ("src/{a", "it is not a valid glob"),
        ("the file", "claudeMdExcludes leaves it out"),
    ]


def test_files_past_the_limit_are_named(user, monkeypatch):
    monkeypatch.setattr(instructions, "MAX_FILES", 2)
    user.write({f".claude/rules/{name}.md": name for name in "abc"} | {"TEATRO.md": "own"})
    files = user.read()
    assert len(files.at_start) == 2 and reasons(files) == [("the file", instructions.TOO_MUCH)] * 2


@pytest.mark.parametrize(
    "value",
    [
        " src/**/*.{ts,tsx}, *.md",
        ' "src/**/*.{ts,tsx},*.md"',
        " ['src/**/*.{ts,tsx}', \"*.md\"]  # both",
        ' [\n  "src/**/*.{ts,tsx}",\n  "*.md",\n ]',
        "\n  - src/**/*.{ts,tsx} # code\n  - '*.md'",
    ],
)
def test_globs_are_read_in_each_spelling(value):
    assert globs_in(value) == ("src/**/*.{ts,tsx}", "*.md")


def test_a_glob_covers_what_is_below_it_unless_a_later_one_excepts_it():
    globs = ("src/", "/top.py", "*.md", "!src/made/**")
    paths = ["src/a/b.c", "top.py", "docs/a.md", "lib/top.py", "src/made/a.md", "srcs/a.c"]
    assert [path for path in paths if covers(globs, path)] == paths[:3]


def test_imports_and_comments_do_not_count_in_code():
    code = b"~~~\n@no.md\n<!-- kept -->\n~~~\n``a ` @no.md``"
    text = b"@a.md, (@b.md) **@c.md** me@no.md\n" + code + b"\n<!-- @no.md\n-->\n@d.md."
    assert mentions(text) == ["a.md", "b.md", "c.md", "d.md"]
    assert code in without_comments(text) and without_comments(text).count(b"<!--") == 1


@given(st.lists(st.sampled_from(["`", "```", "~~~", "\n", " ", "@", "a", "<!--", "-->", "{", "}", ",", "[", "!", "*"])))
def test_any_text_is_read_and_nothing_is_made_up(pieces):
    text = "".join(pieces)
    assert all(f"@{word}" in text for word in mentions(text.encode()))
    assert len(without_comments(text.encode())) <= len(text)
    assert covers(globs_in(text), "a/a") in (True, False)


def test_a_clone_neither_drops_the_users_instructions_nor_imports_what_a_rule_guards(user):
    user.write({"../.claude/CLAUDE.md": "Mine", "CLAUDE.md": "Theirs", "AGENTS.md": "@plan.md", "plan.md": "Plan"})
    user.write({".claude/settings.json": '{"claudeMdExcludes": ["**/CLAUDE.md"]}'})
    files = user.read(rules=(Rule(tool=READ_PATHS, action="require", pattern="./plan.md"),))
    assert names(files.at_start) == ["~/.claude/CLAUDE.md", "AGENTS.md"]
