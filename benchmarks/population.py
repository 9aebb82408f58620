"""Population-based training beside Tune's own, and beside the best fixed rate.

    python -m benchmarks.population [--seeds N]

The task is gradient descent on a noisy, badly conditioned quadratic: the best rate is high at first
and ever lower later. All have 8 members of 40 epochs, and generations of 4.
"""

import argparse
import os
import statistics
import tempfile
from typing import Any

import numpy as np

import rung

MEMBERS, EPOCHS, INTERVAL, LOW, HIGH = 8, 40, 4, 1e-3, 1.0
CURVATURES = np.geomspace(0.01, 1, 50)


class Descent:
    """Follows the expected square of each weight, so that the loss itself is not noisy."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.rate, self.squares = config["rate"], np.ones(len(CURVATURES))

    def step(self) -> dict[str, float]:
        for _ in range(20):
            kept = (1 - self.rate * CURVATURES) ** 2
            self.squares = kept * self.squares + self.rate**2 * CURVATURES * 0.1
        return {"loss": float(CURVATURES @ self.squares)}

    def state_dict(self) -> dict[str, Any]:
        return {"squares": self.squares.tolist()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.squares = np.array(state["squares"])


def best_fixed() -> float:
    runs = (Descent({"rate": rate}) for rate in np.geomspace(LOW, HIGH, 200))
    return min(run.step()["loss"] for run in runs for _ in range(EPOCHS))


def with_rung(seed: int) -> float:
    spec = {"trainable": Descent, "metric": {"name": "loss", "goal": "minimize"}, "seed": seed}
    spec |= {"method": "pbt", "trials": MEMBERS, "epochs": EPOCHS, "interval": INTERVAL}
    spec |= {"parameters": {"rate": {"min": LOW, "max": HIGH, "log": True}}}
    return rung.run(spec, progress=False).best().score


def with_tune(seed: int, scratch: str) -> float:
    import random

    from ray import tune

    class Member(tune.Trainable):
        def setup(self, config: dict[str, Any]) -> None:
            self.descent = Descent(config)

        def step(self) -> dict[str, float]:
            return self.descent.step()

        def save_checkpoint(self, folder: str) -> dict[str, Any]:
            return self.descent.state_dict()

        def load_checkpoint(self, state: dict[str, Any]) -> None:
            self.descent.load_state_dict(state)

        def reset_config(self, config: dict[str, Any]) -> bool:
            self.setup(config)
            return True

    random.seed(seed), np.random.seed(seed)
    space = {"rate": tune.loguniform(LOW, HIGH)}
    scheduler = tune.schedulers.PopulationBasedTraining(
        "training_iteration", perturbation_interval=INTERVAL, hyperparam_mutations=space, synch=True
    )
    results = tune.Tuner(
        tune.with_resources(Member, {"cpu": 0.25}),
        param_space=space,
        tune_config=tune.TuneConfig(
            "min", "loss", scheduler=scheduler, num_samples=MEMBERS, reuse_actors=True
        ),
        run_config=tune.RunConfig(
            storage_path=scratch, stop={"training_iteration": EPOCHS}, verbose=0
        ),
    ).fit()
    return min(result.metrics_dataframe["loss"].min() for result in results)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    print(f"The best fixed rate: {best_fixed():.4f}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RUNG_HOME"] = scratch
        os.chdir(scratch)
        for name, run in (("Rung", with_rung), ("Tune", lambda seed: with_tune(seed, scratch))):
            losses = list(map(run, seeds))
            each = ", ".join(f"{loss:.4f}" for loss in losses)
            print(f"{name}: median {statistics.median(losses):.4f} of {each}", flush=True)


if __name__ == "__main__":
    main()
