"""Other agents' command lines get Teatro's form, and Teatro's own are left alone."""

import itertools
import re
import shlex

import pytest

from teatro.cli.app import _check_habits, _choose, load
from teatro.cli.command_names import names
from teatro.cli.habits.matching import SHAPES
from teatro.cli.habits.table import HABITS
from teatro.config.run_rules import run_rules
from teatro_core.runtime.errors import UsageError

SAMPLES = {
    "VALUE": "x",
    "SENTENCE": "fix the bug",
    "WORD": "word",
    "SLUG": "new-parser",
    "ID": "12",
    "AMOUNT": "2.5",
    "SETTING": "model=o3",
    "TOOLS": "read,bash",
    "RULES": "Bash(git diff *)",
    "SOURCE": "npm:tools",
    "IMAGE": "shot.png",
    "TRANSCRIPT": "old.jsonl",
    "VERB": "install",
    "COMMAND": "undo",
    "FOLDER": "/usr",
    "FILE": __file__,
}
VALUES = {"--effort": "high", "--transport": "http"}


def answer(line):
    """Returns the refusal or the notices that a line gets."""
    name, rest = _choose(line)
    try:
        return "\n".join(_check_habits(name, rest, rest is line))
    except UsageError as error:
        return str(error)


def parse(line):
    """Raises unless Teatro's parser knows the line's command, verb and flags. A value may be missing at the end."""
    name, rest = _choose([word for word in line if word not in ("--help", "--version")])
    command = load(name)
    if rest and not rest[0].startswith("-") and hasattr(command, "commands"):
        command, rest = command.commands[rest[0]], rest[1:]
    flags = {flag: option for option in command.params for flag in option.opts}
    assert {word for word in itertools.takewhile("--".__ne__, rest) if word.startswith("-")} <= flags.keys(), line
    if name in ("exec", "chat"):
        command.make_context(name, rest)


def lines_of(habit):
    tokens = [token.split("|") for token in habit.typed.split() if token not in ("^", ">")]
    for words in itertools.product(*tokens):
        yield [SAMPLES.get(word, word) for word in words if word not in ("END", "NOTHING")]


@pytest.mark.parametrize("command", HABITS)
def test_every_habit_gets_its_own_advice_and_teatro_takes_that(command):
    assert SAMPLES.keys() | {"END", "NOTHING"} == SHAPES.keys()
    for habit in HABITS[command]:
        assert habit.own is not None or habit.note
        for named in re.findall(r"`teatro ([^`]*)`", f"{habit.note} `{habit.own}`"):
            assert named.split()[0] in (*names(), "--help", "--version", "COMMAND")
            parse(named.split())
        for words in lines_of(habit):
            if habit.own in VALUES:
                words.append(VALUES[habit.own])
            elif habit.own and re.fullmatch(r"-C|--(session|title|add-dir|provider)", habit.own):
                words.append("x")
            if command == "" and words[0] in names():
                words.insert(0, "--quiet")
            said = answer([*filter(None, [command]), *words, *(["--print"] if habit.kind == "aside" else [])])
            assert habit.note in said, words
            assert said.startswith("Nothing was run") != (habit.kind == "notice"), words
            if run := re.search(r"^Run: teatro(.*)", said, re.MULTILINE):
                parse(shlex.split(run[1]))
            elif habit.own and not habit.own.startswith("teatro") and habit.kind == "refusal":
                assert command not in ("", "exec", "chat"), words
                parse([command, "add", habit.own] if habit.own.startswith("-") else [command, habit.own])


@pytest.mark.parametrize(
    ("typed", "own"),
    [
        ("-p 'fix it' --output-format stream-json --verbose", "'fix it' --jsonl --verbose"),
        ("-c -p 'go on' --max-budget-usd=2", "--continue 'go on' --budget '$2'"),
        ("--dangerously-skip-permissions", "--yolo"),
        ("exec --full-auto --cd app -m o3 -- '-x fails'", "exec --approvals auto -C app -m o3 -- '-x fails'"),
        ("exec resume --last 'go on'", "exec --continue 'go on'"),
        ("e resume 7 'go on'", "--resume 7 'go on'"),
        ("-m o3 exec 'fix it'", "-m o3 'fix it'"),
        ("-a never -s workspace-write 'fix it'", "-y --approvals auto --sandbox workspace 'fix it'"),
        ("-w new-parser 'fix it'", "--worktree 'fix it'"),
        ("--api-key sk-private --name -p --print", "--api-key … --title -p"),
        (
            "-p 'fix it' --allowedTools 'Bash(git diff:*),Grep' 'Bash(./t.sh -a)' --disallowedTools WebFetch",
            r"'fix it' --allow 'bash git diff' --allow grep --allow 'bash re:^\./t\.sh -a$' --deny web_fetch",
        ),
    ],
)
def test_a_whole_line_is_translated(typed, own):
    assert answer(shlex.split(typed)).splitlines()[-1] == f"Run: teatro {own}"
    assert answer(shlex.split(own)) == ""
    for flag, rule in itertools.pairwise(shlex.split(own)):
        if flag in ("--allow", "--deny"):
            assert list(run_rules({flag[2:]: [rule]}))


@pytest.mark.parametrize("typed", ["--disallowedTools 'Read(.env)' -p 'fix it'", "--tools Read -p 'fix it'"])
def test_no_line_is_offered_that_would_drop_a_restriction(typed):
    assert "--deny" in answer(shlex.split(typed))
    assert "Run:" not in answer(shlex.split(typed))


@pytest.mark.parametrize(
    "line",
    [
        "-p ollama -m qwen -t 5 -a 'fix it'",
        "-n -w 'fix it' -v -y --json",
        "update the readme",
        "run the tests",
        "resume the work on it",
        "install pytest",
        "-- resume --last",
        "exec help",
        "--title resume --system-prompt '--print is a flag' 'fix it'",
        "explain resume",
        "--sandbox read-only --resume 3 'go on'",
        "--print --help",
        "mcp add list --scope read -- server -t list",
        "logs -n 20",
    ],
)
def test_teatros_own_lines_are_left_alone(line):
    assert answer(shlex.split(line)) == ""


def test_the_command_sends_no_habit_to_a_model(stage, model):
    assert "-y --approvals auto 'fix it'" in stage.run("-a", "never", "fix it", expect=3).stderr
    assert "teatro -- resume" in stage.run("resume", expect=3).stderr
    assert "A goal needs no flag" in stage.run("-p", "summarise", input="text", expect=3).stderr
    assert "together" in stage.run("--allow", "bash", "npm test", "fix it", expect=3).stderr
    assert model.requests == []
    assert stage.run("-n", "hello").stderr.count("use --title hello") == 1
