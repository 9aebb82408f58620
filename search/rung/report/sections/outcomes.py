"""What each retraining, continuation and ensemble found."""

from collections.abc import Iterator, Sequence

from rung.params import flatten, identity
from rung.report import plots, wording
from rung.report.blocks import Amount, Block, Chart, Section, Table, Text
from rung.report.derived import Derived, conclusion, on_test
from rung.report.findings import finalists_lead
from rung.results.types import Outcome


def outcomes(derived: Sequence[Derived]) -> Section:
    blocks: list[Block] = []
    earlier = None
    for run in derived:
        outcome = run.outcome
        sentences = [conclusion(run), *(_remarks(outcome, earlier) if outcome else [])]
        blocks.append(Text(" ".join(sentences), f"{run.title} · {run.reading.search.id}"))
        if outcome:
            blocks += [*_finalists(run, outcome), *_members(outcome), *_test(outcome)]
            earlier = run if outcome.params else earlier
    return Section("Final models", blocks)


def _remarks(outcome: Outcome, earlier: Derived | None) -> Iterator[str]:
    if lead := finalists_lead(outcome):
        yield lead
    if outcome.params and earlier and earlier.outcome:
        before = flatten(earlier.outcome.params or {})
        changes = [
            f"{name} {wording.setting(value)}"
            for name, value in flatten(outcome.params).items()
            if name != "seed" and (name not in before or identity(before[name]) != identity(value))
        ]
        if changes:
            yield f"Changed since {earlier.reading.search.id}: {wording.listing(changes, 6)}."
    yield from outcome.notes
    if outcome.model_uri:
        yield f"MLflow has the model as {outcome.model_uri}"


def _finalists(run: Derived, outcome: Outcome) -> Iterator[Block]:
    if len(outcome.finalists) == 1 and len(outcome.finalists[0].trials) == 1:
        return
    metric = run.reading.metric.name
    scores = {t.number: t.score for t in run.reading.trials if t.score is not None}
    groups = [
        (f.label, f.validation, [scores[number] for number in f.trials if number in scores])
        for f in outcome.finalists
        if f.validation
    ]
    if groups:
        yield Chart("Finalists over seeds", plots.intervals(metric, groups))
    if len(outcome.finalists) > 1:
        rows: list[list[str | Amount]] = [
            [f.label, Amount(str(len(f.trials))), Amount(wording.estimate(f.validation, metric))]
            for f in outcome.finalists
        ]
        yield Table("Finalists, the chosen one first", ["finalist", "seeds", metric], rows)


def _members(outcome: Outcome) -> Iterator[Table]:
    rows: list[list[str | Amount]] = [
        [m.label, Amount(wording.percent(m.weight)), Amount(wording.number(m.val_accuracy))]
        for m in outcome.members
    ]
    if rows:
        yield Table("Members", ["member", "weight", "validation accuracy"], rows)


def _test(outcome: Outcome) -> Iterator[Table]:
    rows: list[list[str | Amount]] = []
    for name, value in outcome.test.items():
        rows.append([on_test(name), Amount(wording.estimate(value, name))])
        if rival := outcome.best_member_test.get(name):
            change = wording.signed(value.mean - rival.mean)
            rows[-1] += [Amount(wording.estimate(rival, name)), Amount(change)]
    head = ["ensemble", "best member", "change"] if outcome.best_member_test else ["result"]
    if len(rows) > 1 or outcome.best_member_test:
        yield Table("On the test split", ["metric", *head], rows)
