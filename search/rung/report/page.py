"""Puts the sections, the styles, the scripts and Plotly into one HTML file."""

import time
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from rung.report.answer import Answer, answer
from rung.report.blocks import Amount, Bar, Section
from rung.report.derived import NOUNS, titled
from rung.report.findings import findings
from rung.report.importance import importances
from rung.report.reading import Reading
from rung.report.sections.cells import cells
from rung.report.sections.classes import classes
from rung.report.sections.curves import curves
from rung.report.sections.details import details
from rung.report.sections.leaderboard import leaderboard
from rung.report.sections.outcomes import outcomes
from rung.report.sections.parameters import parameters
from rung.report.sections.progress import progress
from rung.report.sections.schedule import schedule
from rung.report.sections.tradeoffs import tradeoffs
from rung.results.search import Search


def render(search: Search, derived: Sequence[Search]) -> str:
    """The report as a page that asks the network for nothing.

    `derived` are the retrainings, continuations and ensembles made from it, the oldest first.
    """
    reading = Reading(search)
    runs = titled([*([] if reading.is_search else [reading]), *map(Reading, derived)])
    weights = importances(reading)
    axes = [axis for axis, _ in weights[0].shares] if weights else reading.axes
    results = [outcomes(runs), classes(runs)]
    trials = [
        schedule(reading),
        cells(reading, axes),
        tradeoffs(reading),
        leaderboard(reading),
        curves(reading, runs),
        progress(reading),
        parameters(reading, axes, weights),
    ]
    sections = [*trials, *results] if reading.is_search else [*results, *trials]
    sections.append(details(reading))
    return assemble(
        search.name, _facts(reading), answer(reading, runs), findings(reading), sections
    )


def assemble(
    name: str, facts: Sequence[str], top: Answer, found: Sequence[str], sections: Sequence[Section]
) -> str:
    html = (
        _environment()
        .get_template("page.html")
        .render(
            name=name,
            facts=facts,
            answer=top,
            findings=found,
            sections=[section for section in sections if section.blocks],
            style=_asset("page.css"),
            scripts=[get_plotlyjs(), *map(_asset, ("charts.js", "curves.js", "leaderboard.js"))],
        )
    )
    return html.encode(errors="replace").decode()  # A file name in an error may not be Unicode.


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rung.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.tests["amount"] = lambda cell: isinstance(cell, Amount)
    environment.tests["bar"] = lambda cell: isinstance(cell, Bar)
    return environment


def _asset(name: str) -> str:
    return files("rung.report").joinpath("assets", name).read_text(encoding="utf-8")


def _facts(reading: Reading) -> list[str]:
    def when(moment: float) -> str:
        return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(moment))

    status = reading.status
    kind = f"{reading.spec.method} search" if reading.is_search else NOUNS[status.kind].lower()
    facts = [kind, status.id, when(status.created)]
    if reading.header.sources:
        facts.append(f"from {', '.join(reading.header.sources)}")
    return [*facts, f"as of {when(status.as_of)}"] if status.as_of else facts
