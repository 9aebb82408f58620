"""What the built-in trainables' settings show to be wrong with a spec."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from rung.errors import InputError, did_you_mean
from rung.params import Params, flatten, merged
from rung.spec.fields import Doubt
from rung.spec.model import BUILT_IN, Spec
from rung.spec.space import Choice, Parameter
from rung.store.buckets import is_address

_CHOICES_CHECKED = 20

_Reasons = dict[tuple[str | None, str], list[str | None]]
"""For a variant and a parameter: why each config that has it ignores it, or None if it does not."""


def check_configs(
    trainable: str | None,
    configs: list[Params],
    file: Path | None = None,
    folder: Path | None = None,
) -> list[Params]:
    """Those that are valid. Refuses if a built-in trainable accepts none of the configs."""
    if trainable not in BUILT_IN:
        return configs
    from rung_trainables import settings

    valid, faults = [], []
    for config in configs:
        try:
            settings.check(trainable, config, None if is_address(config.get("data")) else folder)
            valid.append(config)
        except ValueError as error:
            faults.append(error)
    if not valid:
        raise InputError(f"{file}: {faults[-1]}" if file else str(faults[-1]))
    return valid


def built_in_doubts(spec: Spec, file: Path | None, folder: Path | None) -> Iterator[Doubt]:
    """With a `folder`, the data must be there."""
    from rung_trainables import settings

    kind, reported = str(spec.trainable), set[str]()
    reasons: _Reasons = defaultdict(list)
    for variant, alternatives in _samples(spec):
        for config in check_configs(kind, list(map(spec.config, alternatives)), file, folder):
            reported |= settings.reported_metrics(kind, config)
            ignored = settings.ignored_parameters(kind, config)
            for name in flatten(config):
                reasons[variant, name].append(ignored.get(name))
    for index, name in enumerate(spec.goal.names):
        if name not in reported:
            message = f"`{kind}` never reports {name}; {did_you_mean(name, sorted(reported))}"
            field = "metric" if index < len(spec.metric) else "constraints"
            yield Doubt((field,), message, is_refusal=True)
    for variant, changes in spec.variants.items():
        for name in flatten(changes):
            if (why := reasons[variant, name]) and all(why):
                yield Doubt(("variants", variant, *name.split(".")), f"changes nothing: {why[0]}")
    yield from _unread(spec, reasons)


def _unread(spec: Spec, reasons: _Reasons) -> Iterator[Doubt]:
    found = {
        p: [
            why
            for (_, name), whys in reasons.items()
            if f"{name}.".startswith(f"{p}.")
            for why in whys
        ]
        for p in (p.name for p in spec.space.searched)
    }
    is_futile = all(whys and all(whys) for whys in found.values())
    for name, whys in found.items():
        path = ("parameters", *name.split("."))
        if whys and all(whys):
            yield Doubt(path, f"is searched, but changes nothing: {whys[0]}; remove it", is_futile)
        elif any(whys) and not spec.variants:
            why = next(filter(None, whys))
            yield Doubt(path, f"is searched even where it changes nothing: {why}; add `when`")


def _samples(spec: Spec) -> Iterator[tuple[str | None, list[Params]]]:
    """For each variant and each choice, a few configs that have it. One must be valid."""

    def configs(changes: Params, pinned: dict[str, int]) -> list[Params]:
        def pick(p: Parameter, place: float) -> float:
            if isinstance(p.domain, Choice):
                return pinned.get(p.name, round(place * (p.domain.size - 1)))
            return p.domain.low + place * (p.domain.high - p.domain.low)

        draws = (spec.space.draw(lambda p, at=at: pick(p, at)) for at in (0.5, 0, 1))  # type: ignore[misc]
        return [merged(params, changes) for params in draws]

    for variant, changes in spec.changes.items():
        yield variant, configs(changes, {})
    for p in spec.space.searched:
        if isinstance(p.domain, Choice):
            for index in range(min(len(p.domain.values), _CHOICES_CHECKED)):
                yield next(iter(spec.changes)), configs({}, {p.name: index})
