"""What the model may do, and whether it asks first."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command, switch
from teatro_core.runtime.errors import UsageError

MODES = {
    "agent": "acts",
    "plan": "stages changes for your approval",
    "ask": "only reads",
    "review": "reads, and reports findings",
    "chat": "has no tools",
    "auto": "picks a mode for each message",
}


@command("mode", "[NAME]")
async def mode(conversation: Conversation, text: str) -> None:
    """Choose what the model may do"""
    options = [Option(name, name, detail) for name, detail in MODES.items()]
    name = text.lower() or await conversation.frontend.pick("Mode", options, conversation.mode)
    if name is None:
        return
    name = "agent" if name == "code" else name
    if name not in MODES:
        raise UsageError(f"There is no mode {text!r}. Give one of: {', '.join(MODES)}.")
    resolved = await conversation.choose(mode=name)
    if conversation.session and conversation.busy and name != "auto":
        await conversation.session.adjust(mode=resolved.options.mode)
    conversation.frontend.say(f"Mode {name}: it {MODES[name]}.", "quiet")


@command("yolo", "[on|off]")
async def yolo(conversation: Conversation, text: str) -> None:
    """Approve what would be asked, or stop doing so"""
    await _set_yolo(conversation, switch(text, conversation.is_yolo))


@command("permissions", "[on|off]")
async def permissions(conversation: Conversation, text: str) -> None:
    """Choose whether writes and commands ask first"""
    options = [Option("on", "Ask first"), Option("off", "Do not ask", "as with --yolo")]
    now = "off" if conversation.is_yolo else "on"
    if chosen := text or await conversation.frontend.pick("Writes and commands", options, now):
        await _set_yolo(conversation, not switch(chosen, False))


async def _set_yolo(conversation: Conversation, on: bool) -> None:
    conversation.set_arguments(yolo=on)
    if conversation.session and conversation.busy:
        await conversation.session.adjust(yolo=on)
    exceptions = "Your rules still hold, and pushes and paths outside the project still ask."
    told = f"Writes and commands run unasked. {exceptions}" if on else "Writes and commands ask first."
    conversation.frontend.say(told, "quiet")
