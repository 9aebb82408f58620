"""Which checkpoints are kept: each trial's best and, while it may go on, its latest."""

import shutil
from collections.abc import Callable, Container
from pathlib import Path

from rung.planner.planner import Planner
from rung.results.ranking import rank
from rung.spec.model import Spec
from rung.store.files import link_tree, remove, size_of
from rung.store.folder import SearchFolder
from rung.trial import Score, State, Trial
from rung.worker.protocol import Checkpoint, Offer


class Shelf:
    """Changes the trials' fields. Files go only in `sweep`, once those fields are recorded."""

    def __init__(
        self,
        folder: SearchFolder,
        spec: Spec,
        planner: Planner,
        busy: Container[int],
        warn: Callable[[str], None],
    ) -> None:
        """`busy` holds the numbers of the trials that are training or saving."""
        self._folder, self._spec, self._planner = folder, spec, planner
        self._busy, self._warn = busy, warn
        self._holders = {t.number: t for t in planner.trials if t.kept_epoch or t.resume_epoch}
        self._written: set[Path] = set()
        self._has_estimated = False

    def starting_point(self, trial: Trial, epoch: float | None) -> Checkpoint | None:
        """The checkpoint of that epoch or, without it, the one that the trial continues."""
        if not epoch and trial.changes and (copied := trial.changes[-1]).trial is not None:
            return Checkpoint(str(self._folder.checkpoint(trial.number, 0)), copied.epoch)
        for found in (epoch, 0) if epoch else (0,) if trial.source else ():
            if (path := self._folder.checkpoint(trial.number, found)).exists():
                return Checkpoint(str(path), found, is_old=path not in self._written)
        return None

    def copy_state(self, trial: Trial, donor: int) -> None:
        """It will resume from the donor's checkpoint, which takes the place of epoch 0."""
        with self._folder.holding_checkpoints():
            remove(place := self._folder.checkpoint(trial.number, 0))
            link_tree(self._folder.checkpoint(donor, trial.epochs), place)
        trial.resume_epoch = None

    def wants(self, trial: Trial, epoch: float, offer: Offer) -> bool:
        may_go_on = offer is Offer.STATE and trial.state.can_resume
        return may_go_on or (offer is not Offer.NOTHING and self._is_best(trial, epoch))

    def adopt(self, trial: Trial, epoch: float, draft: Path, can_resume: bool) -> None:
        place = self._folder.checkpoint(trial.number, epoch)
        if place.exists():  # From a crash, or from an earlier report of this epoch.
            with self._folder.holding_checkpoints():
                place.rename(draft.with_suffix(".old"))
            remove(draft.with_suffix(".old"))
        place.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(place)
        self._written.add(place)
        self._holders[trial.number] = trial
        if self._is_best(trial, epoch):
            trial.kept_epoch = epoch
        if can_resume and trial.state.can_resume:
            trial.resume_epoch = epoch
        if not self._has_estimated:
            self._estimate(size_of(place))

    def sweep(self, trial: Trial) -> None:
        if trial.number not in self._holders:
            return
        wanted = {"0", str(trial.kept_epoch), str(trial.resume_epoch)}
        if trial.changes and (trial.resume_epoch or trial.state is State.COMPLETED):
            wanted.remove("0")
        for path in self._folder.checkpoints(trial.number).glob("*"):
            if path.name not in wanted:
                self._written.discard(path)
                with self._folder.holding_checkpoints():
                    remove(path)
        if not (trial.kept_epoch or trial.resume_epoch):
            del self._holders[trial.number]

    def make_room(self, released: Trial | None = None) -> list[Trial]:
        """Gives up what is beyond `keep_checkpoints`, and returns the trials that lose any.

        That many leaders keep their best, and that many paused trials what they would resume from.
        """
        if (top := self._spec.keep_checkpoints) is None:
            return []
        repeats, trials = self._spec.repeats, self._planner.trials
        holders = [t for t in self._holders.values() if t is released or t.number not in self._busy]
        before = [(trial.kept_epoch, trial.resume_epoch) for trial in holders]

        def is_decided(trial: Trial) -> bool:
            seeds = trials[trial.number - trial.number % repeats :][:repeats]
            is_whole = len(seeds) == repeats and not any(seed.state.can_resume for seed in seeds)
            return repeats == 1 or is_whole or released is None

        ranked = rank(
            (t for t in holders if t.kept_epoch and is_decided(t)), over_seeds=repeats > 1
        )
        for trial in (trial for candidate in ranked[top:] for trial in candidate.trials):
            trial.kept_epoch = None
        paused = [t for t in holders if t.resume_epoch and t.state is State.PAUSED]
        failed = [t for t in holders if t.resume_epoch and t.state is State.FAILED]
        for trial in self._planner.by_promise(paused)[top:] if len(paused) > top else ():
            trial.resume_epoch = (
                trial.resume_epoch if trial.resume_epoch == trial.kept_epoch else None
            )
        for trial in sorted(failed, key=lambda t: -t.epochs)[top:]:
            trial.resume_epoch = None
        changes = zip(holders, before, strict=True)
        return [
            t for t, old in changes if old != (t.kept_epoch, t.resume_epoch) and t is not released
        ]

    def _is_best(self, trial: Trial, epoch: float) -> bool:
        """Whether that epoch beats the one that is kept. Without scores, the latest does."""
        if trial.kept_epoch in (None, epoch) or (kept := _score(trial, trial.kept_epoch)) is None:
            return True
        return (score := _score(trial, epoch)) is not None and score < kept

    def _estimate(self, size: int) -> None:
        self._has_estimated, spec = True, self._spec
        count = max(spec.budget * spec.repeats, len(self._planner.trials)) - len(self._holders)
        if spec.keep_checkpoints:
            count = min(count, 2 * spec.keep_checkpoints * spec.repeats)
        if count * size > (free := shutil.disk_usage(self._folder.path).free):
            self._warn(
                f"checkpoints of {size / 1e6:,.0f} MB will need about {count * size / 1e9:,.2f} GB "
                f"more, and the disk has {free / 1e9:,.2f} GB free; stop the search and resume it "
                f"with keep_checkpoints={max(1, min(free // size // 8, 5))}, or free some space"
            )


def _score(trial: Trial, epoch: float | None) -> Score | None:
    return next((report.score for report in reversed(trial.curve) if report.epoch == epoch), None)
