"""Lists the workers that are connected."""

from teatro_core.messages.base import Record
from teatro_core.messages.broker import WorkerList
from teatro_core.messages.hosts import short_name


class WorkerRow(Record, frozen=True):
    """`id` serves as a label too. `running` counts calls."""

    id: str
    machine: str
    labels: tuple[str, ...]
    capacity: int
    running: int


def rows_of(found: WorkerList) -> list[WorkerRow]:
    rows = (
        WorkerRow(short_name(each.name), each.machine, each.labels, each.capacity, found.load.running.get(each.name, 0))
        for each in found.workers
    )
    return sorted(rows, key=lambda row: (row.machine, row.id))
