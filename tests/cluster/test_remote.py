"""Searches on a cluster whose machines share no disk, sent from a client that shares none either.

The tests share one cluster, since starting it costs more than any of them.
"""

import json
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import pytest

from cluster.deployment import MACHINES, Deployment, postgres_programs
from cluster.machines import Lab, Machine
from cluster.project.formula import curve
from cluster.searches import (
    OFFSET,
    ask,
    curve_of,
    ending,
    mlflow_from,
    notes,
    release,
    runs_of,
    submit,
    write_spec,
)
from cluster.wheels import write_wheel
from harness import PATIENCE, eventually
from rung.cluster.jobs import MAX_UPLOAD_BYTES
from rung.worker.node_files import MAX_FETCH_BYTES

pytestmark = pytest.mark.xdist_group("remote")
SECRET = "hunter2-hunter2"


@pytest.fixture(scope="module")
def deployment() -> Iterator[Deployment]:
    postgres_programs()
    with Lab(*MACHINES) as lab:
        deployment = Deployment(lab)
        deployment.start()
        yield deployment


@pytest.fixture(scope="module")
def lab(deployment) -> Lab:
    return deployment.lab


@pytest.fixture(scope="module")
def client(lab) -> Machine:
    return lab["client"]


@pytest.fixture(scope="module")
def survivor(deployment, lab, client) -> str:
    """A search during which a worker joins, takes a trial, and is lost in its third epoch."""
    spec = write_spec(client, "survivor", "Curve", [1, 2, 3], epochs=4, resources={"gpu": 2})
    search_id = submit(client, spec)
    eventually(lambda: len(notes(lab["gpu"], "survivor")) == 3, "the first trial")
    deployment.add_workers(spare=2)
    eventually(lambda: len(notes(lab["spare"], "survivor")) == 3, "a trial on the new worker")
    lab["spare"].power_off()
    release("survivor", lab["gpu"])
    assert ending(client, "survivor", search_id) == "finished"
    return search_id


def test_losing_a_worker_leaves_exact_trials_whole_curves_and_checkpoints(
    survivor, client, tmp_path
):
    import torch

    with mlflow_from(client) as mlflow:
        parent, runs = runs_of(mlflow, "survivor", survivor)
        assert [run.data.params["x"] for run in runs] == ["1", "2", "3"]
        assert {run.info.status for run in (parent, *runs)} == {"FINISHED"}
        for x, run in enumerate(runs, 1):
            assert curve_of(mlflow, run) == [(e, OFFSET + curve(x, e)) for e in (1, 2, 3, 4)]
            file = mlflow.download_artifacts(run.info.run_id, "checkpoint/state.pt", str(tmp_path))
            assert torch.load(file, weights_only=True) == {"x": x, "epoch": 3}


def test_the_lost_trial_goes_on_elsewhere_from_its_last_checkpoint(survivor, lab):
    [x] = {note["x"] for note in notes(lab["spare"], "survivor")}
    assert [note["epoch"] for note in notes(lab["gpu"], "survivor") if note["x"] == x] == [3, 4]


def test_a_trial_gets_several_gpus_and_only_where_there_are_some(survivor, lab):
    seen = notes(lab["gpu"], "survivor") + notes(lab["spare"], "survivor")
    assert {frozenset(note["cards"].split(",")) for note in seen} == {frozenset("01")}
    assert not notes(lab["cpu"], "survivor")


def test_the_client_reads_a_search_by_id_or_name(survivor, client):
    assert survivor in [search["id"] for search in ask(client, "list")]
    status = ask(client, "status", survivor)
    assert (status["state"], status["trials"], status["epochs"]) == (
        "finished",
        {"completed": 3},
        12,
    )
    trials = ask(client, "trials", "survivor")
    assert [(t["params"]["x"], t["score"], t["best_epoch"]) for t in trials] == [
        (x, OFFSET + x, 3) for x in (3, 2, 1)
    ]
    assert ask(client, "best", survivor) == trials[0]
    assert not list((client.files / "rung").rglob("record.db"))


def test_the_client_reads_logs_and_does_without_either_server(survivor, client):
    assert "3 completed" in client.run("rung", "logs", survivor).stdout
    best = client.run("rung", "best", survivor, "--json", env={"RAY_ADDRESS": "http://head:8266"})
    assert "does not answer" in best.stderr
    assert "as of" in best.stderr
    from_head = client.run("rung", "best", survivor, "--json", env={"MLFLOW_TRACKING_URI": ""})
    assert json.loads(best.stdout) == json.loads(from_head.stdout)
    number = json.loads(best.stdout)["number"]
    assert "epoch 4 of x=3" in client.run("rung", "logs", survivor, "--trial", number).stdout


def test_the_client_retrains_the_best(survivor, client):
    outcome = ask(client, "retrain", survivor)
    assert outcome["params"]["x"] == 3
    assert outcome["test"]["test_score"]["mean"] == 33


def test_searches_share_the_cluster_and_one_is_stopped_resumed_and_deleted(lab, client):
    workers = lab["gpu"], lab["cpu"]
    whole_node = {"resources": {"cpu": 4, "gpu": 0}, "epochs": 100_000, "patience": 1}
    hog = submit(client, write_spec(client, "hog", "Climber", [1, 2], **whole_node))
    follower = client.start("rung", "logs", hog, "--follow", log="followed.log")
    eventually(lambda: all(notes(worker, "hog") for worker in workers), "a trial on each worker")
    assert {notes(worker, "hog")[0]["threads"] for worker in workers} == {"4"}

    release("modest", *workers)
    modest = submit(
        client, write_spec(client, "modest", "waiter", [1], resources={"cpu": 4, "gpu": 0})
    )
    assert ending(client, "modest", modest) == "finished"

    both = {"resources": {"cpu": 4, "gpu": 0, "workers": 2}, "priority": 1}
    urgent = submit(client, write_spec(client, "urgent", "summer", [5], **both))
    assert ending(client, "urgent", urgent) == "finished"
    assert ask(client, "best", urgent)["score"] == 10
    assert all(notes(worker, "urgent") for worker in workers)
    before = sum(len(notes(worker, "hog")) for worker in workers)
    eventually(lambda: sum(len(notes(w, "hog")) for w in workers) > before, "its workers back")
    assert ask(client, "steer", hog, "concurrency=1")["state"] == "running"
    assert follower.poll() is None
    assert "already running" in client.run("rung", "resume", hog, code=2).stderr

    assert ask(client, "stop", hog)["state"] == "stopped"
    follower.wait(PATIENCE)
    assert "stopped" in (client.files / "followed.log").read_text().lower()
    with mlflow_from(client) as mlflow:
        assert {run.info.status for run in runs_of(mlflow, "hog", hog)[1]} == {"KILLED"}

    release("hog", *workers)
    client.run("rung", "resume", hog)
    assert ending(client, "hog", hog, "finished") == "finished"
    with mlflow_from(client) as mlflow:
        parent, runs = runs_of(mlflow, "hog", hog)
        assert [run.info.status for run in runs] == ["FINISHED"] * 2
        for run in runs:
            *climb, last = curve_of(mlflow, run)
            assert climb == [(epoch, epoch) for epoch in range(1, last[0])] and last[1] == 0

    client.run("rung", "delete", hog)
    assert not list(lab["head"].files.glob(f"rung/.rung/searches/{hog}"))
    with mlflow_from(client) as mlflow:
        assert mlflow.search_runs([parent.info.experiment_id]) == []


def test_a_trial_larger_than_any_node_is_refused_with_both_numbers(client, lab):
    spec = write_spec(client, "large", "waiter", [1], resources={"cpu": 8, "gpu": 0})
    done = client.run("rung", "submit", spec, code=2)
    assert re.search(r"8 CPUs.*4 CPUs", done.stderr)
    assert not list(lab["head"].files.glob("rung/.rung/*/large-*"))


def test_data_too_large_to_send_is_refused_with_its_path_and_the_node(client):
    with (client.files / "huge.bin").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    spec = write_spec(client, "huge", "waiter", [1])
    done = client.run("rung", "submit", spec, "parameters.data=./huge.bin", code=2)
    assert f"{client.disk}/huge.bin is too large to submit, and node head" in done.stderr


def test_data_too_large_to_fetch_fails_no_trial(lab):
    head = lab["head"]
    with (head.files / "vast.bin").open("wb") as file:
        file.truncate(MAX_FETCH_BYTES + 1)
    spec = write_spec(head, "vast", "waiter", [1], resources={"gpu": 1})
    words = ["parameters.data=./vast.bin", "--address", "head:6379"]
    env = {"MLFLOW_TRACKING_URI": "http://mlflow:5000"}
    said = head.run("rung", "run", spec, *words, env=env, code=1).stderr
    assert f"node gpu cannot see {head.disk}/vast.bin" in said
    assert "1 cancelled" in said


def test_run_does_not_attach_from_outside_the_cluster(client):
    spec = write_spec(client, "outside", "waiter", [1])
    env = {"RUNG_HOME": f"{client.disk}/other", "MLFLOW_TRACKING_URI": ""}
    done = client.run("rung", "run", spec, "--address", "head:6379", env=env, code=2)
    assert "http://HOST:8265" in done.stderr


@pytest.fixture(scope="module")
def crowded(lab, client) -> dict:
    """A search attached on the head fills the GPUs, while another, with a secret, has to wait."""
    head, gpu = lab["head"], lab["gpu"]
    spec = write_spec(head, "halves", "waiter", [1, 2, 3, 4], resources={"gpu": 0.5})
    env = {"MLFLOW_TRACKING_URI": "http://mlflow:5000"}
    run = head.start("rung", "run", spec, "--address", "head:6379", log="run.log", env=env)
    eventually(lambda: len(notes(gpu, "halves")) == 4 or run.poll() is not None, "four at once")

    (client.files / "project").mkdir(exist_ok=True)
    wheel = write_wheel(client.files / "project", "extra_package", 7)
    more = {"pip": [f"./{wheel}"], "env": {"API_TOKEN": "${MINE}"}, "resources": {"gpu": 1}}
    spec = write_spec(client, "secret", "teller", [1, 2], concurrency=1, **more)
    second = client.start("rung", "run", spec, log="secret.log", env={"MINE": SECRET})
    answers = {m.name: answers_to_strangers(client, m) for m in (head, gpu, lab["mlflow"])}
    log = client.files / "secret.log"
    eventually(lambda: "is busy" in log.read_text() or second.poll() is not None, "a reason")
    release("halves", gpu)
    assert run.wait(PATIENCE) == 0, (head.files / "run.log").read_text()
    assert second.wait(PATIENCE) == 0, log.read_text()
    return {"output": log.read_text(), "answers": answers}


def answers_to_strangers(client: Machine, server: Machine) -> dict[int, int | None]:
    """The HTTP status that each of a machine's open ports gives to a client with no credentials."""
    answers = {}
    for port in {port for host, port in server.listeners() if host != "127.0.0.1"}:
        with client.network(), closing(HTTPConnection(server.address, port, timeout=5)) as line:
            try:
                line.request("GET", "/api/jobs/")
                answers[port] = line.getresponse().status
            except (OSError, HTTPException):  # gRPC, or the driver, hangs up.
                answers[port] = None
    return answers


def test_no_port_serves_a_client_without_credentials(crowded):
    answers = crowded["answers"]
    assert answers["head"][8265] == answers["mlflow"][5000] == 401
    assert {status for ports in answers.values() for status in ports.values()} <= {401, None}


def test_trials_get_fractions_of_gpus_or_whole_ones(crowded, lab):
    assert sorted(note["cards"] for note in notes(lab["gpu"], "halves")) == ["0", "0", "1", "1"]
    wholes = notes(lab["gpu"], "secret")
    assert wholes and {note["cards"] for note in wholes} <= {"0", "1"}


def test_a_search_on_a_busy_cluster_says_what_it_waits_for(crowded):
    assert "waiting for 1 CPUs and 1 GPUs on one node: the cluster is busy" in crowded["output"]


def test_packages_and_secrets_reach_a_trial_and_secrets_go_no_further(
    crowded, deployment, lab, client
):
    won, failed = ask(client, "trials", "secret")
    assert won["score"] == 7 + len(SECRET)
    assert "ValueError: refused: ***" in failed["error"]
    [log] = lab["head"].files.glob("rung/.rung/searches/secret-*/logs/0.log")
    assert "my token is ***" in log.read_text()

    dump = lab["postgres"].run("pg_dump", f"--host={lab.disk}/data", "--username=mlflow").stdout
    assert won["run_id"] in dump
    token = f"--header=Authorization: Bearer {client.env['RAY_AUTH_TOKEN']}"
    jobs = client.run("wget", "-qO-", token, "http://head:8265/api/jobs/").stdout
    assert "rung-secret-" in jobs
    places = {"database": dump.encode(), "jobs": jobs.encode()}
    for file in lab.disk.rglob("*"):
        is_log = "logs" in file.parts or file.suffix == ".log"
        if (is_log or file.is_relative_to(lab["mlflow"].files)) and file.is_file():
            places[str(file)] = unpacked(file)
    secrets = [text.encode() for text in (SECRET, *deployment.secrets.values())]
    assert [place for place, content in places.items() if any(s in content for s in secrets)] == []


def test_failed_trials_are_retried_with_the_code_as_the_client_has_it_now(crowded, client):
    code = client.files / "project/probes.py"
    code.write_text(code.read_text().replace('if config["x"] == 2:', "if False:"))
    search_id = ask(client, "status", "secret")["id"]
    client.run("rung", "resume", search_id, "--retry-failed")
    assert "(2 completed)" in client.run("rung", "logs", search_id, "--follow").stdout


def unpacked(file: Path) -> bytes:
    with suppress(FileNotFoundError):
        if not zipfile.is_zipfile(file):
            return file.read_bytes()
        with zipfile.ZipFile(file) as archive:
            return b"".join(map(archive.read, archive.namelist()))
    return b""
