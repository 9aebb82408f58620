"""Searches with the real driver, template and trial processes, and threads for Ray's actors."""

import json
import signal
import textwrap
import threading
import time
from contextlib import closing, suppress
from itertools import count

import psutil

from harness import MAXIMIZE, PATIENCE
from rung.api.creating import create_record, keep_program
from rung.backends.tune.seats import Answer
from rung.driver import Driver
from rung.engine.backend import Worker
from rung.processes import send, wait_for, with_descendants
from rung.results.search import Search
from rung.spec.loading import load_spec
from rung.store.files import remove
from rung.store.home import Home
from rung.store.program import find_program
from rung.store.record import Header
from rung.worker import start_template
from rung.worker.protocol import DriverClient, DriverLost


class Lab:
    def __init__(self, path):
        self.path, self.folder = path, Home(path).folder("s")
        self.cards = ""
        self.during = lambda: None

    def write(self, name, text):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_text(textwrap.dedent(text))

    def lines(self, name):
        return (self.path / name).read_text().splitlines() if (self.path / name).exists() else []

    def search(self, code, name="s", **keys):
        """Runs `code`, which is a script unless it defines `train`, and gives the trials."""
        self.write("code_.py", code)
        is_script = not any(words in code for words in ("def train", "class train"))
        program = (
            {"command": ["python", "code_.py"]} if is_script else {"trainable": "code_.py:train"}
        )
        program = {} if {"command", "trainable"} & keys.keys() else program
        self.write(
            f"{name}.yaml", json.dumps({**program, "metric": MAXIMIZE, "parameters": {}, **keys})
        )
        spec = load_spec(self.path / f"{name}.yaml", {})
        program = find_program(spec, (self.path / name).parent)
        with Home(self.path).creating("s") as draft:
            keep_program(program, draft.code(0), None)
            header = Header("s", "search", time.time(), spec.model_dump(), [vars(program)])
            create_record(draft, header, {}).close()
        return self.resume()

    def resume(self, folder=None, **changes):
        self.folder = folder or self.folder
        record, before = Search(self.folder).record, set(psutil.Process().children())
        record.update(spec=record.header().spec | changes)
        remove(self.folder.drafts)
        self.folder.drafts.mkdir()
        driver = Driver(self.folder, self.path)
        backend, service = driver._backend, driver._serve("127.0.0.1")
        backend.seats.granted = workers = (driver._spec.concurrency or 1) * backend.together
        backend.packing.least = 1 / workers
        for number in range(workers):
            threading.Thread(target=self._act, args=(number, service), daemon=True).start()
        deadline = time.monotonic() + PATIENCE
        try:
            while not backend.engine.result:
                assert time.monotonic() < deadline, "the search is stuck"
                self.during()
                backend.tick()
                time.sleep(0.01)
            with backend.lock:
                driver._conclude(*backend.engine.result)
        finally:
            send(
                left := with_descendants(set(psutil.Process().children()) - before), signal.SIGKILL
            )
            wait_for(left, 5)
            backend.seats.all.clear()
            threading.Thread(target=service.shutdown, daemon=True).start()
        header = record.header()
        self.state, self.message, self.record = header.state, header.message, record
        return record.trials()

    def _act(self, number, service):
        worker, env = Worker(str(number), "node", self.cards), {"CUDA_VISIBLE_DEVICES": self.cards}
        with closing(DriverClient(service.address)) as driver, suppress(DriverLost):
            for ticket in map(str, count(number * 10**6)):
                if service.backend.engine.result:
                    return
                if driver.serve(worker, env, ticket) is Answer.START_TEMPLATE:
                    start_template(service.address, "node", str(self.path / ".rung"))

    def curve(self, number=0, name="score"):
        return [(r.epoch, r.metrics[name]) for r in self.record.curve(number) if name in r.metrics]

    def checkpoint(self, trial):
        return self.folder.checkpoint(trial.number, trial.kept_epoch)

    def log(self, number=0):
        return self.folder.log(number).read_text()
