"""Settings that are valid, but cannot do what they were written for."""

import re
from collections.abc import Iterator

from rung.spec.fields import Doubt
from rung.spec.model import Spec

_USUAL_GOALS = {
    "minimize": re.compile(r"loss|error|err|r?mse|mae|perplexity|ppl|wer|nll"),
    "maximize": re.compile(r"accuracy|acc|f1|auc|auroc|recall|bleu|m?iou|reward"),
}


def idle_settings(spec: Spec, longest: float) -> Iterator[Doubt]:
    """`longest` is the most that a trial trains: infinite, if only its code knows."""
    yield from _endings(spec, longest)
    yield from _conditions(spec)
    yield from _metrics(spec)
    is_given = any(p.name == "epochs" and not p.when for p in spec.space.parameters)
    if spec.epochs and spec.varies_epochs and is_given:
        yield Doubt(("epochs",), "has no effect, as `epochs` is a parameter too; keep one")
    if spec.trainable and spec.script.model_dump(exclude_defaults=True):
        yield Doubt(("script",), "has no effect on a `trainable`; it is for a `command`")
    if spec.written_for == "optuna" and (spec.method == "grid" or spec.repeats > 1):
        key, remedy = ("method", "bayes or random") if spec.repeats == 1 else ("repeats", "1")
        yield Doubt((key,), f"is not supported for an Optuna objective; write {remedy}", True)
    if spec.method == "pbt" and (spec.interval or 1) >= longest:
        yield Doubt(("interval",), f"with epochs {longest} there is one generation; lower it")
    if spec.variants and spec.budget < len(spec.changes):
        message = f"{spec.trials} is too few to train the baseline and every variant; remove it"
        yield Doubt(("trials",), message)


def _endings(spec: Spec, longest: float) -> Iterator[Doubt]:
    if spec.early_stopping and (grace := spec.early_stopping.grace or 0) >= longest:
        message = f"grace {grace} with epochs {longest} leaves no rung"
        yield Doubt(
            ("early_stopping", "grace"), f"{message}, so early stopping cannot fire; lower it"
        )
    if spec.patience and spec.patience >= longest:
        message = f"{spec.patience} with epochs {longest} can end no trial; lower it"
        yield Doubt(("patience",), message)
    if spec.plateau and spec.plateau >= spec.budget * spec.repeats:
        message = f"{spec.plateau} with {spec.budget} trials cannot end the search; lower it"
        yield Doubt(("plateau",), message)


def _conditions(spec: Spec) -> Iterator[Doubt]:
    domains = {p.name: p.domain for p in spec.space.parameters}
    for p in spec.space.parameters:
        for name, allowed in p.when.items():
            if all(domains[name].locate(value) is None for value in allowed.values):
                message = f"never applies, as {name} is {domains[name]!s:.80}"
                if any(name in changes for changes in spec.variants.values()):
                    message += "; `when` does not see variants, so set it in the variant"
                yield Doubt(("parameters", *p.name.split(".")), message)


def _metrics(spec: Spec) -> Iterator[Doubt]:
    for metric in spec.metric:
        words = re.split(r"[\W_]+", metric.name.lower())
        usual = [goal for goal, kind in _USUAL_GOALS.items() if any(map(kind.fullmatch, words))]
        if len(usual) == 1 and usual != [metric.goal] and not {"neg", "negative"} & set(words):
            message = f"to {metric} makes the worst trial win, if it is what it sounds like"
            yield Doubt(("metric",), f"{message}; did you mean `goal: {usual[0]}`?")
    if spec.command and (pattern := spec.script.pattern):
        for name in spec.goal.names:
            if name not in re.compile(pattern).groupindex:
                yield Doubt(("script", "pattern"), f"has no group (?P<{name}>...) for that metric")
