"""The workers that are connected."""

from teatro.sdk.connection import Operation
from teatro.sdk.operations import Operations
from teatro.services.caller import Caller
from teatro_core.messages.base import Record
from teatro_core.messages.broker import ListWorkers, WorkerList
from teatro_core.messages.hosts import short_name


class WorkerRow(Record, frozen=True):
    """`id` serves as a label too. `running` counts calls."""

    id: str
    machine: str
    labels: tuple[str, ...]
    capacity: int
    running: int


def worker_list(operations: Operations) -> Operation[WorkerList]:
    found: WorkerList = yield from operations.connection.request("broker", ListWorkers())
    return found


def rows_of(found: WorkerList) -> list[WorkerRow]:
    rows = (
        WorkerRow(short_name(each.name), each.machine, each.labels, each.capacity, found.load.running.get(each.name, 0))
        for each in found.workers
    )
    return sorted(rows, key=lambda row: (row.machine, row.id))


def connected(caller: Caller) -> WorkerList:
    with caller.client as client:
        return client.complete(worker_list(client.operations))
