"""Schedules."""

from functools import partial

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.conversation.verbs import Verb, run_verb, words_of
from teatro.render import views
from teatro_core.runtime.errors import UsageError


@command("schedule", "[add|run|runs|enable|disable …]")
async def schedule(conversation: Conversation, text: str) -> None:
    """List, add and run scheduled tasks"""
    from teatro.services.schedules import actions

    words = words_of(text) or ["list"]
    if words[0] == "trust":  # it would accept the files before they were seen
        raise UsageError("Run `teatro schedule trust` in a terminal, where it shows each file and asks.")
    known = {
        "list": Verb(actions.listing, views.SCHEDULES.text),
        "add": Verb(actions.add, views.written),
        "run": Verb(actions.run, views.fired),
        "runs": Verb(actions.runs, views.RUNS.text),
        "enable": Verb(partial(actions.set_enabled, True), views.enabled),
        "disable": Verb(partial(actions.set_enabled, False), views.disabled),
    }
    await run_verb(conversation, "schedule", known, words)
