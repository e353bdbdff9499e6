"""Secrets in a project's files and in its paths, through the real processes."""

import os
import re

import pytest

from teatro_core.runtime.home import Home
from teatro_lib.secrets.vault import Vault
from tests.lib.secrets.samples import generate
from tests.lib.secrets.syntaxes import generated
from tests.support.model import Reply, bash, call
from tests.support.samples import github_token


def fresh(form="<a24>"):
    """A value that the shared home has not seen."""
    return generate(form, os.urandom(8).hex())


def project_in(folder, files):
    (folder / ".git").mkdir(parents=True)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    return folder


def shell(*lines):
    return Reply(calls=[("bash", {"command": line}) for line in lines])


def test_generated_passwords_reach_the_model_through_no_tool(stage, model):
    django, terraform = generated("Django", 20), generated("Terraform", 20)
    (stage.project / "settings.py").write_text("".join(f"SECRET_KEY = '{value}'\n" for value in django))
    (stage.project / "values.yaml").write_text("".join(f'password: "{value}"\n' for value in terraform))
    model.play(call("read_file", path="settings.py"), bash("cat values.yaml"), "Done.")
    stage.run("--yolo", "look at it")
    shown = "".join(model.requests[-1].results)
    assert len(re.findall(r"""["']\[REDACTED:secret-\d+\]["']\n""", shown)) == 40


def test_a_value_is_masked_whichever_tool_shows_it_even_without_its_name(stage, model, tmp_path):
    layouts = {
        "pod.yaml": "env:\n- name: DB_PASSWORD\n  value: {}\n",
        "job.yaml": "env:\n- name: API_TOKEN\n  value: {}\n",
        "settings.py": 'API_KEY: str = "{}"\n',
        "settings.xml": "<password>{}</password>\n",
        "backend/.env": "MAILGUN={}\n",
        "a/b/c/d/e/.env": "MAILGUN={}\n",
        "web/prod.env": "MAILGUN={}\n",
    }
    values = {name: fresh("aB1<a24>cD2eF3gH4") for name in layouts}
    project = project_in(tmp_path / "app", {name: layouts[name].format(value) for name, value in values.items()})
    model.play(
        call("grep", pattern="value:", path="pod.yaml"),
        call("read_file", path="settings.py"),
        shell("tail -1 job.yaml", "cat settings.xml backend/.env", "cat w*/p*", "cd a/b/c/d/e && cat .env"),
        "Done.",
    )
    stage.run("--yolo", "look at it", cwd=project)
    shown = "".join(model.requests[-1].results)
    assert [name for name, value in values.items() if value in shown] == []
    assert shown.count("[REDACTED:") == len(values)


def test_a_value_far_down_in_a_large_dotenv_file_is_known(stage, model):
    value = fresh()
    (stage.project / ".env").write_text(f"FILLER={'. ' * 150_000}\nDB_PASSWORD={value}\n")
    model.play(bash(f"echo {value}"), "Done.")
    stage.run("--yolo", "look at it")
    assert model.requests[-1].results[0].startswith("[REDACTED:")


RESHAPING = (
    *("od -c .env", "cut -c18- .env", "rev .env", "cat .env | fold -w4", "tr a-z A-Z < .env", "head -c 30 .env"),
    *("sed 's/./& /g' conf/app.yaml", "grep -ro 'g.......' .", "printenv DEPLOY_TOKEN | rev"),
)


def test_a_command_that_reshapes_a_file_with_a_secret_is_not_read_only(stage, model, tmp_path):
    files = {".env": f"GITHUB_TOKEN={github_token()}\n", "conf/app.yaml": f"password: {fresh()}\n", "notes": "abc\n"}
    project = project_in(tmp_path / "app", files)
    counting = "wc -l .env | cut -c1"
    model.play(shell(*RESHAPING, counting, "rev notes", "cat .env", "sed -n 1p conf/app.yaml"), "Done.")
    stage.run("look at it", cwd=project, expect=None)
    *refused, count, notes, whole, line = model.requests[-1].results
    assert count == "1\n"
    assert [command for command, result in zip(RESHAPING, refused, strict=True) if "reshapes" not in result] == []
    assert (notes, whole[:23], line[:20]) == ("cba\n", "GITHUB_TOKEN=[REDACTED:", "password: [REDACTED:")


def test_an_approved_command_that_reshapes_a_secret_shows_none_of_it(stage, model):
    token = github_token()
    (stage.project / ".env").write_text(f"GITHUB_TOKEN={token}\n")
    model.play(shell("cut -c18- .env", "rev .env", "od -c .env", "od -An -tx1 .env"), "Done.")
    stage.run("--yolo", "look at it")
    shown = re.sub(r"\s", "", "".join(model.requests[-1].results))
    assert [form for form in (token[20:28], token[20:28][::-1], token[20:28].encode().hex()) if form in shown] == []


def test_a_word_or_a_setting_from_one_project_stays_readable_in_another(stage, model, tmp_path):
    dotenv = "ELASTIC_PASSWORD=elasticsearch\nAUTH_ORIGIN=http://localhost:3000\nREDIS_PASSWORD=redis2024\n"
    text = "import elasticsearch  # http://localhost:3000 redis2024\nAPI_KEY=$apiKey1\nTESTS_PASS=10\n"
    model.play("Done.")
    stage.run("say hello", cwd=project_in(tmp_path / "one", {".env": dotenv}))
    model.play(bash("cat app.py"), "Done.")
    stage.run("look at it", cwd=project_in(tmp_path / "two", {"app.py": text}))
    assert model.requests[-1].results[0] == text


@pytest.mark.parametrize("source", ["dotenv", "generated", "vault"])
def test_a_secret_that_names_the_project_changes_no_verdict(stage, model, tmp_path, source):
    name = {"dotenv": "recipe-planner", "generated": fresh(), "vault": fresh("planner-<s8>")}[source]
    files = {"notes": "one\n", ".env": "" if source == "vault" else f"POSTGRES_PASSWORD={name}\n", "src/a": "two\n"}
    project = project_in(tmp_path / name, files)
    if source == "vault":
        stage.run("vault", "add", "planner", input=name)
    model.play(
        call("read_file", path="notes"),
        bash("cd src && pwd"),
        lambda request: call("read_file", path=request.results[-1].split("\n")[0] + "/a"),
        lambda request: bash(f"cat a {request.results[1].split()[0]}/../notes"),
        "Done.",
    )
    try:
        stage.run("look at it", cwd=project)
    finally:
        stage.run("vault", "remove", "planner", expect=None)
    first, _, second, both = model.requests[-1].results
    assert ("one" in first, "two" in second, both) == (True, True, "two\none\n")
    assert source == "dotenv" or name.encode() not in model.requests[-1].body


def test_a_secret_that_names_a_subfolder_breaks_no_path_and_lifts_no_rule(stage, model, tmp_path):
    name = fresh()
    policy = f'{{"secretPaths": ["{name}/closed"]}}'
    files = {
        ".env": f"DB_PASSWORD={name}\n",
        f"{name}/a": "one\n",
        f"{name}/closed": "no\n",
        ".teatro/policy.json": policy,
    }
    project = project_in(tmp_path / "app", files)

    def folder(request):
        return re.search(r"\[REDACTED:secret-\d+\]", request.results[0])[0]

    model.play(
        bash("ls"),
        lambda request: call("write_file", path=f"{folder(request)}/b", content="two\n"),
        lambda request: call("read_file", path=f"{folder(request)}/closed"),
        lambda request: bash(f"cd {folder(request)}"),
        shell("cat a b", "cat closed"),
        "Done.",
    )
    run = stage.run("--yolo", "--jsonl", "look at it", cwd=project)
    _, _, read, _, both, printed = model.requests[-1].results
    assert (both, "blocked path" in read, "blocked path" in printed) == ("one\ntwo\n", True, True)
    assert name not in run.stdout[run.stdout.index("tool_started") :] + model.requests[-1].body.decode()


def test_a_reason_that_cuts_a_path_short_shows_no_piece_of_its_secret(stage, model, tmp_path):
    name = fresh()
    project = project_in(tmp_path / "app", {".env": f"DB_PASSWORD={name}\n", f"{name}/a": ""})
    model.play(bash("ls"), lambda request: bash(f"touch {'b' * 40} {request.results[0].strip()}/a"), "Done.")
    run = stage.run("--jsonl", "look at it", cwd=project, expect=None)
    assert "`touch bbb" in model.requests[-1].results[1]
    assert name[:6] not in run.stdout + run.stderr + model.requests[-1].body.decode()


def test_the_model_knows_the_vaults_names_and_cuts_no_entry_by_line_number(own_stage, model):
    value, file = f"{fresh()}\r\n{fresh()}", own_stage.project / "notes"
    Vault(Home(str(own_stage.home))).add("wiki", value)
    file.write_bytes(f"top\r\n{value}\r\nend\r\n".encode())
    places = ({"lines": "2"}, {"after": "2"}, {"lines": "1-2"}, {"lines": "1"}, {"before": "4"})
    edits = (call("edit_file", path="notes", edits=[place | {"replace": "new"}]) for place in places)
    model.play(call("read_file", path="notes"), *edits, "Done.")
    own_stage.run("--yolo", "tidy the notes")
    assert "[REDACTED:wiki]" in model.requests[0]["messages"][1]["content"]
    assert ["cut through" in result for result in model.requests[-1].results[1:]] == [True, True, True, False, False]
    assert file.read_bytes() == f"new\r\n{value}\r\nnew\r\nend\r\n".encode()


def test_the_user_is_warned_of_secrets_that_are_not_remembered(own_stage, model):
    (own_stage.project / ".env").write_text(f"# {'-' * 4_000_000}\nDB_PASSWORD={fresh()}\n")
    (own_stage.project / "tokens").write_text("".join(f"{github_token()}\n" for _ in range(2001)))
    model.play(bash("true tokens"), "Done.")
    said = own_stage.run("--yolo", "look at it").stderr
    assert (said.count(".env is over 4 MB"), said.count("over 2,000 new secrets")) == (1, 1)
