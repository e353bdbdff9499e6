"""One round of files between a worker and the home executor. The kernel decides what may pass, and sees none of it."""

import os

from msgspec.structs import replace

from teatro_core.messages import workers as w
from teatro_core.messages.hosts import Site, Sync, Synced
from teatro_core.messages.tasks import Prompting, TaskOptions
from teatro_lib.running_task import RunningTask

MAX_TEXT_LENGTH = 4_000  # What a worker says about a round is cut to this.
MAX_ROUNDS = 20


class Exchange:
    """`asking` is the request that is open, and `outcome` the kernel's answer once there is none.

    `follows_crash` makes it first finish the round that an earlier process may have left half done. Otherwise changes
    that are already at home would be taken for the user's own.
    """

    def __init__(self, request: Sync, worker: str, task: RunningTask, follows_crash: bool) -> None:
        self.request, self._worker, self._origin = request, worker, task.handle.project
        self._is_subagent, self._redact_patterns = bool(task.options.parent), task.grant.redact_patterns
        self._options = _for_worker(task.options) if request.place else None
        self._collects = request.collect and worker == request.worker
        self.outcome: Synced | None = None
        self._rounds = 0
        self._begin(again=follows_crash and request.collect)

    def _begin(self, again: bool) -> None:
        request, self._again = self.request, again
        self._round = os.urandom(8).hex()
        self._gathered = w.Gathered(task=request.task, round=self._round)
        self._trouble, self._rounds = "", self._rounds + 1
        self._goes_on = again
        self.asking: w.Gather | w.Merge | w.Settle = w.Gather(
            task=request.task,
            round=self._round,
            session=request.session,
            origin=self._origin,
            options=self._options,
            collect=self._collects,
            stop=request.stop,
            beside=request.beside,
            again=again,
        )

    @property
    def is_at_home(self) -> bool:
        return isinstance(self.asking, w.Merge)

    def take(self, sender: str, answer: w.Answer) -> bool:
        """Returns whether this was the answer that is awaited."""
        if answer.round != self.asking.round or sender != ("executor" if self.is_at_home else self._worker):
            return False
        match self.asking, answer:
            case (w.Gather(), w.Gathered()) | (w.Merge(), w.Merged()) | (w.Settle(), w.Settled()) if answer.failure:
                self.outcome = self.failed(answer.failure[:MAX_TEXT_LENGTH])
            case w.Gather(), w.Gathered():
                self._after_gathering(answer)
            case w.Merge(changes=changes), w.Merged():
                self._trouble = " ".join(filter(None, (self._trouble, answer.trouble)))
                has_progressed = len(answer.held) < len(changes)  # What is held takes up room again.
                if self._gathered.has_more and has_progressed and not self.request.place:
                    self._goes_on |= self._rounds < MAX_ROUNDS
                held = (*answer.held, *self._gathered.left_out)
                self.asking = w.Settle(
                    task=answer.task,
                    round=self._round,
                    arriving=self.request.place,
                    state=self._gathered.state,
                    held=held,
                    tree=answer.tree,
                    pack=answer.pack,
                    is_shared=answer.is_shared,
                    quoted=answer.quoted,
                )
            case w.Settle(), w.Settled():
                self._end(answer.site)
            case _:
                return False
        return True

    def failed(self, reason: str) -> Synced:
        request = self.request
        if request.place:
            return Synced(task=request.task, mark=request.mark, failure=f"The worker could not take the task. {reason}")
        trouble = f"Files could not be exchanged with the worker. {reason}"
        if self._collects:
            trouble += " The worker keeps its changes for the session's next exchange there, also in a later task."
        return Synced(task=request.task, mark=request.mark, trouble=trouble)

    def _after_gathering(self, gathered: w.Gathered) -> None:
        request = self.request
        changes = gathered.changes if self._collects else ()
        trees = gathered.trees if request.place or (request.refresh and not self._again) else None
        self._gathered, self._trouble = replace(gathered, changes=()), gathered.trouble[:MAX_TEXT_LENGTH]
        if changes or request.place or trees is not None:
            checkpoint = request.place and trees is None and not self._is_subagent
            self.asking = w.Merge(
                task=request.task,
                round=self._round,
                session=request.session,
                origin=self._origin,
                changes=changes,
                trees=trees,
                checkpoint=checkpoint,
                arriving=request.place,
                writable=request.writable,
                redact_patterns=self._redact_patterns,
            )
        else:
            self._end(None)

    def _end(self, site: Site | None) -> None:
        if self._goes_on:
            self._begin(again=False)
        else:
            self.outcome = self._settled(site)

    def _settled(self, site: Site | None) -> Synced:
        request = self.request
        if not request.place:
            return Synced(task=request.task, mark=request.mark, trouble=self._trouble)
        if site is None or not all(_is_plain_path(path) for path in (site.project, site.folder)):
            return self.failed("It named no folder that can be used.")
        return Synced(
            task=request.task, mark=request.mark, site=replace(site, worker=self._worker), trouble=self._trouble
        )


def _for_worker(options: TaskOptions) -> TaskOptions:
    """A worker needs the size of a model's window, and neither its address nor what runs at home."""
    models = tuple(replace(model, base_url="", options={}) for model in options.models[:1])
    return replace(options, models=models, hosts=(), hooks=(), prompting=Prompting())


def _is_plain_path(path: str) -> bool:
    return path.startswith("/") and path.isprintable() and len(path) < MAX_TEXT_LENGTH
