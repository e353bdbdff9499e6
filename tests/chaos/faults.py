"""The faults. Each method returns whether it found something to strike."""

import contextlib
import itertools
import re
import threading
import time
from functools import partial
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

import psutil

import teatro
from teatro_core.runtime.startup import supervisor_pid
from tests.chaos.machine import descendants, kill_descendants, own, running, signal_all
from tests.chaos.projects import MCP_SERVER
from tests.chaos.record import LEASE_SECONDS, NEVER, Cancellation, Fault

RESTARTED = ("kernel", "redactor", "gateway", "executor", "broker")
PAUSE_SECONDS = (0.02, 0.4)
LONG_PAUSE_SECONDS = 6  # more than a task waits for a client that has gone
AIMED = re.compile("after an early call|during a")  # The moment for these may not come, though all is well.
RELAY = "teatro.remote.relay"


class FaultInjector:
    """`kinds` has each fault's weight and method. Pauses, cut links and a full disk last while others strike."""

    def __init__(self, record, stage, children, lanes, servers, usher, disk):
        self._record, self._stage, self._children, self._lanes = record, stage, children, lanes
        self._servers, self._model, self._usher, self._disk = servers, stage.model, usher, disk
        self._lasting = {}  # the faults that have yet to end, by what they hold
        kinds = self.kinds = {f"kill the {role}": (5, partial(self._kill, role)) for role in RESTARTED}
        for role in RESTARTED:
            kinds[f"pause the {role}"] = (1, partial(self._pause, role))
            kinds[f"pause, then kill the {role}"] = (2, partial(self._pause, role, last=SIGKILL))
            kinds[f"kill the {role} after an early call"] = (1.5, partial(self._kill_early, role, False))
            kinds[f"kill the {role} after an early call in text"] = (1.5, partial(self._kill_early, role, True))
        kill_mcp_server = partial(self._kill_one_with, MCP_SERVER)
        kinds |= {
            "kill the supervisor": (2, partial(self._kill, "supervisor")),
            "pause the supervisor": (1, partial(self._pause, "supervisor")),
            "kill several actors": (3, self._kill_several),
            "kill any process": (7, self._kill_any),
            "kill everything": (0.5, self._kill_everything),
            "kill a client": (6, self._kill_client),
            "pause a client": (4, self._pause_client),
            "cancel a task": (6, self._cancel),
            "cut a stream": (7, lambda _, dice: self._model.cut_a_stream(dice)),
            "cut a stream after an early call": (4, partial(self._cut_early, False)),
            "cut a stream after an early call in text": (4, partial(self._cut_early, True)),
            "kill the scheduler": (3, partial(self._kill, "scheduler")),
            "kill the MCP host": (1, partial(self._kill, "mcp")),
            "kill the MCP host during a call": (1, partial(self._in_mcp_call, partial(self._kill, "mcp"))),
            "kill the MCP server": (1, kill_mcp_server),
            "kill the MCP server during a call": (2, partial(self._in_mcp_call, kill_mcp_server)),
            "kill the daemon": (1.5, partial(self._signal_daemon, SIGKILL)),
            "stop the daemon": (0.7, partial(self._signal_daemon, SIGTERM)),
            "cut the web clients' link": (4, partial(self._cut_link, servers.web_link)),
            "kill a relay": (1, partial(self._kill_one_with, RELAY)),
            "cut the remote clients' link": (4, partial(self._cut_link, servers.laptop_link)),
            "kill a worker": (0.7, partial(self._signal_worker, SIGKILL)),
            "kill a worker during a command": (1, self._kill_busy_worker),
            "drain a worker": (0.7, partial(self._signal_worker, SIGTERM)),
            "pause a worker": (2, self._pause_worker),
            "cut a worker's link": (5, self._cut_worker_link),
            "silence a worker past its lease": (0.3, self._silence_worker),
        }
        if disk:
            kinds["fill the disk"] = (3, self._fill_disk)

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

    def _early_goals(self, in_text):
        """The goals whose client has seen a call start, of a reply that the model has yet to finish."""
        goals = set()
        for witness, _ in self._lanes.running.copy().values():
            kinds = [event["type"] for event in witness.events[-20:] if not event.get("errand")]
            latest = list(itertools.takewhile(lambda kind: kind != "assistant_complete", reversed(kinds)))
            if "calls_received" in latest and "tool_started" in latest[: latest.index("calls_received")]:
                goals.add(witness.goal)
        halted = set(self._model.goals.copy().values()) - {""}
        return {goal for goal in goals & halted if (self._record.kinds[goal] == "text") == in_text}

    def _cut_early(self, in_text, fault, dice):
        return self._model.cut_a_stream(dice, self._early_goals(in_text))

    def _kill_early(self, role, in_text, fault, dice):
        return bool(self._early_goals(in_text)) and self._kill(role, fault, dice)

    def _kill_several(self, fault, dice):
        victims = self._find(*dice.sample(RESTARTED, dice.randint(2, len(RESTARTED))))
        for victim in victims:
            signal_all([victim], SIGKILL)
            time.sleep(dice.uniform(0, 0.02))  # so that one dies while another comes back
        return bool(victims)

    def _kill_any(self, fault, dice):
        """Also one that is starting, a sandbox or a command. It is named afterwards if it was the supervisor."""
        with self._children.lock:
            everyone = descendants()
        if everyone:
            victim = dice.choice(everyone)
            if victim.pid == supervisor_pid(self._usher.operations.home):
                fault.kind = "kill the supervisor"
            signal_all([victim], SIGKILL)
        return bool(everyone)

    def _kill_everything(self, fault, dice):
        with self._children.lock:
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
        clients = [(witness, caller) for witness, caller in self._lanes.running.copy().values() if caller]
        if not clients:
            return None, []
        witness, caller = dice.choice(clients)
        pids = [caller.pid]
        with contextlib.suppress(psutil.Error):
            if (words := psutil.Process(caller.pid).cmdline())[:1] == ["sh"]:
                pids.append(int(words[-2]))
        return witness, own(pids)

    def _cancel(self, fault, dice):
        """Cancels any task that is at work, as `teatro cancel` does. It may be a subagent, an attempt or a duty."""
        tasks = [live for live in self._usher.complete(self._usher.operations.live()) if live.info.is_live]
        if not (tasks := [live for live in tasks if live.info.id]):
            return False
        chosen, asked = dice.choice(tasks), time.time()
        cancellation = Cancellation(chosen.project, chosen.info.id, asked, NEVER)
        self._record.cancellations.append(cancellation)
        with contextlib.suppress(teatro.TeatroError), teatro.Client(chosen.project, self._stage.env) as client:
            client.cancel(chosen.info.id)  # It fails if the task has just ended, or the disk is full.
            cancellation.confirmed = time.time()
        return True

    def _in_mcp_call(self, strike, fault, dice):
        latest = (x for witness, _ in self._lanes.running.copy().values() for x in witness.journaled[-1:])
        return any(x["type"] == "tool_started" and x["address"] == "mcp" for x in latest) and strike(fault, dice)

    def _kill_busy_worker(self, fault, dice):
        """It has a command that has left its mark, and sleeps."""
        for number, worker in self._servers.workers.copy().items():
            with contextlib.suppress(psutil.Error):
                if any(child.cmdline() == ["sleep", "0.2"] for child in worker.children(recursive=True)):
                    fault.worker = number
                    signal_all([worker], SIGKILL)
                    return True
        return False

    def _kill_one_with(self, word, fault, dice):
        victims = running(word)
        signal_all(victims and [dice.choice(victims)], SIGKILL)
        return bool(victims)

    def _signal_daemon(self, number, fault, dice):
        signal_all(victims := list(filter(None, [self._servers.daemon])), number)
        return bool(victims)

    def _worker(self, fault, dice):
        """Chooses a worker that is connected, and returns its process."""
        if workers := self._servers.workers.copy():
            fault.worker = dice.choice(sorted(workers))
        return workers.get(fault.worker)

    def _signal_worker(self, number, fault, dice):
        signal_all(victims := list(filter(None, [self._worker(fault, dice)])), number)
        return bool(victims)

    def _pause_worker(self, fault, dice):
        worker = self._worker(fault, dice)
        return bool(worker) and self._suspend(fault, [worker], dice.uniform(*PAUSE_SECONDS), SIGCONT)

    def _cut_link(self, link, fault, dice):
        """Ends its connections at once, or drops what they carry for a while and ends them then."""
        begin = dice.choice((link.cut, link.silence))
        return self._for_a_while(fault, link, dice.uniform(*PAUSE_SECONDS), begin, link.restore)

    def _cut_worker_link(self, fault, dice):
        return bool(self._worker(fault, dice)) and self._cut_link(self._servers.worker_links[fault.worker], fault, dice)

    def _silence_worker(self, fault, dice):
        """The worker lives on, and comes back after its tasks have moved."""
        if not self._worker(fault, dice):
            return False
        link = self._servers.worker_links[fault.worker]
        return self._for_a_while(fault, link, LEASE_SECONDS + 2, link.silence, link.restore)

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
