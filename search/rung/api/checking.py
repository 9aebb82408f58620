"""`check`: all that can be known about a search without starting it."""

from collections.abc import Iterator
from pathlib import Path

from rung.api.request import Overrides, Request, SpecSource, read_request
from rung.cluster.network import cluster_address
from rung.errors import InputError
from rung.params import Params, merged
from rung.planner.rungs import Rungs, epoch_range, expected_epochs, full_epochs
from rung.results.types import Plan
from rung.spec.model import BUILT_IN, Spec
from rung.spec.space import Choice, Parameter
from rung.store.program import Program, find_program

_CHOICES_CHECKED = 20


def check(spec: SpecSource, overrides: Overrides = None) -> Plan:
    """Validates a spec and says what it will cost. Raises InputError if it is wrong."""
    request = read_request(spec, overrides)
    vetted_program(request, cluster_address(None))
    valid = request.spec
    return Plan(
        name=valid.name,
        method=valid.method,
        goal=[*map(str, valid.metric), *valid.constraints],
        space={p.name: _describe(p) for p in valid.space.parameters},
        variants=list(valid.variants),
        trials=valid.budget * valid.repeats,
        rungs=list(Rungs.of(valid).epochs),
        expected_epochs=expected_epochs(valid),
        epoch_range=epoch_range(valid),
        full_epochs=full_epochs(valid),
    )


def vetted_program(request: Request, cluster: str | None) -> Program:
    """The spec's code and data, once all that can be checked here has been.

    Data need not be here if the search goes to a `cluster`, whose nodes may have it.
    """
    spec, folder = request.spec, None if cluster else request.folder
    for alternatives in _samples(spec) if spec.trainable in BUILT_IN else ():
        check_configs(spec.trainable, list(map(spec.config, alternatives)), request.file, folder)
    return find_program(spec, request.folder, is_pickled=request.pickled is not None)


def check_configs(
    trainable: str | None,
    configs: list[Params],
    file: Path | None = None,
    folder: Path | None = None,
) -> None:
    """Refuses if a built-in trainable accepts none of the configs."""
    if trainable not in BUILT_IN:
        return
    from rung_trainables import settings

    for config in configs:
        try:
            settings.check(trainable, config, folder)
            return
        except ValueError as error:
            fault = error
    raise InputError(f"{file}: {fault}" if file else str(fault))


def _samples(spec: Spec) -> Iterator[list[Params]]:
    """For each variant and each choice, a few configs that have it. One must be valid."""

    def configs(changes: Params, pinned: dict[str, int]) -> list[Params]:
        def pick(p: Parameter, place: float) -> float:
            if isinstance(p.domain, Choice):
                return pinned.get(p.name, round(place * (p.domain.size - 1)))
            return p.domain.low + place * (p.domain.high - p.domain.low)

        draws = (spec.space.draw(lambda p, at=at: pick(p, at)) for at in (0.5, 0, 1))  # type: ignore[misc]
        return [merged(params, changes) for params in draws]

    for changes in spec.changes.values():
        yield configs(changes, {})
    for p in spec.space.searched:
        if isinstance(p.domain, Choice):
            for index in range(min(len(p.domain.values), _CHOICES_CHECKED)):
                yield configs({}, {p.name: index})


def _describe(parameter: Parameter) -> str:
    conditions = " and ".join(f"{name} is {allowed}" for name, allowed in parameter.when.items())
    return f"{parameter.domain}, when {conditions}" if conditions else str(parameter.domain)
