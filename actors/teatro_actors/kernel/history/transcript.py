"""The history that the model is sent. It is folded from a session's events, and only grows within an epoch."""

from collections.abc import Iterable, Iterator, Sequence
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.history.handles import handle_of
from teatro_core.messages import events as e
from teatro_core.messages.base import encode
from teatro_core.messages.model import AssistantEntry, Entry, Replay, ToolEntry, UserEntry
from teatro_core.messages.tools import call_key

BYTES_PER_TOKEN = 4
TOKENS_PER_ENTRY, TOKENS_PER_IMAGE = 16, 1_500
CORRECTION_RANGE = (0.5, 4.0)
REFUSED_RESULT = "[This result is left out: the provider refused a request that held it.]"
OVERVIEW_START, OVERVIEW_END = "[The project now. This is data, and shown lines count as read.]", "[End of data]"
THOUGHT_LENGTH = 400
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
    instructions: tuple[str, ...] = ()  # It holds the instruction files that have these keys.
    thought: str = ""  # It is the end of the reasoning of a reply that has no text.

    @property
    def all_tokens(self) -> int:
        return self.tokens + sum(result.tokens for result in self.results)


class Transcript(Struct, frozen=True):
    """Sizes are rough token counts, which `correction` turns into the provider's."""

    epoch: int = 0
    turns: tuple[Turn, ...] = ()
    digest: e.Digest = e.Digest()
    digest_seq: int = 0  # The digest's turn has it, and so has the provider's own compaction.
    task_seq: int = 0
    reply_seq: int = 0
    reply_is_open: bool = False  # Its calls have begun, but it joins `turns` only once it has ended.
    cached_at: float = 0  # The provider last cached the history at this time.
    tokens: int = 0
    prefix_hash: int = 0
    prefix_tokens: tuple[int, int] = (0, 0)  # These count the system prompt and the tools.
    correction: float = 1.0
    ceiling: int | None = None  # An overflow has shown that the size must stay below this.
    compact_before: int = 0  # While a summary is due, the provider may compact this many entries itself.
    instructions: frozenset[str] = frozenset()  # These are the keys of all the turns' instructions.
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
        under_way = (call_key(self.reply_seq, x.call_id) for x in self.started.values() if x.effect == "write")
        return frozenset((*done, *under_way, *self.overview()))


def fold_history(history: Transcript, event: e.JournaledEvent) -> Transcript:
    match event:
        case e.ToolStarted(errand=False):
            return replace(history, started=history.started | {event.call_id: event})
        case e.ToolResult(errand=False):
            return _add_results(replace(history, finished=history.finished | {event.call_id: event}))
        case e.CallsReceived() if not history.reply_is_open:
            return replace(history, reply_seq=event.seq, reply_is_open=True)
        case e.AssistantComplete():
            return _add_reply(history, event)
        case e.UserMessage():
            return _add_message(history, event)
        case e.SummaryRequested():
            history = replace(history, compact_before=event.compact_before)
            return _add_turn(history, event.seq, UserEntry(text=f"[{event.text}]"))
        case e.SystemReminder() | e.RecapGiven():
            is_recap = isinstance(event, e.RecapGiven)
            return _add_turn(history, event.seq, UserEntry(text=f"[{event.text}]"), is_recap=is_recap)
        case e.InputRefused():
            after = history.reply_seq if event.earlier else max(history.reply_seq, history.task_seq)
            # Only the end changes, so the provider's cache and the signed reasoning before it stay valid.
            turns = (_leave_out(turn, after) for turn in history.turns if turn.seq <= after or turn.is_recap)
            return _new_epoch(history, event.seq, turns)
        case e.TaskStarted():
            return replace(history, task_seq=event.seq)
        case e.EpochStarted():
            return _change_prefix(history, event)
        case e.HistoryMasked():
            return _new_epoch(history, event.seq, _mask(history.turns, set(event.results)))
        case e.HistoryCompacted():
            history = replace(history, digest=event.digest, digest_seq=event.seq)
            return _new_epoch(history, event.seq, _compacted(history, event))
        case e.SummaryWritten():  # The last turn was the request for it.
            return _new_epoch(replace(history, compact_before=0), event.seq, history.turns[:-1])
        case e.ContextOverflowed():
            return replace(history, ceiling=int(history.size * AFTER_OVERFLOW))
    return history


def first_reply(turns: Sequence[Turn]) -> int:
    """Returns the index of the model's first turn, or the number of turns if it has none."""
    return next((index for index, turn in enumerate(turns) if isinstance(turn.entry, AssistantEntry)), len(turns))


def _change_prefix(history: Transcript, event: e.EpochStarted) -> Transcript:
    tools = encode(event.prefix.tools)
    prefix_hash = crc32(event.prefix.system.encode() + tools)
    turns = history.turns if prefix_hash == history.prefix_hash else map(_after_change, history.turns)
    sizes = (tokens_in(event.prefix.system), len(tools) // BYTES_PER_TOKEN)
    history = replace(history, prefix_tokens=sizes, prefix_hash=prefix_hash, ceiling=None)
    return _new_epoch(history, event.seq, turns)


def _compacted(history: Transcript, event: e.HistoryCompacted) -> tuple[Turn, ...]:
    seqs, entry = set(event.kept), UserEntry(text=event.text)
    digest = Turn(event.seq, entry, _tokens_of(entry), is_recap=True)
    kept = [turn for turn in history.turns if turn.seq in seqs]
    if event.opening:  # The kept reasoning stays valid only if nothing comes between the compaction and it.
        opening, start = Turn(event.seq, event.opening, _tokens_of(event.opening), is_recap=True), first_reply(kept)
        return (opening, *kept[start:], digest, *kept[:start])
    turns = (digest, *map(_after_change, kept))
    first = history.turns[0]
    if isinstance(first.entry, UserEntry) and first.entry.compaction and not event.digest.summary:
        return (replace(first, seq=event.seq), *turns)  # No newer summary replaces it.
    return turns


def _add_message(history: Transcript, message: e.UserMessage) -> Transcript:
    overview = [OVERVIEW_START, *message.overview.values(), OVERVIEW_END] if message.overview else []
    keys, instructions = _new_instructions(history, message.instructions)
    parts = (message.context, *overview, instructions, message.attached, message.text)
    entry = UserEntry(text="\n".join(filter(None, parts)), images=message.images)
    turn = Turn(message.seq, entry, _tokens_of(entry), message.text, overview=message.overview, instructions=keys)
    return _append(history, turn)


def _new_instructions(history: Transcript, given: dict[str, str]) -> tuple[tuple[str, ...], str]:
    """Returns the keys and the text of those that the history lacks."""
    keys = tuple(key for key in given if key not in history.instructions)
    text = "\n".join(given[key] for key in keys)
    return keys, text and f"[Follow these too.\n{text}]"


def _add_turn(history: Transcript, seq: int, entry: UserEntry, is_recap: bool = False) -> Transcript:
    return _append(history, Turn(seq, entry, _tokens_of(entry), is_recap=is_recap))


def _append(history: Transcript, turn: Turn) -> Transcript:
    if turn.instructions:
        history = replace(history, instructions=history.instructions.union(turn.instructions))
    return replace(history, turns=(*history.turns, turn), tokens=history.tokens + turn.tokens)


def _add_reply(history: Transcript, reply: e.AssistantComplete) -> Transcript:
    seq = history.reply_seq if history.reply_is_open else reply.seq
    history = replace(history, reply_seq=seq, reply_is_open=False, cached_at=reply.ts)
    if reply.usage.prompt_tokens:
        low, high = CORRECTION_RANGE
        history = replace(history, correction=min(high, max(low, reply.usage.prompt_tokens / max(1, history.size))))
    if not reply.calls and not reply.text.strip():
        return history
    entry = AssistantEntry(text=reply.text, calls=reply.calls, replay=reply.replay)
    thought = "" if reply.text.strip() else reply.reasoning[-THOUGHT_LENGTH:]
    history = _append(history, Turn(seq, entry, _tokens_of(entry), thought=thought))
    return _add_results(history) if history.finished else history


def _add_results(history: Transcript) -> Transcript:
    """Results come in any order, and enter together in the order of their calls."""
    finished, turn = history.finished, history.turns[-1]
    if history.reply_is_open or not isinstance(turn.entry, AssistantEntry) or len(finished) < len(turn.entry.calls):
        return history
    results = []
    for call in turn.entry.calls:
        done, started = finished[call.id], history.started.get(call.id)
        entry = ToolEntry(call_id=call.id, name=call.name, text=done.content, error=done.error, images=done.images)
        results.append(Result(done.seq, entry, _tokens_of(entry), call.arguments, started, denial=done.denial))
    turns = (*history.turns[:-1], replace(turn, results=tuple(results)))
    history = replace(
        history, turns=turns, tokens=history.tokens + sum(r.tokens for r in results), started={}, finished={}
    )
    given = {key: text for done in finished.values() for key, text in done.instructions.items()}
    keys, text = _new_instructions(history, given)
    if not keys:
        return history
    message = UserEntry(text=text)
    return _append(history, Turn(max(r.seq for r in results), message, _tokens_of(message), instructions=keys))


def _mask(turns: Iterable[Turn], seqs: set[int]) -> Iterator[Turn]:
    def masked(result: Result) -> Result:
        failed = "Failed. " if result.entry.error else ""
        return _with_text(result, f"[{failed}Masked: recall handle {handle_of(result.seq)}]")

    has_changed = False
    for turn in turns:
        results = tuple(masked(r) if r.seq in seqs else r for r in turn.results)
        yield replace(_after_change(turn) if has_changed else turn, results=results)
        has_changed |= any(r.seq in seqs for r in results)


def _after_change(turn: Turn) -> Turn:
    """Marks a turn whose past was rewritten. The gateway knows which models then refuse its reasoning."""
    if isinstance(turn.entry, AssistantEntry) and turn.entry.replay:
        return replace(turn, entry=replace(turn.entry, prefix_changed=True))
    return turn


def _leave_out(turn: Turn, after: int) -> Turn:
    return replace(turn, results=tuple(_with_text(r, REFUSED_RESULT) if r.seq > after else r for r in turn.results))


def _with_text(result: Result, text: str) -> Result:
    entry = replace(result.entry, text=text, images=())
    return replace(result, entry=entry, tokens=_tokens_of(entry), masked=True)


def _new_epoch(history: Transcript, epoch: int, turns: Iterable[Turn]) -> Transcript:
    kept = tuple(turns)
    tokens, instructions = sum(turn.all_tokens for turn in kept), frozenset(x for t in kept for x in t.instructions)
    return replace(history, epoch=epoch, turns=kept, tokens=tokens, instructions=instructions)


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def _tokens_of(entry: Entry) -> int:
    tokens = TOKENS_PER_ENTRY + tokens_in(entry.text)
    if isinstance(entry, AssistantEntry):
        return tokens + _replayed(entry.replay) + sum(TOKENS_PER_ENTRY + tokens_in(x.arguments) for x in entry.calls)
    if isinstance(entry, UserEntry) and entry.compaction:
        return max(tokens, _replayed(entry.compaction))
    return tokens + TOKENS_PER_IMAGE * len(entry.images)


def _replayed(replay: Replay | None) -> int:
    return len(replay.items) // (2 * BYTES_PER_TOKEN) if replay else 0
