"""The best score over time."""

from rung.report import plots, wording
from rung.report.blocks import Chart, Section
from rung.report.reading import Config, Reading

MOST_DOTS = 2000


def progress(reading: Reading) -> Section:
    if not reading.is_search or len(reading.scored) < 2:
        return Section("Progress")
    starts = [_clock(reading, e.started) for e in reading.search.recorded() if e.started]
    timed = sorted(((_scored_at(reading, c), c) for c in reading.scored), key=lambda pair: pair[0])
    start = min([timed[0][0], *starts])
    unit, length = wording.time_unit(timed[-1][0] - start)
    timed = [((moment - start) / length, config) for moment, config in timed]
    records: list[tuple[float, Config]] = []
    for moment, config in timed:
        if config.can_win and (not records or config.place < records[-1][1].place):
            records.append((moment, config))

    def points(pairs: list[tuple[float, Config]]) -> list[tuple[float, float, str]]:
        return [(moment, c.score, plots.hover(*reading.summary(c))) for moment, c in pairs]

    sample = plots.thinned(timed, MOST_DOTS)
    traces = [
        plots.dots(points([pair for pair in sample if pair[1].can_win]), "a config"),
        plots.missed(points([pair for pair in sample if not pair[1].can_win])),
    ]
    lead, best = "", None
    if records:
        moment, best = records[-1][0], records[-1][1].score
        line = [*((at, config.score) for at, config in records), (timed[-1][0], best)]
        traces += [
            plots.steps(line, "best so far"),
            plots.dots(points(records), color=plots.ACCENT, size=7),
            plots.star(*points(records)[-1], "winner"),
        ]
        lead = f"The winner reached its score after {wording.duration(moment * length)}."
    figure = plots.figure(
        traces,
        xaxis=plots.axis(f"{unit} from the start"),
        yaxis=plots.value_axis(reading.metric.name, [c.score for c in reading.scored], best),
    )
    note = "Each config is drawn at the moment of its best epoch."
    if len(sample) < len(timed):
        note += f" The dots are a sample of {len(sample):,}; the line uses all."
    return Section("Progress", [Chart("Best score over time", figure, note, "full")], lead)


def _scored_at(reading: Reading, config: Config) -> float:
    record = reading.search.record
    tails = (record.curve(t.number, start=t.best_epoch or 0) for t in config.trials)
    moments = (tail[0].time for tail in tails if tail)
    return _clock(reading, max(moments, default=reading.status.created))


def _clock(reading: Reading, moment: float) -> float:
    """The moment on a clock that stands still whenever the search does."""
    breaks = reading.header.breaks
    return moment - sum(min(end, moment) - start for start, end in breaks if start < moment)
