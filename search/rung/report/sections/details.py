"""What is there to look up: the winner's exact config, the errors and the spec."""

import json

from rung.report import wording
from rung.report.blocks import Listing, Section
from rung.report.findings import last_line
from rung.report.reading import Reading
from rung.results.types import TrialResult

MOST_ERRORS = 10


def details(reading: Reading) -> Section:
    blocks = []
    if reading.winner and reading.search.kind != "ensemble":
        config = reading.spec.config(reading.winner.leader.params)
        if reading.spec.last_epoch(reading.winner.leader.params) is None:
            del config["epochs"]  # The spec left its length to the code.
        blocks.append(Listing("The best config in full", _json(config)))
    errors: dict[str, list[TrialResult]] = {}
    for trial in reading.trials:
        if trial.error:
            errors.setdefault(last_line(trial.error), []).append(trial)
    for line, trials in sorted(errors.items(), key=lambda item: -len(item[1]))[:MOST_ERRORS]:
        numbers = wording.listing([str(number) for number in sorted(t.number for t in trials)])
        title = f"Trial{'s' if len(trials) > 1 else ''} {numbers}: {line}"
        blocks.append(Listing(title, wording.clipped(trials[0].error or "", 20_000)))
    spec = reading.spec.model_dump(mode="json", exclude_defaults=True)
    return Section("Details", [*blocks, Listing("The spec", _json(spec))])


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
