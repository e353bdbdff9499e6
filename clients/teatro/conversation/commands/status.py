"""This chat at a glance."""

import asyncio

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.render import views
from teatro.render.printing import fields_text
from teatro.services.usage import left_today
from teatro_core import VERSION
from teatro_core.messages.requests import FindSession


@command("status")
async def status(conversation: Conversation, _: str) -> None:
    """Show this chat's model, mode, approvals, context and cost"""
    resolved = await conversation.resolve()
    state, model = conversation.state, conversation.current_model or resolved.options.models[0]
    options = state.task.options if state.task else resolved.options
    number = conversation.session_id
    info = (
        await conversation.client.complete(conversation.operations.ask_one(FindSession(), number)) if number else None
    )
    left = await asyncio.to_thread(left_today, conversation.operations.home, resolved.options.limits)
    used, window = state.context_tokens, model.context_window
    unstored = "in memory only" if conversation.arguments.get("memory") else "starts with your first message"
    fields = {
        "Version": VERSION,
        "Folder": conversation.operations.folder,
        "Added folders": ", ".join(options.added_folders),
        "Session": f"{info.id}, {info.name or info.title}" if info else unstored,
        "Task": "running" if state.task else None,
        "Also here": ", ".join(conversation.others),
        "Goal": conversation.early_goal or state.goal,
        "Model": f"{model.name} at {model.base_url}",
        "Effort": model.effort or "the model's default",
        "Mode": conversation.current_mode,
        "Approvals": "yolo" if conversation.is_yolo else conversation.current_level,
        "Sandbox": options.sandbox.mode,
        "Context": f"{used:,} of {window:,} tokens ({used / window:.0%})",
        "Cost": None if state.cost_usd is None else f"${state.cost_usd:.2f}",
        "Left today": views.left_today(left) if conversation.limited else None,
    }
    conversation.frontend.say(fields_text(fields))
