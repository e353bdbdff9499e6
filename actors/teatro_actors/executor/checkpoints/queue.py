"""Does the work on each project's store off the loop, one job after another."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

T = TypeVar("T")

THREADS = 2  # more only contend for the interpreter; with one, a huge project would hold up all the others

_pool = ThreadPoolExecutor(THREADS, "checkpoints")
_lock = threading.Lock()
_waiting: dict[str, deque[tuple[Future[Any], Callable[[], Any]]]] = {}


def submit(project: str, job: Callable[[], T]) -> Future[T]:
    """Jobs of one project run in the order in which they were submitted."""
    future: Future[T] = Future()
    with _lock:
        if project not in _waiting:
            _waiting[project] = deque()
            _pool.submit(_serve, project)
        _waiting[project].append((future, job))
    return future


def drain() -> None:
    with _lock:
        futures = [future for jobs in _waiting.values() for future, _ in jobs]
    wait(futures)


def _serve(project: str) -> None:
    with _lock:
        jobs = _waiting[project]
    while True:
        future, job = jobs[0]
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
        with _lock:
            jobs.popleft()
            if not jobs:
                del _waiting[project]
                return
