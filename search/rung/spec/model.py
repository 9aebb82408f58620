"""The spec as a typed value. Whatever holds a `Spec` may rely on it being valid."""

import math
import re
from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from rung.errors import did_you_mean
from rung.params import Params, flatten, identity, lookup, merged
from rung.spec.fields import FieldError
from rung.spec.goal import Constraint, Goal, Metric, Section
from rung.spec.grammar import MAX_CELLS, parse_space
from rung.spec.space import Choice, Range, Space

BASELINE = "baseline"
DEFAULT_EPOCHS = 27
DEFAULT_PARKED = 64
SAMPLERS = ("tpe", "gp", "cmaes")
BUILT_IN = {
    "image": "rung_trainables.image:ImageTrainable",
    "text": "rung_trainables.text:TextTrainable",
}


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if not re.fullmatch(r"(\d+(\.\d+)? ?[smhd] ?)+", value):
        raise ValueError(f"{value!r} is not a duration, such as 90s, 30m or 1h30m")
    units = {"s": 1, "m": 60, "h": 3600, "d": 86400}
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+) ?([smhd])", value))


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _early_stopping(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    if value not in ("asha", "none", None):
        raise ValueError(f"{value!r} is not asha, none, or settings such as {{grace: 2}}")
    return {} if value == "asha" else None


def _words(value: Any) -> Any:
    return [str(word) for word in value] if isinstance(value, list) else value


def _pattern(text: str) -> str:
    try:
        groups = re.compile(text).groupindex
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    if not groups:
        raise ValueError(r"has no named group; write one for each metric: (?P<val_loss>\S+)")
    return text


Count = Annotated[int, Field(ge=1, le=1_000_000)]
Duration = Annotated[
    float, Field(gt=0), BeforeValidator(_seconds, json_schema_input_type=float | str)
]


class Asha(Section):
    grace: Count | None = None
    """Epochs before the first rung. Default: up to the first score."""
    reduction: Annotated[int, Field(ge=2)] | None = None
    """One trial in this many passes a rung. Default: learnt for each rung during the search."""
    spacing: Annotated[int, Field(ge=2)] = 2
    """Each rung has this many times the epochs of the last. Default: `reduction` if given, or 2."""
    mode: Literal["promote", "stop"] = "promote"
    """Pause trials at a rung and promote the best, or stop the weak ones for good."""

    @model_validator(mode="wrap")
    @classmethod
    def _space_by_reduction(cls, data: Any, validate: Callable[[Any], Self]) -> Self:
        """A given `reduction` means what it does in other tools, where it is the spacing too."""
        asha = validate(data)
        if asha.reduction and "spacing" not in asha.model_fields_set:
            return asha.model_copy(update={"spacing": asha.reduction})
        return asha


class Resources(Section):
    cpu: Annotated[float, Field(ge=0.01)] = 1
    """Cores for each worker."""
    workers: Annotated[int, Field(ge=1, le=1024)] = 1
    """Processes that train one trial together, with `torch.distributed`."""
    gpu: Annotated[float, Field(ge=0)] | None = None
    """GPUs for each worker: a fraction or a whole number. Default: packed, if there are any."""

    @model_validator(mode="after")
    def _whole_above_one(self) -> Self:
        if self.gpu and self.gpu > 1 and self.gpu % 1:
            raise ValueError(f"gpu {self.gpu} is neither a fraction of one card nor whole cards")
        return self


class Script(Section):
    arguments: Literal["equals", "argparse", "hydra"] = "equals"
    """`--name=value`; `--name value` with booleans as bare flags; or `name=value`."""
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression with a named group for each metric on a printed line."""


class Spec(Section):
    """A hyperparameter search."""

    name: Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=200)] = "search"
    """The MLflow experiment. Default: the file's stem."""
    trainable: str | None = None
    """`image`, `text`, `file.py:Name` or `package.module:Name`."""
    command: Annotated[list[str], Field(min_length=1), BeforeValidator(_words)] | None = None
    """A script to run in place of a trainable, such as [python, train.py]."""
    script: Script = Script()
    """How `command` takes parameters and prints metrics."""
    written_for: Literal["optuna", "wandb"] | None = None
    """For an `objective(trial)`, or code that calls `wandb`. Default: told from the spec."""
    method: Literal["grid", "random", "bayes", "pbt"] = "bayes"
    """Default: bayes, or grid if there are variants or nothing to search."""
    sampler: str | None = None
    """For bayes, in place of Rung's own: Optuna's `tpe`, `gp` or `cmaes`, or `file.py:Name`."""
    metric: Annotated[
        list[Metric],
        Field(min_length=1),
        BeforeValidator(_listed, json_schema_input_type=Metric | list[Metric]),
    ]
    """The objective, or a list of objectives."""
    constraints: Annotated[
        list[str], BeforeValidator(_listed, json_schema_input_type=str | list[str])
    ] = []
    """Bounds on reported metrics, such as `latency_ms <= 5`."""
    trials: Count | None = None
    """How many configs to try. Default: every cell of a grid, otherwise 32."""
    epochs: Count | None = None
    """The most that one trial trains. Default: 27 for a class; other code runs to its own end."""
    progress: str | None = "epoch"
    """The reported metric that says how far a trial is. Reports without it are counted."""
    early_stopping: Annotated[
        Asha | None,
        BeforeValidator(_early_stopping, json_schema_input_type=Literal["asha", "none"] | Asha),
    ] = None
    """Default: asha for random and bayes, none for a grid or with repeats."""
    interval: Count | None = None
    """For pbt, the epochs of one generation. Default: a tenth of `epochs`."""
    patience: Count | None = None
    """End a trial after this many epochs without a better score."""
    plateau: Count | None = None
    """Propose no more once this many trials in a row have brought no better score."""
    repeats: Annotated[int, Field(ge=1, le=1000)] = 1
    """Train each config on this many seeds, and rank by the mean."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    concurrency: Count | None = None
    """Trials at a time. Default: what the cluster holds."""
    priority: int = 0
    """On a shared cluster, a search with a higher one takes workers from those with a lower."""
    resources: Resources = Resources()
    timeout: Duration | None = None
    """Bounds the search, such as 2h."""
    trial_timeout: Duration | None = None
    """Bounds one trial's training time."""
    retries: Annotated[int, Field(ge=0)] = 2
    """Tries after a lost worker. An exception in your code is not retried."""
    keep_checkpoints: Annotated[int, Field(ge=1)] | None = None
    """Keep the checkpoints of only this many leading trials. Default: all."""
    reuse_process: bool = False
    """Run many trials in one process, for code that caches data or compiled steps."""
    max_parked: Annotated[int, Field(ge=0)] | None = None
    """How many paused trials may wait in memory. Default: 64 if they fit; 0 with reuse_process."""
    pip: list[str] = []
    """Extra packages for the workers."""
    env: dict[str, str | int | float] = Field(default={}, exclude=True, repr=False)
    """Environment variables for trials. `${NAME}` copies one of yours. Never recorded."""
    parameters: dict[str, Any] = {}
    """Constants, {values: [...]}, {min, max, log, step}, {distribution}, or groups of these."""
    suggested: SkipJsonSchema[dict[str, dict[str, Any]]] = {}
    """What an Optuna objective has asked for so far. The search fills it in."""
    variants: dict[str, dict[str, Any]] = {}
    """Named changes to the baseline that `parameters` describes."""
    start_with: list[dict[str, Any]] = []
    """Configs to try first."""
    added: SkipJsonSchema[list[dict[str, Any]]] = []
    """Configs that `steer` has asked for."""
    learn_from: str | None = None
    """An earlier search, or an Optuna storage's URL, whose results inform this one."""

    @model_validator(mode="before")
    @classmethod
    def _fill_defaults(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not isinstance(data.get("parameters", {}), dict):
            return data
        if data.get("written_for") == "optuna":
            data = {"method": "bayes", **data}
        elif "parameters" not in data:
            raise FieldError(("parameters",), "is missing; add it")
        elif "method" not in data:
            is_table = data.get("variants") or not parse_space(data["parameters"]).searched
            data = {**data, "method": "grid" if is_table else "bayes"}
        in_full = data["method"] in ("grid", "pbt") or data.get("repeats", 1) != 1
        return {"early_stopping": "none" if in_full else "asha", **data}

    @cached_property
    def space(self) -> Space:
        if not self.suggested:
            return parse_space(self.parameters)
        given = {p.name for p in parse_space(self.parameters).parameters}
        learnt = {name: node for name, node in self.suggested.items() if name not in given}
        return parse_space(self.parameters | learnt)

    @cached_property
    def size(self) -> float:
        """How many configs there are. An objective may always ask for more than it has so far."""
        is_open = self.written_for == "optuna" and self.method != "grid"
        return math.inf if is_open else self.space.size * len(self.changes)

    @cached_property
    def goal(self) -> Goal:
        return Goal(self.metric, [Constraint.parse(text) for text in self.constraints])

    @cached_property
    def changes(self) -> dict[str | None, Params]:
        """Each variant's changes, the baseline first. Without variants: one, named None."""
        return dict([(BASELINE, {}), *self.variants.items()]) if self.variants else {None: {}}

    @cached_property
    def budget(self) -> int:
        """The most configs that the search tries. Each takes `repeats` trials."""
        wanted = self.trials or (MAX_CELLS if self.method == "grid" else 32)
        return int(min(wanted, self.size))

    def config(self, params: Params) -> Params:
        """What the trainable gets for these parameters."""
        return {"epochs": self.epochs or DEFAULT_EPOCHS, "seed": self.seed, **params}

    def last_epoch(self, params: Params) -> int | None:
        """Where a trial with these parameters must end, if the spec says."""
        return self.epochs if self.written_for else params.get("epochs", self.epochs)

    @property
    def parked_limit(self) -> int:
        """A parked process cannot be reused, so the next trial would load its data again."""
        if self.method == "pbt" or self.resources.workers > 1:
            return 0
        default = 0 if self.reuse_process and not self.command else DEFAULT_PARKED
        return default if self.max_parked is None else self.max_parked

    @cached_property
    def varies_epochs(self) -> bool:
        """In code for another tuner, a parameter `epochs` need not count what the code reports."""
        return not self.written_for and bool(self._extremes("epochs"))

    @property
    def is_open_ended(self) -> bool:
        """Whether only the code knows how long a trial is."""
        return self.epochs is None and not self.varies_epochs

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._check_code()
        self._check_method()
        self._check_population()
        self._check_known_configs()
        for index, text in enumerate(self.constraints):
            try:
                Constraint.parse(text)
            except ValueError as error:
                raise FieldError(("constraints", index), str(error)) from None
        for name, least in (("epochs", 1), ("seed", 0)):
            for path, value in () if self.written_for else self._extremes(name):
                if type(value) is not int or not least <= value < 2**31:
                    raise FieldError(path, f"{value!r} is not a whole number from {least} up")
        return self

    def _extremes(self, name: str) -> list[tuple[tuple[str, ...], Any]]:
        found: list[tuple[tuple[str, ...], Any]] = [
            (("variants", variant, name), changes[name])
            for variant, changes in self.variants.items()
            if name in changes
        ]
        for p in self.space.parameters:
            if p.name == name:
                ends = p.domain.values if isinstance(p.domain, Choice) else [p.domain.low]
                found += [(("parameters", name), value) for value in ends]
        return found

    def _check_code(self) -> None:
        if (self.trainable is None) == (self.command is None):
            message = "give exactly one of `trainable: file.py:Name` and `command: [python, x.py]`"
            raise FieldError(("trainable",), message)
        name = self.trainable
        if self.written_for == "optuna" and ":" not in (name or ""):
            raise FieldError(("written_for",), "needs `trainable: file.py:objective`")
        if name is not None and name not in BUILT_IN and not re.fullmatch(r".+:\w+", name):
            message = f"{name!r} is not image, text, file.py:Name or package.module:Name"
            raise FieldError(("trainable",), message)

    def _check_method(self) -> None:
        if self.variants and self.method != "grid":
            raise FieldError(("method",), "variants are compared in a grid; write `method: grid`")
        if self.learn_from and self.method != "bayes":
            message = f"a {self.method} search learns from nothing; write `method: bayes`"
            raise FieldError(("learn_from",), message)
        if self.sampler and self.method != "bayes":
            raise FieldError(
                ("sampler",), f"a {self.method} search has none; write `method: bayes`"
            )
        if (
            self.sampler
            and self.sampler not in SAMPLERS
            and not re.fullmatch(r".+:\w+", self.sampler)
        ):
            remedy = f"{did_you_mean(self.sampler, SAMPLERS)}, or name your own as file.py:Name"
            raise FieldError(
                ("sampler",), f"{self.sampler!r} is unknown; {remedy}".replace("?,", "?")
            )
        if self.repeats > 1 and self.early_stopping:
            message = "repeats are averaged in full, so write `early_stopping: none`"
            raise FieldError(("early_stopping",), message)
        if self.repeats > 1 and self._extremes("seed"):
            raise FieldError(("repeats",), "varies the seed; remove `seed` from the parameters")
        if self.method != "grid":
            return
        for p in self.space.searched:
            if p.domain.size == math.inf:
                message = "a grid cannot cover a continuous range; add `step`, or list `values`"
                raise FieldError(("parameters", *p.name.split(".")), message)
        if self.size > MAX_CELLS:
            message = f"a grid of {self.size:,} cells is over the limit of {MAX_CELLS:,}; use bayes"
            raise FieldError(("method",), message)

    def _check_population(self) -> None:
        if self.method != "pbt":
            if self.interval:
                raise FieldError(("interval",), "is for `method: pbt`")
            return
        for key in ("early_stopping", "keep_checkpoints", "patience", "plateau", "written_for"):
            if getattr(self, key):
                raise FieldError((key,), "does not go with `method: pbt`")
        if self.repeats > 1 or self.varies_epochs:
            raise FieldError(("method",), "pbt takes neither `repeats` nor `epochs` as a parameter")
        if not any(
            isinstance(p.domain, Range) and not p.domain.integer for p in self.space.searched
        ):
            raise FieldError(("parameters",), "pbt varies ranges of floats, and there is none")

    def _check_known_configs(self) -> None:
        domains = {p.name: p.domain for p in self.space.parameters}
        configs = [(("start_with", index), known) for index, known in enumerate(self.start_with)]
        configs += [(("add",), known) for known in self.added]  # type: ignore[misc]
        for place, known in [] if self.written_for == "optuna" else configs:
            nested = merged({}, known)
            for given in flatten(nested):
                name = next((n for n in domains if f"{given}.".startswith(f"{n}.")), None)
                path = (*place, given)
                if name is None:
                    raise FieldError(path, f"is not a parameter; {did_you_mean(given, domains)}")
                if domains[name].locate(value := lookup(nested, name)) is None:
                    message = f"{identity(value)} is outside {domains[name]}; widen the space"
                    raise FieldError(path, message)
