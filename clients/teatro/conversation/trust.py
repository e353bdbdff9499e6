"""Asks whether to trust a project's settings."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro_core.util.files import settings_lock
from teatro_lib.settings.edit import grant_trust
from teatro_lib.settings.layers import load_settings
from teatro_lib.settings.trust import record_trust, trusted_hash

NEVER = "never"  # recorded in place of a hash, which it cannot equal
_OPTIONS = (
    Option("", "Not now", "go on without them"),
    Option("session", "For this session"),
    Option("always", "Always", "until one of them changes"),
    Option(NEVER, "Never", "`teatro trust` takes it back"),
)


async def settle_trust(conversation: Conversation) -> None:
    operations, home = conversation.operations, conversation.operations.home
    if conversation.trusts or not conversation.interactive:
        return
    layers = load_settings(home, operations.folder, operations.environment).layers
    waiting = [each for each in layers if each.kind == "project" and each.waits_for_trust]
    doubted = [each for each in waiting if trusted_hash(home, each.directory) != NEVER]
    if not doubted:
        return
    from teatro.config.report import trust_subjects

    subjects = [f"  {line}" for layer in doubted for line in trust_subjects(layer)]
    if not subjects:
        return
    conversation.frontend.say("\n".join(["This project has settings that apply only if you trust them:", *subjects]))
    answer = await conversation.frontend.pick("Trust them?", _OPTIONS)
    if answer == "session":
        conversation.set_arguments(trust=True)
    elif answer == "always":
        grant_trust(home, doubted)
    elif answer == NEVER:
        with settings_lock(home):
            for layer in doubted:
                record_trust(home, layer.directory, NEVER)
