"""`teatro --attempts N`: shows the tries as they run, and lets a person choose one."""

import os
import select
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from teatro import Client, Session, calling_process
from teatro.cli.common import print_json, say
from teatro.cli.follow import Asker, Signals, asker
from teatro.cli.output import Output, Style
from teatro.plain_text import one_line, paint, printable, wants_colour
from teatro.render import events as render
from teatro.render.diff import readable_diff
from teatro.render.printing import table_lines
from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import Follow
from teatro.sdk.result import Attempt, Result
from teatro.services.attempts import Attempts, about_tests
from teatro_core.messages import events as e
from teatro_lib.task_ids import task_id


def run_attempts(
    client: Client,
    goal: str,
    count: int,
    arguments: Mapping[str, Any],
    style: Style,
    interactive: bool,
    terminal: int | None,
) -> int:
    """With a `terminal`, a person answers the approvals and chooses."""
    operations = client.operations
    attempts = Attempts(operations, count, arguments)
    client.complete(attempts.start(goal, interactive))
    sessions = [feed.info.id or 0 for feed, _ in attempts.started]
    ids = [task_id(operations.home, operations.project, session) for session in sessions]
    if arguments.get("detach"):
        if style.format == "text":
            say("\n".join(ids))
        else:
            print_json({"status": "running", "sessionIds": sessions, "ids": ids})
        return 0
    operations.notify(f"Each attempt works in a worktree of its own: {', '.join(ids)}.")
    ranked = client.complete(attempts.wait(_Progress(client, style, terminal, sessions).follow))
    if terminal is not None and not attempts.is_interrupted and any(each.files for each in ranked):
        follow_up = asker(client, terminal, style.quiet)
        result = _Chooser(client, attempts, ranked, sessions, terminal, follow_up).choose()
    else:
        if not style.quiet:
            print(_table(ranked, sessions), file=sys.stderr)
        result = client.complete(attempts.apply_best(ranked))
    if result.merge and not result.exit_code:
        operations.notify(result.merge.message)
    if style.format == "jsonl":
        print_json(result)
    Output(style).finish(result)
    return result.exit_code


class _Progress:
    """Prints a line for each call, under its attempt's number. One attempt at a time has the terminal to ask on."""

    def __init__(self, client: Client, style: Style, terminal: int | None, sessions: list[int]) -> None:
        self._client, self._style, self._terminal, self._sessions = client, style, terminal, sessions
        self._colour = wants_colour(sys.stderr)
        self._asking: Feed | None = None

    def follow(self, feed: Feed, task: str) -> Operation[None]:
        operations, label = self._client.operations, f"[{self._sessions.index(feed.info.id or 0) + 1}]"
        while event := (yield from operations.next_event(feed)):
            while self._asking:
                yield from operations.connection.wait()
            self._show(label, event, feed)
            if isinstance(event, e.TaskTerminated):
                return
            if feed.pending and not feed.queue and self._terminal is not None:
                yield from self._ask(label, feed, task, self._terminal)

    def _show(self, label: str, event: e.Event, feed: Feed) -> None:
        if self._style.format == "jsonl":
            print_json({"sessionId": feed.info.id, "event": event})
            return
        match event:
            case e.ToolStarted() if event.summary:
                width = (os.get_terminal_size(2).columns if sys.stderr.isatty() else 0) or 160
                line = render.start_line(event, self._colour, width - len(label) - 1, self._style.verbose)
            case e.SystemNotice():
                line = printable(event.text) + "\n"
            case e.TaskTerminated():
                line = one_line(f"{event.status.capitalize()}. {event.error}", 300) + "\n"
            case _:
                return
        if not self._style.quiet:
            sys.stderr.write(f"{paint(label, 'dim', self._colour)} {line}")

    def _ask(self, label: str, feed: Feed, task: str, terminal: int) -> Operation[None]:
        operations = self._client.operations
        asking = Asker(Session(self._client, feed, task), terminal, Output(self._style), Signals(()))
        self._asking, prompt = feed, next(iter(feed.pending.values()))
        os.write(terminal, f"Attempt {label} asks:\n".encode())
        try:
            while prompt in feed.pending.values() and not feed.queue and not operations.interrupt.received:
                is_listening = asking.refresh()
                if is_listening and asking.prompt and select.select([terminal], [], [], 0)[0]:
                    is_listening = asking.read()
                if not is_listening:  # Nobody can answer any more.
                    operations.interrupt.received = True
                yield from operations.connection.wait()
        finally:
            asking.retire()
            self._asking = None


class _Chooser:
    def __init__(
        self,
        client: Client,
        attempts: Attempts,
        ranked: list[Attempt],
        sessions: list[int],
        terminal: int,
        follow_up: Follow | None,
    ) -> None:
        self._client, self._attempts, self._ranked, self._sessions = client, attempts, ranked, sessions
        self._terminal, self._follow_up = terminal, follow_up
        self._by_number = {str(sessions.index(each.session_id) + 1): each for each in ranked}

    def choose(self) -> Result:
        import termios

        client, attempts, ranked = self._client, self._attempts, self._ranked
        best = next(iter(self._by_number)) if ranked[0].passed else ""
        calling_process.await_foreground()
        termios.tcflush(self._terminal, termios.TCIFLUSH)  # What was typed earlier must not choose.
        self._write("\n".join(["", _table(ranked, self._sessions), *about_tests(ranked), "\n"]))
        while True:
            enter = f" (Enter for {best})" if best else ""
            self._write(f"Merge which number{enter}? Or: [d]iff NUMBER, [k]eep all for later, discard [a]ll: ")
            typed = os.read(self._terminal, 4096).decode(errors="replace")
            answer = "".join(typed.lower().split()) or (best if typed else "k")
            if chosen := self._by_number.get(answer):
                # The person has seen how its checks ended, and may overrule them.
                merge = client.complete(attempts.merge(chosen, self._follow_up, checks=chosen.passed))
                return client.complete(attempts.conclude(ranked, merge))
            if shown := self._by_number.get(answer.removeprefix("diff").removeprefix("d") or best):
                diff = client.diff(shown.session_id)
                columns = os.get_terminal_size(self._terminal).columns
                self._write(f"\n{printable(shown.final)}\n\n{readable_diff(diff, wants_colour(sys.stderr), columns)}\n")
            elif answer in ("a", "all"):
                for each in ranked:
                    client.discard(each.session_id)
                return client.complete(attempts.conclude(ranked, None, "All attempts are discarded."))
            elif answer in ("k", "keep"):
                return client.complete(attempts.conclude(ranked, None, "Nothing was applied."))

    def _write(self, text: str) -> None:
        with open(self._terminal, "w", -1, "utf-8", "replace", closefd=False) as stream:
            stream.write(text)


def _table(ranked: Sequence[Attempt], sessions: list[int]) -> str:
    columns = {
        "#": lambda row: sessions.index(row.session_id) + 1,
        "ID": lambda row: row.id,
        "MODEL": lambda row: row.model,
        "STATUS": lambda row: row.status,
        "CHECKS": _checks,
        "CHANGE": lambda row: f"+{row.added} -{row.removed} in {row.files}" if row.files else "none",
        "COST": _cost,
    }
    return "\n".join(table_lines(ranked, columns))


def _checks(attempt: Attempt) -> str:
    passed = sum(check.status == "passed" for check in attempt.checks)
    return f"{passed}/{len(attempt.checks)} passed" if attempt.checks else "none ran"


def _cost(attempt: Attempt) -> str:
    usage = attempt.usage
    return f"{usage.total_tokens:,} tokens" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
