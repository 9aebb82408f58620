"""Adds two callbacks to each `Trainer.fit`: the first of all, and the last."""

import copy
import importlib
import inspect
import math
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import wrapt

from rung.worker.hooks.link import Link
from rung.worker.hooks.models import Forward
from rung.worker.numbers import numeric

SOURCE, FILE, _GENERATORS = "lightning", "model.ckpt", "generators.pt"


def patch(module: ModuleType) -> None:
    wrapt.wrap_function_wrapper(module, "Trainer.fit", _fit)
    for name in ("Trainer.validate", "Trainer.test"):
        wrapt.wrap_function_wrapper(module, name, _evaluate)


def _link(trainer: Any) -> Link | None:
    """Processes that Lightning spawns itself cannot reach the trial, and its tuner is no trial."""
    link, launcher = Link.current, type(trainer.strategy.launcher).__name__
    is_tuning = any(getattr(callback, "_early_exit", False) for callback in trainer.callbacks)
    is_apart = "MultiProcessing" in launcher or (link and link.deliver and trainer.world_size > 1)
    return link if link and link.settings.follows_trainers and not (is_tuning or is_apart) else None


def _fit(fit: Callable[..., Any], trainer: Any, words: Any, keywords: Any) -> Any:
    if (link := _link(trainer)) is None:
        return fit(*words, **keywords)
    call = inspect.signature(fit).bind(*words, **keywords)
    start = link.begin_training()
    if start and link.settings.is_continued:
        saved = torch.load(start / FILE, "cpu", weights_only=False)
        call.arguments["model"].load_state_dict(saved["state_dict"])
    elif start:
        call.arguments["ckpt_path"] = str(start / FILE)
        if "weights_only" in call.signature.parameters:
            call.arguments["weights_only"] = False  # The trial wrote it.
    for logger in trainer.loggers:  # Trials that start together would pick one `version_N`.
        if hasattr(logger, "_get_next_version") and logger._version is None:
            logger._version = f"{link.settings.trial}-{link.trainings}"
    first, last = _callbacks(fit.__module__.partition(".trainer")[0])
    follower = last(link, None if link.settings.is_continued else start)
    added = [first(link), follower]
    trainer.callbacks = [added[0], *trainer.callbacks, follower]
    link.is_led = lambda: link.settings.objective in trainer.callback_metrics
    try:
        return fit(*call.args, **call.kwargs)
    finally:
        trainer.callbacks = [callback for callback in trainer.callbacks if callback not in added]
        link.is_led = lambda: False


def _evaluate(evaluate: Callable[..., Any], trainer: Any, words: Any, keywords: Any) -> Any:
    results = evaluate(*words, **keywords)
    if (link := _link(trainer)) and link.trainings and trainer.is_global_zero:
        link.log(SOURCE, {k: v for result in results for k, v in result.items()}, is_final=True)
    return results


@cache
def _callbacks(package: str) -> tuple[type, type]:
    bases = importlib.import_module(f"{package}.callbacks")
    return type("RungClaim", (_Claim, bases.Callback), {}), type(
        "Rung", (_Follow, bases.Checkpoint), {}
    )


class _Claim:
    """Comes before any callback of the user's that would print or report the same value."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        if self._link.is_led() and not trainer.sanity_checking and trainer.is_global_zero:
            self._link.claim(SOURCE)


class _Follow:
    """As a `Checkpoint` it is called after the module's own hooks, where Lightning can resume."""

    def __init__(self, link: Link, start: Path | None) -> None:
        self._link, self._start = link, start
        self._seen: dict[str, Any] = {}
        self._batches = 0
        self._example: Any = None

    def on_train_start(self, trainer: Any, module: Any) -> None:
        self._seen = dict(trainer.callback_metrics)
        if self._start and trainer.world_size == 1:
            cpu, *card = torch.load(self._start / _GENERATORS)
            torch.set_rng_state(cpu)
            if card and module.device.type == "cuda":
                torch.cuda.set_rng_state(card[0], module.device)
            iter(trainer.fit_loop._data_fetcher)  # Its order was drawn from the state before.

    def on_train_batch_start(self, trainer: Any, module: Any, batch: Any, batch_idx: int) -> None:
        self._batches = batch_idx + 1
        if self._example is None and self._link.settings.exports_from:
            self._example = _first_tensor(batch)

    def on_validation_end(self, trainer: Any, module: Any) -> None:
        is_at_the_end = trainer.is_last_batch or self._batches >= trainer.num_training_batches
        if not (trainer.sanity_checking or is_at_the_end):
            self._report(trainer, module, can_resume=False)

    def on_train_epoch_end(self, trainer: Any, module: Any) -> None:
        self._report(trainer, module, can_resume=True)

    def _report(self, trainer: Any, module: Any, can_resume: bool) -> None:
        """Lightning keeps a metric's last value for ever. Only what was logged anew is taken."""
        link, seen, self._seen = self._link, self._seen, dict(trainer.callback_metrics)
        metrics = numeric({k: v for k, v in self._seen.items() if v is not seen.get(k)})
        metrics.pop("epoch", None)
        if link.settings.objective not in metrics:
            link.log(SOURCE, metrics) if trainer.is_global_zero else None
            return
        if math.isfinite(batches := trainer.num_training_batches):
            metrics["epoch"] = trainer.current_epoch + min(self._batches / (batches or 1), 1)

        def save(folder: Path) -> None:
            trainer.save_checkpoint(folder / FILE, weights_only=False)
            card = [torch.cuda.get_rng_state(module.device)] if module.device.type == "cuda" else []
            if trainer.is_global_zero:
                torch.save([torch.get_rng_state(), *card], folder / _GENERATORS)

        def export() -> tuple[Any, Any]:
            model = copy.deepcopy(module).cpu().eval()
            trained = [child for child in model.children() if list(child.parameters())]
            has_forward = not type(model).forward.__module__.endswith(".core.module")
            return Forward(model if has_forward or len(trained) != 1 else trained[0]), self._example

        rank = trainer.global_rank if trainer.world_size > 1 else None
        link.report(SOURCE, metrics, save, export, can_resume=can_resume, rank=rank)


def _first_tensor(batch: Any) -> Any:
    while isinstance(batch, Mapping | list | tuple) and batch:
        batch = next(iter(batch.values() if isinstance(batch, Mapping) else batch))
    return batch[:2].detach().cpu().clone() if isinstance(batch, torch.Tensor) else None
