"""A warm worker: asks for a leg, runs it, and leaves the process as it found it."""

import faulthandler
import gc
import os
import socket
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn, cast

from rung.errors import RungError
from rung.processes import adopt_orphans
from rung.store.files import Files
from rung.worker import forms, gpu, isolation, tune_session
from rung.worker.code import Code
from rung.worker.evaluation import evaluate
from rung.worker.node_files import NodeFiles
from rung.worker.protocol import Address, Desk, DriverLost, Ending, Leg, LetGo, Line
from rung.worker.reporter import LegOver, Reporter
from rung.worker.script import ScriptKilled, train_script
from rung.worker.user_mlflow import RunBinder
from rung_trainables.errors import InputError, RestartError


class Runner:
    def __init__(self, address: Address, card: str | None) -> None:
        self._address, self._card = address, card
        self._desk = cast(Desk, Line(address))
        self._briefing = self._desk.briefing()
        os.environ.update(self._briefing.env)
        _prepare_process()
        self._sites: dict[int, NodeFiles] = {}
        self._seeder, self._binder = isolation.Seeder(), RunBinder(address)
        self._pristine = self._as_imported = isolation.Settings()
        self._code: Code | None = None
        self._program = 0
        self._gauge = gpu.MemoryGauge() if card else None

    def serve(self, ticket: str) -> None:
        """Runs the leg that the driver has for this ticket, if it has one."""
        try:
            gauge = self._gauge
            leg = self._desk.ask(ticket, self._card, gauge.read(os.getpid()) if gauge else 0)
            if isinstance(leg, LetGo):
                os._exit(0)
            if leg:
                with self._output_to_log(leg.trial), ExitStack() as stack:
                    if gauge:
                        stack.enter_context(gauge.watching(os.getpid()))
                    ending = self._run(ticket, leg)
                    self._tidy()
                self._desk.end(ticket, replace(ending, card_share=gauge.peak if gauge else 0))
                if gauge and ending.error:  # Its CUDA context may be dead.
                    os._exit(0)
        except DriverLost:
            isolation.end_children()
            os._exit(1)

    def _run(self, ticket: str, leg: Leg) -> Ending:
        try:
            site = self._load(leg.program)
            if self._card and site.uses_torch():
                gpu.require_cuda()
        except (Exception, SystemExit) as error:
            return Ending(_describe(error), is_fatal=True)
        self._desk.begin(ticket, forms.abilities(self._code and self._code.target))
        report = Reporter(self._desk, ticket, leg)
        self._seeder.seed(leg.config["seed"])
        try:
            with self._binder.trial(leg.trial):
                try:
                    return Ending(files=self._work(site, leg, report))
                finally:
                    report.wait()
        except LegOver:
            return Ending()
        except (Exception, SystemExit, KeyboardInterrupt) as error:
            if isinstance(error, SystemExit) and not error.code:
                return Ending()
            text = _describe(error)
            return Ending(
                text,
                was_killed=isinstance(error, ScriptKilled | MemoryError),
                card_was_full=self._card is not None and gpu.is_out_of_memory(text),
                retry_with=error.changes if isinstance(error, RestartError) else None,
            )

    def _work(self, site: NodeFiles, leg: Leg, report: Reporter) -> Files | None:
        config = site.localize(leg.config)
        if self._code is None:
            code = site.root() / site.program.workdir
            named = (code / word for word in site.program.command or [] if word.endswith(".py"))
            self._binder.bind_script([f for f in (*code.glob("*.py"), *named) if f.is_file()])
            return train_script(site.program, code, config, leg, self._briefing.metric, report)
        if leg.evaluation and leg.checkpoint:
            own = self._code.modules().values()
            trainable = forms.build(self._code.target, config, leg, self._desk)
            return evaluate(trainable, leg.checkpoint, leg.evaluation, own)
        forms.train(self._code.target, config, leg, self._desk, report)
        return None

    def _load(self, index: int) -> NodeFiles:
        if index not in self._sites:
            self._sites[index] = NodeFiles(self._address, self._desk, self._briefing, index)
        site = self._sites[index]
        root = site.root()
        if self._code and (index, root) != (self._program, self._code.root):
            self._unload()
        if self._code is None:
            site.enter()
            if reference := site.program.trainable:
                sys.argv = [reference]  # Code that parses arguments must not see Ray's.
                self._seeder.seed(self._briefing.seed)
                with _sparing_the_collector():
                    self._code, self._program = Code(reference, root, site.program.workdir), index
                    if "load_state_dict" in forms.abilities(self._code.target):
                        import torch  # noqa: F401  For checkpoints, off the trial's clock.
                self._as_imported = isolation.Settings()
        return site

    def _tidy(self) -> None:
        had_children = isolation.end_children()
        if self._code and not had_children and self._code.is_as_imported():
            self._as_imported.restore()
        else:
            self._unload()

    def _unload(self) -> None:
        if self._code:
            self._code.unload()
            gc.unfreeze()
        self._code = None
        self._pristine.restore()

    @contextmanager
    def _output_to_log(self, trial: int) -> Iterator[None]:
        with closing(Line(self._address)) as line:
            line.call("upload_log", trial)
            with isolation.output_to(line.socket.fileno()):
                yield
            with suppress(OSError):
                line.socket.shutdown(socket.SHUT_WR)
                line.reader.read()  # The driver hangs up once all of it is written.


def _prepare_process() -> None:
    tune_session.install()
    adopt_orphans()
    faulthandler.enable(2, all_threads=False)
    sys.dont_write_bytecode = True
    leave, own_pid = os._exit, os.getpid()

    def leave_saying_so(status: int) -> NoReturn:
        if os.getpid() == own_pid:
            with suppress(OSError):
                os.write(2, f"os._exit({status}) was called\n".encode())
        leave(status)

    os._exit = leave_saying_so


@contextmanager
def _sparing_the_collector() -> Iterator[None]:
    """Importing torch makes a million lasting objects, which need not be searched for cycles."""
    is_first = "torch" not in sys.modules
    if is_first:
        gc.disable()
    try:
        yield
    finally:
        gc.enable()
    if is_first and "torch" in sys.modules:
        gc.freeze()


def _describe(error: BaseException) -> str:
    """The user's traceback without Rung's frames, also printed to the trial's log."""
    if isinstance(error, RungError | InputError | RestartError):
        text = str(error)
    elif isinstance(error, SystemExit):
        text = f"the trial called sys.exit({error.code!r})"
    else:
        summary = traceback.TracebackException.from_exception(error)
        own = (str(Path(__file__).parent), "<frozen importlib")
        summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(own)]
        text = "".join(summary.format()).rstrip()
    print(text, file=sys.stderr)
    return text
