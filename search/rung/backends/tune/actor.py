"""A worker as Ray Tune sees it. It holds resources and runs no user code, nor even forks it.

It has the methods that Tune calls on a `Trainable`, but is none: importing Tune would slow the
start of every worker.
"""

import os
from typing import Any

import ray

from rung.backends.tune.seats import Answer
from rung.engine.backend import Worker
from rung.worker import start_template
from rung.worker.protocol import Address, DriverClient, DriverLost


class RungWorker:
    def __init__(self, address: Address, ticket: str) -> None:
        self._address, self._ticket = address, ticket
        context, cards = ray.get_runtime_context(), ",".join(map(str, ray.get_gpu_ids()))
        self._worker = Worker(context.get_actor_id() or "", context.get_node_id(), cards)
        # Code that uses Ray itself joins this cluster, and does not start one of its own.
        self._env = {k: v for k, v in os.environ.items() if k.startswith("RAY_AUTH")}
        self._env |= {"CUDA_VISIBLE_DEVICES": cards, "RAY_ADDRESS": str(context.gcs_address)}
        try:
            self._driver = DriverClient(address)
        except DriverLost as error:
            raise ConnectionError(str(error)) from None

    def train(self) -> list[dict[str, Any]]:
        """Lasts for one leg, and gives its reports, each with the leg's config."""
        try:
            while True:
                answer = self._driver.serve(self._worker, self._env, self._ticket)
                if answer is not Answer.START_TEMPLATE:
                    *results, last = answer or [{}]
                    return [*results, {**last, "done": True}]
                start_template(self._address, self._worker.node)
        except DriverLost:
            os._exit(1)

    def reset(self, ticket: str) -> bool:
        self._ticket = ticket
        return True

    def get_auto_filled_metrics(self, **_: object) -> dict[str, Any]:
        return {}

    def stop(self) -> None:
        """Tune ends the process next."""
