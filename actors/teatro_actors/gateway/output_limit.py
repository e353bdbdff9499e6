"""Chooses the limit on a reply's length, where the user has set none."""

from teatro_actors.gateway.model_names import is_claude
from teatro_core.messages.limits import MAX_REPLY_TOKENS, reply_room
from teatro_core.messages.model import Model, ModelReplied

MIN_OUTPUT_LIMIT = 1024
SMALLEST_DEFAULT = 256  # No server's own limit is below this.


def usual_limit(model: Model, prompt_tokens: int) -> int | None:
    """Returns None where the server is left to decide."""
    if model.max_tokens or not _needs_limit(model):
        return model.max_tokens
    return _within_window(reply_room(model.context_window, model.effort), model, prompt_tokens)


def raised_limit(model: Model, prompt_tokens: int) -> int | None:
    """Returns the limit for a model whose reply has been cut, or None if there is no higher one to send."""
    usual = usual_limit(model, prompt_tokens)
    if model.max_tokens or not (usual or model.protocol == "openai"):
        return None
    wanted = min(2 * usual, MAX_REPLY_TOKENS) if usual else reply_room(model.context_window, model.effort)
    raised = _within_window(wanted, model, prompt_tokens)
    return raised if raised > (usual or 0) else None


def more_would_help(reply: ModelReplied, sent: int | None, raised: int) -> bool:
    """A full window or a pause also cuts a reply, and a higher limit mends neither."""
    written = reply.usage.completion_tokens
    return reply.cut_short and (0.9 * sent if sent else SMALLEST_DEFAULT) <= written < 0.9 * raised


def _needs_limit(model: Model) -> bool:
    """Anthropic and Perplexity refuse a request for Claude that has none, and Bedrock's default for it is small."""
    if model.protocol == "anthropic" or (model.protocol != "openai" and is_claude(model)):
        return True
    return bool(model.options.get("outputLimit"))


def _within_window(limit: int, model: Model, prompt_tokens: int) -> int:
    """The limit falls by halves, because each change makes the gateway encode the whole history again."""
    while limit > MIN_OUTPUT_LIMIT and prompt_tokens + limit > model.context_window:
        limit = max(MIN_OUTPUT_LIMIT, limit // 2)
    return limit
