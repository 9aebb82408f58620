"""What the Python API returns, and what `--json` prints."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from rung.params import Params
from rung.results.statistics import Estimate
from rung.store.record import Kind, SearchState
from rung.trial import State


@dataclass(frozen=True)
class TrialResult:
    number: int
    state: State
    params: Params
    score: float | None
    """The first objective at the best epoch."""
    best_epoch: float | None
    epochs: float
    """Whole numbers, unless the trial's code reports fractions of an epoch."""
    run_id: str | None
    error: str | None
    metrics: dict[str, float]
    """Every metric as of the best epoch."""
    seconds: float
    checkpoint: str | None
    """The folder of its checkpoint, if that is on this machine."""
    checkpoint_epoch: float | None
    """The best epoch, unless the trainable gave no checkpoint for that one."""
    feasible: bool
    """Whether it has a score that meets the constraints."""
    variant: str | None
    over_seeds: Estimate | None
    """With repeats: the mean score of its config, by which it is ranked."""
    change: float | None
    """For a variant: its score less that of the baseline in the same grid cell."""
    verdict: str | None = None
    """Whether that change is `better`, `worse` or `within noise`, by a paired test over seeds."""
    checkpoint_score: float | None = None
    """The first objective at the checkpoint's epoch."""
    schedule: list[dict[str, Any]] = field(default_factory=list)
    """With pbt: after which `epoch` which `trial` trained its state, and with which `params`."""


@dataclass(frozen=True)
class Status:
    id: str
    name: str
    kind: Kind
    state: SearchState | Literal["unreadable"]
    message: str | None
    created: float
    metric: str
    score: float | None
    """The winner's so far."""
    trials: dict[str, int]
    """How many are in each state."""
    planned: int
    epochs: int
    epochs_saved: int
    """Epochs that early stopping did not have to train."""
    run_id: str | None
    mirror_behind: int
    """How many runs have news that MLflow lacks."""
    mirror_trouble: str | None
    as_of: float | None = None
    """When this was written, if it was read from MLflow."""
    trusted_from: float | None = None
    """The first epoch whose scores were found to say much about the final ones."""
    mirror_missing: list[str] = field(default_factory=list)
    """The first few parts that MLflow did not take, each with the reason."""
    seconds_left: float | None = None
    """An estimate, while it runs."""
    bytes: int | None = None
    """What it takes on the disk. Only a list of searches has this."""
    experiment_id: str | None = None
    epochs_repeated: int = 0
    """Epochs trained a second time, for trials that could not be kept in memory."""

    @classmethod
    def bare(
        cls,
        search_id: str,
        name: str,
        state: SearchState | Literal["unreadable"],
        message: str,
        created: float,
    ) -> Self:
        """For a search whose record is not at hand."""
        return cls(
            search_id, name, "search", state, message, created, "", None, {}, 0, 0, 0, None, 0, None
        )


@dataclass(frozen=True)
class Finalist:
    label: str
    trials: list[int]
    validation: Estimate | None
    """None if it trained on all the data, diverged or failed."""


@dataclass(frozen=True)
class Member:
    label: str
    trial: int
    weight: float
    val_accuracy: float


@dataclass(frozen=True)
class Outcome:
    """The result of retraining, continuing or ensembling."""

    id: str
    kind: Kind
    params: Params | None = None
    """The chosen config; None for an ensemble."""
    finalists: list[Finalist] = field(default_factory=list)
    """The chosen one first."""
    within_noise: bool | None = None
    """Whether the lead over the runner-up could be chance; None if there is no way to tell."""
    members: list[Member] = field(default_factory=list)
    test: dict[str, Estimate] = field(default_factory=dict)
    """Test metrics of the chosen config over its seeds, or of the ensemble."""
    best_member_test: dict[str, Estimate] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    confusion: list[list[int]] = field(default_factory=list)
    """Test counts of the logged model, as `confusion[true][predicted]`."""
    notes: list[str] = field(default_factory=list)
    run_id: str | None = None
    model_uri: str | None = None
    """What to give `mlflow.pyfunc.load_model`."""
    collapse: str | None = None
    """How it fell far short of the trial it comes from, if it did. It is then not registered."""

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(data)


@dataclass(frozen=True)
class Cleaned:
    id: str
    trials: list[int]
    """Those whose checkpoints were removed."""
    bytes: int
    note: str | None


@dataclass(frozen=True)
class Cleaning:
    searches: list[Cleaned]
    bytes: int
    dry_run: bool
    """If true, nothing was removed."""


@dataclass(frozen=True)
class Plan:
    name: str
    method: str
    goal: list[str]
    space: dict[str, str]
    """Each parameter, described."""
    variants: list[str]
    trials: int
    rungs: list[float]
    """The epochs at which ASHA compares trials."""
    expected_epochs: int
    epoch_range: tuple[int, int]
    """About the least and the most: less if early epochs turn out to say much about the last."""
    full_epochs: int
    """What the search would cost without early stopping."""
    assumed_epochs: int | None = None
    """The length of a trial that the costs assume, where only its code knows the true one."""
