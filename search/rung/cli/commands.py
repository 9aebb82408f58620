"""Each command: call the verb, then print its result for people or as JSON."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import Any, TypeVar

from rung import api
from rung.api.retraining import require_sound
from rung.cli import export
from rung.results.search import Search
from rung.spec.loading import parse_overrides
from rung.store.record import SearchState
from rung.views import predictions, summaries, tables
from rung.views.comparison import show_comparison

T = TypeVar("T")


def _given(a: Namespace, *names: str) -> dict[str, Any]:
    """The options that were typed, so that defaults stand in the API alone."""
    return {name: getattr(a, name) for name in names if getattr(a, name) is not None}


def _show(a: Namespace, value: T, for_people: Callable[[T], object]) -> None:
    if a.json:
        print(export.to_json(value))
    else:
        for_people(value)


def _open(a: Namespace) -> Search:
    search = api.open_search(a.search, address=a.address)
    summaries.show_freshness(search.as_of)
    return search


def _show_ending(a: Namespace, search: Search) -> None:
    if outcome := search.outcome():
        require_sound(outcome)
    if a.json:
        print(export.to_json(search.outcome() or search.status()))
    elif search.state() is SearchState.FINISHED:
        summaries.show_ending(search)


def do_init(a: Namespace) -> None:
    written = api.init(a.folder)
    print(f"Wrote {', '.join(map(str, written))}\nNext: rung run {written[0]}")


def do_schema(a: Namespace) -> None:
    print(json.dumps(api.schema(), indent=2))


def do_check(a: Namespace) -> None:
    _show(a, api.check(a.spec, parse_overrides(a.overrides)), summaries.show_plan)


def do_run(a: Namespace) -> None:
    _show_ending(a, api.run(a.spec, parse_overrides(a.overrides), address=a.address))


def do_submit(a: Namespace) -> None:
    search_id = api.submit(a.spec, parse_overrides(a.overrides), address=a.address)
    _show(a, {"id": search_id}, lambda _: print(search_id))
    print(f"Follow it with: rung logs --follow {search_id}", file=sys.stderr)


def do_slurm(a: Namespace) -> None:
    _show_ending(a, api.slurm(a.spec, parse_overrides(a.overrides), host=a.host))


def do_restore(a: Namespace) -> None:
    _show(a, api.restore(), lambda ids: print(f"Restored {', '.join(ids) or 'nothing'}"))


def do_resume(a: Namespace) -> None:
    options = _given(a, "trials", "retry_failed", "as_recorded", "address")
    search = api.resume(a.search, parse_overrides(a.overrides), **options)
    _show_ending(a, search)
    if search.state() is SearchState.RUNNING:
        print(f"Resumed. Follow it with: rung logs --follow {search.id}", file=sys.stderr)


def do_list(a: Namespace) -> None:
    _show(a, api.searches(address=a.address), lambda s: tables.console().print(tables.searches(s)))


def do_status(a: Namespace) -> None:
    status = api.status(a.search, address=a.address)
    _show(a, status, summaries.show_status)
    summaries.show_freshness(status.as_of)


def do_logs(a: Namespace) -> None:
    pieces = api.logs(a.search, **_given(a, "trial", "follow", "address"))
    if a.json:
        print(export.to_json("".join(pieces).splitlines()))
        return
    for piece in pieces:
        print(piece, end="", flush=True)


def do_stop(a: Namespace) -> None:
    _show(a, api.stop(a.search, address=a.address), summaries.show_status)


def do_steer(a: Namespace) -> None:
    configs = [[word.removeprefix("parameters.") for word in words] for words in a.add or ()]
    options: dict[str, Any] = {
        "add": list(map(parse_overrides, configs)),
        "stop_trials": a.stop_trial or (),
    }
    status = api.steer(a.search, parse_overrides(a.overrides), address=a.address, **options)
    _show(a, status, summaries.show_status)


def do_delete(a: Namespace) -> None:
    search_id = api.delete(a.search, address=a.address)
    _show(a, {"id": search_id}, lambda _: print(f"Deleted {search_id}"))


def do_trials(a: Namespace) -> None:
    search = _open(a)
    trials = search.trials(a.top)
    if a.output:
        export.write(trials, a.output)
    elif a.csv:
        sys.stdout.buffer.write(export.to_csv(trials).encode(errors="backslashreplace"))
    else:
        _show(a, trials, lambda _: summaries.show_trials(search, trials))


def do_best(a: Namespace) -> None:
    search = _open(a)
    if a.front:
        _show(a, search.front(), lambda front: summaries.show_trials(search, front))
    else:
        _show(a, search.best(), lambda _: summaries.show_winner(search))


def do_retrain(a: Namespace) -> None:
    options = _given(
        a, "trial", "top", "seeds", "epochs", "all_data", "register", "force", "address"
    )
    _show(a, api.retrain(a.search, parse_overrides(a.overrides), **options), summaries.show_outcome)


def do_continue(a: Namespace) -> None:
    options = _given(a, "trial", "epochs", "register", "force", "address")
    _show(
        a,
        api.continue_training(a.search, parse_overrides(a.overrides), **options),
        summaries.show_outcome,
    )


def do_ensemble(a: Namespace) -> None:
    options = _given(a, "top", "all_data", "register", "force", "address")
    _show(a, api.ensemble(a.searches, trials=a.members or (), **options), summaries.show_outcome)


def do_predict(a: Namespace) -> None:
    _show(a, api.predict(a.model, a.inputs, address=a.address), predictions.show)


def do_report(a: Namespace) -> None:
    file = api.write_report(a.search, a.output, address=a.address)
    _show(a, {"file": file}, lambda _: print(file))


def do_compare(a: Namespace) -> None:
    _show(a, api.compare(a.searches, a.output, address=a.address), show_comparison)
    if a.output:
        print(f"Wrote {a.output}", file=sys.stderr)


def do_clean(a: Namespace) -> None:
    options = _given(a, "keep", "older_than", "dry_run", "address")
    _show(a, api.clean(a.some, **options), summaries.show_cleaning)


def do_ui(a: Namespace) -> None:
    api.ui(a.shown, **_given(a, "port"))


def do_up(a: Namespace) -> None:
    options = {k: v for k, v in vars(a).items() if v is not None and k != "command"}
    print(api.up(**options).instructions)


def do_down(a: Namespace) -> None:
    print(f"Ended {api.down()} processes")
