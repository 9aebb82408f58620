"""A trainable to start from: put your own data and model in. It imports nothing from Rung."""

from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn.functional import cross_entropy

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@cache  # Loaded once on each worker, not once for each trial.
def load_data() -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Points of a plane, labelled by the ring that they lie in."""
    points = torch.randn(4000, 2, generator=torch.Generator().manual_seed(0)).to(DEVICE)
    labels = (points.norm(dim=1) * 1.5).long().clamp(max=2)
    parts = zip(points.split([3000, 500, 500]), labels.split([3000, 500, 500]), strict=True)
    return dict(zip(["train", "val", "test"], parts, strict=True))


class Classifier:
    def __init__(self, config: dict[str, Any]) -> None:
        self.config, self.data, width = config, load_data(), config["width"]
        self.model = nn.Sequential(
            nn.Linear(2, width), nn.ReLU(), nn.Dropout(config["dropout"]), nn.Linear(width, 3)
        ).to(DEVICE)
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=config["lr"])

    def step(self) -> dict[str, float]:
        """Trains one epoch."""
        splits = ["train", "val"] if self.config.get("all_data") else ["train"]
        inputs, labels = (torch.cat([self.data[s][part] for s in splits]) for part in (0, 1))
        self.model.train()
        for batch in torch.randperm(len(labels)).split(self.config["batch_size"]):
            self.optimizer.zero_grad()
            cross_entropy(self.model(inputs[batch]), labels[batch]).backward()
            self.optimizer.step()
        return self.measure("train") | ({} if "val" in splits else self.measure("val"))

    def measure(self, split: str) -> dict[str, float]:
        probabilities, labels = self.predict(split)
        return {
            f"{split}_loss": cross_entropy(probabilities.clamp(min=1e-12).log(), labels).item(),
            f"{split}_accuracy": (probabilities.argmax(1) == labels).float().mean().item(),
        }

    # With these two, a trial can be paused, resumed and continued.

    def state_dict(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])

    # The rest is optional, for `rung retrain` and `rung ensemble`.

    def test(self) -> dict[str, float]:
        return self.measure("test")

    @torch.no_grad()
    def predict(self, split: str) -> tuple[torch.Tensor, torch.Tensor]:
        inputs, labels = self.data[split]
        return self.model.eval()(inputs).softmax(1), labels

    def export(self) -> tuple[nn.Module, torch.Tensor]:
        return nn.Sequential(self.model, nn.Softmax(1)).cpu().eval(), torch.zeros(1, 2)
