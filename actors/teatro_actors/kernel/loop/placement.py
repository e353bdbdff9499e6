"""A task whose tools run on a worker: where each call goes, when its files are exchanged, and a worker's loss."""

from msgspec.structs import replace

from teatro_actors.kernel.loop.handles import HOME_OUTPUT, recalled_handle
from teatro_actors.kernel.loop.state import WORKER_NOTE, PendingCall, State, Task, WorkerState, with_slot
from teatro_actors.kernel.loop.tool_catalogue import Catalogue
from teatro_core.messages import events as e
from teatro_core.messages.hosts import Displaced, Site, Sync, Synced, short_name
from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import Neighbour
from teatro_core.util.project import is_within

UNKNOWN = (
    "Outcome unknown: the worker that ran this call was lost. The call may have run in whole, in part or not at all. "
    "Check what happened before you repeat it."
)
MAY_BE_MISSING = "The last changes made there may not have come home."
REPLACED = "It replaces one that was lost, with its shell and jobs: check that your latest changes are there."
Events = list[e.JournaledEvent]


def runs_at_home(call: ToolCall, catalogue: Catalogue) -> bool:
    return catalogue.has_trait(call.name, "at_home") or recalled_handle(call).startswith(HOME_OUTPUT)


def must_wait(stay: WorkerState, at_home: bool) -> bool:
    """A call waits until the files on its side hold what was changed on the other."""
    return stay.site is None or stay.synced_seq < (stay.required_seq if at_home else stay.stale)


def pending_effects(state: State, task: Task, session: str) -> list[Sync]:
    stay = task.stay
    if stay.synced_seq >= stay.required_seq:
        return []
    is_read_only = task.options.mode != "agent" and not _has_unsent(stay)
    writable = () if is_read_only else state.writable_there
    if stay.site is None:
        near = task.options.beside or Neighbour(session="", worker=state.worker)
        collect = bool(near.worker) and near.worker == state.changed_on
        return [
            Sync(
                session=session,
                task=task.id,
                mark=stay.required_seq,
                worker=near.worker,
                place=True,
                collect=collect,
                label=task.options.on,
                beside=near.session,
                writable=writable,
            )
        ]
    edit = task.slots[0].call.id if task.slots and _is_edit_there(task.slots[0], stay.site) else ""
    refresh, stop = (
        stay.synced_seq < stay.stale and not stay.ending,
        bool(stay.ending and stay.ending.status == "cancelled"),
    )
    collect = bool(stay.changed) and not is_read_only
    return [
        Sync(
            session=session,
            task=task.id,
            mark=stay.required_seq,
            worker=stay.site.worker,
            collect=collect,
            refresh=refresh,
            stop=stop,
            edit=edit,
            writable=writable,
        )
    ]


def fold(state: State, before: Task | None, event: e.JournaledEvent) -> State:
    """`before` is the task as it was ahead of the event."""
    task = state.task
    assert task
    stay = task.stay
    match event:
        case e.TaskStarted():
            stay = WorkerState(required_seq=event.seq)
        case e.WorkerAssigned(site=site):
            start = site.worker + site.folder  # which no folder at home can equal
            is_same_shell = start == state.start_folder
            writable = state.writable_there if site.worker == state.worker else ()
            state = replace(state, worker=site.worker, start_folder=start, writable_there=writable)
            state = state if is_same_shell else replace(state, folder=site.folder)
            changed = stay.required_seq if site.worker == state.changed_on else 0
            stay = replace(stay, site=site, synced_seq=stay.required_seq, began=True, changed=changed)
        case e.WorkerSynced():
            stay = replace(stay, synced_seq=event.mark, trouble=event.trouble)
        case e.WorkerLost():
            slots = tuple(_afresh(slot, event.worker) for slot in task.slots)
            task, state = replace(task, slots=slots), replace(state, start_folder="")
            earlier, untold = (*stay.earlier, *filter(None, [stay.trouble])), event.trouble or stay.untold
            stay = replace(
                stay, site=None, required_seq=event.seq, changed=0, trouble="", earlier=earlier, untold=untold
            )
        case e.SystemReminder(kind="worker_replaced"):
            stay = replace(stay, untold="")
        case e.EndDeferred():
            stay = replace(stay, ending=event.end, required_seq=event.seq)
        case e.UserMessage():
            stay = replace(stay, ending=None)
        case e.CallOffered(started=started):  # it counts as started, since it may run
            task = with_slot(task, started.call_id, started=started, offer=event)
            if task.options.mode == "agent":
                stay, state = replace(stay, may_write=True), _permit(state, stay.site, started)
        case e.CallReturned():
            task = with_slot(task, event.call_id, started=None, offer=None)
        case e.ToolStarted() if task.options.mode == "agent" or "applies_plan" in event.traits:
            stay, state = replace(stay, may_write=True), _permit(state, stay.site, event)
        case e.ToolResult() if before and (slot := before.slot(event.call_id)) and _may_change_files(slot.started):
            if not _is_at(slot, stay.site):
                stay = replace(stay, required_seq=event.seq, stale=event.seq)
            elif stay.may_write and not _only_stages(slot):
                stay = replace(stay, required_seq=event.seq, changed=event.seq)
                state = replace(state, changed_on=state.worker)
    return replace(state, task=replace(task, stay=stay))


def react(task: Task, news: Synced | Displaced) -> Events:
    stay = task.stay
    if isinstance(news, Displaced):
        return _lose(task, stay.site, news) if stay.site and stay.site.worker == news.worker else []
    if stay.site is None:
        told = [e.SystemNotice(text=news.trouble)] if news.trouble else []
        return [*_arrive(task, news.site), *told] if news.site and news.mark == stay.required_seq else []
    if news.mark <= stay.synced_seq:
        return []
    is_news = news.trouble not in ("", stay.trouble) and not stay.ending
    return [
        e.WorkerSynced(mark=news.mark, trouble=news.trouble),
        *([e.SystemNotice(text=news.trouble)] if is_news else []),
    ]


def at_end(stay: WorkerState, end: e.TaskTerminated) -> e.TaskTerminated | e.EndDeferred:
    """An end waits for the worker's last changes, but not twice. A task whose work did not all arrive has failed."""
    if stay.changed and stay.ending is None and end.status != "interrupted":
        return e.EndDeferred(end=end)
    unsent = f"The task ended without waiting for its worker. {MAY_BE_MISSING}" if _has_unsent(stay) else ""
    if troubles := list(filter(None, (*stay.earlier, stay.untold, stay.trouble, unsent))):
        status = "failed" if end.status == "done" else end.status
        return replace(end, status=status, error="\n".join(filter(None, (end.error, *troubles))))
    return end


def release(task: Task) -> Events:
    """The deferred end once it is due, unless the user has spoken since the answer."""
    stay = task.stay
    assert stay.ending
    if stay.site and stay.synced_seq < stay.required_seq:
        return []
    return [e.UserMessage(text=task.queued[0])] if task.queued and stay.ending.status == "done" else [stay.ending]


def _arrive(task: Task, site: Site) -> Events:
    note = (
        f"Your tools run on another machine, where the folder {task.options.folder} is {site.folder}. "
        "Use relative paths. Changes to the project's files are copied home, where the git_* tools run."
    )
    if task.stay.began:
        note += f" {REPLACED}"
    told: e.JournaledEvent = (
        e.HostNoted(address=WORKER_NOTE, text=note) if task.stay.began else e.ReminderQueued(text=note)
    )
    sandbox = "" if site.sandbox else ", which has no sandbox"
    notice = e.SystemNotice(
        text=f"Tools run in {site.project} on {site.machine} (worker {short_name(site.worker)}){sandbox}."
    )
    return [e.WorkerAssigned(site=site), notice, *([] if task.options.direct else [told])]


def _lose(task: Task, site: Site, news: Displaced) -> Events:
    """Reads, and calls that were never sent, go through the gate again for the next worker."""
    unknown = [
        e.ToolResult(
            call_id=slot.call.id, tool_name=slot.call.name, content=UNKNOWN, error=True, errand=bool(slot.errand)
        )
        for slot in task.slots
        if _is_at(slot, site) and _may_change_files(slot.started) and (news.sent is None or slot.call.id in news.sent)
    ]
    text = f"Worker {short_name(site.worker)} on {site.machine} is gone."
    text += f" {MAY_BE_MISSING}" if _has_unsent(task.stay) else ""
    return [
        *unknown,
        e.WorkerLost(worker=site.worker, trouble=text if _has_unsent(task.stay) else ""),
        e.SystemNotice(text=text),
    ]


def _permit(state: State, site: Site | None, started: e.ToolStarted) -> State:
    """Adds what a call could change to what is taken from the worker. A command could change any ordinary file."""
    if not (site and started.address == site.worker and _may_change_files(started)) or state.writable_there is None:
        return state
    if started.effect != "write" or not (started.intent and started.intent.writes):
        return replace(state, writable_there=None)
    names = (path[len(site.project) + 1 :] for path in started.intent.writes if is_within(path, site.project))
    return replace(state, writable_there=tuple(dict.fromkeys((*state.writable_there, *names))))


def _only_stages(slot: PendingCall) -> bool:
    return bool(slot.started and slot.started.staged and "applies_plan" not in slot.started.traits)


def _has_unsent(stay: WorkerState) -> bool:
    return stay.synced_seq < stay.changed


def _afresh(slot: PendingCall, worker: str) -> PendingCall:
    is_elsewhere = slot.started and slot.started.address != worker
    return slot if is_elsewhere else replace(slot, started=None, offer=None, inspection=None)


def _is_at(slot: PendingCall, site: Site | None) -> bool:
    return bool(slot.started and site and slot.started.address == site.worker)


def _is_edit_there(slot: PendingCall, site: Site) -> bool:
    return bool(slot.started and slot.started.effect == "write" and _is_at(slot, site))


def _may_change_files(started: e.ToolStarted | None) -> bool:
    return bool(started and started.effect in ("write", "execute") and not started.changes_nothing)
