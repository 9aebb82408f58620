"""The worker as Ray Tune sees it: a trainable whose one step is a whole leg."""

import os
from typing import Any, ClassVar

import ray
from ray import tune

from rung.worker.protocol import Address
from rung.worker.runner import Runner


class Worker(tune.Trainable):
    address: ClassVar[Address]

    def setup(self, config: dict[str, Any]) -> None:
        gpus = ray.get_gpu_ids()
        if not gpus:
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        card = f"{ray.get_runtime_context().get_node_id()}/{gpus}" if gpus else None
        self._runner = Runner(self.address, card)

    def step(self) -> dict[str, Any]:
        self._runner.serve(self.trial_id)
        return {"done": True}

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def _setup_logdir(self) -> None:
        """Tune would make a folder for each leg, and nothing is ever put in it."""
        self._logdir = os.devnull  # type: ignore[assignment]
