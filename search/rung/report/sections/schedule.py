"""The parameters that the winner of a population trained with, epoch by epoch."""

from rung.params import flatten, varying
from rung.report import wording
from rung.report.blocks import Amount, Section, Table
from rung.report.reading import Reading
from rung.results import lineage

TITLE = "The winner's schedule"


def schedule(reading: Reading) -> Section:
    if reading.spec.method != "pbt" or not reading.scored:
        return Section("Schedule")
    trials = reading.search.recorded()
    steps = lineage.schedule(trials[reading.scored[0].leader.number], trials)
    names = varying(step.params for step in steps) or [p.name for p in reading.spec.space.searched]
    rows: list[list[str | Amount]] = [
        [
            Amount(f"{step.epoch + 1:g}"),
            str(step.trial),
            *(Amount(wording.setting(flatten(step.params).get(name))) for name in names),
        ]
        for step in steps
    ]
    lead = "The winner's state passed through these trials. `rung retrain` replays the schedule."
    return Section("Schedule", [Table(TITLE, ["from epoch", "trial", *names], rows)], lead)
