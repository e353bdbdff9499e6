"""Jobs and subagents: seeing what runs, and stopping it."""

import contextlib
import time

from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.plain_text import one_line
from teatro_core.messages import events as e
from teatro_core.runtime.errors import NotFoundError, UsageError

USAGE = "[NUMBER|stop [NUMBER|all]|background]"
SHOWN_LINES = 40
WIDTH = 76


@command("jobs", USAGE)
async def jobs(conversation: Conversation, text: str) -> None:
    """List the commands in the background, show one's output, or stop them"""
    work = conversation.state.work
    match text.lower().split():
        case []:
            _list_jobs(conversation)
        case ["background"]:
            if conversation.session is None:
                raise NotFoundError("The model is not waiting for a command.")
            await conversation.session.move_to_background()
        case ["stop"]:
            options = [Option(str(job.number), _row(job)) for job in work.running_jobs]
            if len(options) < 2:
                await _stop(conversation, work.running_jobs)
            elif chosen := await conversation.frontend.pick("Stop which job?", options):
                await _stop(conversation, [_job(conversation, chosen)])
        case ["stop", "all"]:
            await _stop(conversation, work.running_jobs)
        case ["stop", number]:
            await _stop(conversation, [_job(conversation, number)])
        case [number] if number.isdigit():
            job = _job(conversation, number)
            lines = work.job_outputs[job.number].latest(SHOWN_LINES)
            conversation.frontend.say("\n".join([_row(job), *(lines or ["It has printed no line."])]))
        case _:
            raise UsageError(f"Use it like this: /jobs {USAGE}")


@command("stop")
async def stop(conversation: Conversation, _: str) -> None:
    """Interrupt the task, and end all jobs"""
    running = conversation.state.work.running_jobs
    if not (conversation.session and (conversation.busy or running)):
        return conversation.frontend.say("Nothing is running.", "quiet")
    await conversation.interrupt()
    for job in running:
        with contextlib.suppress(NotFoundError):  # The interrupted task takes its own jobs with it.
            await conversation.session.stop_job(job.number)
    return None


@command("agents")
async def agents(conversation: Conversation, _: str) -> None:
    """List the subagents at work, and those that the model can call"""
    from teatro_lib.policy.rules import is_disabled

    rows = []
    for each in conversation.state.work.subagents:
        facts = [_age(each.started.ts), "in the background" if each.task else ""]
        facts.append(f"session {each.session}" if each.session.isdigit() else "")
        rows.append(f"  {each.started.tool_name} ({', '.join(filter(None, facts))})")
        rows.append(f"    {one_line(each.started.summary, WIDTH - 4)}")
    options = (await conversation.resolve()).options
    tools = await conversation.client.tools()
    offered = {spec.definition.name: spec.definition.description for spec in tools if "subagent" in spec.traits}
    offered |= {each.tool: each.description for each in options.subagents}
    offered = {name: purpose for name, purpose in offered.items() if not is_disabled(name, options.policy)}
    rows = ["At work:", *rows] if rows else ["No subagent is at work."]
    rows += ["", "The model can call:" if offered else "The settings disable all subagents."]
    for name, purpose in offered.items():
        rows += [f"  {name}", f"    {one_line(purpose, WIDTH - 4)}"]
    conversation.frontend.say("\n".join(rows))


def _list_jobs(conversation: Conversation) -> None:
    work, rows = conversation.state.work, []
    if not work.jobs:
        return conversation.frontend.say("This session has no jobs.", "quiet")
    for job in work.jobs.values():
        last = [line for line in work.job_outputs[job.number].latest(3) if line.strip()][-1:]
        rows += [_row(job), *(f"   │ {one_line(line, WIDTH - 5)}" for line in last)]
    conversation.frontend.say("\n".join(rows))
    return conversation.frontend.say("/jobs NUMBER shows a job's output, and /jobs stop NUMBER ends it.", "quiet")


async def _stop(conversation: Conversation, chosen: list[e.Job]) -> None:
    """Each end is announced when it has come."""
    running = [job for job in chosen if job.exit_code is None]
    if not (running and conversation.session):
        raise NotFoundError(f"Job {chosen[0].number} has ended already." if chosen else "No job is running.")
    for job in running:
        await conversation.session.stop_job(job.number)


def _job(conversation: Conversation, number: str) -> e.Job:
    known = {str(each): job for each, job in conversation.state.work.jobs.items()}
    if number not in known:
        raise NotFoundError(f"There is no job {number}. This session's jobs: {', '.join(known) or 'none'}.")
    return known[number]


def _row(job: e.Job) -> str:
    if job.exit_code is None:
        state = f"running {_age(job.began)}"
    else:
        state = "stopped" if job.is_stopped else f"exit code {job.exit_code}"
    return f"{job.number:<2} {state:<16} {one_line(job.command, WIDTH - 20)}"


def _age(began: float) -> str:
    minutes, seconds = divmod(max(0, int(time.time() - began)), 60)
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
