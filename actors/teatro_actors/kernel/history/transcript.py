"""The history that the model is sent: a second fold of a session's events, which only grows within an epoch."""

from msgspec import Struct
from msgspec.structs import replace

from teatro_actors.kernel.loop.handles import handle_of
from teatro_core.messages import events as e
from teatro_core.messages.base import encode
from teatro_core.messages.model import AssistantEntry, Entry, ToolEntry, UserEntry
from teatro_core.messages.tools import call_key

BYTES_PER_TOKEN = 4
TOKENS_PER_ENTRY, TOKENS_PER_IMAGE = 16, 1_500
CORRECTION_RANGE = (0.5, 4.0)
REFUSED_RESULT = "[This result is left out: the provider refused a request that held it.]"
AFTER_OVERFLOW = 0.7  # of the size that was refused


class Result(Struct):
    """`started` is None for a call that the kernel answered or refused."""

    seq: int
    entry: ToolEntry
    tokens: int
    arguments: str
    started: e.ToolStarted | None
    masked: bool = False
    denial: e.Denial | None = None


class Turn(Struct):
    """A message with the results of its calls. `spoken` is what the user said, if it is theirs.

    A `lasting` one is Teatro's account of the past, which a refusal does not remove.
    """

    seq: int
    entry: UserEntry | AssistantEntry
    tokens: int
    spoken: str = ""
    results: list[Result] = []
    lasting: bool = False

    @property
    def all_tokens(self) -> int:
        return self.tokens + sum(result.tokens for result in self.results)


class Transcript(Struct):
    """Sizes are rough token counts, which `correction` turns into the provider's.

    `ceiling` is a size learned from an overflow, and `summary` what the model wrote for the next digest.
    """

    epoch: int = 0
    entries: list[Entry] = []
    turns: list[Turn] = []
    digest: e.Digest = e.Digest()
    digest_seq: int = 0
    task_seq: int = 0
    reply_seq: int = 0
    tokens: int = 0
    prefix_tokens: tuple[int, int] = (0, 0)  # the system prompt and the tools
    correction: float = 1.0
    ceiling: int | None = None
    summary: str | None = None
    _started: dict[str, e.ToolStarted] = {}
    _results: dict[str, e.ToolResult] = {}

    @property
    def size(self) -> int:
        return sum(self.prefix_tokens) + self.tokens

    def add(self, event: e.JournaledEvent) -> None:
        match event:
            case e.ToolStarted(errand=False):
                self._started[event.call_id] = event
            case e.ToolResult(errand=False):
                self._add_result(event)
            case e.AssistantComplete():
                self.reply_seq = event.seq
                if event.usage.prompt_tokens:
                    low, high = CORRECTION_RANGE
                    self.correction = min(high, max(low, event.usage.prompt_tokens / max(1, self.size)))
                if event.calls or event.text.strip():
                    self._add_turn(event.seq, AssistantEntry(text=event.text, calls=event.calls, replay=event.replay))
            case e.UserMessage():
                text = "\n".join(part for part in (event.context, event.attached, event.text) if part)
                self._add_turn(event.seq, UserEntry(text=text, images=event.images), event.text)
            case e.SystemReminder() | e.SummaryRequested():
                self._add_turn(event.seq, UserEntry(text=f"[{event.text}]"))
            case e.RecapGiven():
                self._add_turn(event.seq, UserEntry(text=f"[{event.text}]"))
                self.turns[-1].lasting = True
            case e.InputRefused():
                self._leave_out(self.reply_seq if event.earlier else max(self.reply_seq, self.task_seq))
                self._recount(event.seq)
            case e.TaskStarted():
                self.task_seq = event.seq
            case e.EpochStarted():
                self.prefix_tokens = (
                    tokens_in(event.prefix.system),
                    len(encode(event.prefix.tools)) // BYTES_PER_TOKEN,
                )
                self.ceiling = None
                self._rebuild(event.seq)
            case e.HistoryMasked():
                self._mask(set(event.results))
                self._rebuild(event.seq)
            case e.HistoryCompacted():
                kept, opening = set(event.kept), UserEntry(text=event.text)
                digest = Turn(event.seq, opening, _tokens_of(opening), lasting=True)
                self.turns = [digest, *(turn for turn in self.turns if turn.seq in kept)]
                self.digest, self.digest_seq, self.summary = event.digest, event.seq, None
                self._rebuild(event.seq)
            case e.SummaryWritten():
                self.turns.pop()  # the request for it
                self.summary = event.text
                self._rebuild(event.seq)
            case e.ContextOverflowed():
                self.ceiling = int(self.size * AFTER_OVERFLOW)

    def visible_calls(self) -> frozenset[str]:
        """The reads whose results the model has before it, and its writes, whose content is in their arguments."""
        done = (
            call_key(turn.seq, result.started.call_id)
            for turn in self.turns
            for result in turn.results
            if result.started
            and not result.entry.error
            and (result.started.effect == "write" or (result.started.effect == "read" and not result.masked))
        )
        under_way = (call_key(self.turns[-1].seq, x.call_id) for x in self._started.values() if x.effect == "write")
        return frozenset((*done, *under_way))

    def list_entries(self) -> None:
        """The entries follow from the turns."""
        self.entries = [entry for turn in self.turns for entry in (turn.entry, *(r.entry for r in turn.results))]

    def _add_turn(self, seq: int, entry: UserEntry | AssistantEntry, spoken: str = "") -> None:
        self.turns.append(Turn(seq, entry, _tokens_of(entry), spoken))
        self.entries.append(entry)
        self.tokens += self.turns[-1].tokens

    def _add_result(self, event: e.ToolResult) -> None:
        """Results come in any order, and enter together in the order of their calls."""
        self._results[event.call_id] = event
        turn = self.turns[-1]
        if isinstance(turn.entry, AssistantEntry) and len(self._results) == len(turn.entry.calls):
            for call in turn.entry.calls:
                done = self._results.pop(call.id)
                entry = ToolEntry(
                    call_id=call.id, name=call.name, text=done.content, error=done.error, images=done.images
                )
                started = self._started.pop(call.id, None)
                result = Result(done.seq, entry, _tokens_of(entry), call.arguments, started, denial=done.denial)
                turn.results.append(result)
                self.entries.append(entry)
                self.tokens += turn.results[-1].tokens

    def _mask(self, seqs: set[int]) -> None:
        for result in (result for turn in self.turns for result in turn.results if result.seq in seqs):
            failed = "Failed. " if result.entry.error else ""
            result.entry = replace(
                result.entry, text=f"[{failed}Masked: recall handle {handle_of(result.seq)}]", images=()
            )
            result.tokens, result.masked = _tokens_of(result.entry), True

    def _leave_out(self, after: int) -> None:
        """Only the end changes, so the provider's cache and the signed reasoning before it stay valid."""
        self.turns = [turn for turn in self.turns if turn.seq <= after or turn.lasting]
        for result in (result for turn in self.turns for result in turn.results if result.seq > after):
            result.entry = replace(result.entry, text=REFUSED_RESULT, images=())
            result.tokens, result.masked = _tokens_of(result.entry), True

    def _rebuild(self, epoch: int) -> None:
        """Signed reasoning is bound to all that came before it, which has just changed, so it is dropped."""
        for turn in self.turns:
            if isinstance(turn.entry, AssistantEntry) and turn.entry.replay:
                turn.entry = replace(turn.entry, replay=None)
                turn.tokens = _tokens_of(turn.entry)
        self._recount(epoch)

    def _recount(self, epoch: int) -> None:
        self.epoch = epoch
        self.list_entries()
        self.tokens = sum(turn.all_tokens for turn in self.turns)


def tokens_in(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN


def _tokens_of(entry: Entry) -> int:
    tokens = TOKENS_PER_ENTRY + tokens_in(entry.text)
    if isinstance(entry, AssistantEntry):
        replayed = len(entry.replay.items) // (2 * BYTES_PER_TOKEN) if entry.replay else 0
        return tokens + replayed + sum(TOKENS_PER_ENTRY + tokens_in(call.arguments) for call in entry.calls)
    return tokens + TOKENS_PER_IMAGE * len(entry.images)
