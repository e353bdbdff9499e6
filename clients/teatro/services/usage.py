"""Reports on what was spent and done, for the subcommands and their slash commands alike."""

import time
from collections.abc import Callable

from teatro_core.runtime.home import Home
from teatro_lib.audit import AuditEntry
from teatro_lib.usage import Spending, UsageLedger, day_of

SPENDING_COLUMNS: dict[str, Callable[[Spending], object]] = {
    "REQUESTS": lambda row: f"{row.requests:,}",
    "CALLS": lambda row: f"{row.tool_calls:,}",
    "TOKENS IN": lambda row: f"{row.prompt_tokens:,}",
    "CACHED": lambda row: f"{row.cached_tokens:,}",
    "TOKENS OUT": lambda row: f"{row.completion_tokens:,}",
    "COST": lambda row: cost_of(row),
}
AUDIT_COLUMNS: dict[str, Callable[[AuditEntry], object]] = {
    "TIME (UTC)": lambda entry: entry.time[:19].replace("T", " "),
    "SESSION": lambda entry: entry.session,
    "TOOL": lambda entry: entry.tool,
    "OUTCOME": lambda entry: entry.outcome,
    "MS": lambda entry: entry.duration_ms,
    "APPROVED BY": lambda entry: (entry.approved_by or "-") + (" (outside the sandbox)" if entry.unconfined else ""),
    "ACTION": lambda entry: entry.action,
}


def cost_of(row: Spending) -> str:
    if row.cost_usd is None:
        return "unknown" if row.requests else "-"
    return f"${row.cost_usd:,.4f}" + (f" + {row.unpriced_requests} unpriced" if row.unpriced_requests else "")


def days_ago(days: int) -> str:
    """The first of the last `days` days."""
    return day_of(time.time() - (days - 1) * 86_400)


def cost_summary(home: Home, project: str, session: str | None) -> dict[str, Spending]:
    ledger = UsageLedger(home)
    try:
        return ({"session": ledger.total(project=project, session=session)} if session else {}) | {
            "project": ledger.total(project=project),
            "today": ledger.total(since=days_ago(1)),
            "last30Days": ledger.total(since=days_ago(30)),
        }
    finally:
        ledger.close()
