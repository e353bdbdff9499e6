"""Events as lines for a person. It renders kinds of result, and knows no tool by name."""

from teatro.plain_text import one_line, paint, printable
from teatro.render.diff import colour_diff
from teatro.sdk.result import TotalUsage
from teatro_core.messages import events as e
from teatro_core.messages.hooks import HOOK_TOOL

DIFF_LINES = 20
_PHASE_MARKS = {"todo": "[ ]", "doing": "[>]", "done": "[x]"}


def progress(event: e.Event, colour: bool, width: int, verbose: bool = False) -> str:
    """What a task is doing, as whole lines, or nothing for an event that shows no progress."""
    match event:
        case e.ToolStarted(errand=True, summary=""):
            return ""
        case e.ToolResult(errand=True) if not event.error or event.tool_name == HOOK_TOOL:
            return ""
        case e.ToolStarted():
            room = max(20, width - len(event.tool_name) - 3)
            summary = printable(event.summary) if verbose else one_line(event.summary, room)
            return f"{paint(f'● {printable(event.tool_name)}', 'cyan', colour)} {summary}".rstrip() + "\n"
        case e.ToolResult():
            return _result(event, colour, width, verbose)
        case e.PlanUpdated():
            phases = (f"  {_PHASE_MARKS[phase.state]} {one_line(phase.title, width - 6)}\n" for phase in event.phases)
            return paint(one_line(f"Plan: {event.goal}", width), "bold", colour) + "\n" + "".join(phases)
        case e.SystemNotice():
            return f"teatro: {printable(event.text)}\n"
        case e.HistoryCompacted() | e.HistoryMasked():
            what = "Compacted the history" if isinstance(event, e.HistoryCompacted) else "Masked old output"
            return paint(f"{what}: about {event.tokens_freed:,} tokens freed.", "dim", colour) + "\n"
        case e.SubagentStarted() if event.session.isdigit():
            return paint(f"  Follow it with: teatro attach {event.session}", "dim", colour) + "\n"
        case e.OptionsChanged():
            return paint(f"Mode: {event.mode}{', approving by itself' if event.yolo else ''}.", "dim", colour) + "\n"
        case e.AssistantMessage(final=False):
            return printable(event.text).rstrip() + "\n"
    return ""


def request(prompt: e.Prompt, colour: bool, width: int = 0) -> str:
    """An approval or a question in full. Nothing of what is approved is cut. With `width`, the reason is wrapped."""
    if isinstance(prompt, e.AskUser):
        options = "".join(f"  {n}. {printable(option)}\n" for n, option in enumerate(prompt.options, 1))
        return paint(printable(prompt.text), "bold", colour) + "\n" + options
    title = paint(f"? {printable(prompt.tool_name)}", "bold", colour)
    reason = f"Asks because {printable(prompt.reason)}."
    if width:
        from textwrap import fill

        reason = fill(reason, width, break_long_words=False, break_on_hyphens=False)
    reason = paint(reason, "dim", colour)
    return f"{title} {printable(prompt.summary)}\n{colour_diff(prompt.diff, colour) if prompt.diff else ''}{reason}\n"


def usage_line(usage: TotalUsage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    return (
        f"{usage.prompt_tokens:,} tokens in ({usage.cached_tokens:,} cached), {usage.completion_tokens:,} out, {cost}"
    )


def _result(result: e.ToolResult, colour: bool, width: int, verbose: bool) -> str:
    if result.diff and not result.error:
        return colour_diff(result.diff, colour, None if verbose else DIFF_LINES)
    if verbose:
        return "".join(f"  {line}\n" for line in printable(result.content).splitlines())
    if result.error:
        text = result.content.strip()
        # A command's failure is at the end of its output, and a tool's own at the start.
        line = text.partition("\n")[0]
        if text.endswith("]"):
            output, _, ending = text.rpartition("\n")
            line = " ".join((ending, output.rstrip().rpartition("\n")[2])).rstrip()
        return paint(one_line(f"✗ {result.tool_name}: {line}", width), "red", colour) + "\n"
    return ""
