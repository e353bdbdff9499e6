"""One goal or command for each item of a list, spread over the workers."""

import asyncio
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

import msgspec

from teatro.sdk.aio import AsyncClient, AsyncSession
from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import TaskArguments
from teatro.services.workers.listing import worker_list
from teatro_core.messages import events as e
from teatro_core.messages.base import Record
from teatro_core.messages.broker import WorkerInfo
from teatro_core.messages.hosts import short_name
from teatro_core.messages.workers import ANY_WORKER, has_label, no_match
from teatro_core.runtime.errors import TeatroError, UsageError

MARK = "{}"
MAX_ITEMS = 10_000
MAX_AT_ONCE = 256
RECOUNT_SECONDS = 1  # of the pool, which an autoscaler may grow
RETURN_SECONDS = 0.1  # between looks for the workers of a broker that has just started


class ItemResult(Record, frozen=True):
    """`output` is the answer, or what the command printed. A command has no session."""

    item: str
    status: str
    exit_code: int
    output: str = ""
    error: str | None = None
    worker: str = ""
    elapsed_ms: int = 0
    session_id: int | None = None


def items_in(data: bytes) -> list[str]:
    """One to a line. Blank lines do not count."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The list of items is not UTF-8 text. Save it so, with one item to a line.") from None
    return list(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))


def goal_for(template: str, item: str) -> str:
    return template.replace(MARK, item) if MARK in template else f"{template}\n\n{item}"


def command_for(template: str, item: str) -> str:
    """The item is one quoted word, so it is refused a place where quotes would not hold."""
    parts = template.split(MARK) if MARK in template else [template.rstrip() + " ", ""]
    for count in range(1, len(parts)):
        before = "item".join(parts[:count])
        try:
            shlex.split(before)
            is_bare = not (before.endswith("$") or "<<" in before or before.count("`") % 2)
        except ValueError:
            is_bare = False
        if not is_bare:
            raise UsageError(
                f"Write {MARK} as a plain word, outside quotes and here-documents: Teatro quotes each item."
            )
    return shlex.quote(item).join(parts)


async def fan_out(
    client: AsyncClient,
    template: str,
    items: Sequence[str],
    arguments: TaskArguments,
    is_command: bool = False,
    at_once: int | None = None,
    on_result: Callable[[ItemResult], None] = lambda _: None,
) -> list[ItemResult]:
    """The results, in the order of `items`. Each is an unattended task; by default as many run as the workers hold."""
    if not 0 < len(items) <= MAX_ITEMS:
        raise UsageError(f"Give from 1 to {MAX_ITEMS:,} items: as arguments, in a file with --items, or on stdin.")
    if any(re.search(r"[\x00-\x08\n-\x1f\ud800-\udfff]", item) for item in items):
        raise UsageError("An item holds a line break or a control character. Give one item to a line, as UTF-8 text.")
    if is_command:
        goals = [
            msgspec.json.encode({"command": command_for(template, item), "timeout": 3600}).decode() for item in items
        ]
    else:
        goals = [goal_for(template, item) for item in items]
    label, operations = arguments.get("on") or ANY_WORKER, client.operations
    arguments = arguments | {"on": label, "one_shot": True, "rejoin": False, "background": True}
    resolved = operations.resolve(template, arguments, "bash" if is_command else "")
    for notice in resolved.notices:
        operations.notify(notice)
    resolved = msgspec.structs.replace(resolved, notices=())
    while not (room := _capacity((found := await client.complete(worker_list(operations))).workers, label)):
        if found.complete:
            raise TeatroError(no_match(label, found.workers))
        await asyncio.sleep(RETURN_SECONDS)
    results: dict[int, ItemResult] = {}

    async def work(numbers: Iterator[int]) -> None:
        for number in numbers:
            if operations.interrupt.received:
                return
            results[number] = await _run(
                client, operations.start(goals[number], False, resolved, **arguments), items[number]
            )
            on_result(results[number])

    pending, lanes = iter(range(len(items))), list[asyncio.Task[None]]()
    try:
        while len(results) < len(items):
            more = min(at_once or room, MAX_AT_ONCE, len(items)) - len(lanes)
            lanes += [asyncio.create_task(work(pending)) for _ in range(more)]
            ended, running = await asyncio.wait(lanes, timeout=RECOUNT_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
            for lane in ended:
                lane.result()
            if operations.interrupt.received and not running:
                raise KeyboardInterrupt
            if running and not at_once:
                with suppress(TeatroError):
                    room = _capacity((await client.complete(worker_list(operations))).workers, label)
    finally:
        for lane in lanes:
            lane.cancel()
        await asyncio.gather(*lanes, return_exceptions=True)
    return [results[number] for number in range(len(items))]


def _capacity(workers: Sequence[WorkerInfo], label: str) -> int:
    return sum(worker.capacity for worker in workers if has_label(worker, label))


async def _run(client: AsyncClient, starting: Operation[tuple[Feed, str]], item: str) -> ItemResult:
    try:
        started = await client.complete(starting)
    except TeatroError as error:  # the other items go on
        return ItemResult(item, "failed", error.exit_code, error=str(error))
    return await _follow(AsyncSession(client, *started), item)


async def _follow(session: AsyncSession, item: str) -> ItemResult:
    worker = ""
    try:
        async for event in session:
            worker = short_name(event.site.worker) if isinstance(event, e.WorkerAssigned) else worker
        result = await session.result()
        await session.leave()
    except asyncio.CancelledError:
        with suppress(TeatroError):
            await session.cancel()
        raise
    except TeatroError as error:  # the other items go on
        return ItemResult(item, "failed", error.exit_code, error=str(error), worker=worker)
    details = (result.final, result.error, worker, result.elapsed_ms, result.session_id)
    return ItemResult(item, result.status, result.exit_code, *details)
