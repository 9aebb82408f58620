"""`rung slurm` under a real Slurm, on two machines that share no disk."""

import re
import secrets
import shutil

import pytest

from cluster.machines import Lab
from cluster.searches import ask, notes, release, write_spec
from harness import eventually
from rung.processes import running_module

CONFIG = """
ClusterName=lab
SlurmctldHost=one
SlurmUser=root
AuthInfo=socket={disk}/munge
StateSaveLocation={disk}/tmp
SlurmdSpoolDir={disk}/tmp/spool
SlurmctldPidFile={disk}/slurmctld.pid
SlurmdPidFile={disk}/slurmd.pid
ProctrackType=proctrack/linuxproc
SlurmdParameters=config_overrides
NodeName=one,two CPUs=1
PartitionName=all Nodes=one,two Default=YES
"""


@pytest.fixture
def nodes():
    if not all(shutil.which(name, path="/usr/sbin") for name in ("slurmctld", "slurmd", "munged")):
        pytest.skip("needs Debian's slurmctld, slurmd and munge")
    with Lab("one", "two") as lab:
        disk, key = lab.disk, secrets.token_hex(32)
        for node in (machines := [lab["one"], lab["two"]]):
            node.env["SLURM_CONF"] = str(node.write("slurm.conf", CONFIG.format(disk=disk)))
            files = [f"--{name}-file={disk}/munge.{name}" for name in ("key", "pid", "seed", "log")]
            node.write("munge.key", key)
            node.run("munged", "--force", f"--socket={disk}/munge", *files)
        lab["one"].start("slurmctld", "-D", log="slurmctld.log")
        for node in machines:
            node.start("slurmd", "-D", log="slurmd.log")
        eventually(lambda: "2 idle" in lab["one"].run("sinfo", "-o", "%D %t", code=None).stdout)
        yield machines


def test_a_search_stops_before_the_limit_and_the_next_allocation_finishes_it(nodes, empty_mlflow):
    one = nodes[0]
    shutil.copy(empty_mlflow, one.files / "rung")
    spec = write_spec(one, "batch", "Curve", [1, 2], epochs=4)
    sbatch = ["sbatch", "--wait", "--nodes=2", "--output=job.log", f"--wrap=rung slurm {spec}"]

    one.run(*sbatch, "--time=1", code=143)
    assert "another allocation carries on" in (one.files / "job.log").read_text()
    assert [[note["epoch"] for note in notes(node, "batch")] for node in nodes] == [[1, 2, 3]] * 2
    for node in nodes:
        assert not [p for p in node.processes() if re.search("ray|gcs", p.name())]
        assert not running_module(node.processes(), "rung.cluster.supervisor")

    release("batch", *nodes)
    one.run(*sbatch)
    one.run(*sbatch)
    [status] = ask(one, "list")
    assert (status["state"], status["epochs"], status["mirror_behind"]) == ("finished", 8, 0)
    epochs = sorted(note["epoch"] for node in nodes for note in notes(node, "batch"))
    assert epochs == [1, 1, 2, 2, 3, 3, 3, 3, 4, 4]


def test_outside_an_allocation_it_says_so(project):
    assert "no Slurm allocation" in project.rung("slurm", "s.yaml", code=2)
