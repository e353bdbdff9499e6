"""Decides when and how the history shrinks. The reducer asks before every request."""

from collections.abc import Sequence

import msgspec

from teatro_actors.kernel.history.transcript import Result, Transcript, Turn
from teatro_actors.kernel.loop import digest
from teatro_actors.kernel.loop.fold import fold
from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.loop.tools import unwrap
from teatro_core.messages import events as e
from teatro_core.messages.limits import history_budget, request_room
from teatro_core.messages.model import Model, ToolCall
from teatro_core.messages.tasks import TaskOptions

# Shares of the budget.
WORTH_MASKING = 0.2  # Each change costs the provider's cache, so it must free this much.
NEWEST_RESULTS = 0.06
NEWEST_TURNS, WORKING_FILES, DIGEST = 0.2, 0.25, 0.1
MAX_KEPT = 0.7  # This overrides the settings, so that a digest is not due again at once.
SMALLEST_MASKED = 80
SUMMARY_REQUEST = (
    "Older turns are about to be dropped. In plain text and with no tool call, summarise what has been learned and "
    "decided, what is done, and what comes next."
)


def budget_for(options: TaskOptions, model: Model) -> int:
    return history_budget(options.compact, options.compact_threshold, model.context_window, model.max_tokens)


def compact_now(state: State) -> list[e.JournaledEvent]:
    """Shrinks the history at the user's request, as far as a digest."""
    event = due(state, by_hand=True)
    if isinstance(event, e.HistoryMasked):
        return [event, *compact_now(fold(state, event))]
    return [event] if event else []


def due(state: State, by_hand: bool = False) -> e.JournaledEvent | None:
    """Returns the next step in shrinking the history, if it needs one."""
    transcript, options, model = state.history, state.options, state.model
    if options is None or model is None:
        return None
    limit = min(
        request_room(model.context_window, model.max_tokens) / transcript.correction, transcript.ceiling or 2**62
    )
    budget = min(budget_for(options, model) / transcript.correction, limit)
    is_forced = by_hand or transcript.summary is not None
    masks_early = options.compact != "max" or options.compact_threshold is not None or bool(options.mask_from)
    mask_from = min(options.mask_from / transcript.correction, budget) if options.mask_from else budget / 2
    if transcript.size < (mask_from if masks_early else budget) and not is_forced:
        return None
    # What cannot shrink, such as a long request, must not squeeze out all the rest.
    fixed = sum(transcript.prefix_tokens) + sum(
        turn.tokens for turn in transcript.turns if _is_request(turn, transcript)
    )
    is_full = is_forced or transcript.size >= min(max(budget, fixed + budget / 2), limit)
    reads = _latest_reads(transcript.turns)
    mask_budget = min(budget, 2 * mask_from)
    stale = _maskable(transcript.turns, reads, mask_budget)
    if masks_early and stale and (is_forced or _tokens(stale) >= mask_budget * WORTH_MASKING):
        return _mask(stale, transcript)
    if not is_full:
        return None
    room = max(0, min(budget, limit - fixed, transcript.size if by_hand else budget))
    most, recent, files = room * MAX_KEPT - fixed, room * NEWEST_TURNS, room * WORKING_FILES
    if options.compact_target:
        target = options.compact_target * model.context_window / transcript.correction
        recent, files = min(most, target - fixed - budget * DIGEST), 0
    newest = transcript.turns[-options.compact_keep :] if options.compact_keep else ()
    recent = max(recent, min(most, sum(turn.all_tokens for turn in newest)))
    kept = _turns_to_keep(transcript, reads, recent, min(files, room * MAX_KEPT - recent))
    dropped = [turn for turn in transcript.turns if turn.seq not in kept and turn.seq != transcript.digest_seq]
    is_over = transcript.size >= limit
    if dropped and (is_forced or is_over or sum(turn.all_tokens for turn in dropped) >= budget * DIGEST):
        has_room = not transcript.ceiling and transcript.size * transcript.correction < model.context_window
        if options.compact_summary and state.task and has_room and not is_forced:
            return e.SummaryRequested(text=SUMMARY_REQUEST)
        merged = digest.merge(transcript.digest, dropped, transcript.summary or "", options, int(budget * DIGEST))
        text = digest.render(merged, state)
        return e.HistoryCompacted(
            digest=merged, text=text, kept=tuple(sorted(kept)), tokens_freed=_freed(dropped, transcript)
        )
    return _mask_largest(transcript, limit) if is_over else None


def breakdown(transcript: Transcript) -> dict[str, int]:
    parts = dict(zip(("system prompt", "tools"), transcript.prefix_tokens, strict=True))
    parts |= dict.fromkeys(("digest", "messages", "replies", "tool results"), 0)
    for turn in transcript.turns:
        parts["digest" if turn.seq == transcript.digest_seq else "messages" if turn.user_text else "replies"] += (
            turn.tokens
        )
        parts["tool results"] += _tokens(turn.results)
    return {name: round(tokens * transcript.correction) for name, tokens in parts.items()}


def _is_request(turn: Turn, transcript: Transcript) -> bool:
    return bool(turn.user_text) and turn.seq > transcript.task_seq


def _latest_reads(turns: Sequence[Turn]) -> set[int]:
    """Returns the reads that no later one has replaced, either by the same call or by reading the whole file."""
    latest, later = set(), set[object]()
    for result in (result for turn in reversed(turns) for result in reversed(turn.results)):
        started = result.started
        if started and "reads_files" in started.traits and started.intent and not result.entry.error:
            paths = started.intent.reads
            if not (result.masked or result.arguments in later or later.issuperset(paths)):
                latest.add(result.seq)
            call = unwrap(ToolCall(id=started.call_id, name=result.entry.name, arguments=result.arguments))
            is_whole = {"offset", "limit", "symbol"}.isdisjoint(msgspec.json.decode(call.arguments))
            later.update((result.arguments, *paths) if is_whole else (result.arguments,))
    return latest


def _maskable(turns: Sequence[Turn], reads: set[int], budget: float) -> list[Result]:
    """The model has yet to see the last turn's results. Answers from the user, skills and subagents are not output."""
    stale, room = [], budget * NEWEST_RESULTS
    last = next((turn for turn in reversed(turns) if turn.results), None)
    for turn in reversed(turns):
        for result in reversed(turn.results):
            room -= result.tokens
            is_output = result.started and "unmasked" not in result.started.traits
            if (
                room < 0
                and turn is not last
                and is_output
                and result.seq not in reads
                and result.tokens > SMALLEST_MASKED
            ):
                stale.append(result)
    return stale


def _turns_to_keep(transcript: Transcript, reads: set[int], recent: float, files: float) -> set[int]:
    """Keeps the current request, the newest turns within `recent` tokens, and the latest file reads within `files`."""
    turns = [turn for turn in transcript.turns if turn.seq != transcript.digest_seq]
    last = next((turn.seq for turn in reversed(turns) if turn.results), turns[-1].seq if turns else 0)
    kept = set()
    for turn in reversed(turns):
        recent -= turn.all_tokens
        if recent >= 0 or turn.seq >= last or _is_request(turn, transcript):
            kept.add(turn.seq)
        elif turn.all_tokens <= files and any(result.seq in reads for result in turn.results):
            kept.add(turn.seq)
            files -= turn.all_tokens
    return kept


def _mask_largest(transcript: Transcript, limit: float) -> e.HistoryMasked | None:
    """This is the last resort when what must stay does not fit. `recall` brings it back a piece at a time."""
    results = [result for turn in transcript.turns for result in turn.results if result.tokens > SMALLEST_MASKED]
    chosen: list[Result] = []
    for result in sorted(results, key=lambda result: -result.tokens):
        if transcript.size - _tokens(chosen) >= limit * 0.9:
            chosen.append(result)
    return _mask(chosen, transcript) if chosen else None


def _mask(results: Sequence[Result], transcript: Transcript) -> e.HistoryMasked:
    return e.HistoryMasked(
        results=tuple(sorted(r.seq for r in results)), tokens_freed=round(_tokens(results) * transcript.correction)
    )


def _freed(turns: Sequence[Turn], transcript: Transcript) -> int:
    return round(sum(turn.all_tokens for turn in turns) * transcript.correction)


def _tokens(results: Sequence[Result]) -> int:
    return sum(result.tokens for result in results)
