"""What a task may spend."""

from teatro_core.messages.base import Record
from teatro_core.messages.model import Effort, Model

HISTORY_TOKENS = {"concise": 32_000, "standard": 64_000, "extended": 128_000, "large": 256_000}
MAX_AUTO_TOKENS = 256_000
MIN_PRICE_STEP = 64_000  # Staying below an earlier step would leave too little history to work with.
BELOW_PRICE_STEP = 0.9  # The results that fill the budget also pass it, and the request for a summary holds them.
REPLY_ROOM = 4_096
LONG_REPLY_TOKENS, MAX_REPLY_TOKENS = 64_000, 128_000


class Limits(Record, frozen=True, kw_only=True):
    """Each is off while null. A budget covers one task with its subagents, and `rounds` its turns between pauses."""

    budget_tokens: int | None = None
    budget_usd: float | None = None
    session_tokens: int | None = None
    session_usd: float | None = None
    daily_tokens: int | None = None
    daily_usd: float | None = None
    rounds: int | None = None


def reply_room(window: int, effort: Effort | None) -> int:
    """Returns the tokens that a reply may take, thinking included, if the user has set no limit."""
    return min(MAX_REPLY_TOKENS if effort in ("xhigh", "max") else LONG_REPLY_TOKENS, window // 4)


def request_room(window: int, longest_reply: int | None) -> int:
    """Returns the tokens that a request may hold: 95% of the window, or less if the reply needs the room."""
    return window - max(window // 20, min(longest_reply or REPLY_ROOM, window // 4))


def history_budget(level: str, share: float | None, model: Model) -> int:
    """Returns the number of tokens at which a history is compacted."""
    window = model.context_window
    room = request_room(window, model.max_tokens)
    if share:
        return min(int(share * window), room)
    if level != "auto":
        return min(HISTORY_TOKENS.get(level, window), room)
    room = request_room(window, model.max_tokens or reply_room(window, model.effort))
    tiers = model.prices.tiers if model.prices else ()
    below_steps = (int(tier.above * BELOW_PRICE_STEP) for tier in tiers if tier.above >= MIN_PRICE_STEP)
    return min(MAX_AUTO_TOKENS, room, *below_steps)
