"""A task whose tools run on a worker: where each call goes, when its files are exchanged, and a worker's loss."""

from msgspec.structs import replace

from teatro_actors.kernel.history.handles import HOME_OUTPUT, recalled_handle
from teatro_actors.kernel.loop.state import WORKER_NOTE, PendingCall, State, Task, WorkerState, with_call
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages.hosts import Site, Sync, Synced, WorkerGone, short_name
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import Neighbour
from teatro_core.util.project import is_within

UNKNOWN = (
    "Outcome unknown: the worker that ran this call was lost. The call may have run in whole, in part or not at all. "
    "Check what happened before you repeat it."
)
MAY_BE_MISSING = "The last changes made there may not have come home."
KEPT = "Unless the worker has ended, it keeps them in {} for this session's next task there."
STAGED_LOST = "The changes that were staged there are lost."
REPLACED = "It replaces one that was lost, with its shell, jobs and staged edits: check that your changes are there."
Events = list[e.JournaledEvent]


def runs_at_home(call: ToolCall, catalogue: Catalogue) -> bool:
    if catalogue.has_trait(call.name, "recalls"):
        return recalled_handle(call).startswith(HOME_OUTPUT)
    return catalogue.has_trait(call.name, "at_home")


def must_wait(worker: WorkerState, at_home: bool) -> bool:
    """A call waits until the files on its side hold what was changed on the other."""
    return worker.site is None or worker.synced_seq < (worker.required_seq if at_home else worker.home_changed_seq)


def pending_effects(state: State, task: Task, session: str) -> list[Sync]:
    worker = task.worker
    if worker.synced_seq >= worker.required_seq:
        return []
    is_read_only = task.options.mode != "agent" and not _has_unsent(worker)
    writable = () if is_read_only else state.writable_there
    near = task.options.beside or Neighbour(session="", worker=state.last_worker)
    name = worker.site.worker if worker.site else near.worker
    sync = Sync(session=session, task=task.id, mark=worker.required_seq, worker=name, writable=writable)
    if worker.site is None:
        collect = bool(name) and name == state.changed_on
        return [replace(sync, place=True, collect=collect, label=task.options.on, beside=near.session)]
    edit = task.open_calls[0].call.id if task.open_calls and _is_edit_there(task.open_calls[0], worker.site) else ""
    collect = bool(worker.changed_seq) and not is_read_only
    refresh = worker.synced_seq < worker.home_changed_seq and not worker.ending
    stop = bool(worker.ending and worker.ending.status == "cancelled")
    return [replace(sync, collect=collect, refresh=refresh, stop=stop, edit=edit)]


def fold(state: State, before: Task | None, event: e.JournaledEvent) -> State:
    """`before` is the task as it was ahead of the event."""
    task = state.task
    assert task
    worker = task.worker
    match event:
        case e.TaskStarted():
            worker = WorkerState(required_seq=event.seq)
        case e.WorkerAssigned(site=site):
            start = site.worker + site.folder  # No folder at home can equal this.
            is_same_shell = start == state.start_folder
            writable = state.writable_there if site.worker == state.last_worker else ()
            state = replace(state, last_worker=site.worker, start_folder=start, writable_there=writable)
            state = state if is_same_shell else replace(state, folder=site.folder)
            changed = worker.required_seq if site.worker == state.changed_on else 0
            worker = replace(worker, site=site, synced_seq=worker.required_seq, was_placed=True, changed_seq=changed)
        case e.WorkerSynced():
            worker = replace(worker, synced_seq=event.mark, trouble=event.trouble)
        case e.WorkerLost():
            open_calls = tuple(_restarted(pending, event.worker) for pending in task.open_calls)
            task, state = replace(task, open_calls=open_calls), replace(state, start_folder="")
            earlier, unreported = (
                (*worker.lost_troubles, *filter(None, [worker.trouble])),
                event.trouble or worker.unreported_trouble,
            )
            worker = replace(
                worker,
                site=None,
                required_seq=event.seq,
                changed_seq=0,
                has_staged=False,
                trouble="",
                lost_troubles=earlier,
                unreported_trouble=unreported,
            )
        case e.SystemReminder(kind="worker_replaced"):
            worker = replace(worker, unreported_trouble="")
        case e.EndDeferred():
            worker = replace(worker, ending=event.end, required_seq=event.seq)
        case e.UserMessage():
            worker = replace(worker, ending=None)
        case e.CallOffered(started=started):  # It counts as started, since it may run.
            task = with_call(task, started.call_id, started=started, offer=event)
            if task.options.mode == "agent":
                worker, state = replace(worker, may_write=True), _allow_writes(state, worker.site, started)
        case e.CallReturned():
            task = with_call(task, event.call_id, started=None, offer=None)
        case e.ToolStarted() if task.options.mode == "agent" or "applies_plan" in event.traits:
            worker, state = replace(worker, may_write=True), _allow_writes(state, worker.site, event)
        case e.ToolResult() if (
            before and (pending := before.open_call(event.call_id)) and _may_change_files(pending.started)
        ):
            if not _is_at(pending, worker.site):
                worker = replace(worker, required_seq=event.seq, home_changed_seq=event.seq)
            elif _only_stages(pending):
                worker = replace(worker, has_staged=worker.has_staged or not event.error)
            elif worker.may_write:
                worker = replace(worker, required_seq=event.seq, changed_seq=event.seq, has_staged=False)
                state = replace(state, changed_on=state.last_worker)
    return replace(state, task=replace(task, worker=worker))


def react(task: Task, news: Synced | WorkerGone) -> Events:
    worker = task.worker
    if isinstance(news, WorkerGone):
        return _lose(task, worker.site, news) if worker.site and worker.site.worker == news.worker else []
    if worker.site is None:
        told = [e.SystemNotice(text=news.trouble)] if news.trouble else []
        return [*_assign(task, news.site), *told] if news.site and news.mark == worker.required_seq else []
    if news.mark <= worker.synced_seq:
        return []
    synced = e.WorkerSynced(mark=news.mark, trouble=news.trouble)
    is_news = news.trouble not in ("", worker.trouble) and not worker.ending
    return [synced, e.SystemNotice(text=news.trouble)] if is_news else [synced]


def at_end(task: Task, end: e.TaskTerminated, may_wait: bool) -> e.TaskTerminated | e.EndDeferred:
    """Defers the end, once, for the worker's last changes. A task whose work did not all arrive has failed."""
    worker = task.worker
    if may_wait and worker.changed_seq and worker.ending is None and end.status != "interrupted":
        return e.EndDeferred(end=end)
    # Calls are still open only if their results could not be journaled.
    is_changing = any(
        _is_at(pending, worker.site) and _may_change_files(pending.started) for pending in task.open_calls
    )
    unsent = ""
    if worker.site and (_has_unsent(worker) or is_changing):
        unsent = f"The task ended without waiting for its worker. {MAY_BE_MISSING} {KEPT.format(worker.site.project)}"
    if troubles := list(filter(None, (*worker.lost_troubles, worker.unreported_trouble, worker.trouble, unsent))):
        status = "failed" if end.status == "done" else end.status
        return replace(end, status=status, error="\n".join(filter(None, (end.error, *troubles))))
    return end


def release(task: Task) -> Events:
    """Ends the task once its files are home, unless the user has spoken since the answer."""
    worker = task.worker
    assert worker.ending
    if worker.site and worker.synced_seq < worker.required_seq:
        return []
    return [task.queued[0].as_message()] if task.queued and worker.ending.status == "done" else [worker.ending]


def _assign(task: Task, site: Site) -> Events:
    note = (
        f"Your tools run on another machine, where the folder {task.options.folder} is {site.folder}. "
        "Use relative paths. Changes to the project's files are copied home, where the git_* tools run."
    )
    told: e.JournaledEvent = e.ReminderQueued(text=note)
    if task.worker.was_placed:
        told = e.HostNoted(address=WORKER_NOTE, text=f"{note} {REPLACED}")
    sandbox = "" if site.sandbox else ", which has no sandbox"
    notice = e.SystemNotice(
        text=f"Tools run in {site.project} on {site.machine} (worker {short_name(site.worker)}){sandbox}."
    )
    return [e.WorkerAssigned(site=site), notice, *([] if task.options.direct else [told])]


def _lose(task: Task, site: Site, news: WorkerGone) -> Events:
    """Reads, and calls that were never sent, go through the gate again for the next worker."""
    unknown = [
        pending.result(UNKNOWN)
        for pending in task.open_calls
        if _is_at(pending, site)
        and _may_change_files(pending.started)
        and (news.sent is None or pending.call.id in news.sent)
    ]
    text = f"Worker {short_name(site.worker)} on {site.machine} is gone."
    trouble = f"{text} {MAY_BE_MISSING}" if _has_unsent(task.worker) else ""
    if task.worker.has_staged:
        trouble = f"{trouble or text} {STAGED_LOST}"
    return [*unknown, e.WorkerLost(worker=site.worker, trouble=trouble), e.SystemNotice(text=trouble or text)]


def _allow_writes(state: State, site: Site | None, started: e.ToolStarted) -> State:
    """Adds what a call could change to what is taken from the worker. A command could change any ordinary file."""
    if not (site and started.address == site.worker and _may_change_files(started)) or state.writable_there is None:
        return state
    if started.effect != "write" or not (started.intent and started.intent.writes):
        return replace(state, writable_there=None)
    names = (path[len(site.project) + 1 :] for path in started.intent.writes if is_within(path, site.project))
    return replace(state, writable_there=tuple(dict.fromkeys((*state.writable_there, *names))))


def _only_stages(pending: PendingCall) -> bool:
    return bool(pending.started and pending.started.staged and "applies_plan" not in pending.started.traits)


def _has_unsent(worker: WorkerState) -> bool:
    return worker.synced_seq < worker.changed_seq


def _restarted(pending: PendingCall, worker: str) -> PendingCall:
    is_elsewhere = pending.started and pending.started.address != worker
    return pending if is_elsewhere else replace(pending, started=None, offer=None, inspection=None)


def _is_at(pending: PendingCall, site: Site | None) -> bool:
    return bool(pending.started and site and pending.started.address == site.worker)


def _is_edit_there(pending: PendingCall, site: Site) -> bool:
    return bool(pending.started and pending.started.effect == "write" and _is_at(pending, site))


def _may_change_files(started: e.ToolStarted | None) -> bool:
    return bool(started and started.effect in ("write", "execute") and not started.changes_nothing)
