"""What a script gives a task: an output schema, a prompt of its own, and rules for the run."""

import dataclasses
import json

import pydantic
import pytest

from teatro import UsageError
from teatro.config.output_schema import read_schema, schema_text
from teatro.config.run_rules import check_tools
from teatro_lib.json_schema import check
from tests.support.model import bash, call

SCHEMA = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


@dataclasses.dataclass
class Tally:
    count: int


class EvenTally(pydantic.BaseModel):
    count: int

    @pydantic.field_validator("count")
    @classmethod
    def is_even(cls, count):
        if count % 2:
            raise ValueError("it is odd")
        return count


def test_a_misfit_goes_back_to_the_model_until_it_fits_or_the_task_fails(stage, model):
    (stage.project / "s.json").write_text("\ufeff" + json.dumps(SCHEMA))

    def reply(request):
        if "You are a subagent" in json.dumps(request):
            return "Three, in prose."
        return [call("subagent_research", query="how many?"), '{"count": "3"}', '```json\n{"count": 3}\n```'][
            request.turn
        ]

    model.play(reply, reply, reply)
    result = stage.json("--json", "--output-schema", "s.json", "count them")
    assert (result["structured"], result["final"]) == ({"count": 3}, '{"count": 3}')
    first, subagent, _, last = (json.dumps(request["messages"]) for request in model.requests)
    assert "JSON Schema" in first
    assert "JSON Schema" not in subagent
    assert "does not fit: at /count" in last

    model.play(*["Three."] * 9)
    result = stage.json("--json", "--output-schema", "s.json", "count them", expect=1)
    assert (result["status"], result["structured"], result["iterationCount"]) == ("failed", None, 4)
    assert "not one JSON value" in result["error"]


def test_the_sdk_returns_the_type_that_it_was_given(stage, model):
    model.play('{"count": 3}')
    with stage.client() as client:
        assert client.run("count", output_schema=SCHEMA).structured == {"count": 3}
        assert client.start("count", output_schema=Tally).result().structured == Tally(3)
        refused = client.run("count", output_schema=EvenTally)
        assert (refused.status, refused.exit_code, refused.structured) == ("failed", 1, None)
        assert "it is odd" in refused.error
        assert client.run("count").structured is None
        model.play('{"count": 4}')
        assert client.run("count", output_schema=EvenTally).structured == EvenTally(count=4)


def test_the_prompt_is_replaced_or_extended_and_its_secrets_are_masked(stage, model):
    secret = "ghp_" + "a1B2c3D4e5F6" * 3
    (stage.project / "AGENTS.md").write_text("Use tabs.")
    stage.run("--system-prompt", f"Be a pirate. {secret}", "--append-system-prompt", f"Rhyme. {secret}", "say hi")
    stage.run("--append-system-prompt", "Rhyme.", "say hi")
    replaced, extended = (request["messages"][0]["content"] for request in model.requests)
    assert replaced.startswith("Be a pirate. [REDACTED:")
    assert "Use tabs." in replaced
    assert "You are Teatro" not in replaced
    assert extended.startswith("You are Teatro")
    assert extended.endswith("\n\nRhyme.")
    with stage.client() as client, pytest.raises(UsageError, match="holds a secret"):
        client.run("say hi", output_schema={"const": secret})
    assert secret.encode() not in stage.stored(but=("/secrets.db", "/checkpoints/"))


def test_rules_hold_for_one_run(stage, model):
    (stage.project / "notes").write_text("private words")
    model.play(bash("touch made"), call("read_file", path="notes"), "Done.")
    stage.run("--allow", "bash touch", "--deny", "read_file notes", "go")
    assert (stage.project / "made").exists()
    assert "in --deny matches" in model.requests[-1].results[-1]
    stage.run("go", expect=5)
    assert "private words" in model.requests[-1].results[-1]
    assert "none of Teatro's own tools" in stage.run("--deny", "git push", "go", expect=3).stderr


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        ("", "Give one tool"),
        ("Bash(git *)", "Give one tool"),
        ("bash,grep", "Give one tool"),
        ("Bash git", "tool for that is bash"),
        ("mcp__github__merge", "SERVER__TOOL"),
        ("bash git *", "no wildcards"),
        ("bash re:(", "not a valid RE2"),
        ("bash git\u200b push", "invisible"),
    ],
)
def test_a_rule_that_would_bind_nothing_is_refused(rule, advice):
    check_tools({"deny": ["bash", "github__*", "b*", "bash re:^rm .*"]}, ["bash"])
    with pytest.raises(UsageError, match=advice):
        check_tools({"deny": [rule]}, ["bash"])


def test_a_schema_is_checked_and_reads_nothing_else(tmp_path, model):
    (tmp_path / "other.json").write_text("{}")
    (tmp_path / "list.json").write_text("[]")
    for address in ((tmp_path / "other.json").as_uri(), f"{model.url}/models"):
        with pytest.raises(UsageError, match="cannot be resolved"):
            schema_text({"$ref": address})
    for shape in ({"type": "strng"}, {"pattern": "("}, {"title": "x" * 100_000}, "s.json", object(), 3):
        with pytest.raises(UsageError):
            schema_text(shape)
    for path in ("list.json", ".", '{"type": "object"}'):
        with pytest.raises(UsageError):
            read_schema(path, str(tmp_path))


@pytest.mark.parametrize(
    ("schema", "answer", "fault"),
    [
        ({}, "Here it is: {}", "not one JSON value"),
        ({}, "NaN", "not one JSON value"),
        ({"items": {"$ref": "#"}}, "[" * 65 + "]" * 65, "64 levels"),
        ({}, "[" * 50_000, "64 levels"),
        ({"format": "date"}, '"soon"', "date"),
        ({"pattern": r"^(\w+\s?)*$"}, json.dumps("a" * 5000 + "!"), "does not match"),
    ],
    ids=range(6),
)
def test_a_misfit_is_named_briefly(schema, answer, fault):
    (found,) = check(json.dumps(schema), answer).faults
    assert fault in found
    assert len(found) < 400
