"""Tests a trained checkpoint, predicts with it and exports it, as far as the trainable can."""

import json
from pathlib import Path
from typing import Any

from rung.worker.adapters import abilities
from rung.worker.export import as_array, pack, write_model
from rung.worker.numbers import numeric
from rung.worker.protocol import Checkpoint, Evaluation
from rung.worker.reporter import Reporter
from rung.worker.state import load_state


def evaluate(
    trainable: Any,
    checkpoint: Checkpoint,
    wanted: Evaluation,
    report: Reporter,
    root: Path,
) -> str:
    """A draft of `facts.json`, a `.npz` for each split, and `model.pkl` with `example.npz`."""
    able, draft = abilities(type(trainable)), report.checkpoints.draft()
    facts: dict[str, Any] = {}
    trainable.load_state_dict(load_state(report.checkpoints.fetch(checkpoint), verify=True))
    facts["classes"] = [str(name) for name in getattr(trainable, "classes", [])]
    if wanted.test and "test" in able:
        facts["test"] = numeric(trainable.test())
    for split, is_wanted in (("val", wanted.validation), ("test", wanted.test)):
        if is_wanted and "predict" in able:
            try:
                pack(draft / f"{split}.npz", **_predict(trainable, split))
            except Exception as error:  # It need not be Rung's `predict`, and may cost no result.
                facts["unpredicted"] = f'`predict("{split}")` failed: {error}'
            if hasattr(trainable, "split_id"):
                facts[f"{split}_id"] = str(trainable.split_id(split))
    if wanted.export and "export" in able:
        model, example = trainable.export()
        facts |= write_model(draft, model, example, root, report.briefing.pip)
    (draft / "facts.json").write_text(json.dumps(facts))
    return report.checkpoints.hand_over(draft)


def _predict(trainable: Any, split: str) -> dict[str, Any]:
    probabilities, labels = map(as_array, trainable.predict(split))
    is_table = probabilities.ndim == 2 and labels.shape == probabilities.shape[:1]
    if not (is_table and set(labels.tolist()) <= set(range(probabilities.shape[1]))):
        raise ValueError("it should return [N, classes] probabilities and N class numbers")
    return {"probabilities": probabilities, "labels": labels.astype("int64")}
