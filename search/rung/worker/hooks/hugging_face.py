"""Reports each evaluation of a `transformers.Trainer`, with a checkpoint of its own form."""

import copy
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
import wrapt

from rung.worker.hooks.link import Link
from rung.worker.hooks.models import Forward, OnTexts
from rung.worker.numbers import numeric

SOURCE = "transformers"


def patch(module: ModuleType) -> None:
    wrappers = {"train": _train, "log": _log, "_maybe_log_save_evaluate": _after_step}
    if all(hasattr(module.Trainer, name) for name in (*wrappers, "_save_checkpoint")):
        for name, wrapper in wrappers.items():
            wrapt.wrap_function_wrapper(module.Trainer, name, wrapper)


def _link() -> Link | None:
    return Link.current if Link.current and Link.current.settings.follows_trainers else None


def _train(train: Callable[..., Any], trainer: Any, words: Any, keywords: Any) -> Any:
    if (link := _link()) is None:
        return train(*words, **keywords)
    call = inspect.signature(train).bind(*words, **keywords)
    changes: dict[str, Any] = {}
    if (start := link.begin_training()) and link.settings.is_continued:
        trainer._load_from_checkpoint(str(start))
        changes["model_init"] = None
    elif start:
        call.arguments["resume_from_checkpoint"] = str(start)
    elif call.arguments.get("resume_from_checkpoint") is True:
        call.arguments["resume_from_checkpoint"] = None  # What lies there is another run's.
    # Trials that shared a folder would replace, rotate and load each other's checkpoints.
    folder = Path(trainer.args.output_dir, f"{link.settings.trial}-{link.trainings}")
    with _set(trainer.args, output_dir=str(folder)), _set(trainer, **changes):
        return train(*call.args, **call.kwargs)


def _log(log: Callable[..., Any], trainer: Any, words: Any, keywords: Any) -> Any:
    """Claims the objective before the trainer prints it, and takes evaluations after training."""
    if (link := _link()) is None or not (link.trainings and trainer.is_world_process_zero()):
        return log(*words, **keywords)
    metrics = _metrics(words[0] if words else keywords["logs"], link)
    if link.settings.objective in metrics:
        link.claim(SOURCE)
    result = log(*words, **keywords)
    if trainer.is_in_train:
        return result
    if (
        link.settings.objective in metrics
        and not link.has_reported
        and trainer.args.world_size == 1
    ):
        link.report(
            SOURCE, metrics, lambda to: trainer.save_model(str(to), True), lambda: _export(trainer)
        )
    else:
        link.log(SOURCE, metrics, is_final=True)
    return result


def _after_step(step: Callable[..., Any], trainer: Any, words: Any, keywords: Any) -> Any:
    known = len(trainer.state.log_history)
    result = step(*words, **keywords)
    if (link := _link()) is None or len(trainer.state.log_history) == known:
        return result
    logs = trainer.state.log_history[known:]
    metrics = _metrics({k: v for entry in logs for k, v in entry.items()}, link)
    if link.settings.objective in metrics:
        link.report(
            SOURCE,
            metrics,
            lambda folder: _save(trainer, folder),
            lambda: _export(trainer),
            can_resume=True,
            rank=trainer.args.process_index if trainer.args.world_size > 1 else None,
        )
    elif trainer.is_world_process_zero():
        link.log(SOURCE, metrics)
    return result


def _metrics(logs: Mapping[str, Any], link: Link) -> dict[str, float]:
    """Under the names that the trainer gives W&B, if the objective has one of those."""
    metrics = numeric(logs)
    if not link.settings.objective.startswith("eval/"):
        return metrics
    return {name.replace("eval_", "eval/", 1): value for name, value in metrics.items()}


def _save(trainer: Any, folder: Path) -> None:
    args, never = trainer.args, type(trainer.args.save_strategy)("no")
    changes = {"save_total_limit": None, "push_to_hub": False, "save_only_model": False}
    with _set(args, output_dir=str(folder), save_strategy=never, **changes):
        trainer._save_checkpoint(trainer.model_wrapped, None)
    trainer.accelerator.wait_for_everyone()
    for saved in folder.glob("checkpoint-*") if trainer.is_world_process_zero() else ():
        for file in list(saved.iterdir()):
            file.rename(folder / file.name)
        saved.rmdir()


def _export(trainer: Any) -> tuple[Any, Any]:
    model = copy.deepcopy(trainer.accelerator.unwrap_model(trainer.model)).cpu().eval()
    for name in ("forward", "_original_forward"):  # Mixed precision leaves these on the instance.
        vars(model).pop(name, None)
    if hasattr(tokenizer := trainer.processing_class, "tokenize"):
        return OnTexts(model, tokenizer), ["an example", "another"]
    with torch.random.fork_rng(devices=[]):
        batch = next(iter(trainer.get_train_dataloader()))
    name = getattr(model, "main_input_name", next(iter(batch)))
    return Forward(model, name), batch[name][:2].cpu()


@contextmanager
def _set(target: Any, **values: Any) -> Iterator[None]:
    before = {name: getattr(target, name) for name in values}
    vars(target).update(values)
    try:
        yield
    finally:
        vars(target).update(before)
