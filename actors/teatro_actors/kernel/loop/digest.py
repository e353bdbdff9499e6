"""Summarises the turns that compaction removes. Each digest takes in the one before, and stays within a fixed size."""

from teatro_actors.kernel.history.handles import WHOLE_HISTORY, handle_of
from teatro_actors.kernel.history.transcript import BYTES_PER_TOKEN, Result, Turn
from teatro_actors.kernel.loop import tools
from teatro_actors.kernel.loop.state import State
from teatro_core.messages.events import Digest
from teatro_core.messages.model import AssistantEntry
from teatro_core.messages.tasks import TaskOptions

MAX_REQUEST_LENGTH, MAX_DECISION_LENGTH, MAX_COMMAND_LENGTH = 2_000, 400, 160
HOW_TO_RECALL = (
    "All of it is stored, and the tool `recall` in `toolbox` brings it back: give it a handle such as r12, or the "
    f"handle {WHOLE_HISTORY!r} and a pattern to search everything."
)
NO_RECALL = "You cannot get the rest back, so look again or ask the user."
GO_ON = "Go on with the user's latest request."
GO_ON_AFTER_TURNS = "The turns above came after these. Any request below is repeated, not new: go on where you were."


def merge(earlier: Digest, dropped: list[Turn], summary: str, options: TaskOptions, tokens: int) -> Digest:
    requests, decisions, commands = list(earlier.requests), list(earlier.decisions), list(earlier.commands)
    files = dict(earlier.files)
    room = tokens * BYTES_PER_TOKEN // 4  # Each of the four lists gets this many characters.
    for turn in dropped:
        if turn.user_text:
            requests.append(f"{_cut(turn.user_text, min(MAX_REQUEST_LENGTH, room // 2))} ({handle_of(turn.seq)})")
        elif turn.is_recap:
            decisions.append(_cut(turn.entry.text, MAX_DECISION_LENGTH))
        elif isinstance(turn.entry, AssistantEntry) and turn.entry.text.strip():
            decisions.append(("" if turn.entry.calls else "Answered: ") + _cut(turn.entry.text, MAX_DECISION_LENGTH))
        elif turn.thought.strip():  # Some models say all that they find between calls as reasoning.
            decisions.append(f"Thought: …{_cut(turn.thought, MAX_DECISION_LENGTH)} ({handle_of(turn.seq)})")
        for result in turn.results:
            started = result.started
            if started is None:
                if tools.has_trait(result.entry.name, "speaks") or result.denial in (
                    "declined",
                    "declined_with_reason",
                ):
                    decisions.append(f"{_cut(result.arguments, MAX_DECISION_LENGTH)} -> {_cut(result.entry.text, 200)}")
            elif started.intent and (started.intent.writes or started.effect == "read") and not result.entry.error:
                for path in started.intent.writes or started.intent.reads:
                    name = path.removeprefix(options.project + "/")
                    was_changed = files.pop(name, "") == "changed"
                    files[name] = "changed" if started.intent.writes or was_changed else "read"
            else:
                commands.append(_command(result, started.summary or started.tool_name))
    by_worth = sorted(files, key=lambda name: files[name] == "changed")
    worth_keeping = set(_newest(by_worth, room))
    return Digest(
        # The first request often holds the aim of all that follows.
        requests=(*requests[:1], *_newest(requests[1:], room // 2)),
        decisions=_newest(decisions, room),
        files={name: what for name, what in files.items() if name in worth_keeping},
        commands=_newest(commands, room),
        turns=earlier.turns + len(dropped),
        summary=summary.strip()[: 4 * room] or earlier.summary,
    )


def render(digest: Digest, state: State, is_last: bool) -> str:
    """With `is_last`, the digest follows the turns that were kept, and the current request comes after it."""
    plan = state.plan
    sections = {
        "Earlier requests, already dealt with unless the current one says otherwise": digest.requests,
        "Said and decided": digest.decisions,
        "Files changed": _joined([name for name, what in digest.files.items() if what == "changed"]),
        "Files read": _joined([name for name, what in digest.files.items() if what == "read"]),
        "Latest commands": digest.commands,
        "Your own summary": (digest.summary,) if digest.summary else (),
        f"Plan: {plan.goal}" if plan else "": tuple(f"[{p.state}] {p.title}" for p in plan.phases) if plan else (),
        "From tool hosts": tuple(filter(None, state.host_notes.values())),
        "Standing goal": (state.goal,) if state.goal else (),
    }
    can_recall = state.prefix and any(tools.has_trait(tool.name, "wraps_calls") for tool in state.prefix.tools)
    lines = [
        f"[A digest of {digest.turns} earlier turns. Their messages, reasoning and results are gone from your context, "
        "and so is the text of the files read in them: read a file again before you rely on it. The lists below hold "
        f"only the newest entries. {HOW_TO_RECALL if can_recall else NO_RECALL} "
        f"{GO_ON_AFTER_TURNS if is_last else GO_ON}]",
        state.context,
    ]
    lines += (f"\n{title}:\n" + "\n".join(f"- {item}" for item in items) for title, items in sections.items() if items)
    return "\n".join(lines)


def _command(result: Result, summary: str) -> str:
    ending = "ok"
    if result.entry.error:
        ending = "failed" if result.masked else "failed: " + _cut(result.entry.text.strip()[-120:], 120)
    return f"{_cut(summary, MAX_COMMAND_LENGTH)} -> {ending} ({handle_of(result.seq)})"


def _newest(items: list[str], room: int) -> tuple[str, ...]:
    count = 0
    while count < len(items) and (room := room - len(items[-1 - count]) - 3) >= 0:
        count += 1
    return tuple(items[len(items) - count :])


def _joined(names: list[str]) -> tuple[str, ...]:
    return (", ".join(names),) if names else ()


def _cut(text: str, length: int) -> str:
    line = " ".join(text[: 2 * length].split())
    return line if len(line) <= length else line[: length - 1] + "…"
