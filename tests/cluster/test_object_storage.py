"""A head loses its disk, with data, MLflow's files and the search's copy on a real S3 server."""

import io
import json
import shutil
import signal

import numpy as np
import pytest

from cluster.machines import Lab
from cluster.searches import ask, ending, mlflow_from, submit
from harness import eventually
from rung.processes import send

KEYS = {"AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "tester-secret"}
SPEC = """
name: stored
trainable: image
method: grid
epochs: 3
concurrency: 1
metric: {name: val_accuracy, goal: maximize}
parameters: {data: "s3://bucket/data/shades.npz", lr: {values: [0.001, 0.002, 0.003, 0.004]}}
"""


@pytest.fixture
def lab():
    if not (weed := shutil.which("weed")):
        pytest.skip("needs SeaweedFS's `weed`, which conda-forge has")
    with Lab("s3", "head") as lab:
        user = {"name": "t", "actions": ["Admin", "Read", "Write", "List"]}
        user["credentials"] = [dict(zip(["accessKey", "secretKey"], KEYS.values(), strict=True))]
        users = lab["s3"].write("users.json", json.dumps({"identities": [user]}))
        flags = [f"-dir={lab.disk}/home", f"-ip={lab['s3'].address}", f"-s3.config={users}"]
        flags += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
        lab["s3"].start(weed, "server", "-s3", *flags, log="weed.log")
        lab["head"].env |= KEYS | {"AWS_ENDPOINT_URL": f"http://{lab['s3'].address}:8333"}
        lab["head"].env |= {"AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
        lab["head"].env |= {"RUNG_STORAGE": "s3://bucket/rung"}
        yield lab


def test_a_search_outlives_the_head_s_disk(lab, empty_mlflow):
    import boto3

    head = lab["head"]

    def up():
        shutil.copy(empty_mlflow, head.files / "rung")
        return head.run("rung", "up", "--cpus", 1, "--artifacts", "s3://bucket/mlflow").stdout

    def names(prefix):
        with head.network():
            found = s3.list_objects_v2(Bucket="bucket", Prefix=prefix).get("Contents", [])
        return [each["Key"] for each in found]

    head.env |= {"RAY_ADDRESS": "http://127.0.0.1:8265"}
    head.env |= {"MLFLOW_TRACKING_URI": "http://127.0.0.1:5000"}
    up()
    labels = np.arange(100) % 2
    images = np.random.default_rng(0).integers(99, size=(100, 8, 8)) + 150 * labels[:, None, None]
    np.savez(data := io.BytesIO(), x_train=images.astype(np.uint8), y_train=labels)
    eventually(lambda: 8333 in dict(map(reversed, lab["s3"].listeners())), "the S3 server")
    with head.network():
        url = head.env["AWS_ENDPOINT_URL"]
        keys = {name.lower(): value for name, value in KEYS.items()}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=url, **keys)
        s3.create_bucket(Bucket="bucket")
        s3.put_object(Bucket="bucket", Key="data/shades.npz", Body=data.getvalue())

    search_id = submit(head, head.write("project/s.yaml", SPEC))
    assert ending(head, "stored", search_id) == "finished"
    eventually(lambda: names("rung/") and not names(f"rung/{search_id}/kept"), "the last copy")
    before = ask(head, "trials", search_id)
    assert any(name.endswith("checkpoint/state.pt") for name in names("mlflow/"))

    while processes := head.processes():
        send(processes, signal.SIGKILL)
    shutil.rmtree(head.files / "rung")
    assert ask(head, "restore") == [search_id]
    up()
    outcome = ask(head, "continue", search_id, "--epochs", 1)
    assert outcome["params"]["lr"] == before[0]["params"]["lr"]
    head.run("rung", "resume", search_id)
    assert ending(head, "stored", search_id) == "finished"
    after = ask(head, "trials", search_id)
    assert [(t["number"], t["score"]) for t in after] == [(t["number"], t["score"]) for t in before]
    with mlflow_from(head) as mlflow:
        assert mlflow.list_artifacts(after[0]["run_id"], "checkpoint")
