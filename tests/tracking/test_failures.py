"""When MLflow fails, the mirror ends complete or says what is missing."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from mlflow import MlflowClient, MlflowException
from mlflow.utils import request_utils

from rung.store.mirror_state import PARENT
from rung.store.record import SearchState
from rung.tracking import private_mlflow, runs
from rung.tracking.artifacts import Artifacts
from rung.tracking.remote import Tracker
from rung.trial import State


def test_a_refused_value_is_named_and_all_the_others_arrive(written, rung, monkeypatch):
    log_batch = MlflowClient.log_batch

    def picky(client, run_id, metrics, *others, **options):
        if any(metric.key == "odd" for metric in metrics):
            raise MlflowException.invalid_parameter_value("not here")
        log_batch(client, run_id, metrics, *others, **options)

    written.train(0.1, 0.2, odd=1)
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_batch", picky)
        assert written.finish()
    assert written.history(0) == [(1, 0.1), (2, 0.2)]
    assert (written.run(0).info.status, written.run(0).data.params["x"]) == ("FINISHED", "0.0")
    assert "values of trial 0: odd: not here" in rung("status", "s")

    written.sync(SearchState.FINISHED, afresh=True)
    assert (len(written.history(0)), len(written.history(0, "odd"))) == (2, 2)
    assert written.search.status().mirror_behind == 0


@pytest.mark.parametrize(
    ("error", "said", "is_lasting"),
    [
        (ConnectionResetError("the bucket is away"), "the bucket is away", False),
        (ModuleNotFoundError(name="boto3"), "needs the Python package boto3", True),
    ],
)
def test_a_file_that_fails_holds_up_nothing_else(written, monkeypatch, error, said, is_lasting):
    add_folder = Artifacts.add_folder

    def failing(artifacts, source, name):
        if source == written.folder.checkpoint(0, 1):
            raise error
        add_folder(artifacts, source, name)

    written.train(0.1)
    written.train(0.2)
    with monkeypatch.context() as patch:
        patch.setattr(Artifacts, "add_folder", failing)
        assert written.finish() == is_lasting
    assert {written.run(number).info.status for number in (PARENT, 0, 1)} == {"FINISHED"}
    assert written.client.list_artifacts(written.run(1).info.run_id, "checkpoint")
    (missing,) = written.search.status().mirror_missing
    assert missing.startswith("checkpoint of trial 0") and said in missing

    assert written.finish()
    assert written.client.list_artifacts(written.run(0).info.run_id, "checkpoint")
    assert written.search.status().mirror_behind == 0


def test_a_deleted_run_is_said_to_be_missing_and_is_completed_once_restored(written):
    written.report(0, 1, score=0.1)
    written.sync()
    written.client.delete_run(run_id := written.run(0).info.run_id)
    written.report(0, 2, score=0.2)
    written.set(0, state=State.COMPLETED)
    written.train(0.3)
    assert written.finish()
    assert written.search.status().mirror_missing == ["run of trial 0: it was deleted in MLflow"]
    assert written.run(1).info.status == "FINISHED"
    written.client.restore_run(run_id)
    written.finish()
    assert (len(written.history(0)), written.run(0).info.status) == (2, "FINISHED")


def test_a_search_whose_experiment_is_deleted_is_sent_to_a_new_one(written):
    written.train(0.1)
    written.sync()
    written.client.delete_experiment(written.search.status().experiment_id)
    with pytest.raises(runs.RunDeleted):
        written.finish()
    written.sync(SearchState.FINISHED, afresh=True)
    assert written.client.get_experiment(written.run(0).info.experiment_id).name == "s (2)"
    assert (written.history(0), written.search.status().mirror_behind) == ([(1, 0.1)], 0)


def test_searches_are_found_beyond_the_first_page_of_experiments(written, home, monkeypatch):
    written.train(0.1)
    written.finish()
    for name in "abc":
        written.client.create_experiment(name)
    search = MlflowClient.search_experiments
    monkeypatch.setattr(
        MlflowClient, "search_experiments", lambda *a, **k: search(*a, max_results=2, **k)
    )
    assert Tracker(f"sqlite:///{home.database}").locate("s").id == written.id


def test_on_databricks_an_experiment_is_named_by_a_path(written, monkeypatch):
    monkeypatch.setattr(runs, "MlflowClient", lambda *_: written.client)
    made = runs.Runs("databricks", written.search)
    assert written.client.get_experiment(made.experiment).name == "/Shared/s"


@pytest.mark.parametrize(("answers", "asked"), [([429, 429, 200], 3), ([503], 1), ([429] * 9, 4)])
def test_only_a_rate_limited_request_is_repeated(home, monkeypatch, answers, asked):
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            seen.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(answers[len(seen) - 1])
            self.end_headers()
            self.wfile.write(json.dumps({"experiment_id": "7"}).encode())

    monkeypatch.setattr(request_utils, "_get_request_session", request_utils._get_request_session)
    monkeypatch.setattr(private_mlflow, "RATE_LIMIT_WAITS", (0.01,) * 3)
    request_utils._cached_get_request_session.cache_clear()
    private_mlflow.wait_when_rate_limited()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            found = MlflowClient(f"http://127.0.0.1:{server.server_port}").create_experiment("a")
        except MlflowException:
            found = None
        finally:
            server.shutdown()
            request_utils._cached_get_request_session.cache_clear()
    assert (found, len(seen)) == ("7" if 200 in answers else None, asked)
