"""A search's one lasting process on a node. It imports the libraries, and forks each trial.

It has no threads, no CUDA and none of Ray, and never runs the user's code. It is started as
`python -m rung.worker.template`, and reads the driver's address and its node's name from stdin.
"""

import gc
import os
import pickle
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing.connection import wait
from pathlib import Path

import psutil

from rung.processes import adopt_orphans, die_with_parent, send, with_descendants
from rung.store.files import remove
from rung.worker import hooks, memory
from rung.worker.node_files import NodeFiles
from rung.worker.preloading import Preloader
from rung.worker.protocol import Address, DriverClient, DriverLost, Exited, Fork, Kill, MemoryLow
from rung.worker.trial_process import TrialProcess, describe

GLANCE_SECONDS = 0.1


class Template:
    def __init__(self, address: Address, node: str, scratch: Path) -> None:
        driver = DriverClient(address)
        self._address, self._channel = address, driver.channel
        self._briefing = briefing = driver.call("template", node)
        os.environ.update(briefing.env)
        self._files = NodeFiles(address, briefing, scratch)
        self._preloader = Preloader(self._files)
        self._fault: str | None = None
        self._children: dict[int, int] = {}
        """The driver's number for each, by process id."""
        self._deadlines: dict[int, float] = {}
        self._causes: dict[int, str] = {}
        self._wakeup = socket.socketpair()
        self._next_glance = 0.0

    def serve(self) -> None:
        """Until the driver hangs up."""
        try:
            self._files.prepare()
            hooks.install(self._briefing.written_for == "wandb")
            self._preloader.start()
        except Exception as error:
            self._fault = describe(error)
        self._wakeup[1].setblocking(False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._wakeup[1].fileno(), warn_on_full_buffer=False)
        while True:
            ready = wait([self._channel, self._wakeup[0]], GLANCE_SECONDS)
            if self._wakeup[0] in ready:
                self._wakeup[0].recv(4096)
            self._reap()
            if self._channel in ready:
                self._obey(self._channel.recv())
            if time.monotonic() > self._next_glance:
                self._glance()

    def _obey(self, order: Fork | Kill) -> None:
        if isinstance(order, Fork):
            self._preloader.learn()
            self._fork(order)
            return
        for pid in (pid for pid, number in self._children.items() if number == order.process):
            self._deadlines[pid], self._next_glance = time.monotonic() + order.grace, 0

    def _fork(self, order: Fork) -> None:
        sys.stdout.flush(), sys.stderr.flush()
        if pid := os.fork():
            self._children[pid] = order.process
            return
        try:
            die_with_parent()
            os.setsid()
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for inherited in (self._channel, *self._wakeup):
                inherited.close()
            os.environ.update(order.env)
            process = TrialProcess(self._address, self._briefing, self._files, self._preloader)
            process.serve(order.process, self._fault)
        except DriverLost:
            pass
        except BaseException as error:
            describe(error)
        finally:
            os._exit(0)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = ended[0], os.waitstatus_to_exitcode(ended[1])
                if pid not in self._children:
                    continue
                number = self._children.pop(pid)
                self._deadlines.pop(pid, None)
                if code:  # It had no chance to end what it started.
                    self._kill_orphans()
                self._channel.send(Exited(number, self._causes.pop(pid, "") or _cause(code)))

    def _kill_orphans(self) -> None:
        orphans = (p for p in psutil.Process().children() if p.pid not in self._children)
        send(with_descendants(orphans), signal.SIGKILL)

    def _glance(self) -> None:
        """Ends the processes whose time is up, and the largest if memory is running out."""
        now = time.monotonic()
        self._next_glance = now + GLANCE_SECONDS
        for pid in (pid for pid, deadline in self._deadlines.items() if deadline <= now):
            os.kill(pid, signal.SIGKILL)
        if self._children and (used := memory.share_in_use()) > memory.LOW:
            self._channel.send(MemoryLow())
            if used > memory.FULL and not self._causes and not self._deadlines:
                sizes = {pid: memory.held_by(_family(pid)) for pid in self._children}
                largest = max(sizes, key=sizes.__getitem__)
                if memory.share_in_use(-sum(sizes.values())) < memory.FULL:  # Else it is not ours.
                    self._causes[largest] = (
                        "the trial was killed because its node ran out of memory"
                    )
                    os.kill(largest, signal.SIGKILL)


def _family(pid: int) -> set[psutil.Process]:
    return with_descendants([psutil.Process(pid)])


def _cause(code: int) -> str:
    if code >= 0:
        return f"the trial's process exited with code {code}, as by os._exit"
    hint = " (as when memory runs out)" if code == -signal.SIGKILL else ""
    return f"the trial's process was ended by {signal.Signals(-code).name}{hint}"


def main() -> None:
    address, node, parent = pickle.load(sys.stdin.buffer)
    if parent is None and os.fork():  # Ray ends a worker's children with it, and this must last.
        os._exit(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    adopt_orphans()
    sys.dont_write_bytecode = True
    scratch = Path(tempfile.mkdtemp(prefix="rung-node-", dir=parent))
    try:
        with suppress(DriverLost, EOFError, OSError):
            gc.freeze()
            Template(address, node, scratch).serve()
    finally:
        send(with_descendants([psutil.Process()]), signal.SIGKILL)
        remove(scratch)
        os._exit(0)


if __name__ == "__main__":
    main()
