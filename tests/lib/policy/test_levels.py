"""What each level of approvals lets through the gate."""

import pytest
from msgspec.structs import replace

from teatro_lib.policy.patterns import allows
from tests.support.repository import git


@pytest.fixture
def auto(gate):
    gate.options = replace(gate.options, approvals="auto")
    return gate


@pytest.mark.parametrize(
    "line",
    [
        "pytest -x && make -j4 > build.log 2>&1",
        ". .venv/bin/activate; export PATH=$PWD/bin:$PATH; python -c 'print(1)'",
        "for f in $(ls); do wc $f; done",
        "echo ls | sh",
        "npm start > /tmp/server.log & sleep 1; cat /tmp/server.log; curl -o /dev/null localhost:3000/api/users",
        "/usr/bin/python3 route.py /api/users",
        "git add -A && git -c user.name=A commit -m 'Handle /home and ..'",
        "cd src && git checkout . && git stash && git stash drop && git rebase main && git reset --hard",
        "git branch -D old; git clean -fd; git fetch; git remote add up u; git submodule status; git config user.name",
        "rm -rf src/old *.orig; mv a b",
        "git -C sub status",
        "find . -name __pycache__ -type d -exec rm -rf {} +; find src -name '*.pyc' -delete",
        "cd src; echo > a; cd ..",
        "cd src; cat ../README.md; cd ..; ls; git commit -am x",
        "git config user.name Ada && git config --local --unset pull.rebase",
    ],
)
def test_auto_runs_everyday_work(auto, line):
    (auto.project / "sub/.git").mkdir(parents=True)
    verdict = auto.shell(line)
    assert (verdict.action, verdict.unconfined) == ("allow", False), verdict.reason


@pytest.mark.parametrize(
    ("line", "reason", "scopes"),
    [
        ("git commit -m x && git push", "it pushes", ()),
        ("rm -rf .git", "delete everything", ()),
        ("cat /etc/hostname", "outside the project", ("path /etc/hostname",)),
        ("make; cp /srv/notes .", "outside the project", ("path /srv/notes",)),
        ("cd src; cd ..; cat ../notes", "outside the project", None),
        ("cd src; cd ..; echo > ../notes", "outside the project", None),
        ("echo > ../notes; cd src", "outside the project", None),
        ("(cd src); cd ..; ls", "outside the project", None),
        ("cd src; rm ../notes", "outside the project", None),
        ("make > /etc/motd", "outside the project", ("> /etc/motd",)),
        ("make; cat ~/.ssh/id_rsa", "may hold credentials", ()),
        ("echo x > .git/HEAD", "undo cannot", ()),
        ("git clean -xfd", "ignored files", ()),
        ("timeout 9 git stash --all", "ignored files", ()),
        ("git gc --prune=now", "git's own data", ()),
        ("git config core.pager less", "git's own data", ("git config core.pager",)),
        ("git config --global user.name Ada", "git's own data", ()),
        ("git config core.bare true", "git's own data", None),
        ("git worktree add ../other", "git's own data", None),
        ("git submodule update --init", "git's own data", ("git submodule update",)),
        ("cd sub && git commit -am x", "the repository in sub", ("git in sub",)),
        ("git --git-dir=sub/.git reset --hard", "another repository", ()),
        ("ls | xargs rm -rf", "only known when it runs", ()),
        ("find . -name __pycache__ -o -exec rm -rf {} +", "only known when it runs", ()),
        ("$MAKE; rm -rf x", "undo may not cover", ()),
        ("echo $API_TOKEN | rev", "may be a secret", ()),
    ],
)
def test_auto_asks_for_what_reaches_outside_or_past_undo(auto, line, reason, scopes):
    (auto.project / "sub/.git").mkdir(parents=True)
    verdict = auto.shell(line)
    assert verdict.action == "ask" and reason in verdict.reason
    assert scopes is None or verdict.scopes == scopes
    if verdict.scopes:
        assert auto.shell(line, granted=verdict.scopes).action == "allow"


def test_auto_lifts_no_rule_mode_or_lack_of_a_sandbox(gate):
    gate.rules(deny=["make deploy"], requireConfirm=["make release"])
    gate.options = replace(gate.options, approvals="auto")
    assert [gate.shell(f"make {goal}").action for goal in ("deploy", "release", "all")] == ["deny", "ask", "allow"]
    assert gate.shell("make", mode="plan").action == "deny"
    assert [gate.shell("make", sandbox=weak).action for weak in ("", "landlock")] == ["ask", "ask"]
    assert gate.call("bash", {"command": "make", "unsandboxed": True}).action == "ask"
    assert gate.call("tracker__close", {}).action == "ask"
    assert gate.shell("cat ../neighbour").action == "ask"  # The project lies in a temporary folder here.


def test_a_subagent_leaves_the_shared_repository_alone(auto):
    auto.options = replace(auto.options, features=replace(auto.options.features, checkpoints=False))
    assert [auto.shell(line).action for line in ("pytest; git diff", "git stash drop")] == ["allow", "ask"]


@pytest.mark.parametrize(("level", "runs_tests"), [("edits", "ask"), ("auto", "allow")])
def test_file_tools_run_unasked_only_where_undo_reaches_and_nothing_runs_later(gate, level, runs_tests):
    git(gate.project, "init", "-q")
    git(gate.project, "config", "core.hooksPath", "hooks")
    gate.configure({"tools": {"allowedBasePaths": ["../notes"]}})
    gate.options = replace(gate.options, approvals=level)
    assert gate.call("write_file", {"path": "src/a.py"}).action == "allow"
    for path in ("../elsewhere", "../notes/a", ".git/config", ".teatro/config.json", ".husky/pre-commit", "hooks/a"):
        assert gate.call("write_file", {"path": path}).action == "ask", path
    assert gate.call("run_tests", {}).action == gate.shell("pytest").action == runs_tests


@pytest.mark.parametrize(
    "spellings",
    [
        ("pytest -x", "python -m pytest a", "python3.12 -m pytest", "uv run pytest", "./.venv/bin/python -m pytest"),
        ("npm test", "npm run test", "npm t -- -u"),
        ("jest", "npx jest --ci", "node_modules/.bin/jest"),
        ("pip install a", "python3 -m pip install b", ".venv/bin/pip3 install c"),
        ("python tools/gen.py", "poetry run python3 tools/gen.py --all"),
    ],
)
def test_one_approval_covers_the_spellings_of_a_command(gate, spellings):
    (scopes,) = {gate.shell(line).scopes for line in spellings}
    assert all(gate.shell(line, granted=scopes).action == "allow" for line in spellings)
    for other in (
        "./pytest",
        "python -m pip uninstall a",
        "npm run test:wipe",
        "uv run --with x pytest",
        "python -c 1",
    ):
        assert gate.shell(other, granted=scopes).action == "ask", other


def test_an_allowing_prefix_ends_at_a_word_and_a_denying_one_does_not(gate):
    gate.rules(allow=["make", "npm run test:"], deny=["terra"])
    lines = ("make all", "makeself x", "npm run test:unit", "terraform apply")
    assert [gate.shell(line).action for line in lines] == ["allow", "ask", "allow", "deny"]
    assert allows("src", "src/a.py") and not allows("src", "src-old/a.py")
