"""What each command says when it is done."""

import time
from collections import Counter

from rung.params import flatten, varying
from rung.results.search import Search
from rung.results.types import Cleaning, Outcome, Plan, Status, TrialResult
from rung.store.record import SearchState
from rung.store.secrets import Redactor
from rung.tracking import links
from rung.tracking.store import chosen_uri
from rung.trial import State
from rung.views import tables

_out = tables.console()
_GAINS = {"test": "test it", "export": "log a model"}


def show_plan(plan: Plan) -> None:
    _out.print(f"{plan.name}: {plan.method} search to {', '.join(plan.goal)}\n", style="bold")
    rows = [[tables.brief(name), tables.brief(text, 100)] for name, text in plan.space.items()]
    _out.print(tables.table(["parameter", "values"], rows))
    if plan.variants:
        _out.print(f"\nVariants: baseline, {', '.join(plan.variants)}")
    if plan.rungs:
        _out.print(f"\nASHA compares trials at epochs {', '.join(map(str, plan.rungs))}.")
        cost = "{:,} to {:,} epochs".format(*plan.epoch_range)
        _out.print(f"{plan.trials:,} trials will cost {cost} ({plan.full_epochs:,} without ASHA).")
        _out.print("It is less where early epochs turn out to say much about the last.")
    else:
        _out.print(f"\n{plan.trials:,} trials will cost {plan.full_epochs:,} epochs.")
    if plan.assumed_epochs:
        _out.print(
            f"That is if a trial takes {plan.assumed_epochs} epochs; the spec sets no `epochs`."
        )


def show_winner(search: Search) -> None:
    winner, spec = search.best(), search.spec
    label = f"trial {winner.number}" + (
        f" ({tables.brief(winner.variant)})" if winner.variant else ""
    )
    score = f"{spec.metric[0].name} {winner.score:.5g}"
    if winner.epochs > 1 or winner.best_epoch != winner.epochs:
        score += f" at epoch {winner.best_epoch:g}"
    mean = (
        f"; over {winner.over_seeds.count} seeds {winner.over_seeds}" if winner.over_seeds else ""
    )
    _out.print(f"Best: {label}, {score}{mean}", style="bold green")
    if winner.params:
        _out.print(f"  {tables.settings(winner.params)}")
    for step in winner.schedule:
        varied = varying(each["params"] for each in winner.schedule)
        values = {name: value for name, value in flatten(step["params"]).items() if name in varied}
        _out.print(f"  from epoch {step['epoch'] + 1:g}: {tables.settings(values)}")
    if note := search.checkpoint_note(search.trial(winner.number)):
        _out.print(f"  {note}")
    if len(spec.metric) > 1:
        _out.print("\nPareto front:")
        show_trials(search, search.front())


def show_trials(search: Search, trials: list[TrialResult]) -> None:
    _out.print(tables.leaderboard(trials, search.spec))


def show_ending(search: Search) -> None:
    if outcome := search.outcome():
        show_outcome(outcome)
        return
    status = search.status()
    _out.print()
    show_trials(search, search.trials(top=20 if search.spec.method == "grid" else 5))
    _out.print()
    show_winner(search)
    _out.print(", ".join(tables.work(status)) + (f"; {status.message}" if status.message else ""))
    _show_failures(search)
    if repeated := status.epochs_repeated:
        _out.print(f"{repeated} epochs were trained again, for trials that did not fit in memory.")
    if saved := status.epochs_saved:
        in_full = saved + status.epochs + status.epochs_repeated
        _out.print(f"ASHA saved {saved} of {in_full} epochs ({saved / in_full:.0%})")
    if status.trusted_from and status.epochs_saved:
        _out.print(f"The search came to trust its scores from epoch {status.trusted_from:g}.")
    _out.print("\nNext:")
    able = {name.partition(" ")[0] for name in search.record.header().abilities or ()}
    gains = [text for name, text in _GAINS.items() if name in able] or ["keep its checkpoint"]
    _out.print(f"  rung retrain {search.id}   train the winner again, {' and '.join(gains)}")
    _out.print(f"  rung report {search.id}    write an HTML report")
    if (server := chosen_uri() or "").startswith(("http://", "https://")):
        address = Redactor({})(server).replace("***@", "").rstrip("/")
        _out.print(f"  {address}/{links.to_search(status)}")
    else:
        _out.print(f"  rung ui {search.id}        compare the trials in MLflow")


def _show_failures(search: Search) -> None:
    errors = [t.error or "" for t in search.recorded() if t.state is State.FAILED]
    last_lines = Counter(error.strip().rpartition("\n")[2] for error in errors)
    for line, count in last_lines.most_common(1):
        _out.print(f"{count} of {len(errors)} failed with: {tables.brief(line, 300)}")
        _out.print(f"`rung resume {search.id} --retry-failed` trains failed trials again.")


def show_outcome(outcome: Outcome) -> None:
    _out.print()
    if outcome.members:
        rows = [
            [tables.brief(m.label), f"{m.weight:.3f}", f"{m.val_accuracy:.5g}"]
            for m in outcome.members
        ]
        _out.print(tables.table(["member", "weight", "val_accuracy"], rows))
    elif any(finalist.validation for finalist in outcome.finalists):
        rows = [
            [tables.brief(f.label), str(len(f.trials)), str(f.validation or "diverged or failed")]
            for f in outcome.finalists
        ]
        _out.print(tables.table(["config", "seeds", "validation (± 95% interval)"], rows))
    if len(outcome.finalists) > 1:
        verdicts = {
            True: "its lead is within noise",
            False: "its lead is beyond noise",
            None: "more --seeds would tell whether its lead is noise",
        }
        _out.print(f"Chose {outcome.finalists[0].label}; {verdicts[outcome.within_noise]}.")
    if outcome.test:
        _out.print(
            "Test: " + ", ".join(f"{k} {v}" for k, v in outcome.test.items()), style="bold green"
        )
    if outcome.best_member_test:
        _out.print(
            "Best member: " + ", ".join(f"{k} {v}" for k, v in outcome.best_member_test.items())
        )
    for note in outcome.notes:
        _out.print(note)
    _out.print(f"Recorded as {outcome.id}")
    if outcome.model_uri:
        _out.print(f'Load it with mlflow.pyfunc.load_model("{outcome.model_uri}")')


def show_status(status: Status) -> None:
    _out.print(f"{status.id}: {status.state}", style="bold")
    if status.message:
        _out.print(status.message)
    _out.print(", ".join(tables.work(status)))
    if status.score is not None:
        _out.print(f"best {status.metric} {status.score:.5g}")
    if status.seconds_left is not None:
        _out.print(tables.time_left(status))
    for line in mirror_news(status):
        _out.print(line)


def mirror_news(status: Status) -> list[str]:
    """What MLflow lacks, and why."""
    if not status.mirror_behind:
        return []
    first = f"MLflow is behind by {status.mirror_behind} run{'s' * (status.mirror_behind > 1)}"
    if status.state is not SearchState.RUNNING:
        first += f". Nothing is lost: `rung resume {status.id}` tries to send the rest."
    reasons = filter(None, [status.mirror_trouble, *status.mirror_missing])
    return [first, *(f"  {tables.brief(reason, 400)}" for reason in reasons)]


def show_cleaning(cleaning: Cleaning) -> None:
    rows = [
        [each.id, str(len(each.trials)), tables.size(each.bytes), each.note or ""]
        for each in cleaning.searches
    ]
    _out.print(tables.table(["search", "checkpoints", "size", ""], rows))
    _out.print(f"{'Would free' if cleaning.dry_run else 'Freed'} {tables.size(cleaning.bytes)}")


def show_freshness(as_of: float | None) -> None:
    if as_of is not None:
        age = tables.duration(max(0, time.time() - as_of))
        tables.console(stderr=True).print(f"Read from MLflow, as of {age} ago.", style="dim")
