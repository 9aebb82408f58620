"""The space of an Optuna objective, which is learnt from what its trials ask for."""

from collections.abc import Mapping, Sequence
from typing import Any

from rung.params import Params, flatten, identity
from rung.spec.grammar import parse_space
from rung.spec.space import Parameter

MOST_DECIDING_VALUES = 64

Section = dict[str, dict[str, Any]]
"""Parameters as a spec has them, by dotted name, in the order of their first use."""


def widened(known: Section, asked: Section) -> Section:
    """A range may depend on other values, so each covers all that was ever asked for."""
    section = {name: {k: v for k, v in n.items() if k != "when"} for name, n in known.items()}
    for name, new in asked.items():
        old = section.setdefault(name, new)
        if "values" in old and "values" in new:
            values = {identity(value): value for value in (*old["values"], *new["values"])}
            section[name] = {"values": list(values.values())}
        elif "min" in old and "min" in new and old != new:
            section[name] = {"min": min(old["min"], new["min"]), "max": max(old["max"], new["max"])}
            section[name] |= {"log": True} if old.get("log") and new.get("log") else {}
    return section


def with_conditions(section: Section, configs: Sequence[Params]) -> Section:
    """Gives a `when` to each parameter whose absence from some configs an earlier one explains."""
    flats, domains = list(map(flatten, configs)), {p.name: p for p in parse_space(section).searched}
    deciders: list[Parameter] = []
    found = {}
    for name, node in section.items():
        having, lacking = ([f for f in flats if (name in f) is wanted] for wanted in (True, False))
        whens = (_condition(decider, having, lacking) for decider in deciders if lacking)
        found[name] = node | ({"when": when} if (when := next(filter(None, whens), None)) else {})
        if name in domains and domains[name].domain.size <= MOST_DECIDING_VALUES:
            deciders = sorted([*deciders, domains[name]], key=lambda p: p.domain.size)
    return found


def _condition(
    decider: Parameter, having: Sequence[Params], lacking: Sequence[Params]
) -> Mapping[str, list[Any]] | None:
    """A value that has not been tried yet is taken to allow the parameter."""
    name, domain = decider.name, decider.domain
    barring = {identity(flat[name]) for flat in lacking if name in flat}
    if not barring or any(name not in f or identity(f[name]) in barring for f in having):
        return None
    values = map(domain.value_at, domain.coordinates())
    allowed = [value for value in values if identity(value) not in barring]
    return {name: allowed} if allowed else None
