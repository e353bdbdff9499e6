"""The instruction files, which the model reads in every task."""

import os

from teatro.conversation import calls
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.services.caller import Caller


@command("memory")
async def memory(conversation: Conversation, _: str) -> None:
    """Edit the instructions that every task is given"""
    frontend = conversation.frontend
    options = await calls.call(conversation, _files, [], in_worktree=True)
    if path := await frontend.pick("Edit which instructions?", options):
        await frontend.edit(path)
        told = f"{path} applies from the next task on." if os.path.exists(path) else "Nothing was saved."
        frontend.say(told, "quiet")


def _files(caller: Caller) -> list[Option]:
    """Only a file that a task reads is offered, so a repository's link cannot lead the editor to a secret."""
    from teatro.services.instruction_files import instruction_readings

    project, own = caller.project + "/", caller.home.file("instructions.md")
    details = {each.path: each.when for each in instruction_readings(caller.load()) if each.honoured}
    for path, purpose in ((project + "AGENTS.md", "this project"), (own, "all your projects")):
        if not os.path.lexists(path):
            details[path] = f"a new file, for {purpose}"
        elif not os.path.islink(path) and os.path.isfile(path) and not os.path.getsize(path):
            details[path] = f"empty, for {purpose}"
    user_home = caller.environment.get("HOME", "") + "/"

    def label(path: str) -> str:
        if path.startswith(project):
            return path.removeprefix(project)
        return "~/" + path.removeprefix(user_home) if path.startswith(user_home) and user_home != "/" else path

    paths = sorted(details, key=lambda path: not path.startswith(project))
    return [Option(os.path.realpath(path), label(path), details[path]) for path in paths]
