import pytest
from msgspec.structs import replace

from teatro_core.messages.tools import SecretUse


def write(gate, path, **more):
    return gate.call("write_file", {"path": path, "content": ""}, **more)


def read(gate, path, **more):
    return gate.call("read_file", {"path": path}, **more)


def test_reads_run_and_writes_ask(gate):
    assert read(gate, "src/a").action == "allow"
    verdict = write(gate, "src/a")
    assert (verdict.action, verdict.scopes, verdict.remedy) == ("ask", ("write_file",), "run with --approvals edits")
    assert write(gate, "src/a", yolo=True).action == "allow"


def test_a_grant_does_not_spread(gate):
    granted = ["write_file"]
    assert write(gate, "b", granted=granted).action == "allow"
    assert gate.call("delete_file", {"path": "b"}, granted=granted).action == "ask"
    assert gate.shell("touch b", granted=granted).action == "ask"
    assert write(gate, "../b", granted=granted).action == "ask"
    assert write(gate, "b", granted=granted, mode="ask").action == "deny"


def test_a_link_out_of_the_project_asks_and_shows_the_real_path(gate):
    (gate.project / "out").symlink_to(gate.user)
    for verdict in (read(gate, "out/new", yolo=True), write(gate, "out/new", yolo=True)):
        assert (verdict.action, verdict.reason) == ("ask", f"{gate.user}/new is outside the project")
    gate.rules("read_file", allow=["out/"])
    assert read(gate, "out/new").action == "ask"
    gate.rules("read_file", allow=["~/new"])
    assert read(gate, "out/new").action == "allow"


@pytest.mark.parametrize(
    "path",
    [".git/hooks/pre-commit", ".git/config", ".GIT/config", "sub/.git", ".teatro/config.json", "../teatro-home/x"],
)
def test_writing_what_runs_later_always_asks(gate, path):
    gate.rules("write_file", allow=["re:.*"])
    assert write(gate, path, yolo=True).action == "ask"
    assert write(gate, ".github/workflows/ci.yml").action == "allow"


@pytest.mark.parametrize("path", ["../.ssh/id_rsa", "../.aws/config", "../teatro-home/vault.json", ".teatro/keys.json"])
def test_credentials_are_never_read_unasked(gate, path):
    rules = {"toolRules": {"read_file": {"allow": ["re:.*"]}}}
    gate.configure({"safety": rules, "tools": {"allowedBasePaths": ["~"]}})
    assert read(gate, path, yolo=True).action == "ask"
    assert read(gate, path, yolo=True, failure="no such line").action == "ask"


def test_a_credential_store_is_guarded_where_its_link_leads(gate):
    (gate.user / ".ssh").symlink_to(gate.project / "src")
    gate.load()
    assert read(gate, "src/id_rsa").action == "ask"


def test_path_rules_see_every_path_as_it_resolves(gate):
    gate.configure({"safety": {"toolRules": {"move_file": {"deny": ["vendor/"], "allow": ["src/"]}}}})
    (gate.project / "alias").symlink_to("vendor")
    moves = [("src/a", "src/b"), ("src/a", "b"), ("src/a", "alias/b"), ("src/../vendor", "src/b")]
    actions = [gate.call("move_file", {"source": source, "target": target}).action for source, target in moves]
    assert actions == ["allow", "ask", "deny", "deny"]


def test_a_failure_is_reported_only_where_reading_is_allowed(gate):
    assert write(gate, "a", failure="no match").action == "allow"
    assert write(gate, "../a", failure="no match").action == "ask"
    gate.configure({"secretPaths": ["a"]}, "policy.json")
    assert write(gate, "a", failure="no match").action == "deny"


@pytest.mark.parametrize("arguments", ["{", "[]", '{"command": "ls", "unsandboxed": "maybe"}'])
def test_bad_arguments_never_run(gate, arguments):
    assert gate.call("bash", arguments, yolo=True).action == "deny"
    assert gate.call("bash", arguments, failure="Invalid arguments").reason == "it only reports a failure"


def test_a_disabled_tool_is_refused(gate):
    assert gate.call("plan", {}).action == "allow"
    gate.configure({"safety": {"toolRules": {"plan": {"disabled": True}, "tracker__*": {"disabled": True}}}})
    assert gate.call("plan", {}).action == gate.call("tracker__close", {}, yolo=True).action == "deny"


def test_a_tool_without_marked_arguments_is_judged_on_its_texts(gate):
    assert gate.call("tracker__close", {"id": "A-1"}).scopes == ("tracker__close",)
    gate.rules("tracker__close", deny=["PROD-"], allow=["TEST-"])
    calls = [{"ids": ["TEST-1"]}, {"ids": ["TEST-1", "A-1"]}, {"deep": {"id": "PROD-1"}}, {}]
    assert [gate.call("tracker__close", call).action for call in calls] == ["allow", "ask", "deny", "ask"]


def test_a_tool_without_paths_names_the_rule_that_allows_it(gate):
    remedy = gate.call("tracker__close", {"id": "A-1"}).remedy
    assert remedy == "run with --yolo, or add a rule: teatro safety allow tracker__close 're:.*'"
    gate.rules("tracker__close", allow=["re:.*"])
    assert gate.call("tracker__close", {"id": "A-1"}).action == gate.call("tracker__close", {}).action == "allow"


def test_a_url_rule_names_a_whole_host(gate):
    gate.rules("web_fetch", allow=["https://docs.test"], deny=["bad.test"])
    expected = {
        "https://docs.test/a": "allow",
        "https://docs.test": "allow",
        "https://docs.test.other.test/": "ask",
        "https://docs.test@other.test/": "ask",
        "HTTP://user@BAD.test./x": "deny",
    }
    assert {url: gate.call("web_fetch", {"url": url}).action for url in expected} == expected


def test_the_push_tool_asks_under_yolo(gate):
    verdict = gate.call("git_push", {}, yolo=True)
    assert (verdict.action, verdict.unconfined) == ("ask", True)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("ask", "allow allow deny deny deny deny allow"),
        ("review", "allow allow deny deny deny deny allow"),
        ("plan", "allow allow allow deny deny deny allow"),
        ("chat", "deny deny deny deny deny deny deny"),
    ],
)
@pytest.mark.parametrize("yolo", [False, True])
def test_a_mode_is_a_ceiling(gate, mode, expected, yolo):
    gate.rules("*", allow=["re:.*"])
    how = {"mode": mode, "yolo": yolo, "granted": ["make test"]}
    verdicts = [
        read(gate, "a", **how),
        gate.shell("git diff | head", **how),
        write(gate, "a", **how),
        write(gate, "../a", **how),
        gate.shell("make test", **how),
        gate.call("tracker__close", {}, **how),
        gate.call("plan", {}, **how),
    ]
    assert " ".join(verdict.action for verdict in verdicts) == expected


def test_a_secret_goes_back_to_its_file_freely_and_nowhere_else(gate):
    secrets = (SecretUse(label="secret-1", kind="vault", sources=(str(gate.project / ".env"),)),)
    assert write(gate, ".env", secrets=secrets, granted=["write_file"]).action == "allow"
    verdict = write(gate, "other", secrets=secrets, granted=["write_file"], yolo=True)
    assert (verdict.action, verdict.reason, verdict.scopes) == ("ask", "it uses the secret secret-1", ())


@pytest.mark.parametrize(
    ("secret", "plain", "yolo"),
    [
        (SecretUse(label="a", kind="project"), "ask", "allow"),
        (SecretUse(label="a", kind="elsewhere"), "ask", "ask"),
        (SecretUse(label="a", kind="vault"), "ask", "ask"),
        (SecretUse(label="a", kind="vault", allowed=True), "allow", "allow"),
    ],
)
def test_no_tool_rule_covers_the_use_of_a_secret(gate, secret, plain, yolo):
    gate.rules(allow=["curl"])
    for arguments in ({"command": "curl [REDACTED:a]"}, r'{"command": "curl \u005bREDACTED:a]"}'):
        assert gate.call("bash", arguments, secrets=(secret,)).action == plain
        assert gate.call("bash", arguments, secrets=(secret,), yolo=True).action == yolo


def test_one_question_names_all_that_it_approves(gate):
    verdict = gate.shell("git push https://[REDACTED:a]@host.test", secrets=(SecretUse(label="a", kind="vault"),))
    assert verdict.reason == "it pushes, for which the whole line leaves the sandbox, and it uses the secret a"


def test_only_the_user_ends_plan_mode(gate):
    gate.rules("exit_plan_mode", allow=["re:.*"])
    verdict = gate.call("exit_plan_mode", {}, mode="plan", yolo=True, granted=["exit_plan_mode"])
    assert (verdict.action, verdict.reason, verdict.scopes) == ("ask", "only the user ends plan mode", ())
    assert gate.call("exit_plan_mode", {}, mode="plan", failure="a changed on disk").action == "deny"
    assert gate.call("exit_plan_mode", {}, yolo=True).action == "deny"
    gate.options = replace(gate.options, dry_run=True)
    assert gate.call("exit_plan_mode", {}, mode="plan").action == "deny"
