"""Which checkpoints can go, because nothing that Rung does would need them."""

from collections.abc import Container, Iterable

from rung.results.ranking import on_front
from rung.results.search import Search
from rung.store.mirror_state import PARENT
from rung.store.record import SearchState
from rung.trial import Trial

TrialKey = tuple[str, int]
"""A search's id and a trial's number."""


def needed_by_models(searches: Iterable[Search], registered: Container[str]) -> set[TrialKey]:
    """The trials behind registered models, and behind models that are still being made.

    `registered` has the ids of the MLflow runs that the registry points to.
    """
    needed = set()
    for search in searches:
        numbers = {n for n, sent in search.mirror_state.all().items() if sent.run_id in registered}
        needed |= {(search.id, number) for number in numbers}
        if PARENT in numbers or search.state() is not SearchState.FINISHED:
            sources = (trial.source for trial in search.recorded() if trial.source)
            needed |= {(source["search"], source["trial"]) for source in sources}
    return needed


def spare_trials(search: Search, keep: int, needed: Container[TrialKey]) -> list[Trial]:
    """Those of a finished search that hold checkpoints, and are not among its `keep` best configs.

    The Pareto front is never spare, nor what a model is made of, nor a trial that can resume.
    """
    candidates = search.candidates()
    leaders = [*candidates[:keep], *(on_front(candidates) if len(search.spec.metric) > 1 else ())]
    kept = {trial.number for candidate in leaders for trial in candidate.trials}
    kept |= {trial.number for trial in search.model_trials()}
    return [
        trial
        for trial in search.recorded()
        if not (trial.number in kept or trial.state.can_resume)
        and (search.id, trial.number) not in needed
        and any(search.folder.checkpoints(trial.number).glob("*"))
    ]
