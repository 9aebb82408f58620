"""What each command says when it is done."""

import time

from rung.results.search import Search
from rung.results.types import Outcome, Plan, Status, TrialResult
from rung.views import tables

_out = tables.console()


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


def show_winner(search: Search) -> None:
    winner, spec = search.best(), search.spec
    label = f"trial {winner.number}" + (
        f" ({tables.brief(winner.variant)})" if winner.variant else ""
    )
    score = f"{spec.metric[0].name} {winner.score:.5g} at epoch {winner.best_epoch}"
    mean = (
        f"; over {winner.over_seeds.count} seeds {winner.over_seeds}" if winner.over_seeds else ""
    )
    _out.print(f"Best: {label}, {score}{mean}", style="bold green")
    if winner.params:
        _out.print(f"  {tables.settings(winner.params)}")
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
    _out.print(
        f"{tables.counts(status)}, {status.epochs} epochs"
        + (f"; {status.message}" if status.message else "")
    )
    if saved := status.epochs_saved:
        in_full = saved + status.epochs
        _out.print(f"ASHA saved {saved} of {in_full} epochs ({saved / in_full:.0%})")
    if status.trusted_from and status.epochs_saved:
        _out.print(f"The search came to trust its scores from epoch {status.trusted_from:g}.")
    _out.print("\nNext:")
    _out.print(f"  rung retrain {search.id}   train the winner again, test it and log a model")
    _out.print(f"  rung report {search.id}    write an HTML report")
    _out.print(f"  rung ui {' ' * len(search.id)}        compare the trials in MLflow")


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
    _out.print(f"{tables.counts(status)}, {status.epochs} epochs")
    if status.score is not None:
        _out.print(f"best {status.metric} {status.score:.5g}")
    if status.mirror_behind:
        reason = f": {status.mirror_trouble}" if status.mirror_trouble else ""
        _out.print(f"MLflow is behind by {status.mirror_behind} runs{reason}")


def show_freshness(as_of: float | None) -> None:
    if as_of is not None:
        age = tables.duration(max(0, time.time() - as_of))
        tables.console(stderr=True).print(f"Read from MLflow, as of {age} ago.", style="dim")
