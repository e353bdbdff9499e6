"""Commands that stand for a subcommand."""

from teatro.conversation import subcommand
from teatro.conversation.conversation import Conversation, Draft
from teatro.conversation.registry import command


@command("policy", "[init|allow|deny|check …]")
async def policy(conversation: Conversation, text: str) -> None:
    """Show or change the rules for tools"""
    await subcommand.show(conversation, "safety", *subcommand.words_of(text) or ["list"])


@command("logout", "[PROVIDER]")
async def logout(conversation: Conversation, text: str) -> None:
    """Remove a provider's saved key"""
    from teatro_lib.settings.providers import BARE_ADDRESS

    models = conversation.resolved.options.models[:1] if conversation.resolved else ()
    current = [model.provider for model in models if model.provider != BARE_ADDRESS]
    await subcommand.show(conversation, "logout", *subcommand.words_of(text) or current)


@command("init", "[WISHES]")
async def init(conversation: Conversation, wishes: str) -> None:
    """Write or refresh the project's AGENTS.md"""
    from teatro.services.skills.prompts import WRITE_AGENTS_MD

    await conversation.send(Draft(f"{WRITE_AGENTS_MD}\n\n{wishes}".strip(), line=f"/init {wishes}"), later=True)
