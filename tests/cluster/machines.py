"""Several machines on one: each has its own network, processes, host name and disk.

They are joined by a switch that leads nowhere else. Every machine sees its own disk at
`Lab.disk`, and no other machine's; the system's files and the installed code are common to all.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import psutil
import pytest

from harness import PATIENCE

_NAMESPACES = ["--net", "--mount", "--uts", "--pid"]


class Machine:
    def __init__(self, name: str, address: str, disk: Path) -> None:
        self.name, self.address, self.disk = name, address, disk
        self.files = disk / name
        """Where the test finds this machine's disk."""
        for folder in ("home", "tmp", "rung"):
            (self.files / folder).mkdir(parents=True)
        self.env = {
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}:/usr/sbin:/sbin",
            "HOME": f"{disk}/home",
            "TMPDIR": f"{disk}/tmp",
            "RUNG_HOME": f"{disk}/rung",
            "COLUMNS": "200",
            "LANG": "C.UTF-8",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            # Its CPUs are make-believe, so Ray should not start a process for each in advance.
            "RAY_enable_worker_prestart": "false",
            "RAY_prestart_worker_first_driver": "false",
        }
        self._started: list[subprocess.Popen[bytes]] = []
        boot = (
            f"mount --bind {disk}/hosts /etc/hosts && mount --bind {self.files} {disk} && "
            f"hostname {name} && ip link set lo up && echo on && read -r _"
        )
        # Its first process waits on this pipe, so the machine cannot outlive the test.
        self._power = subprocess.Popen(
            ["unshare", *_NAMESPACES, "--mount-proc", "--kill-child", "bash", "-c", boot],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self.env,
        )
        if self._power.stdout.readline() != b"on\n":
            self._power.communicate()
            pytest.skip("this system does not allow new network, mount and process namespaces")
        self.pid = psutil.Process(self._power.pid).children()[0].pid

    def _inside(self, command: tuple[object, ...]) -> list[str]:
        enter = ["nsenter", f"--target={self.pid}", *_NAMESPACES]
        return [*enter, "env", f"--chdir={self.disk}", *map(str, command)]

    def run(
        self, *command: object, env: Mapping[str, str] = {}, code: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command to its end, and checks its exit code unless that is None."""
        done = subprocess.run(
            self._inside(command),
            env={**self.env, **env},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert code in (None, done.returncode), f"{command}:\n{done.stdout}{done.stderr}"
        return done

    def start(self, *command: object, log: str, env: Mapping[str, str] = {}) -> subprocess.Popen:
        """Runs a command in the background, with its output in the file `log` on the disk."""
        with (self.files / log).open("wb") as output:
            process = subprocess.Popen(
                self._inside(command),
                env={**self.env, **env},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self._started.append(process)
        return process

    def write(self, name: str, text: str) -> Path:
        """Gives the file's path as this machine sees it."""
        (self.files / name).parent.mkdir(parents=True, exist_ok=True)
        (self.files / name).write_text(text)
        return self.disk / name

    def processes(self) -> list[psutil.Process]:
        """All that run here, but for the first."""
        namespace, found = Path(f"/proc/{self.pid}/ns/pid").readlink(), []
        for process in psutil.process_iter(["status"]):
            try:
                is_here = Path(f"/proc/{process.pid}/ns/pid").readlink() == namespace
            except OSError:
                continue
            if is_here and process.pid != self.pid and process.info["status"] != "zombie":
                found.append(process)
        return found

    def listeners(self) -> list[tuple[str, int]]:
        lines = self.run("ss", "--no-header", "-ltun").stdout.splitlines()
        ends = [line.split()[4].rpartition(":") for line in lines]
        return [(host.strip("[]").removeprefix("::ffff:"), int(port)) for host, _, port in ends]

    @contextmanager
    def network(self) -> Iterator[None]:
        """Within this, the sockets that the calling thread opens are this machine's."""
        libc = ctypes.CDLL(None)
        here, there = Path("/proc/thread-self/ns/net"), Path(f"/proc/{self.pid}/ns/net")
        with here.open() as home, there.open() as target:
            assert libc.setns(target.fileno(), 0) == 0
            try:
                yield
            finally:
                libc.setns(home.fileno(), 0)

    def power_off(self) -> None:
        """Ends every process at once, with no chance to say goodbye."""
        if self._power.returncode is None:
            self._power.communicate()
        for process in self._started:
            process.wait()


class Lab:
    def __init__(self, *names: str) -> None:
        if sys.platform != "linux" or os.geteuid() != 0:
            pytest.skip("making machines out of namespaces needs root on Linux")
        if missing := [tool for tool in ("ip", "ss", "nsenter") if not shutil.which(tool)]:
            pytest.skip(f"needs {', '.join(missing)}: install iproute2 and util-linux")
        self.disk = Path(tempfile.mkdtemp(prefix="rung", dir="/tmp"))  # Socket paths must be short.
        addresses = {name: f"10.77.0.{n}" for n, name in enumerate(["switch", *names], 1)}
        hosts = [f"{ip} {name}\n" for name, ip in {"localhost": "127.0.0.1", **addresses}.items()]
        (self.disk / "hosts").write_text("".join(hosts))
        self._machines = {name: Machine(name, ip, self.disk) for name, ip in addresses.items()}
        switch = self["switch"]
        switch.run("ip", "link", "add", "hub", "up", "type", "bridge")
        for machine in map(self.__getitem__, names):
            cable = ["type", "veth", "peer", "name", machine.name, "netns", str(switch.pid)]
            subprocess.run(
                ["ip", "link", "add", "eth0", "netns", str(machine.pid), *cable], check=True
            )
            switch.run("ip", "link", "set", "dev", machine.name, "master", "hub", "up")
            machine.run("ip", "address", "add", f"{machine.address}/24", "dev", "eth0")
            machine.run("ip", "link", "set", "eth0", "up")

    def __getitem__(self, name: str) -> Machine:
        return self._machines[name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for machine in self._machines.values():
            machine.power_off()
        shutil.rmtree(self.disk)
