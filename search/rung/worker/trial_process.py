"""A process that was forked to run one leg or, with `reuse_process`, one after another."""

import faulthandler
import gc
import os
import socket
import sys
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, cast

from rung.errors import RungError
from rung.processes import adopt_orphans
from rung.worker import adapters, gpu, leaving, ranks
from rung.worker.adapters import user_mlflow
from rung.worker.adapters.libraries import Libraries, reports_itself
from rung.worker.adapters.script import ScriptRun
from rung.worker.checkpoints import Checkpoints
from rung.worker.evaluation import evaluate
from rung.worker.frozen_files import FrozenFiles
from rung.worker.hooks.link import Link
from rung.worker.node_files import NodeFiles, ProgramFiles
from rung.worker.preloading import Preloader
from rung.worker.protocol import (
    Address,
    Briefing,
    DriverClient,
    DriverService,
    Ending,
    Fault,
    Leg,
    LegFault,
)
from rung.worker.reporter import LegOver, Reporter
from rung.worker.seeding import seed_all
from rung_trainables.errors import InputError, RestartError


class TrialProcess:
    def __init__(
        self, address: Address, briefing: Briefing, files: NodeFiles, preloader: Preloader
    ) -> None:
        self._address, self._briefing, self._files = address, briefing, files
        self._preloader, self._driver = preloader, cast(DriverService, DriverClient(address))
        self._gauge = gpu.MemoryGauge() if os.environ["CUDA_VISIBLE_DEVICES"] else None
        self._targets: dict[int, Any] = {}
        self._frozen: FrozenFiles | None = None
        self._root = Path()
        self._pid = os.getpid()

    def serve(self, number: int, node_fault: str | None) -> None:
        adopt_orphans()
        faulthandler.enable(2, all_threads=False)
        unready = Ending(Fault.SETUP, node_fault) if node_fault else self._ready_gpu()
        gauge = self._gauge
        while leg := self._driver.take(number, gauge.read(self._pid) if gauge else 0):
            with self._output_to_log(leg):
                ending = unready or self._run(leg)
                # After a fault, its CUDA context or its caches may be unsound.
                stays = self._briefing.reuses_process and not ending.fault
                if not stays:
                    leaving.run_exit_handlers()
                stays &= not leaving.end_children(spare_helpers=stays)
                self._preloader.teach(self._preloader.new_modules())
            self._driver.end(leg.id, replace(ending, card_share=gauge.peak if gauge else 0))
            if not stays:
                return
            gc.collect()

    def _ready_gpu(self) -> Ending | None:
        """Makes the CUDA context before there is a leg to wait for it."""
        users = [files.program for files in self._files.programs if files.uses_torch]
        checked = self._files.scratch / f"cuda-{os.environ.get('CUDA_VISIBLE_DEVICES')}"
        try:
            if self._gauge and any(program.trainable for program in users):
                gpu.require_cuda()
            elif self._gauge and users and not checked.exists():  # A script is forked from here.
                with ProcessPoolExecutor(1, get_context("fork")) as pool:
                    pool.submit(gpu.require_cuda).result()
                checked.touch()
        except RungError as error:
            return Ending(Fault.SETUP, str(error))
        except RuntimeError:
            pass  # The card is full for now. The leg will wait for room.
        return None

    def _run(self, leg: Leg) -> Ending:
        files = self._files.programs[leg.program]
        try:
            if leg.ranks > 1:
                ranks.join(leg, self._address)
            target = self._load(leg, files)
        except LegFault as fault:
            return Ending(fault.fault, str(fault))
        except (Exception, SystemExit) as error:
            return Ending(Fault.SETUP, describe(error))
        self._driver.begin(leg.id, adapters.abilities(target))
        with ExitStack() as stack:
            checkpoints = stack.enter_context(closing(Checkpoints(self._address, self._files)))
            report = Reporter.current = Reporter(
                self._driver, self._briefing, leg, checkpoints, self._gauge, lambda: self._note(leg)
            )
            stack.callback(report.close)
            try:
                try:
                    results = self._work(target, files, report, stack)
                finally:
                    if os.getpid() != self._pid:
                        os._exit(0)  # A process that the user's code forked has unwound to here.
                    report.wait()
                return Ending(results=results, was_cut=report.was_cut, error=report.cut_note)
            except (Exception, SystemExit, KeyboardInterrupt, LegFault) as error:
                return self._ending(error)

    def _load(self, leg: Leg, files: ProgramFiles) -> Any:
        """The trainable. A script has none."""
        self._files.note_use()
        os.chdir(files.workdir)
        user_mlflow.bind(self._address, None if leg.is_probe else leg.trial, files)
        if leg.program not in self._targets:
            self._root, reference = files.root(), files.program.trainable
            if self._files.shares_disk and not adapters.is_built_in(reference):
                self._frozen = FrozenFiles(files, self._files.search)
                self._frozen.install()
            sys.argv = [reference or ""]  # Code that parses arguments must not see Rung's.
            seed_all(self._briefing.seed)
            places = self._root, files.program.workdir
            target = reference and adapters.load(reference, *places, self._briefing.written_for)
            if reference and not callable(target):
                raise RungError(f"{reference} is neither a class nor a function")
            self._targets[leg.program] = target
            if self._briefing.reuses_process:
                gc.freeze()  # So that collecting each leg's leavings is quick.
        return self._targets[leg.program]

    def _work(
        self, target: Any, files: ProgramFiles, report: Reporter, stack: ExitStack
    ) -> str | None:
        leg = report.leg
        config = files.localize(leg.config)
        seed_all(config["seed"])
        libraries = partial(Libraries, report, self._driver, files, self._root, config)
        script, hooked, Link.current = None, None, None
        if not target:
            script = ScriptRun(files, self._root, config, report, libraries, self._in_script)
        elif adapters.is_plain_function(target):
            (hooked := libraries(not reports_itself(files))).follow_here()
        if self._gauge:  # Its thread may start only now that a script has been forked.
            stack.enter_context(self._gauge.watching(self._pid))
        if leg.evaluation and leg.checkpoint:
            trainable = adapters.build(target, config, leg, self._driver)
            return evaluate(trainable, leg.checkpoint, leg.evaluation, report, self._root)
        try:
            script.follow() if script else adapters.train(target, config, report, self._driver)
            if hooked:
                hooked.finish()
        except LegOver:
            pass
        except BaseException as error:
            is_clean_exit = isinstance(error, SystemExit) and not error.code
            if not is_clean_exit and (isinstance(error, LegFault) or not report.is_over):
                raise
        report.finish()
        return None

    def _note(self, leg: Leg) -> None:
        """By its first report, code has imported and read most of what it will."""
        modules = self._preloader.new_modules()
        self._preloader.teach(modules)
        self._driver.note_inputs(leg.id, self._frozen.take_noted(modules) if self._frozen else [])

    def _in_script(self, leg: Leg) -> None:
        """Does `_note` for a script's process, which needs a connection of its own."""
        self._driver = cast(DriverService, DriverClient(self._address))
        self._note(leg)

    def _ending(self, error: BaseException) -> Ending:
        text = describe(error)
        if self._gauge and gpu.is_out_of_memory(text):
            return Ending(Fault.CARD_FULL, text)
        if isinstance(error, LegFault):
            return Ending(error.fault, text)
        if isinstance(error, MemoryError):
            return Ending(Fault.KILLED, text)
        if isinstance(error, InputError) and text.partition(":")[0] == "data":  # Its parameter.
            return Ending(Fault.INPUT, text)
        fault = Fault.IO if isinstance(error, OSError) else Fault.CODE
        return Ending(
            fault, text, retry_with=error.changes if isinstance(error, RestartError) else None
        )

    @contextmanager
    def _output_to_log(self, leg: Leg) -> Iterator[None]:
        """Sends all that is printed to the trial's log: by C code, children and crashes too."""
        with closing(DriverClient(self._address)) as driver:
            driver.call("log", leg.id)
            originals = [os.dup(1), os.dup(2)]
            for number in (1, 2):
                os.dup2(driver.channel.fileno(), number)
            streams = sys.stdout, sys.stderr
            yield
            sys.stdout, sys.stderr = streams
            for number, (stream, original) in enumerate(zip(streams, originals, strict=True), 1):
                with suppress(OSError, ValueError):
                    stream.flush()
                os.dup2(original, number)
                os.close(original)
            with suppress(OSError):
                driver.channel.socket.shutdown(socket.SHUT_WR)
                driver.channel.socket.recv(1)  # The driver hangs up once all of it is written.


def describe(error: BaseException) -> str:
    """The user's traceback without Rung's frames, also printed to the trial's log."""
    if isinstance(error, RungError | InputError | RestartError | LegFault):
        text = str(error)
    else:
        summary = traceback.TracebackException.from_exception(error)
        own = (str(Path(__file__).parent), "<frozen ")
        summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(own)]
        text = "".join(summary.format()).rstrip()
    if isinstance(error, SystemExit):
        text = f"{text.rpartition('SystemExit')[0]}the trial called sys.exit({error.code!r})"
        text += "".join(f"\nafter: {line}" for line in _reason_to_exit(error))
    print(text, file=sys.stderr)
    return text


def _reason_to_exit(error: SystemExit) -> Iterator[str]:
    """argparse prints its reason, and exits with a bare 2."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "argparse" and frame.f_code.co_name == "error":
            yield f"argparse: {frame.f_locals.get('message')}"
