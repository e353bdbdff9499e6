"""The blocking API."""

from typing import Unpack

from teatro.api.methods import ClientMethods
from teatro.sdk.operations import Path
from teatro.sdk.result import Result
from teatro.sdk.sync import Driver, Session
from teatro.services.task import RunArguments


class Client(Driver, ClientMethods[Session]):
    """Works in `folder`, with `environment` (by default the process's own). `notify` gets lines meant for the user.

    A client and its sessions belong to one thread.
    """


def run(goal: str, folder: Path | None = None, **arguments: Unpack[RunArguments]) -> Result:
    """Run one task to its end, unattended."""
    with Client(folder) as client:
        return client.run(goal, **arguments)
