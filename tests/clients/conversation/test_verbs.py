"""Slash commands read their words as the commands of the same name do."""

import asyncio
from functools import partial
from inspect import signature
from unittest.mock import Mock

import pytest

from teatro.cli.app import load
from teatro.conversation import registry
from teatro.conversation.conversation import Conversation
from teatro.conversation.verbs import parse, words_of
from teatro.services import mcp_actions, policy, settings, usage
from teatro.services.schedules import actions as schedules
from teatro.services.skills import actions as skills
from teatro_core.runtime.errors import TeatroError, UsageError


def read(service, text):
    return parse("it", list(signature(service).parameters.values())[1:], words_of(text))


def test_flags_may_stand_anywhere_before_two_dashes():
    assert read(mcp_actions.add, "-e A=1 files --env=B=2 --global -- npx -y null") == {
        "name": "files",
        "target": ["npx", "-y", "null"],
        "env": ["A=1", "B=2"],
        "in_home": True,
    }
    assert read(usage.audit, "5 --tool null --session 2") == {"count": 5, "session": 2, "tool": "null"}


@pytest.mark.parametrize(
    ("service", "text", "error"),
    [
        (usage.audit, "0", "does not suit COUNT"),
        (usage.audit, "1 2", "Use it like this"),
        (usage.audit, "--what", "--what not recognized"),
        (schedules.add, "brief duty", "NAME DUTY --cron CRON"),
        (policy.check, "bash --mode wild", "does not suit --mode"),
    ],
)
def test_a_mistake_is_explained(service, text, error):
    with pytest.raises(UsageError, match=error):
        read(service, text)


@pytest.mark.parametrize(
    ("line", "service"),
    [
        ("mcp add", mcp_actions.add),
        ("mcp status", mcp_actions.status),
        ("schedule add", schedules.add),
        ("schedule runs", schedules.runs),
        ("skills install", skills.install),
        ("safety check", policy.check),
        ("safety deny", partial(policy.add_rule, "deny")),
        ("config set", settings.save),
    ],
)
def test_every_flag_of_a_command_is_known_to_its_slash_command(line, service):
    name, verb = line.split()
    flags = {flag for option in load(name).commands[verb].params for flag in option.opts if flag.startswith("-")}
    for flag in flags - {"-C", "--cwd", "--workspace", "--json"}:
        with pytest.raises(UsageError, match=r"^Use it like this"):
            read(service, f"{flag} word --help")


def test_a_refactoring_is_not_worked_out_anew_after_its_approval(stage):
    source = stage.project / "cart.py"
    source.write_text("def total():\n    return 1\n")

    async def edit_and_approve(*_):
        source.write_text("def total():\n    return 2\n")
        return "yes"

    conversation = Conversation(Mock(pick=edit_and_approve), str(stage.project), {}, "test")
    conversation.operations.environment = dict(stage.env)
    with pytest.raises(TeatroError, match="changed"):
        asyncio.run(registry.run(conversation, "/refactor move total cart.py sums.py"))
    assert "return 2" in source.read_text() and not (stage.project / "sums.py").exists()
