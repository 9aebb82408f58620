"""Gives one rank of a trial on several workers the environment that `torch.distributed` reads."""

import os
import socket
from contextlib import closing

import psutil

from rung.worker.protocol import Address, DriverClient, Fault, Leg, LegFault


def join(leg: Leg, address: Address) -> None:
    """Each rank sees only its own cards, so to itself it is the only one on its node."""
    with closing(DriverClient(address)) as driver:
        host, offer = driver.channel.socket.getsockname()[0], None
        if leg.rank == 0:
            with socket.create_server((host, 0)) as free:
                offer = free.getsockname()
        if (master := driver.meet(leg.id, offer)) is None:
            raise LegFault(Fault.CODE, "rank 0 did not start")
    values = {"MASTER_ADDR": master[0], "MASTER_PORT": master[1], "WORLD_SIZE": leg.ranks}
    values |= dict.fromkeys(("RANK", "NODE_RANK", "GROUP_RANK"), leg.rank)
    values |= {"LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1}
    os.environ.update({name: str(value) for name, value in values.items()})
    for name, addresses in psutil.net_if_addrs().items():  # Gloo would go by the host's name.
        if any(each.address == host for each in addresses):
            os.environ.setdefault("GLOO_SOCKET_IFNAME", name)
