"""Asks whether to trust a project's settings."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.services.trust import awaiting_trust, other_agents_files, subjects_of, untrusted
from teatro_core.util.files import settings_lock
from teatro_lib.git.held import printable
from teatro_lib.other_agents.trust import decline_files, is_declined, trust_files
from teatro_lib.settings.edit import grant_trust
from teatro_lib.settings.layers import load_settings
from teatro_lib.settings.trust import NEVER_TRUSTED, record_trust, trusted_hash

_OPTIONS = (
    Option("", "Not now", "go on without them"),
    Option("session", "For this session"),
    Option("always", "Always", "until one of them changes"),
    Option(NEVER_TRUSTED, "Never", "`teatro trust` takes it back"),
)


async def settle_trust(conversation: Conversation) -> None:
    operations, home = conversation.operations, conversation.operations.home
    if conversation.trusts or not conversation.interactive:
        return
    loaded = load_settings(home, operations.folder, operations.environment)
    waiting = [each for each in loaded.layers if each.kind == "project" and each.waits_for_trust]
    doubted = [each for each in waiting if trusted_hash(home, each.directory) != NEVER_TRUSTED]
    files = [file for file in untrusted(loaded, other_agents_files(loaded)) if not is_declined(home, file.path)]
    if not doubted and not files:
        return
    from teatro.config.report import trust_subjects

    subjects = [f"  {line}" for layer in doubted for line in trust_subjects(layer)]
    for file in files:
        name = printable(file.path.removeprefix(loaded.project + "/"))
        subjects += [f"  {name}: {line}" for line in subjects_of(file)]
    if not subjects:
        return
    accepted = awaiting_trust(loaded)
    conversation.frontend.say("\n".join(["This project has settings that apply only if you trust them:", *subjects]))
    answer = await conversation.frontend.pick("Trust them?", _OPTIONS)
    if answer == "session":
        conversation.set_arguments(trust=True)
        conversation.accepted_settings = accepted
    elif answer == "always":
        grant_trust(home, doubted)
        trust_files(home, files)
    elif answer == NEVER_TRUSTED:
        decline_files(home, files)
        with settings_lock(home):
            for layer in doubted:
                record_trust(home, layer.directory, NEVER_TRUSTED)
