"""What a careful reader would notice in a search, in plain sentences."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rung.params import is_number
from rung.report import shapes, wording
from rung.report.axes import Axis
from rung.report.reading import Config, Reading
from rung.results.types import Outcome, TrialResult
from rung.spec.space import Choice, Range
from rung.trial import State

MOST_EXAMINED = 100
"""The curves of this many leading configs are looked at."""
EDGE = 0.05
"""The share of a range, at each end, that counts as its edge."""


def findings(reading: Reading) -> list[str]:
    """Those about the winner come first."""
    return [
        *_winner_curves(reading),
        *_variants(reading),
        *_lead(reading),
        *_mishaps(reading),
        *_constraints(reading),
        *_edges(reading),
        *_other_curves(reading),
    ]


def finalists_lead(outcome: Outcome) -> str | None:
    """Whether the chosen finalist's lead is noise, if it had a rival."""
    labels = [finalist.label for finalist in outcome.finalists if finalist.validation]
    return wording.lead(labels[0], labels[1], outcome.within_noise) if labels[1:] else None


def last_line(error: str | None) -> str:
    return wording.clipped(((error or "").strip() or "no message").splitlines()[-1], 200)


def _winner_curves(reading: Reading) -> Iterator[str]:
    if not reading.winner:
        return
    trial, metric = reading.winner.leader, reading.metric
    curve = reading.curve(trial.number)
    subject = f"The best config ({reading.name(reading.winner)})"
    if turn := shapes.turn(curve, metric):
        course = f"{turn.pair.main} went from {wording.number(turn.best)} "
        course += f"to {wording.number(turn.last)}"
        yield (
            f"{subject} overfits from epoch {wording.epoch(turn.epoch)}: {course} "
            f"while {turn.pair.training} kept improving."
            if turn.is_overfitting
            else f"{subject} got worse after epoch {wording.epoch(turn.epoch)}: {course}."
        )
    epochs = wording.epoch(trial.epochs)
    if gain := shapes.final_gain(curve, metric):
        span = "epoch" if gain[0] == 1 else f"{wording.epoch(gain[0])} epochs"
        yield (
            f"{subject} was still improving at its last epoch: {metric.name} improved by "
            f"{gain[1]:.2g} over the last {span}, so more than {epochs} may help."
        )
    if reading.winner.is_cut_short and not trial.state.can_resume:
        yield f"{subject} did not train in full: it was cut short at epoch {epochs}."


def _variants(reading: Reading) -> Iterator[str]:
    names = defaultdict(list)
    for place, change in reading.changes.items():
        name = reading.name(reading.configs[place])
        names[change.verdict].append(f"“{name}” ({wording.signed(change.mean)})")
    for verdict, opening in (
        ("better", "Better than the baseline, by more than the noise between seeds"),
        ("worse", "Worse than the baseline, by more than the noise between seeds"),
        ("within noise", "No different from the baseline, within the noise between seeds"),
    ):
        if verdict in names:
            yield f"{opening}: {wording.listing(names[verdict])}."
    if reading.changes and reading.spec.repeats == 1:
        yield "With one seed each, any change from the baseline may be noise; `repeats: 3` tells."


def _lead(reading: Reading) -> Iterator[str]:
    rivals = [config for config in reading.configs[:2] if config.can_win]
    if reading.outcome:
        yield from filter(None, [finalists_lead(reading.outcome)])
    elif rivals[1:] and (gap := reading.difference(*rivals)) and gap.within_noise is not None:
        if gap in reading.changes.values():  # It has been told as a change from the baseline.
            return
        first, second = (f"“{reading.name(config)}”" for config in rivals)
        yield wording.lead(first, second, gap.within_noise)


def _edges(reading: Reading) -> Iterator[str]:
    if not reading.winner or len(reading.scored) < 3:
        return
    ends = [(axis, end) for axis in reading.parameters if (end := _end(axis))]
    if len(ends) > 3:
        names = wording.listing([axis.name for axis, _ in ends], 6)
        yield f"The best values of {names} are at the edge of their ranges."
        return
    for axis, end in ends:
        yield (
            f"The best {axis.name}, {axis.texts[0]}, is at the {end} edge of its range; "
            f"a {'lower' if end == 'lower' else 'higher'} value may do better."
        )


def _end(axis: Axis) -> str | None:
    """The end of its range at which the winner's value lies, if one could look beyond it."""
    value, domain = axis.values[0], axis.domain
    if axis.name == "seed" or not is_number(value) or domain is None or domain.size < 3:
        return None
    if isinstance(domain, Choice):
        if not all(map(is_number, domain.values)) or value not in domain.values:
            return None
        low, high = min(domain.values), max(domain.values)
        at_low, at_high = value == low, value == high
    else:
        low, high = domain.low, domain.high
        at_low, at_high = _near_ends(domain, value)
    return "lower" if at_low and low != 0 else "upper" if at_high and high != 0 else None


def _near_ends(span: Range, value: float) -> tuple[bool, bool]:
    if not span.low <= value <= span.high:
        return False, False
    place = span.place(value)
    return place <= EDGE, place >= 1 - EDGE or value == span.value_at(span.high)


def _other_curves(reading: Reading) -> Iterator[str]:
    overfit, improving, stuck, lagging = {}, {}, {}, {}
    for config in reading.scored[:MOST_EXAMINED]:
        if config is reading.winner or config.leader.state != State.COMPLETED:
            continue
        curve, name = reading.curve(config.leader.number), reading.name(config)
        if reading.winner and shapes.is_stuck(curve, reading.metric, reading.winner.score):
            stuck[config.place] = name
        elif (turn := shapes.turn(curve, reading.metric)) and turn.is_overfitting:
            overfit[config.place] = f"{name} (from epoch {wording.epoch(turn.epoch)})"
        elif shapes.late_gain(curve, reading.metric):
            improving[config.place] = name
        elif shapes.lags_in_training(curve, reading.metric):
            lagging[config.place] = name
    if overfit:
        names = wording.listing(list(overfit.values()))
        yield f"Overfitting, with validation getting worse as training improves: {names}."
    for opening, found in (
        ("Still improving at the end", improving),
        ("Worse in training than in validation, so perhaps underfitting", lagging),
        ("Hardly learned at all", stuck),
    ):
        if found:
            names = _in_common(reading, set(found)) or wording.listing(list(found.values()))
            yield f"{opening}: {names}."


def _in_common(reading: Reading, places: set[int]) -> str | None:
    """A short name for several configs, if one value or one end of a range sets them apart."""
    for axis in reading.axes if 1 < len(places) < len(reading.configs) else []:
        inside = sorted((axis.levels[place], place) for place in places)
        outside = {level for place, level in enumerate(axis.levels) if place not in places}
        (low, lowest), (high, highest) = inside[0], inside[-1]
        every = f"every config with {axis.name}"
        if low == high and low not in outside and axis.texts[lowest]:
            return f"{every} {axis.texts[lowest]}"
        if len(places) > 2 and all(map(is_number, axis.values)):
            if low > max(outside):
                return f"{every} {axis.texts[lowest]} or more"
            if high < min(outside):
                return f"{every} {axis.texts[highest]} or less"
    return None


def _constraints(reading: Reading) -> Iterator[str]:
    missed = [config for config in reading.scored if not config.can_win]
    loss, winner = reading.metric.loss, reading.winner
    for bound in reading.spec.goal.constraints:
        values = {
            config.place: [
                trial.metrics.get(bound.name) for trial in config.trials if trial.score is not None
            ]
            for config in missed
        }
        these = [config for config in missed if any(map(bound.violation, values[config.place]))]
        if not these:
            continue
        sentence = (
            f"{len(these):,} of {wording.count(len(reading.scored), 'config')} missed {bound}"
        )
        known = [value for config in these for value in values[config.place] if is_number(value)]
        best = min(missed, key=lambda config: loss(config.score))
        if not known:
            sentence += f", as they reported no {bound.name}"
        elif not winner:
            sentence += f"; the nearest had {wording.number(min(known, key=bound.violation))}"
        elif best in these and loss(best.score) < loss(winner.score):
            sentence += f"; otherwise {reading.name(best)} would lead, at {reading.score(best)}"
        yield f"{sentence}."


def _mishaps(reading: Reading) -> Iterator[str]:
    def in_state(state: State) -> list[tuple[Config, TrialResult]]:
        return [(c, t) for c in reading.configs for t in c.trials if t.state == state]

    for state, verb in ((State.DIVERGED, "diverged"), (State.TIMED_OUT, "ran out of time")):
        if found := in_state(state):
            names = [
                f"{reading.trial_name(c, t)} (epoch {wording.epoch(t.epochs)})" for c, t in found
            ]
            which = _in_common(reading, {c.place for c, _ in found}) or wording.listing(names)
            yield f"{wording.count(len(found), 'trial')} {verb}: {which}."
    if failed := in_state(State.FAILED):
        error, times = Counter(last_line(trial.error) for _, trial in failed).most_common(1)[0]
        share = "" if times == len(failed) else f", {times:,} of them"
        alike = _in_common(reading, {config.place for config, _ in failed})
        total = wording.count(len(reading.trials), "trial")
        which = f" ({alike})" if alike else ""
        yield f"{len(failed):,} of {total} failed{which}{share} with “{error}”."
