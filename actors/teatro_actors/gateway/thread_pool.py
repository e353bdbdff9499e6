"""Keeps threads between requests, since starting one costs a tenth of a step."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

MAX_IDLE = 16


class ThreadPool:
    """Runs every job at once, on the thread that was last busy or on a new one."""

    def __init__(self) -> None:
        self._idle: list[SimpleQueue[Callable[[], None]]] = []

    def run(self, job: Callable[[], None]) -> None:
        """Starts `job`. Only one thread may call this."""
        if self._idle:
            self._idle.pop().put(job)
            return
        jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        jobs.put(job)
        threading.Thread(target=self._work, args=(jobs,), daemon=True).start()

    def _work(self, jobs: SimpleQueue[Callable[[], None]]) -> None:
        while True:
            jobs.get()()
            if len(self._idle) >= MAX_IDLE:
                return
            self._idle.append(jobs)
