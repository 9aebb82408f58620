"""Per-class test accuracy and confusion matrices of the final models, side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rung.report import plots, wording
from rung.report.blocks import Amount, Block, Chart, Section, Table, Text
from rung.report.derived import Derived

MOST_CLASSES_DRAWN = 120


@dataclass(frozen=True)
class Tested:
    title: str
    classes: tuple[str, ...]
    counts: list[list[int]]

    @property
    def accuracies(self) -> list[float]:
        """NaN for a class with no test examples."""
        return [_share(row[index], sum(row)) for index, row in enumerate(self.counts)]

    @property
    def overall(self) -> float:
        right = sum(row[index] for index, row in enumerate(self.counts))
        return _share(right, sum(map(sum, self.counts)))


def classes(derived: Sequence[Derived]) -> Section:
    comparable: dict[tuple[str, ...], list[Tested]] = {}
    for run in derived:
        if run.outcome and (counts := run.outcome.confusion):
            names = run.outcome.classes
            named = tuple(names if len(names) == len(counts) else map(str, range(len(counts))))
            comparable.setdefault(named, []).append(Tested(run.title, named, counts))
    blocks: list[Block] = []
    for models in comparable.values():
        blocks += [Text(" ".join(map(_extremes, models))), _table(models), *map(_matrix, models)]
    return Section("Classes", blocks, "On the test split, for the model that each run logged.")


def _share(part: int, whole: int) -> float:
    return part / whole if whole else math.nan


def _extremes(model: Tested) -> str:
    known = zip(model.accuracies, model.classes, strict=True)
    ranked = sorted(pair for pair in known if not math.isnan(pair[0]))
    if len(ranked) < 2 or ranked[0][0] == ranked[-1][0]:
        return f"{model.title} is right on {wording.percent(model.overall)} of every class."
    tied: dict[str, list[str]] = {}
    for share, name in ranked:
        tied.setdefault(wording.percent(share), []).append(name)
    named = [
        f"{wording.listing(names)} ({share}{' each' if names[1:] else ''})"
        for share, names in tied.items()
    ]
    weakest = ", then ".join(named[: 2 if len(named) > 3 else 1])
    return f"{model.title} is weakest on {weakest}, and strongest on {named[-1]}."


def _table(models: Sequence[Tested]) -> Table:
    first = models[0]
    columns = [[model.overall, *model.accuracies] for model in models]
    rows = []
    for index, name in enumerate(["all classes", *first.classes]):
        row: list[str | Amount] = [name, Amount(wording.percent(columns[0][index]))]
        for column in columns[1:]:
            points = round(100 * (column[index] - columns[0][index]), 1)
            change = (
                wording.NOTHING if math.isnan(points) else f"{points:+.1f}" if points else "0.0"
            )
            row += [Amount(wording.percent(column[index])), Amount.of_change(change, points)]
        rows.append(row)
    head = ["class", first.title, *(text for m in models[1:] for text in (m.title, "change"))]
    note = f"Changes are from {first.title.lower()}, in points." if len(models) > 1 else ""
    return Table("Accuracy by class", head, rows, note, "full" if len(models) > 1 else "half")


def _matrix(model: Tested) -> Chart:
    mistakes = [sum(row) - row[index] for index, row in enumerate(model.counts)]
    worst = sorted(range(len(mistakes)), key=lambda index: -mistakes[index])
    drawn = sorted(worst[:MOST_CLASSES_DRAWN])
    names = [model.classes[index] for index in drawn]
    counts = [[model.counts[true][guess] for guess in drawn] for true in drawn]
    totals = [sum(model.counts[true]) for true in drawn]
    shares = [[n / (total or 1) for n in row] for row, total in zip(counts, totals, strict=True)]
    trace = plots.heat_map(
        [[round(math.sqrt(share), 3) for share in row] for row in shares],
        [[str(n or "") for n in row] for row in counts] if len(names) <= 16 else None,
        hovertext=[
            [
                plots.hover(f"{true} taken for {guess}: {n:,}") if n else ""
                for guess, n in zip(names, row, strict=True)
            ]
            for true, row in zip(names, counts, strict=True)
        ],
        hoverinfo="text",
        showscale=False,
        zmin=0,
        zmax=1,
    )
    marks = plots.ticks(names, 25, 20)
    figure = plots.figure(
        [trace],
        300 if len(names) < 5 else 460,
        xaxis=plots.axis("predicted", **marks),
        yaxis=plots.axis("true", **marks, autorange="reversed"),
    )
    note = "A stronger blue is a larger share of the true class."
    if len(drawn) < len(mistakes):
        note += f" These are the {len(drawn)} classes with the most mistakes."
    return Chart(f"Confusion matrix: {model.title.lower()}", figure, note)
