"""A search whose record a test writes step by step, as the engine would."""

import copy
import json
import time
from dataclasses import asdict

import numpy as np
from mlflow import MlflowClient

from rung.api.creating import create_record
from rung.api.fixed_trials import Pick
from rung.api.retraining import note_limits
from rung.results.search import Search
from rung.results.statistics import Estimate
from rung.results.types import Outcome
from rung.spec.model import Spec
from rung.store.files import remove, write_files
from rung.store.home import Home, new_id
from rung.store.record import Header, SearchState
from rung.tracking.mirror import Mirror
from rung.tracking.store import ready, tracking_uri
from rung.trial import Report, State, Trial


class Written:
    def __init__(self, home, name="s", kind="search", header=None, **fields):
        defaults = {
            "trainable": "code.py:train",
            "metric": {"name": "score", "goal": "maximize"},
            "parameters": {"x": {"min": 0.0, "max": 1.0}},
        }
        self.spec = Spec.model_validate({"name": name, **defaults, **fields})
        self.id, self.trials = new_id(name), {}
        self.folder = home.folder(self.id)
        (self.folder.path / "logs").mkdir(parents=True)
        header = Header(self.id, kind, time.time(), self.spec.model_dump(), [], **header or {})
        self.record = create_record(self.folder, header, {})
        self.search, self._mirror = Search(self.folder), None

    def report(self, number, epoch, params=None, **metrics):
        """A second report at one epoch adds to the first."""
        trial = self.trials.setdefault(number, Trial(number, params or {"x": number / 100}))
        trial.started = trial.started or time.time()
        report = Report(epoch, time.time(), metrics, None)
        if trial.curve and trial.curve[-1].epoch == epoch:
            earlier = trial.curve.pop()
            report = earlier._replace(metrics=earlier.metrics | metrics)
        trial.add(report := report._replace(score=self.spec.goal.score(*[report.metrics] * 2)))
        trial.metrics = report.metrics if trial.best_epoch == epoch else trial.metrics
        self.record.save([trial], [(number, report)])

    def set(self, number, **fields):
        vars(self.trials[number]).update(fields)
        self.record.save([self.trials[number]])

    def keep(self, number, epoch):
        """Makes this epoch's checkpoint the trial's only one. None drops it."""
        remove(self.folder.checkpoints(number))
        if epoch is not None:
            write_files(self.folder.checkpoint(number, epoch), {"state.pt": b"%a" % epoch * 5000})
        self.set(number, kept_epoch=epoch)

    def train(self, *scores, state=State.COMPLETED, params=None, **metrics):
        """A whole trial, with a checkpoint. Returns its number."""
        number = len(self.trials)
        for epoch, score in enumerate(scores, 1):
            self.report(number, epoch, params, score=score, **metrics)
        self.keep(number, self.trials[number].best_epoch)
        self.set(number, state=state, ended=time.time())
        return number

    def sync(self, state=SearchState.RUNNING, afresh=False):
        self.record.update(state=state)
        uri = ready(tracking_uri(self.folder), Home.of(self.folder))
        if afresh or self._mirror is None:
            self._mirror = Mirror(self.search, uri)
        return self._mirror.sync(state)

    def reopen(self, home):
        """The same search in a home that it was moved or copied to."""
        other = copy.copy(self)
        other.folder, other.trials = home.folder(self.id), copy.deepcopy(self.trials)
        other.search, other._mirror = Search(other.folder), None
        other.record = other.search.record
        return other

    def finish(self):
        self.record.update(ended=time.time())
        return self.sync(SearchState.FINISHED)

    def retrained(self, *scores, limits=True, register=None, source=0):
        """A finished retraining with a seed for each score, whose test score is a little lower."""
        origin = self.search.mirror_state.get(source)
        header = {"sources": [self.id], "register": register}
        made = Written(Home.of(self.folder), self.spec.name, "retrain", header, parameters={})
        for seed, score in enumerate(scores):
            made.train(score, params={"x": 0.5, "seed": seed})
            made.set(seed, source={"search": self.id, "trial": source, "run_id": origin.run_id})
            facts = json.dumps({"test": {"test_score": score - 0.01}}).encode()
            write_files(made.folder.evaluation(seed), {"facts.json": facts})
        if limits:
            pick = Pick(self.search, self.search.trial(source), "afresh", {"epochs": 99})
            note_limits(made.search, [pick] * len(scores))
        manifest = {"weights": {}, "requirements": ["numpy"], "classes": [], "input_shape": None}
        write_files(made.folder.model, {"manifest.json": json.dumps(manifest).encode()})
        np.savez(made.folder.model / "example.npz", input=np.ones((2, 1)), output=np.ones((2, 1)))
        test = {"test_score": Estimate.of([score - 0.01 for score in scores])}
        made.record.update(outcome=asdict(Outcome(made.id, "retrain", {"x": 0.5}, test=test)))
        made.finish()
        return made

    @property
    def client(self):
        return MlflowClient(*[tracking_uri(self.folder)] * 2)

    def run(self, number):
        return self.client.get_run(self.search.mirror_state.get(number).run_id)

    def history(self, number, name="score"):
        points = self.client.get_metric_history(self.run(number).info.run_id, name)
        return sorted((point.step, point.value) for point in points)
