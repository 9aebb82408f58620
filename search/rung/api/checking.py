"""`check`: all that can be known about a search without starting it."""

import logging
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from rung.api.built_in_checks import built_in_doubts
from rung.api.code_checks import missing_sampler, other_tuners, unmentioned
from rung.api.pretrained import fetch_pretrained
from rung.api.request import Overrides, Request, SpecSource, read_request
from rung.errors import InputError
from rung.network import cluster_address
from rung.params import flatten
from rung.planner.rungs import Rungs, epoch_range, expected_epochs, full_epochs, lengths
from rung.results.types import Plan
from rung.spec.fields import Doubt, FieldPath
from rung.spec.idle_settings import idle_settings
from rung.spec.loading import MOST_FAULTS, whereabouts
from rung.spec.misreadings import misreadings
from rung.spec.model import BUILT_IN, Spec
from rung.spec.sweep import sweep_doubts
from rung.store.program import Program, find_program

_UNKNOWN: dict[str | None, dict[str, str]] = {
    "optuna": {"parameters": "whatever the objective suggests"}
}

logger = logging.getLogger("rung.spec")


def check(spec: SpecSource, overrides: Overrides = None) -> Plan:
    """Validates a spec and says what it will cost. Raises InputError if it is wrong."""
    request = read_request(spec, overrides)
    vetted_program(request, cluster_address(None))
    valid = request.spec
    return Plan(
        name=valid.name,
        method=valid.method,
        goal=[*map(str, valid.metric), *valid.constraints],
        space={p.name: str(p) for p in valid.space.parameters}
        or _UNKNOWN.get(valid.written_for, {}),
        variants=list(valid.variants),
        trials=valid.budget * valid.repeats,
        rungs=list(Rungs.of(valid).epochs),
        expected_epochs=expected_epochs(valid),
        epoch_range=epoch_range(valid),
        full_epochs=full_epochs(valid),
        assumed_epochs=valid.config({})["epochs"] if valid.is_open_ended else None,
    )


def vetted_program(request: Request, cluster: str | None) -> Program:
    """The spec's code and data, once all that can be checked here has been. Logs its warnings.

    Data need not be here if the search goes to a `cluster`, whose nodes may have it.
    """
    spec, is_built_in = request.spec, request.spec.trainable in BUILT_IN
    _voice(request, misread := list(misreadings(spec)))
    if spec.written_for == "wandb" and request.source:
        _voice(request, sweep_doubts(request.source.data().get("parameters")))
    _voice(request, missing_sampler(request, is_local=not cluster))
    if is_built_in:
        _voice(request, built_in_doubts(spec, request.file, None if cluster else request.folder))
    if not cluster:
        fetch_pretrained(spec, request.folder)
    program = find_program(spec, request.folder, is_pickled=request.pickled is not None)
    if not is_built_in:
        _voice(request, other_tuners(request))
        told = {doubt.path for doubt in misread}
        _voice(request, (d for d in _unread(request, program) if d.path[:-1] not in told))
    is_open_ended = spec.is_open_ended and not is_built_in
    _voice(request, idle_settings(spec, math.inf if is_open_ended else max(lengths(spec))))
    return program


def _voice(request: Request, doubts: Iterable[Doubt]) -> None:
    """Raises the refusals among the doubts or, if there are none, logs the warnings."""
    found = list(doubts)
    refusals = [doubt for doubt in found if doubt.is_refusal]
    lines = [
        f"{whereabouts(doubt.path, request.overrides, request.source)}: {doubt.message}"
        for doubt in (refusals or found)[:MOST_FAULTS]
    ]
    if refusals:
        raise InputError("\n".join(lines))
    for line in lines:
        logger.warning("rung: warning: %s", line)


def _unread(request: Request, program: Program) -> Iterator[Doubt]:
    """Constants count only where they may be a slip: overridden, in a group, or a spec's key."""
    spec, slips = request.spec, {*Spec.model_fields, "min", "max"} - {"epochs", "seed"}
    paths: dict[str, FieldPath] = {
        p.name: ("parameters", *p.name.split("."))
        for p in spec.space.parameters
        if p.domain.size > 1
        or p.name in slips
        or "." in p.name
        or f"parameters.{p.name}" in request.overrides
    }
    for variant, changes in spec.variants.items():
        paths = {name: ("variants", variant, *name.split(".")) for name in flatten(changes)} | paths
    names = [name for name in paths if name not in ("epochs", "seed")]
    missing = unmentioned(request, names, Path(str(program.root)), set(program.data.values()))
    for name in filter(missing.__contains__, names):
        message = "this name is nowhere in the code, so it may change nothing; check its spelling"
        yield Doubt(paths[name], message)
