"""The faults. Each method returns whether it found something to strike."""

import contextlib
import itertools
import threading
import time
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP

import psutil

from teatro_core.runtime.startup import supervisor_pid
from tests.chaos.machine import descendants, kill_descendants, own, signal_all
from tests.chaos.record import NEVER, Fault

RESTARTED = ("kernel", "redactor", "gateway", "executor", "broker")
PAUSE_SECONDS = (0.02, 0.4)
LONG_PAUSE_SECONDS = 6  # more than a task waits for a client that has gone


class FaultInjector:
    """Pauses and a full disk last while the next faults strike."""

    def __init__(self, record, clients, model, usher, disk):
        self._record, self._clients, self._model, self._usher, self._disk = record, clients, model, usher, disk
        self._lasting = {}  # the faults that have yet to end, by what they hold
        self.kinds = {f"kill the {role}": (7, partial(self._kill, role)) for role in RESTARTED}
        self.kinds |= {f"pause the {role}": (2, partial(self._pause, role)) for role in (*RESTARTED, "supervisor")}
        self.kinds |= {
            f"pause, then kill the {role}": (2, partial(self._pause, role, last=SIGKILL)) for role in RESTARTED
        }
        self.kinds |= {
            f"kill the {role} after an early call": (2, partial(self._kill_early, role)) for role in RESTARTED
        }
        self.kinds |= {
            "kill the supervisor": (3, partial(self._kill, "supervisor")),
            "kill several actors": (4, self._kill_several),
            "kill any process": (7, self._kill_any),
            "kill everything": (1, self._kill_everything),
            "kill a client": (7, self._kill_client),
            "pause a client": (6, self._pause_client),
            "cut a stream": (11, lambda _, dice: model.cut_a_stream(dice)),
            "cut a stream after an early call": (6, lambda _, dice: model.cut_a_stream(dice, self._early_goals())),
        }
        if disk:
            self.kinds["fill the disk"] = (4, self._fill_disk)

    def strike(self, kind, dice):
        fault = Fault(kind, time.time())
        if not self.kinds[kind][1](fault, dice):
            return False
        if not any(fault is lasting for lasting in self._lasting.copy().values()):
            fault.ended = min(fault.ended, time.time())
        self._record.faults.append(fault)
        return True

    @property
    def is_calm(self):
        """A client's pause holds up nobody else."""
        return all(fault.kind == "pause a client" for fault in self._lasting.copy().values())

    def _find(self, *roles):
        return own(process.pid for process in self._usher.processes() if process.role in roles)

    def _kill(self, role, fault, dice):
        signal_all(victims := self._find(role), SIGKILL)
        return bool(victims)

    def _early_goals(self):
        """The goals whose client has seen a call start, of a reply that the model has yet to finish."""
        goals = set()
        for _, witness in self._clients.running.copy().values():
            kinds = [event["type"] for event in witness.events[-20:] if not event.get("errand")]
            latest = list(itertools.takewhile(lambda kind: kind != "assistant_complete", reversed(kinds)))
            if "calls_received" in latest and "tool_started" in latest[: latest.index("calls_received")]:
                goals.add(witness.goal)
        return goals & set(self._model.goals.copy().values()) - {""}

    def _kill_early(self, role, fault, dice):
        return bool(self._early_goals()) and self._kill(role, fault, dice)

    def _kill_several(self, fault, dice):
        victims = self._find(*dice.sample(RESTARTED, dice.randint(2, len(RESTARTED))))
        for victim in victims:
            signal_all([victim], SIGKILL)
            time.sleep(dice.uniform(0, 0.02))  # so that one dies while another comes back
        return bool(victims)

    def _kill_any(self, fault, dice):
        """Also one that is starting, a sandbox or a command. It is named afterwards if it was the supervisor."""
        everyone = descendants()
        if everyone:
            victim = dice.choice(everyone)
            if victim.pid == supervisor_pid(self._usher.operations.home):
                fault.kind = "kill the supervisor"
            signal_all([victim], SIGKILL)
        return bool(everyone)

    def _kill_everything(self, fault, dice):
        with self._clients.starting:
            kill_descendants()
        return True

    def _kill_client(self, fault, dice):
        _, processes = self._client(dice)
        signal_all(processes and [dice.choice(processes)], SIGKILL)
        return bool(processes)

    def _pause_client(self, fault, dice):
        witness, processes = self._client(dice)
        seconds = LONG_PAUSE_SECONDS if dice.random() < 0.2 else dice.uniform(*PAUSE_SECONDS)
        if not processes or not self._suspend(fault, processes, seconds, SIGCONT):
            return False
        witness.pauses.append(fault)
        return True

    def _client(self, dice):
        """One of the clients, with its own process and the one that it has handed its command to."""
        running = self._clients.running.copy()
        if not running:
            return None, []
        caller = dice.choice(list(running))
        pids = [caller.pid]
        with contextlib.suppress(psutil.Error):
            if (words := psutil.Process(caller.pid).cmdline())[:1] == ["sh"]:
                pids.append(int(words[-2]))
        return running[caller][1], own(pids)

    def _pause(self, role, fault, dice, last=SIGCONT):
        victims = self._find(role)
        return bool(victims) and self._suspend(fault, victims, dice.uniform(*PAUSE_SECONDS), last)

    def _suspend(self, fault, victims, seconds, last):
        begin, end = partial(signal_all, victims, SIGSTOP), partial(signal_all, victims, last)
        return self._for_a_while(fault, victims[0].pid, seconds, begin, end)

    def _fill_disk(self, fault, dice):
        fill = partial(self._disk.fill, dice.choice((0, 0, 4096, 65536)))
        return self._for_a_while(fault, "disk", dice.uniform(*PAUSE_SECONDS), fill, self._disk.free)

    def _for_a_while(self, fault, held, seconds, begin, end):
        def finish():
            end()
            fault.ended = time.time()
            del self._lasting[held]

        if held in self._lasting:
            return False
        self._lasting[held], fault.ended = fault, NEVER
        begin()
        timer = threading.Timer(seconds, finish)
        timer.daemon = True
        timer.start()
        return True
