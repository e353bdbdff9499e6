import csv
import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from teatro.config.resolve import Overrides, resolve_task
from teatro_core import VERSION
from teatro_core.runtime.home import Home
from tests.support.model import bash
from tests.support.stage import TEATRO

STAND_IN = f"""#!{sys.executable}
import csv, json, os, sys
sources = [row[1].removeprefix("source=") for row in csv.reader(a for a in sys.argv if a.startswith("type=bind"))]
files = {{path: open(path).read() for path in sources if os.path.isfile(path)}}
print(json.dumps(dict(arguments=sys.argv[1:], environment=dict(os.environ), input=sys.stdin.read(), files=files)))
sys.exit(7)
"""
# It lays the container's home out in a folder, and runs Teatro there with nothing else of the caller's.
ENGINE = f"""#!{sys.executable}
import csv, os, pathlib, socket, subprocess, sys
words, inner = sys.argv[1:], os.environ["INNER"]
after = lambda flag: [value for before, value in zip(words, words[1:]) if before == flag]
moved = lambda text: text.replace("=/teatro", f"={{inner}}/t").replace("=/user", f"={{inner}}")
os.makedirs(inner + "/t", 0o700)
for row in csv.reader(after("--mount")):
    if row[2].startswith("target=/teatro/"):
        os.symlink(row[1].removeprefix("source="), moved(row[2]).removeprefix("target="))
pairs = (moved(name if "=" in name else f"{{name}}={{os.environ[name]}}") for name in after("--env"))
variables = dict(pair.split("=", 1) for pair in pairs) | {{"PATH": os.defpath, "TEATRO_NO_PROBE": "1"}}
# Only the socket file is to lead to the model, so the address inside gets a port that is bound and never listens.
closed = socket.socket()
closed.bind(("127.0.0.1", 0))
old, new = ":" + variables["TEATRO_BASE_URL"].split("/")[2].split(":")[1], ":%d" % closed.getsockname()[1]
variables = {{name: value.replace(old, new) for name, value in variables.items()}}
if (keys := pathlib.Path(inner, "t/keys.json")).exists():
    keys.write_text(keys.read_text().replace(old, new))
ended = subprocess.run([{TEATRO!r}, *words[words.index("never") + 2 :]], env=variables)
subprocess.run([{TEATRO!r}, "daemon", "stop", "--all"], env=variables, capture_output=True)
open(".git/commondir", "w").close()
sys.exit(ended.returncode)
"""


class Launched:
    """What the stand-in for docker was given."""

    def __init__(self, stage, *arguments, **options):
        result = stage.run("docker", "run", *arguments, expect=7, **options)
        record = json.loads(result.stdout)
        self.arguments, self.input, self.notices = record["arguments"], record["input"], result.stderr
        pairs = (value.partition("=") for value in self.values("--env"))
        self.variables = {name: value if equals else record["environment"][name] for name, equals, value in pairs}
        mounts = (dict(field.partition("=")[::2] for field in row) for row in csv.reader(self.values("--mount")))
        self.mounts = {mount["target"]: mount for mount in mounts}
        sources = {target: mount["source"] for target, mount in self.mounts.items()}
        self.files = {target: record["files"][path] for target, path in sources.items() if path in record["files"]}

    def values(self, flag):
        return [value for before, value in zip(self.arguments, self.arguments[1:], strict=False) if before == flag]


@pytest.fixture
def stage(own_stage, tmp_path):
    program = tmp_path / "bin/docker"
    program.parent.mkdir()
    program.write_text(STAND_IN)
    program.chmod(0o755)
    own_stage.env["PATH"] = str(program.parent)
    return own_stage


def test_the_project_the_user_the_pipe_and_the_exit_code_pass_through(stage):
    folder = stage.project = stage.project.rename(stage.project.with_name('a,readonly "b"'))
    (folder / "sub").mkdir()
    key = secrets.token_hex(16)
    run = Launched(stage, "--yolo", "--api-key", key, "-t", "5", "--", "--image it", input="data", cwd=folder / "sub")
    assert run.arguments[-6:] == [f"teatro:{VERSION}", "--yolo", "-t", "5", "--", "--image it"]
    assert run.input == "data" and "-i" in run.arguments
    assert run.values("--user") == [f"{os.getuid()}:{os.getgid()}"]
    assert run.values("--workdir") == [str(folder / "sub")]
    writable = [mount for mount in run.mounts.values() if "readonly" not in mount]
    assert writable == [
        {"type": "bind", "source": str(each), "target": str(each)} for each in (folder, folder / ".git")
    ]
    assert key not in json.dumps([run.arguments, run.variables]) and key in run.files["/teatro/keys.json"]
    assert not run.values("--network") and not os.path.exists(run.mounts["/teatro/keys.json"]["source"])


def test_the_container_gets_the_rules_and_only_the_needed_key(stage, tmp_path):
    needed, other, saved = (secrets.token_hex(16) for _ in range(3))
    del stage.env["TEATRO_BASE_URL"], stage.env["TEATRO_MODEL"]
    stage.env |= {"OPENAI_API_KEY": other, "HOUSE_API_KEY": needed}
    stage.home.mkdir()
    providers = {"house": {"baseUrl": "https://house.test/v1", "models": {"big": {"contextWindow": 9000}}}}
    (stage.home / "providers.json").write_text(json.dumps({"providers": providers}))
    (stage.home / "config.json").write_text('{"model": "openai/x", "tools": {"shellBlocklist": ["rm"]}}')
    settings = stage.project / ".teatro"
    settings.mkdir()
    (settings / "config.json").write_text('{"safety": {"toolRules": {"bash": {"allow": ["make"]}}}}')
    stage.run("trust", "--yes")
    stage.run("keys", "set", "anthropic", "--project", input=saved)
    (stage.project / ".git/config").touch()
    (stage.project / ".git/hooks").symlink_to(stage.home)

    run = Launched(stage, "--image", "mine:dev", "-m", "house/big", "go on")
    assert run.arguments[-4:] == ["mine:dev", "-m", "house/big", "go on"] and not run.values("--network")
    names = (".teatro", ".teatro/keys.json", ".git", ".git/config", ".git/config.worktree")
    guarded = {f"{stage.project}/{name}" for name in names}
    assert {target for target in run.mounts if target.startswith(f"{stage.project}/")} == guarded
    given = json.dumps([run.arguments, run.variables, run.files])
    assert other not in given and saved not in given

    # Lay the mounted files out as the container would see them, and start from those alone.
    inner = tmp_path / "inner"
    inner.mkdir()
    for target, content in run.files.items():
        (inner / Path(target).name if target.startswith("/teatro/") else Path(target)).write_text(content)
    task = resolve_task(Home(str(inner)), str(stage.project), run.variables, Overrides(model="house/big"))
    model = task.options.models[0]
    assert (model.base_url, model.name, model.context_window) == ("https://house.test/v1", "big", 9000)
    assert task.grant.credentials["house"].api_key == needed
    assert [rule.pattern for rule in task.options.policy.rules] == ["rm", "make"]


def test_control_paths_that_are_absent_or_are_links_are_guarded_too(stage):
    run = Launched(stage, "go on")
    for name in (".teatro", ".git/hooks", ".git/config", ".git/config.worktree"):
        assert "readonly" in run.mounts[f"{stage.project}/{name}"]
    (stage.project / ".git/hooks").rename(stage.project / "hooks")
    (stage.project / ".git/hooks").symlink_to("../hooks")
    (stage.project / ".git/config").write_text("[core]\n\thooksPath = .husky/_\n")
    mounts = Launched(stage, "go on").mounts
    assert "readonly" in mounts[f"{stage.project}/hooks"] and "readonly" in mounts[f"{stage.project}/.husky"]


def test_aws_secrets_travel_as_a_file(stage):
    secret = secrets.token_hex(20)
    del stage.env["TEATRO_BASE_URL"], stage.env["TEATRO_MODEL"]
    stage.env |= {"AWS_ACCESS_KEY_ID": "an-id", "AWS_SECRET_ACCESS_KEY": secret, "AWS_REGION": "eu-west-1"}
    run = Launched(stage, "-m", "bedrock/some-model", "go on")
    assert secret not in json.dumps([run.arguments, run.variables])
    assert f"aws_secret_access_key = {secret}\n" in run.files[run.variables["AWS_SHARED_CREDENTIALS_FILE"]]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere Docker Desktop leads to the model")
def test_a_task_inside_reaches_a_local_model_with_its_key_and_redacts_the_vault(stage, model, tmp_path):
    key, value = secrets.token_hex(16), "correct horse " + secrets.token_hex(2)
    stage.run("vault", "add", "phrase", input=value)
    (stage.project / "notes").write_text(value)
    (tmp_path / "bin/docker").write_text(ENGINE)
    stage.env["INNER"] = str(tmp_path / "inner")
    model.play(bash("cat notes"), "Done.")
    result = stage.run("docker", "run", "--yolo", "--api-key", key, "--", "read it")
    assert model.requests[-1].results == ["[REDACTED:phrase]"] and key in str(model.requests[-1].headers)
    assert ".git/commondir" in result.stderr and not list((stage.home / "run").glob("docker-*"))
    assert not (stage.project / ".git/commondir").exists()


def test_the_image_has_a_sandbox_and_starts_workers_without_the_ticket_in_their_environment(tmp_path):
    deploy = Path(__file__).parents[3] / "deploy"
    assert " bubblewrap " in (deploy / "Dockerfile").read_text()
    (tini := tmp_path / "tini").write_text('#!/bin/sh\necho "$@"; cat; env\n')
    tini.chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "TEATRO_TICKET": "the-ticket"}
    printed = subprocess.check_output([deploy / "teatro-worker", "--label", "a"], env=environment, text=True)
    assert printed.startswith("-s -- teatro worker - --label a\nthe-ticket\n") and printed.count("the-ticket") == 1


def test_what_cannot_work_is_refused_with_its_cause(stage):
    assert "holds your keys" in stage.run("docker", "run", "go on", cwd=stage.user_home, expect=3).stderr
    assert "needs a value" in stage.run("docker", "run", "--image", expect=3).stderr
    assert "--image" in stage.run("docker", "run", "--help").stdout
    stage.env["PATH"] = str(stage.project)
    assert "docker is not on PATH" in stage.run("docker", "run", "go on", expect=4).stderr


def test_the_dockerfile_copies_what_exists_and_names_the_default_image():
    root = Path(__file__).parents[3]
    text = (root / "deploy/Dockerfile").read_text()
    copied = [source for row in text.splitlines() if row.startswith("COPY ") for source in row.split()[1:-1]]
    assert copied and all((root / source).exists() for source in copied)
    assert f"-t teatro:{VERSION} " in text


def test_a_named_settings_file_is_not_dropped_silently(stage):
    (stage.project / "ci.json").write_text("{}")
    stage.env["TEATRO_CONFIG"] = "ci.json"
    assert "TEATRO_CONFIG would not apply" in stage.run("docker", "run", "--", "go", expect=3).stderr
