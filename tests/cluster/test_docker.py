"""The container files, as far as they can be checked without a container engine.

`test_remote.py` runs the Compose file's own commands and health checks.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from rung.cluster.node import RAY_SETTINGS
from rung.worker import ALLOCATOR

DOCKER = Path(__file__).parents[2] / "docker"
SECRETS = {"RAY_AUTH_TOKEN": "one", "MLFLOW_TRACKING_PASSWORD": "two", "POSTGRES_PASSWORD": "three"}


def find(name: str) -> str | None:
    return shutil.which(name, path=str(Path(sys.executable).parent)) or shutil.which(name)


def tool(name: str) -> str:
    return find(name) or pytest.skip(f"needs `{name}` on the PATH")


def compose() -> list[str]:
    docker = find("docker")
    if docker and not subprocess.run([docker, "compose"], capture_output=True).returncode:
        return [docker, "compose"]
    return [tool("docker-compose")]


def compose_config(env: dict[str, str], *options: str) -> subprocess.CompletedProcess[str]:
    command = [*compose(), "--env-file", os.devnull, *options, "config", "--format=json"]
    env = {"HOME": str(Path.home()), **env}
    return subprocess.run(command, cwd=DOCKER, env=env, capture_output=True, text=True)


def manifests() -> list[dict]:
    return list(YAML(typ="safe").load_all(DOCKER / "kuberay.yaml"))


def test_compose_has_gpu_workers_and_cpu_workers_by_profile():
    services = json.loads(compose_config(SECRETS).stdout)["services"]
    assert set(services) == {"postgres", "mlflow", "head", "worker"}
    devices = services["worker"]["deploy"]["resources"]["reservations"]["devices"]
    assert devices[0]["capabilities"] == ["gpu"]
    services = json.loads(compose_config(SECRETS, "--profile", "cpu").stdout)["services"]
    assert "reservations" not in json.dumps(services["cpu-worker"])
    assert {s["image"] for name, s in services.items() if name != "postgres"} == {"rung"}
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert all(services[name]["volumes"] for name in ("postgres", "mlflow", "head"))
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {(p["host_ip"], p["target"]) for p in ports} == {("127.0.0.1", p) for p in (5000, 8265)}


@pytest.mark.parametrize("secret", SECRETS)
def test_compose_has_no_default_for_a_secret(secret):
    done = compose_config({**SECRETS, secret: ""})
    assert done.returncode != 0
    assert f"set {secret}" in done.stderr


def test_dockerfile_passes_its_linter():
    done = subprocess.run([tool("hadolint"), DOCKER / "Dockerfile"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_replicas_claim_a_gpu_each(tmp_path):
    tool("flock")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 0; echo 1\n")
    (tmp_path / "nvidia-smi").chmod(0o755)

    def replica() -> tuple[subprocess.Popen, str]:
        process = subprocess.Popen(
            [DOCKER / "claim-gpu", tmp_path, "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; read _"],
            env={"PATH": f"{tmp_path}:{os.defpath}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return process, process.stdout.readline().strip()

    replicas = [replica() for _ in range(3)]
    replicas[0][0].communicate()
    replicas.append(replica())
    for process, _ in replicas[1:]:
        process.communicate()
    first, second, third, fourth = (line for _, line in replicas)
    assert (first, second, fourth) == ("0", "1", "0")
    assert "no GPU is free" in third


def test_kubernetes_objects_and_pod_templates_fit_their_schemas(tmp_path):
    cluster, *objects = manifests()
    for group in (cluster["spec"]["headGroupSpec"], *cluster["spec"]["workerGroupSpecs"]):
        objects.append({"apiVersion": "v1", "kind": "Pod", **group["template"]})
        objects[-1]["metadata"] = {"name": "ray"}
    (tmp_path / "all.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
    command = [tool("kubernetes-validate"), "--strict", tmp_path / "all.yaml"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("passed for resource") == len(objects)


def test_kubernetes_nodes_get_the_settings_that_up_gives():
    assert [m["data"] for m in manifests() if m["kind"] == "ConfigMap"] == [
        RAY_SETTINGS | ALLOCATOR
    ]
