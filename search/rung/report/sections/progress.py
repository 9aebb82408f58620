"""The best score over time."""

from rung.report import plots, wording
from rung.report.blocks import Chart, Section
from rung.report.reading import Config, Reading
from rung.results.best_so_far import best_so_far
from rung.results.timing import seconds_run

MOST_DOTS = 1000


def progress(reading: Reading) -> Section:
    if not reading.is_search or len(reading.scored) < 2:
        return Section("Progress")
    search, sample = reading.search, plots.thinned(reading.scored, MOST_DOTS)
    first = sorted((t for t in search.recorded() if t.started), key=lambda t: t.started or 0)[:1]
    seconds = {c.place: seconds_run(reading.header, first, _scored_at(reading, c)) for c in sample}
    unit, length = wording.time_unit(max(seconds.values()))
    bests = best_so_far(search)
    traces = [
        plots.steps([(best.seconds / length, best.score) for best in bests], "best so far"),
        *plots.config_dots(reading, sample, lambda c: (seconds[c.place] / length, c.score)),
    ]
    scores = [config.score for config in reading.scored] + [best.score for best in bests]
    figure = plots.figure(
        traces,
        xaxis=plots.axis(f"{unit} from the start"),
        yaxis=plots.value_axis(reading.metric.name, scores, scores[:1]),
    )
    note = "Each config is drawn at the moment when it got its score, and the winner as a star."
    if len(sample) < len(reading.scored):
        note += f" The dots are a sample of {len(sample):,}; the line uses all."
    lead = f"The winner reached its score after {wording.duration(seconds[0])}."
    chart = Chart("Best score over time", figure, note, "full")
    return Section("Progress", [chart], lead if reading.winner else "")


def _scored_at(reading: Reading, config: Config) -> float:
    record = reading.search.record
    starts = [t.epochs if config.trials[1:] else t.best_epoch or 0 for t in config.trials]
    tails = (record.curve(t.number, start) for t, start in zip(config.trials, starts, strict=True))
    return max((tail[0].time for tail in tails if tail), default=reading.status.created)
