"""The page that sets several searches side by side."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rung.params import flatten
from rung.report import plots, wording
from rung.report.answer import Answer, Tile
from rung.report.blocks import Chart, Section, Table
from rung.report.page import assemble
from rung.results.comparison import Compared, Differences, compare
from rung.results.search import Search


def write_comparison(searches: Sequence[Search], file: Path) -> None:
    comparison = compare(searches)
    compared = comparison.searches
    groups: dict[str, list[Compared]] = {}
    ranked = sorted((each for each in compared if each.estimate), key=_loss)
    for each in ranked:
        groups.setdefault(f"{each.goal} {each.metric}", []).append(each)
    winners: Differences = {
        "trial": [str(each.winner.number) if each.winner else None for each in compared],
        "score": [f"{each.metric} {_score(each)}" if each.winner else None for each in compared],
        "best epoch": [wording.epoch(e.winner.best_epoch) if e.winner else None for e in compared],
    }
    flats = [flatten(each.winner.params) if each.winner else {} for each in compared]
    settings = {
        name: [wording.setting(flat[name]) if name in flat else None for flat in flats]
        for name in comparison.winner_params
    }
    tables = [
        _table("Results", winners, compared),
        _table("Parameters that differ", settings, compared),
    ]
    specs = _table("Keys that differ", comparison.differences, compared)
    charts = [chart for group in groups.values() for chart in _charts(group, compared)]
    sections = [
        Section("Progress", charts),
        Section("Winners", [table for table in tables if table.rows]),
        Section("Specs", [specs] if specs.rows else []),
    ]
    page = assemble(
        " against ".join(each.label for each in compared),
        [f"comparison of {len(compared)} searches"],
        Answer(
            _headline(list(groups.values())),
            list(map(_tile, [*ranked, *(e for e in compared if not e.estimate)])),
        ),
        [finding for group in groups.values() for finding in _findings(group)],
        sections,
    )
    file.write_text(page, encoding="utf-8")


def _loss(each: Compared, score: float | None = None) -> float:
    """The winner's score, or the one given, turned so that lower is better."""
    if score is None:
        score = each.estimate.mean if each.estimate else 0
    return -score if each.goal == "maximize" else score


def _score(each: Compared) -> str:
    return wording.estimate(each.estimate, each.metric)


def _headline(groups: list[list[Compared]]) -> str:
    if len(groups) != 1:
        return "These searches have different goals." if groups else "None of these has a winner."
    leader = groups[0][0]
    tied = [f"“{each.label}”" for each in groups[0] if _loss(each) == _loss(leader)]
    verb = "are level" if tied[1:] else "leads" if groups[0][1:] else "alone has a winner"
    return f"{wording.listing(tied)} {verb}, with {leader.metric} {_score(leader)}."


def _tile(each: Compared) -> Tile:
    trials = wording.count(sum(each.status.trials.values()), "trial")
    cost = f"{trials}, {wording.epoch(each.epochs)} epochs, {wording.duration(each.seconds)}"
    return Tile(f"{each.label} · {each.metric}", _score(each), f"{each.status.state}: {cost}")


def _findings(group: list[Compared]) -> Iterator[str]:
    leader, *others = group
    for other in others:
        level = [b for b in leader.progress if _loss(leader, b.score) <= _loss(other) + 1e-12]
        own = [b for b in other.progress if b.score == other.progress[-1].score]
        if level and own:
            costs = [
                f"{wording.epoch(best.epochs)} epochs ({wording.duration(best.seconds)})"
                for best in (level[0], own[0])
            ]
            yield (
                f"“{leader.label}” matched the best of “{other.label}” after {costs[0]}; "
                f"“{other.label}” took {costs[1]}."
            )
    if (
        others
        and leader.estimate
        and (second := others[0].estimate)
        and _loss(leader) < _loss(others[0])
    ):
        within_noise = leader.estimate.within_noise_of(second)
        yield wording.lead(f"“{leader.label}”", f"“{others[0].label}”", within_noise)


def _charts(group: list[Compared], compared: list[Compared]) -> Iterator[Chart]:
    unit, length = wording.time_unit(max(each.seconds for each in group))
    shown = [each.best_within(epochs=each.epochs * share) for each in group for share in (0.1, 1)]
    y, note = plots.axis(group[0].metric), ""
    if None not in shown and len(ends := {score or 0 for score in shown}) > 1:
        gap = (max(ends) - min(ends)) / 10
        y["range"] = [min(ends) - gap, max(ends) + gap]
        note = "The first tenth of a search may lie outside; a double click shows all."
    for name, title, along in (
        ("epochs", "epochs of all trials together", lambda best: best.epochs),
        ("time", f"{unit} from the start", lambda best: best.seconds / length),
    ):
        traces = []
        for each in group:
            points = [
                (
                    along(b),
                    b.score,
                    plots.hover(each.label, f"trial {b.trial}", wording.number(b.score)),
                )
                for b in each.progress
            ]
            color = plots.series(compared.index(each))
            line = {"mode": "lines+markers", "line": {"color": color, "shape": "hv"}}
            traces.append(plots.dots(points, each.label, color=color, size=4) | line)
        figure = plots.figure(traces, 380, xaxis=plots.axis(title, rangemode="tozero"), yaxis=y)
        yield Chart(f"Best {group[0].metric} so far, by {name}", figure, note)


def _table(title: str, values: Differences, compared: list[Compared]) -> Table:
    rows = [
        [name, *(wording.NOTHING if text is None else wording.clipped(text, 200) for text in texts)]
        for name, texts in values.items()
    ]
    return Table(title, ["", *(each.label for each in compared)], rows, width="full")
