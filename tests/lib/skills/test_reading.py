import os
import shlex
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_core.runtime.errors import UsageError
from teatro_lib.settings.fields import declared, dotted
from teatro_lib.settings.schema import Settings
from teatro_lib.skills.checklists import roles
from teatro_lib.skills.document import MAX_DOCUMENT_SIZE, parse
from teatro_lib.skills.library import enabled_skills, find_skills, read_skill, supporting_file, supporting_files
from teatro_lib.skills.slash import CustomCommand, custom_commands, expand

SEEDED = settings(derandomize=True, max_examples=150, deadline=None, database=None)
SAVED_AS = {
    "clean": lambda text: text,
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank lines": lambda text: "\n\n" + text + "\n\n",
    "spaces after the fence": lambda text: text.replace("---", "---  "),
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize(
    "front",
    [
        "description: Deploy: test, then tag",
        "name: x\nallowed-tools: Bash(git:*), Read\nDescription: Deploy: test, then tag\nglobs: *.py",
        "description: >-\n  Deploy: test,\n\n  then tag\nlicense: MIT",
        "description: | # shown in lists\n  Deploy: test,\n  then tag",
        "description:\n  Deploy: test,\n  then tag",
        'description: "Deploy: test,\\nthen\\u0020tag" # why',
        "description: 'Deploy: test, then tag'",
        "# a comment\ndescription: Deploy: test, then tag\nmetadata:\n  description: other\ntags:\n- a\n- b",
        "  name: x\n  description: Deploy: test, then tag",
    ],
)
def test_front_matter_loads_as_other_tools_write_it(front, saved):
    document = parse(SAVED_AS[saved](f"---\n{front}\n---\n\nOne\n---\nTwo\n").encode(), "file")
    assert (document.description, document.body.replace("---  ", "---")) == ("Deploy: test, then tag", "One\n---\nTwo")


@pytest.mark.parametrize("text", ["# Title\n\nText", "---\nJust prose\n---\nText", "---\nkey: never closed"])
def test_a_file_without_front_matter_keeps_all_its_text(text):
    assert parse(text.encode(), "file").body == text


def test_a_description_may_start_with_a_quotation():
    assert parse(b'---\ndescription: "Ship it" means deploy\n---\nx', "file").description == '"Ship it" means deploy'


@SEEDED
@given(st.text("ab :#'\"\\-|>[{\né😀", min_size=1), st.sampled_from([None, '"', "'", "|", ">"]), st.booleans())
def test_a_description_is_read_as_yaml_wrote_it(description, style, unicode):
    front = yaml.safe_dump({"description": description, "z": "1"}, default_style=style, allow_unicode=unicode, width=20)
    document = parse(f"---\n{front}---\nBody".encode(), "file")
    assert (document.field("description"), document.body) == (" ".join(description.split()), "Body")


@SEEDED
@given(
    st.lists(st.sampled_from(["---\n", "description:", '"', "'", "\\U", "ffffffff", "\\ud800", " ", "\n", "|", "a"]))
)
def test_any_front_matter_gives_one_line_of_text(pieces):
    assert b"\n" not in parse(f"---\ndescription: {''.join(pieces)}\n---\nBody".encode(), "file").description.encode()


def test_the_project_shadows_the_home_which_shadows_the_built_in(folders):
    folders.write("home/skills/coding.md", "mine")
    folders.write("home/skills/deploy.md", "home")
    folders.write("home/skills/README.md", "not a skill")
    folders.write("home/skills/assets/notes.md", "not a skill")
    folders.write("project/.teatro/skills/Deploy/skill.md", "project")
    skills = find_skills(folders.home, folders.project)
    origins = {name: skill.origin for name, skill in skills.items()}
    assert origins == {"coding": "home", "deploy": "project", "teatro-settings": "built-in"}
    assert skills["deploy"].read().body == "project"


def test_finding_skills_loads_no_yaml(folders):
    folders.write("home/skills/a.md", '---\ndescription: "Quoted: text"\n---\nBody')
    script = (
        "import sys; from teatro_core.runtime.home import Home; from teatro_lib.skills.library import find_skills;"
        "print(find_skills(Home(sys.argv[1]), sys.argv[2])['a'].read().description, 'yaml' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, folders.home.path, folders.project], text=True)
    assert output == "Quoted: text False\n"


@pytest.mark.parametrize(
    ("link", "target"),
    [
        (".teatro", "outside"),
        (".teatro/skills", "outside/skills"),
        (".teatro/skills/a", "outside/skills/a"),
        (".teatro/skills/a/SKILL.md", "outside/skills/a/SKILL.md"),
        (".teatro/skills/a.md", "outside/skills/a/SKILL.md"),
        (".teatro/skills/a.md", "project/.env"),
    ],
)
def test_a_projects_link_leads_only_to_its_own_markdown(folders, link, target):
    folders.write("outside/skills/a/SKILL.md", "private")
    folders.write("project/.env", "private")
    path = folders.root / "project" / link
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(folders.root / target)
    with pytest.raises(UsageError, match="link"):
        enabled_skills(folders.home, folders.project, ["a"], [])


def test_links_within_the_project_and_from_the_home_are_followed(folders):
    folders.write("project/.agents/skills/a/SKILL.md", "shared")
    (folders.root / "project/.teatro").symlink_to(".agents")
    folders.write("dotfiles/skills/b.md", "mine")
    (folders.root / "home").symlink_to("dotfiles")
    assert enabled_skills(folders.home, folders.project, ["B"], ["a", "b"]) == (
        ("a", "b"),
        ["Active skills: a (project), b (home)"],
    )


def test_a_mistyped_flag_is_an_error_and_a_stale_setting_a_warning(folders):
    folders.write("home/skills/deploy.md", "x")
    with pytest.raises(UsageError, match=f"Did you mean deploy.*{folders.project}/.teatro/skills.*home/skills"):
        enabled_skills(folders.home, folders.project, ["deplyo"], ["deplyo"])
    names, (notice,) = enabled_skills(folders.home, folders.project, [], ["gone"])
    assert names == ()
    assert "skills.gone.enabled" in notice


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: path.write_bytes(b"x" * (MAX_DOCUMENT_SIZE + 1)), "larger than"),
        (lambda path: path.write_text("text", encoding="utf-16"), "UTF-8"),
        (lambda path: path.touch(), "no instructions"),
        (os.mkfifo, "not a regular file"),
    ],
)
def test_an_unreadable_skill_names_the_cause(folders, make, cause):
    make(folders.write("home/skills/other.md", "x").with_name("bad.md"))
    with pytest.raises(UsageError, match=cause):
        enabled_skills(folders.home, folders.project, ["bad"], [])


def test_supporting_files_stay_inside_the_skill(folders):
    for name in ("SKILL.md", ".env", "forms/a.txt"):
        folders.write(f"home/skills/a/{name}", "x")
    keys = folders.write("home/keys.json", "{}")
    (folders.root / "home/skills/a/link").symlink_to(keys)
    skill = find_skills(folders.home, folders.project)["a"]
    assert supporting_files(skill, 10) == ["forms/a.txt"]
    assert {supporting_file(skill, name) for name in ("../../keys.json", str(keys), "link", ".env", "\0")} == {None}


def test_the_settings_skill_lists_every_key(folders):
    body = read_skill(find_skills(folders.home, folders.project)["teatro-settings"]).body
    assert [path for path, _ in declared(Settings) if f"| `{dotted(path)}` |" not in body] == []
    assert "<!--" not in body


def test_roles_take_the_best_practices_else_the_body(folders):
    section = "- a\n```\n# a comment\n```\n### More\n- b"
    folders.write("project/.teatro/roles/coding.md", f"# Role\nIntro\n## Best Practices:\n{section}\n## Other\nNo")
    folders.write("home/roles/coding.md", "shadowed")
    folders.write("home/roles/Legal.md", "---\ndescription: x\n---\n" + "- a whole line\n" * 200)
    folders.write("home/roles/writing.md", b"\xff")
    found = roles(folders.home, folders.project)
    assert set(found) == {"coding", "writing", "research", "analysis", "legal"}
    assert found["coding"] == section
    assert found["legal"] == "\n".join(["- a whole line"] * 100)
    assert "conclusion" in found["writing"]


def test_commands_come_from_the_project_then_the_home(folders):
    folders.write("home/commands/fix.md", "shadowed")
    folders.write("home/commands/empty.md", "")
    folders.write("project/.teatro/commands/Fix.md", "---\ndescription: Fix it\nargument-hint: [id] [why]\n---\nFix $1")
    commands = custom_commands(folders.home, folders.project)
    assert commands["fix"] == CustomCommand("fix", "project", "Fix it", "[id] [why]", "Fix $1")
    with pytest.raises(UsageError, match="holds no prompt"):
        expand(commands["empty"], "")


@pytest.mark.parametrize(
    ("template", "arguments", "prompt"),
    [
        ("Fix $ARGUMENTS.", ' a  "b" ', 'Fix a  "b".'),
        ("$2|$1|$3", '"two words" it\'s', "it's|two words|"),
        ("$1 $2", r"$2 \1", r"$2 \1"),
        (r"$100, $1.50, \$1 and !`date`", "", "$100, $1.50, $1 and !`date`"),
        ("Review", "one\n  two", "Review\n\none\n  two"),
        ("Fix $1", "12 and be quick", "Fix 12\n\nand be quick"),
        ("```sh\nawk '{print $1}'\n```", "", "```sh\nawk '{print $1}'\n```"),
        ('$1\r\n~~~\r\nf "$1" \\$2 $ARGUMENTS\r\n~~~\r\n$1', "a", 'a\r\n~~~\r\nf "$1" $2 a\r\n~~~\r\na'),
        ("Run `awk '{print $1}' $1 $2`", "log", "Run `awk '{print $1}' log $2`"),
    ],
)
def test_a_command_expands(template, arguments, prompt):
    assert expand(CustomCommand("c", "home", "", template=template), arguments) == prompt


@SEEDED
@given(st.lists(st.text("a $1\\", min_size=1), min_size=2, max_size=2))
def test_quoted_arguments_arrive_unchanged(words):
    assert expand(CustomCommand("c", "home", "", template="$1|$2"), shlex.join(words)) == "|".join(words)
