"""Reports on what was spent and done, for commands and conversations alike."""

import time
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from teatro.services.caller import Caller
from teatro_core.runtime.errors import NotFoundError
from teatro_lib.audit import AuditEntry, latest
from teatro_lib.usage import Spending, UsageLedger, day_of


def days_ago(days: int) -> str:
    """The first of the last `days` days."""
    return day_of(time.time() - (days - 1) * 86_400)


def cost_summary(caller: Caller, session: int | None) -> dict[str, Spending]:
    ledger = UsageLedger(caller.home)
    try:
        rows = {}
        if session:
            spent = ledger.total(project=caller.project, session=str(session))
            rows["session"] = replace(spent, name=f"Session {session}")
        return rows | {
            "project": replace(ledger.total(project=caller.project), name="This project"),
            "today": replace(ledger.total(since=days_ago(1)), name="Today, all projects"),
            "last30Days": replace(ledger.total(since=days_ago(30)), name="Last 30 days, all projects"),
        }
    finally:
        ledger.close()


def session_number(caller: Caller, session: str = "") -> int | None:
    """By default that of the active session, if there is one."""
    with caller.client as client:
        try:
            return client.find(session).id
        except NotFoundError:
            if session:
                raise
            return None


def audit(
    caller: Caller, count: Annotated[int, Meta(ge=1)] = 20, *, session: int | None = None, tool: str | None = None
) -> list[AuditEntry]:
    return latest(caller.home.project_store(caller.project), count, None if session is None else str(session), tool)
