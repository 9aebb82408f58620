"""The descriptions of runs and models, in the Markdown that MLflow shows."""

import re
import zlib

from rung.params import Params, as_text, flatten
from rung.results.search import Search
from rung.results.types import Outcome, Status
from rung.tracking import names
from rung.trial import State, Trial

_ENDINGS = {
    State.RUNNING: "In progress",
    State.PAUSED: "Waiting to be promoted",
    State.COMPLETED: "Trained to its end",
    State.STOPPED: "Stopped early, as others were more promising",
    State.DIVERGED: "Diverged, and cannot win",
    State.FAILED: "Failed, and cannot win",
    State.TIMED_OUT: "Ran out of time",
    State.CANCELLED: "Interrupted, and can be resumed",
}
_SETTINGS_AT_MOST = 20


def of_trial(search: Search, trial: Trial) -> str:
    text = f"{_ENDINGS[trial.state]}."
    if trial.score:
        score = f"{code(search.spec.metric[0].name)} {search.spec.goal.value(trial.score):.5g}"
        text += f" Best {score} at epoch {trial.best_epoch:g} of {trial.epochs:g}."
    if not trial.state.can_resume and (note := search.checkpoint_note(trial)):
        text += f" {note}"
    if trial.error:
        text += f" {code(trial.error.strip().rpartition(chr(10))[2])}"
    return f"{text} Trial {trial.number} of {code(search.id)}{_origin(trial)}."


def of_search(search: Search, status: Status, link: str) -> str:
    spec = search.spec
    goal = ", ".join(map(code, [*map(str, spec.metric), *spec.constraints]))
    counts = ", ".join(f"{count} {state}" for state, count in sorted(status.trials.items()))
    title = f"A {spec.method} search" if search.kind == "search" else f"`rung {search.kind}`"
    lines = [f"{title} to {goal}: {status.state}. Trials: {counts or 'none yet'}."]
    if outcome := search.outcome():
        lines += [of_model(search, outcome), *map(code, outcome.notes)]
    elif status.score is not None:
        best = search.best()
        score = f"{code(status.metric)} {status.score:.5g}"
        score += f" over {best.over_seeds.count} seeds" if best.over_seeds else ""
        lines.append(f"Best: trial {best.number}, {score}. {_settings(search, best.params)}")
    return "\n\n".join([*lines, f"[The trials, the best first]({link})"])


def of_model(search: Search, outcome: Outcome) -> str:
    """Where the model came from, and what it scored itself."""
    trials = search.model_trials()
    origins = " and".join(_origin(trial).removeprefix(",") for trial in trials)
    text = f"Made by {code(search.id)}{origins}."
    if scores := search.model_test():
        tested = ", ".join(f"{code(name)} {value:.5g}" for name, value in scores.items())
        text += f" This model's own test: {tested}."
    if means := [f"{code(name)} {e}" for name, e in outcome.test.items() if e.count > 1]:
        text += f" Its config's mean over the seeds: {', '.join(means)}."
    return text


def signed(text: str) -> str:
    """With a hidden checksum, by which Rung later knows that nobody has edited it."""
    text = names.value(text[: names.MAX_VALUE - 30])
    return f"{text}\n\n<!-- rung {zlib.crc32(text.encode()):08x} -->"


def is_signed(description: str) -> bool:
    return signed(description.rpartition("\n\n")[0]) == description


def code(text: str) -> str:
    """A user's text as a code span, in which Markdown and HTML mean nothing."""
    line = " ".join(text.split())[:200]
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if "`" in line else f"`{line or ' '}`"


def _origin(trial: Trial) -> str:
    source = trial.source
    if not source:
        return ""
    name = f"trial {source['trial']}"
    name = f"[{name}](#/runs/{source['run_id']})" if source.get("run_id") else name
    return f", from {name} of {code(source['search'])}"


def _settings(search: Search, params: Params) -> str:
    flat = flatten(params) | params
    searched = [p.name for p in search.spec.space.searched if p.name in flat]
    values = {n: f"{v:.5g}" if isinstance(v := flat[n], float) else as_text(v) for n in searched}
    return " ".join(code(f"{n}={values[n]}") for n in searched[:_SETTINGS_AT_MOST])
