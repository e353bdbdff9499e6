"""Writes calls, prompts and usage as lines for a terminal. It knows no tool by name."""

from teatro.plain_text import one_line, paint, printable
from teatro.render.diff import readable_diff
from teatro.sdk.result import TotalUsage
from teatro_core.messages import events as e

DIFF_LINES = 20
_PHASE_MARKS = {"todo": "[ ]", "doing": "[>]", "done": "[x]"}


def start_line(started: e.ToolStarted, colour: bool, width: int, verbose: bool = False) -> str:
    room = max(20, width - len(started.tool_name) - 3)
    summary = printable(started.summary) if verbose else one_line(started.summary, room)
    return f"{paint(f'● {printable(started.tool_name)}', 'cyan', colour)} {summary}".rstrip() + "\n"


def result_lines(result: e.ToolResult, started: e.ToolStarted | None, colour: bool, width: int, verbose: bool) -> str:
    """Returns a call's diff or the gist of its failure, and with `verbose` all of its output."""
    if result.diff and not result.error:
        named = started.summary if started else ""
        return readable_diff(result.diff, colour, width, None if verbose else DIFF_LINES, named)
    if verbose:
        return "".join(f"  {line}\n" for line in printable(result.content).splitlines())
    if not result.error:
        return ""
    text = result.content.strip()
    line = text.partition("\n")[0]
    if result.is_abandoned:
        line = "The task ended while it ran." if started else "The task ended before it ran."
    elif result.exit_code is not None or (started and "shell" in started.traits):  # a command fails at its end
        output, _, ending = text.rpartition("\n")
        line = " ".join((ending, output.rstrip().rpartition("\n")[2])).rstrip()
    return paint(one_line(f"✗ {result.tool_name}: {line}", width), "red", colour) + "\n"


def plan_lines(plan: e.PlanUpdated, colour: bool, width: int) -> str:
    phases = (f"  {_PHASE_MARKS[phase.state]} {one_line(phase.title, width - 6)}\n" for phase in plan.phases)
    return paint(one_line(f"Plan: {plan.goal}", width), "bold", colour) + "\n" + "".join(phases)


def request(prompt: e.Prompt, colour: bool, width: int = 0) -> str:
    """Returns an approval or a question with nothing cut. With `width`, the reason is wrapped."""
    if isinstance(prompt, e.AskUser):
        options = "".join(f"  {n}. {printable(option)}\n" for n, option in enumerate(prompt.options, 1))
        return paint(printable(prompt.text), "bold", colour) + "\n" + options
    title = paint(f"? {printable(prompt.tool_name)}", "bold", colour)
    reason = f"Asks because {printable(prompt.reason)}."
    if width:
        from textwrap import fill

        reason = fill(reason, width, break_long_words=False, break_on_hyphens=False)
    reason = paint(reason, "dim", colour)
    diff = readable_diff(prompt.diff, colour, width, named=prompt.summary)
    return f"{title} {printable(prompt.summary)}\n{diff}{reason}\n"


def usage_line(usage: TotalUsage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    return (
        f"{usage.prompt_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.completion_tokens:,} out, {cost}"
    )
