"""Turns what services return into text, for commands and conversations alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic

import msgspec

from teatro.plain_text import local_time
from teatro.render.printing import Row, fields_text, print_listing, table_lines
from teatro.render.reports import REACH_NAMES
from teatro_core.util.wording import first_few
from teatro_lib.settings.config import SettingRow, as_text

if TYPE_CHECKING:
    from teatro.config.manage_policy import RuleRow, ToolRow
    from teatro.config.report import ModelRow
    from teatro.services.daemons.access import Pairing
    from teatro.services.edit import Edit, EditKind
    from teatro.services.health.status import Status
    from teatro.services.mcp import SignedOut, SignInStatus
    from teatro.services.schedules.service import ScheduleInfo
    from teatro.services.skills import catalogue, manage
    from teatro.services.usage import Remainder
    from teatro.services.workers.listing import WorkerRow
    from teatro_core.messages.broker import WorkerList
    from teatro_core.messages.model import Prices
    from teatro_core.messages.schedules import Run
    from teatro_lib.audit import AuditEntry
    from teatro_lib.mcp.control_tools import ServerStatus
    from teatro_lib.policy.verdict import Verdict
    from teatro_lib.usage import Spending


@dataclass(frozen=True)
class Table(Generic[Row]):
    """Cells by heading, and what to say when there are no rows."""

    columns: Mapping[str, Callable[[Row], object]]
    empty: str = ""

    def text(self, rows: Sequence[Row]) -> str:
        return "\n".join(table_lines(rows, self.columns)) if rows else self.empty

    def print(self, rows: Sequence[Row], as_json: bool) -> None:
        print_listing(rows, self.columns, as_json, self.empty)


def _cost(row: "Spending") -> str:
    if row.cost_usd is None:
        return "unknown" if row.requests else "-"
    return f"${row.cost_usd:,.4f}" + (f" + {row.unpriced_requests} unpriced" if row.unpriced_requests else "")


SPENDING_COLUMNS: "dict[str, Callable[[Spending], object]]" = {
    "REQUESTS": lambda row: f"{row.requests:,}",
    "CALLS": lambda row: f"{row.tool_calls:,}",
    "TOKENS IN": lambda row: f"{row.prompt_tokens:,}",
    "CACHED": lambda row: f"{row.cached_tokens:,}",
    "TOKENS OUT": lambda row: f"{row.completion_tokens:,}",
    "COST": _cost,
}
COST: "Table[Spending]" = Table({"": lambda row: row.name, **SPENDING_COLUMNS})
AUDIT: "Table[AuditEntry]" = Table(
    {
        "TIME (UTC)": lambda row: row.time[:19].replace("T", " "),
        "SESSION": lambda row: row.session,
        "TOOL": lambda row: row.tool,
        "OUTCOME": lambda row: row.outcome,
        "MS": lambda row: row.duration_ms,
        "APPROVED BY": lambda row: (row.approved_by or "-") + (" (outside the sandbox)" if row.unconfined else ""),
        "ACTION": lambda row: row.action,
    },
    "No tool call is on record.",
)
WORKERS: "Table[WorkerRow]" = Table(
    {
        "ID": lambda row: row.id,
        "MACHINE": lambda row: row.machine,
        "LABELS": lambda row: ",".join(row.labels),
        "RUNNING": lambda row: f"{row.running}/{row.capacity}",
    },
    "No worker is connected. `teatro invite worker` makes a ticket for one.",
)
PAIRINGS: "Table[Pairing]" = Table(
    {
        "ID": lambda row: row.id,
        "NAME": lambda row: row.name,
        "PAIRED": lambda row: local_time(row.created),
        "OPENS": lambda row: REACH_NAMES[row.reach],
    },
    "No device is paired.",
)
SETTINGS: Table[SettingRow] = Table(
    {
        "KEY": lambda row: row.key,
        "LAYER": lambda row: row.layer,
        "VALUE": lambda row: "" if row.value is None else as_text(row.value),
    }
)
SKILLS: "Table[manage.Row]" = Table(
    {
        "NAME": lambda row: row.name,
        "SOURCE": lambda row: row.source,
        "ACTIVE": lambda row: "yes" if row.active else "no",
        "DESCRIPTION": lambda row: "(cannot be read)" if row.problem else row.description,
    }
)
CATALOGUE: "Table[catalogue.Listing]" = Table(
    {"NAME": lambda row: row.name, "INSTALLS": lambda row: row.installs, "SOURCE": lambda row: row.source},
    "The catalogue has no such skill. Try fewer words.",
)
TOOLS: "Table[ToolRow]" = Table(
    {
        "TOOL": lambda row: row.tool,
        "EFFECT": lambda row: row.effect,
        "STATUS": lambda row: "disabled" if row.disabled else "enabled",
        "DENY": lambda row: row.deny,
        "REQUIRE": lambda row: row.require_confirm,
        "ALLOW": lambda row: row.allow,
    }
)
RULES: "Table[RuleRow]" = Table(
    {
        "TOOL": lambda row: row.tool or "(all)",
        "RULE": lambda row: row.kind,
        "PATTERN": lambda row: f"'{row.pattern}'" if row.pattern else "",
        "SOURCE": lambda row: row.source,
    },
    "There are no rules. Add one with `teatro safety allow`, `deny` or `require`.",
)
SCHEDULES: "Table[ScheduleInfo]" = Table(
    {
        "NAME": lambda row: row.name,
        "CRON": lambda row: f"{row.cron} {row.timezone or ''}",
        "STATE": lambda row: row.state,
        "NEXT": lambda row: local_time(row.next),
        "LAST": lambda row: f"{local_time(row.runs[0].due)} {row.runs[0].status}" if row.runs else "",
    },
    "This project has no schedules. `teatro schedule add` writes one.",
)
RUNS: "Table[Run]" = Table(
    {
        "NAME": lambda row: row.schedule,
        "DUE": lambda row: local_time(row.due),
        "TRIGGER": lambda row: row.trigger,
        "STATUS": lambda row: row.status,
        "OUTCOME": lambda row: row.note or row.result,
    },
    "Nothing has run yet.",
)
SERVERS: "Table[ServerStatus]" = Table(
    {
        "NAME": lambda row: row.name,
        "STATE": lambda row: row.state + (" (channel)" if row.channel else ""),
        "TRANSPORT": lambda row: row.transport,
        "TOOLS": lambda row: len(row.tools),
        "PROMPTS": lambda row: len(row.prompts),
        "SET IN": lambda row: row.source,
    },
    "No MCP server is set. Add one with `teatro mcp add`.",
)
SIGN_INS: "Table[SignInStatus]" = Table(
    {
        "NAME": lambda row: row.name,
        "SIGNED IN": lambda row: "yes" if row.signed_in else "no",
        "UNTIL": lambda row: "renews itself" if row.renews else local_time(row.expires_at or None),
        "SCOPES": lambda row: " ".join(row.scopes),
    },
    "No remote MCP server is set.",
)
_EDITS: "dict[EditKind, str]" = {
    "created": "Created {path}.",
    "existed": "{path} is already there, and was left as it is.",
    "set": "Set {name} in {path}.",
    "saved": "Saved {name} in {path}.",
    "removed": "Removed {name} from {path}.",
    "enabled": "{name} is enabled.",
    "disabled": "Disabled {name} in {path}.",
    "rule_added": "Added the {rule} rule '{value}' for {name} to {path}.",
    "rules_removed": "Removed the rules for {name} from {path}.",
    "rule_removed": "Removed {value!r} for {name} from {path}.",
    "server_added": "Added {name} to {path}. `teatro mcp status` tries it.",
    "program_added": "Added {name} to {path}. `teatro mcp status` tries it.\n"
    "It starts outside any project. Write '${{workspaceFolder}}' where it needs the project's path.",
    "provider_chosen": "Set the provider to {name} in {path}.",
    "model_chosen": "Set the model to {name} in {path}.",
    "window_learned": "Saved {name} in {path}.\nIts server reports a window of {value:,} tokens.",
    "key_saved": "Saved the key {name} in {path}.",
    "key_bound": "Saved the key {name} in {path}, for {value}.",
    "key_removed": "Removed the key {name} from {path}.",
    "no_key": "No key is saved for {name}.",
}


def edit(done: "Edit") -> str:
    return _EDITS[done.kind].format_map(msgspec.structs.asdict(done))


def edits(done: "Sequence[Edit]") -> str:
    return "\n".join(map(edit, done))


def signed_out(ended: "SignedOut") -> str:
    if not ended.had_sign_in:
        return f"There was no sign-in to {ended.name}."
    return f"Signed out of {ended.name}." + ("" if ended.not_revoked else " The server has revoked its tokens.")


def server_problems(rows: "Sequence[ServerStatus]") -> list[str]:
    return [f"{row.name}: {row.problem}" for row in rows if row.problem]


def servers(rows: "Sequence[ServerStatus]") -> str:
    return "\n".join([SERVERS.text(rows), *server_problems(rows)])


def indented_json(value: object) -> str:
    return msgspec.json.format(as_text(value))


def skill_changes(changes: "Sequence[manage.Change]") -> str:
    return "\n".join(map(_skill_change, changes)) or "No skill was added by `teatro skills install`."


def _skill_change(change: "manage.Change") -> str:
    lines = [f"{change.name}: {change.error}" if change.error else f"{change.name}: {change.status} ({change.path})"]
    if change.backup:
        lines.append(f"  Your version is kept in {change.backup}")
    if change.left_out:
        lines.append(f"  Left out, as links or hidden files: {first_few(change.left_out, 5)}")
    return "\n".join(lines)


def unpaired(gone: "Sequence[Pairing]") -> str:
    return "\n".join(f"Unpaired {each.name}." for each in gone) or "No device was paired."


def written(path: str) -> str:
    return f"Wrote {path}."


def enabled(name: str) -> str:
    return f"{name} is enabled."


def disabled(name: str) -> str:
    return f"{name} is disabled."


def fired(run: "Run") -> str:
    from teatro.services.schedules.service import session_name

    if run.status == "running":
        return f"Started. `teatro attach {session_name(run.schedule)}` follows it."
    return run.result


def cost(rows: "Mapping[str, Spending]") -> str:
    return COST.text(list(rows.values()))


def left_today(rows: "Sequence[Remainder]") -> str:
    return " and ".join(
        f"${row.left:,.2f} of ${row.limit:,.2f}" if row.is_dollars else f"{row.left:,.0f} of {row.limit:,.0f} tokens"
        for row in rows
    )


def prices(row: "ModelRow") -> str:
    if row.prices is None:
        return "unknown"
    tiers = "".join(f"; past {tier.above:,} prompt tokens, {_rates_text(tier)}" for tier in row.prices.tiers)
    return f"{_rates_text(row.prices)}, per million tokens{tiers} ({row.prices_source})"


def _rates_text(listed: "Prices") -> str:
    rates = {"in": listed.input, "out": listed.output, "cache read": listed.cache_read}
    rates["cache write"] = listed.cache_write
    return ", ".join(f"${rate:g} {label}" for label, rate in rates.items() if rate is not None)


def verdict(found: "Verdict") -> str:
    return fields_text(
        {
            "Verdict": found.action + (", to run outside the sandbox" if found.unconfined else ""),
            "Because": found.reason,
            '"Always" covers': ", ".join(found.scopes),
            "To allow it": found.remedy,
        }
    )


def status(found: "Status") -> str:
    is_well = found.broker in ("running", "stopped")
    return fields_text(
        {
            "Version": found.version,
            "Project": found.project,
            "Trust": None if found.trust == "not needed" else found.trust,
            "Model": found.model,
            "Key": found.key_source or (found.model and "none"),
            "Problem": found.problem,
            "Broker": found.broker if is_well else f"{found.broker}; see `teatro doctor`",
            "Running tasks": found.running_tasks,
            "Local model": None if found.local_model == "stopped" else found.local_model,
        }
    )


def waiting_calls(found: "WorkerList") -> str:
    return f"Waiting for a worker: {found.load.queued}" if found.load.queued else ""
