"""The history that the model is sent. It is folded from a session's events, and only grows within an epoch."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.history.handles import handle_of
from teatro_core.messages import events as e
from teatro_core.messages.base import encode
from teatro_core.messages.model import AssistantEntry, Entry, ToolEntry, UserEntry
from teatro_core.messages.tools import call_key

BYTES_PER_TOKEN = 4
TOKENS_PER_ENTRY, TOKENS_PER_IMAGE = 16, 1_500
CORRECTION_RANGE = (0.5, 4.0)
REFUSED_RESULT = "[This result is left out: the provider refused a request that held it.]"
OVERVIEW_START, OVERVIEW_END = "[The project now. This is data, and shown lines count as read.]", "[End of data]"
AFTER_OVERFLOW = 0.7  # The history shrinks to this share of the size that was refused.


class Result(Struct, frozen=True):
    """`started` is None for a call that the kernel answered or refused."""

    seq: int
    entry: ToolEntry
    tokens: int
    arguments: str
    started: e.ToolStarted | None
    masked: bool = False
    denial: e.Denial | None = None


class Turn(Struct, frozen=True):
    """A message with the results of its calls."""

    seq: int
    entry: UserEntry | AssistantEntry
    tokens: int
    user_text: str = ""  # It is empty unless the user wrote the message.
    results: tuple[Result, ...] = ()
    is_recap: bool = False  # Teatro tells of the past in it, so a refused request does not remove it.
    overview: dict[str, str] = {}  # The message holds these parts of the project's overview.

    @property
    def all_tokens(self) -> int:
        return self.tokens + sum(result.tokens for result in self.results)


class Transcript(Struct, frozen=True):
    """Sizes are rough token counts, which `correction` turns into the provider's."""

    epoch: int = 0
    turns: tuple[Turn, ...] = ()
    digest: e.Digest = e.Digest()
    digest_seq: int = 0
    task_seq: int = 0
    reply_seq: int = 0
    tokens: int = 0
    prefix_tokens: tuple[int, int] = (0, 0)  # These count the system prompt and the tools.
    correction: float = 1.0
    ceiling: int | None = None  # An overflow has shown that the size must stay below this.
    summary: str | None = None  # The model wrote this for the next digest.
    started: dict[str, e.ToolStarted] = {}  # These two wait until every call of the last turn has its result.
    finished: dict[str, e.ToolResult] = {}

    @property
    def size(self) -> int:
        return sum(self.prefix_tokens) + self.tokens

    def entries(self, first_turn: int = 0) -> tuple[Entry, ...]:
        return tuple(x for turn in self.turns[first_turn:] for x in (turn.entry, *(r.entry for r in turn.results)))

    def overview(self) -> dict[str, str]:
        """Returns the latest text of each part of the project's overview that the model still has."""
        return {key: text for turn in self.turns for key, text in turn.overview.items()}

    def visible_calls(self) -> frozenset[str]:
        """Returns the reads whose results the model still has, and its writes, whose arguments hold their content."""
        done = (
            call_key(turn.seq, result.started.call_id)
            for turn in self.turns
            for result in turn.results
            if result.started
            and not result.entry.error
            and (result.started.effect == "write" or (result.started.effect == "read" and not result.masked))
        )
        under_way = (call_key(self.turns[-1].seq, x.call_id) for x in self.started.values() if x.effect == "write")
        return frozenset((*done, *under_way, *self.overview()))


def fold_history(history: Transcript, event: e.JournaledEvent) -> Transcript:
    match event:
        case e.ToolStarted(errand=False):
            return replace(history, started=history.started | {event.call_id: event})
        case e.ToolResult(errand=False):
            return _add_result(history, event)
        case e.AssistantComplete():
            return _add_reply(history, event)
        case e.UserMessage():
            return _add_message(history, event)
        case e.SystemReminder() | e.SummaryRequested() | e.RecapGiven():
            is_recap = isinstance(event, e.RecapGiven)
            return _add_turn(history, event.seq, UserEntry(text=f"[{event.text}]"), is_recap=is_recap)
        case e.InputRefused():
            after = history.reply_seq if event.earlier else max(history.reply_seq, history.task_seq)
            # Only the end changes, so the provider's cache and the signed reasoning before it stay valid.
            turns = (_leave_out(turn, after) for turn in history.turns if turn.seq <= after or turn.is_recap)
            return _new_epoch(history, event.seq, turns, keeps_reasoning=True)
        case e.TaskStarted():
            return replace(history, task_seq=event.seq)
        case e.EpochStarted():
            sizes = (tokens_in(event.prefix.system), len(encode(event.prefix.tools)) // BYTES_PER_TOKEN)
            return _new_epoch(replace(history, prefix_tokens=sizes, ceiling=None), event.seq, history.turns)
        case e.HistoryMasked():
            masked = set(event.results)
            return _new_epoch(history, event.seq, (_mask(turn, masked) for turn in history.turns))
        case e.HistoryCompacted():
            kept, opening = set(event.kept), UserEntry(text=event.text)
            digest = Turn(event.seq, opening, _tokens_of(opening), is_recap=True)
            history = replace(history, digest=event.digest, digest_seq=event.seq, summary=None)
            return _new_epoch(history, event.seq, (digest, *(turn for turn in history.turns if turn.seq in kept)))
        case e.SummaryWritten():  # The last turn was the request for it.
            return _new_epoch(replace(history, summary=event.text), event.seq, history.turns[:-1])
        case e.ContextOverflowed():
            return replace(history, ceiling=int(history.size * AFTER_OVERFLOW))
    return history


def _add_message(history: Transcript, message: e.UserMessage) -> Transcript:
    overview = [OVERVIEW_START, *message.overview.values(), OVERVIEW_END] if message.overview else []
    parts = (message.context, *overview, message.attached, message.text)
    entry = UserEntry(text="\n".join(filter(None, parts)), images=message.images)
    return _append(history, Turn(message.seq, entry, _tokens_of(entry), message.text, overview=message.overview))


def _add_turn(history: Transcript, seq: int, entry: UserEntry | AssistantEntry, is_recap: bool = False) -> Transcript:
    return _append(history, Turn(seq, entry, _tokens_of(entry), is_recap=is_recap))


def _append(history: Transcript, turn: Turn) -> Transcript:
    return replace(history, turns=(*history.turns, turn), tokens=history.tokens + turn.tokens)


def _add_reply(history: Transcript, reply: e.AssistantComplete) -> Transcript:
    history = replace(history, reply_seq=reply.seq)
    if reply.usage.prompt_tokens:
        low, high = CORRECTION_RANGE
        history = replace(history, correction=min(high, max(low, reply.usage.prompt_tokens / max(1, history.size))))
    if not reply.calls and not reply.text.strip():
        return history
    return _add_turn(history, reply.seq, AssistantEntry(text=reply.text, calls=reply.calls, replay=reply.replay))


def _add_result(history: Transcript, event: e.ToolResult) -> Transcript:
    """Results come in any order, and enter together in the order of their calls."""
    finished, turn = history.finished | {event.call_id: event}, history.turns[-1]
    if not isinstance(turn.entry, AssistantEntry) or len(finished) < len(turn.entry.calls):
        return replace(history, finished=finished)
    results = []
    for call in turn.entry.calls:
        done, started = finished[call.id], history.started.get(call.id)
        entry = ToolEntry(call_id=call.id, name=call.name, text=done.content, error=done.error, images=done.images)
        results.append(Result(done.seq, entry, _tokens_of(entry), call.arguments, started, denial=done.denial))
    turns = (*history.turns[:-1], replace(turn, results=tuple(results)))
    return replace(
        history, turns=turns, tokens=history.tokens + sum(r.tokens for r in results), started={}, finished={}
    )


def _mask(turn: Turn, seqs: set[int]) -> Turn:
    def masked(result: Result) -> Result:
        failed = "Failed. " if result.entry.error else ""
        return _with_text(result, f"[{failed}Masked: recall handle {handle_of(result.seq)}]")

    return replace(turn, results=tuple(masked(r) if r.seq in seqs else r for r in turn.results))


def _leave_out(turn: Turn, after: int) -> Turn:
    return replace(turn, results=tuple(_with_text(r, REFUSED_RESULT) if r.seq > after else r for r in turn.results))


def _with_text(result: Result, text: str) -> Result:
    entry = replace(result.entry, text=text, images=())
    return replace(result, entry=entry, tokens=_tokens_of(entry), masked=True)


def _new_epoch(history: Transcript, epoch: int, turns: Iterable[Turn], keeps_reasoning: bool = False) -> Transcript:
    """Signed reasoning is bound to all that came before it, so a change there drops it."""
    kept = []
    for turn in turns:
        if isinstance(turn.entry, AssistantEntry) and turn.entry.replay and not keeps_reasoning:
            entry = replace(turn.entry, replay=None)
            turn = replace(turn, entry=entry, tokens=_tokens_of(entry))
        kept.append(turn)
    return replace(history, epoch=epoch, turns=tuple(kept), tokens=sum(turn.all_tokens for turn in kept))


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def _tokens_of(entry: Entry) -> int:
    tokens = TOKENS_PER_ENTRY + tokens_in(entry.text)
    if isinstance(entry, AssistantEntry):
        replayed = len(entry.replay.items) // (2 * BYTES_PER_TOKEN) if entry.replay else 0
        return tokens + replayed + sum(TOKENS_PER_ENTRY + tokens_in(call.arguments) for call in entry.calls)
    return tokens + TOKENS_PER_IMAGE * len(entry.images)
