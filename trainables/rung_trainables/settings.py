"""The parameters of the built-in trainables, checked without importing torch or reading data."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from rung_trainables.errors import InputError, did_you_mean

RESNETS = ("resnet18", "resnet34", "resnet50", "resnet101", "resnet152")
_OWN_MODEL = re.compile(r"[^:]+:[A-Za-z_]\w*")
_DEFAULT_LR = {"adam": 1e-3, "adamw": 1e-3, "sgd": 0.01, "muon": 0.24}
_MAX_SIDE = 4096
_CNN_ONLY = (
    "depth", "kernel_size", "conv_bias", "batch_norm", "residual", "pools", "global_pool",
    "block_dropout", "feature_dropout", "dense", "dense_batch_norm",
)  # fmt: skip
_READERS = {  # For each choice, the parameters that only some of its values read.
    "optimizer": {
        "momentum": ("sgd", "muon"),
        "nesterov": ("sgd",),
        "head_lr": ("muon",),
        "bias_lr": ("muon",),
    },
    "schedule": {
        "lr_decay": ("step", "exponential", "piecewise", "plateau"),
        "decay_every": ("step", "exponential", "plateau"),
        "milestones": ("piecewise",),
    },
}

SCORES = ("loss", "accuracy", "balanced_accuracy", "macro_f1", "roc_auc")
"""What is measured on the validation and test splits."""

PRETRAINED_DEFAULTS: dict[str, Any] = {"batch_size": 32, "dense": []}

FAST_RECIPE: dict[str, Any] = {
    "model": "fast",
    "widths": [64, 256, 256],
    "optimizer": "muon",
    "momentum": 0.6,
    "bias_lr": 100.0,
    "weight_decay": 0.004,
    "batch_size": 2000,
    "schedule": "linear",
    "label_smoothing": 0.2,
    "augment": {"crop": 2, "flip": "alternate"},
    "test_views": 6,
    "val_views": 1,
}


def _listed(value: object) -> object:
    return [value] if isinstance(value, int | float) else value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):  # `crop: true` would otherwise be one pixel
        raise PydanticCustomError("number", "should be a number")
    return value


def _blocks(value: object) -> object:
    if value != "all" and (isinstance(value, bool) or value not in range(1000)):
        raise PydanticCustomError("blocks", "should be a number of blocks from 0 up, or all")
    return value


_NUMBER = BeforeValidator(_not_boolean)
Count = Annotated[int, Field(ge=1), _NUMBER]
Natural = Annotated[int, Field(ge=0), _NUMBER]
Positive = Annotated[float, Field(gt=0), _NUMBER]
NonNegative = Annotated[float, Field(ge=0), _NUMBER]
Fraction = Annotated[float, Field(ge=0, lt=1), _NUMBER]
Share = Annotated[float, Field(gt=0, lt=1), _NUMBER]
Counts = Annotated[tuple[Count, ...], BeforeValidator(_listed)]
Fractions = Annotated[tuple[Fraction, ...], BeforeValidator(_listed)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Augment(_Section):
    """Random changes made to training images."""

    crop: Natural = 0
    flip: Literal[False, True, "alternate"] = False
    rotate: NonNegative = 0
    color_jitter: Fraction = 0
    cutout: Natural = 0


class Settings(_Section):
    """What every built-in trainable takes."""

    MODELS: ClassVar[tuple[str, ...]]
    DATA_SETS: ClassVar[tuple[str, ...]] = ()
    FROM_SCRATCH: ClassVar[tuple[str, ...]]
    """The parameters that a pretrained network has no use for."""

    epochs: Count = 1
    seed: Natural = 0

    data: Annotated[str, Field(min_length=1)]
    label_column: str | None = None
    val_fraction: Share = 0.1
    test_fraction: Share = 0.1
    split_seed: Natural = 0
    train_size: Count | None = None
    test_size: Count | None = None
    all_data: bool = False

    model: str
    model_args: dict[str, Any] = {}
    dropout: Fraction = 0
    dense: Counts

    pretrained: Annotated[str, Field(min_length=1)] | None = None
    unfreeze: Annotated[Natural | Literal["all"], BeforeValidator(_blocks)] = 0
    unfrozen_lr: Positive = 0.1
    layer_decay: Annotated[float, Field(gt=0, le=1), _NUMBER] = 0.8

    optimizer: Literal["adam", "adamw", "sgd", "muon"] = "adam"
    lr: Positive | None = None
    momentum: Fraction = 0.9
    nesterov: bool = False
    weight_decay: NonNegative = 0
    head_lr: Positive = 0.02
    bias_lr: Positive = 0.02
    clip_norm: Positive | None = None
    batch_size: Count = 128
    label_smoothing: Fraction = 0
    class_weights: Literal["balanced", "none"] | None = None

    schedule: Literal[
        "constant", "step", "piecewise", "exponential", "cosine", "linear", "one_cycle", "plateau"
    ] = "constant"
    lr_decay: Annotated[float, Field(gt=0, le=1)] = 0.1
    decay_every: Count = 10
    milestones: Counts = ()
    warmup_epochs: NonNegative = 0

    mixed_precision: bool = True
    cuda_graph: bool | None = None
    autotune: bool = True
    stream: bool | None = None

    @property
    def is_built_in(self) -> bool:
        """Whether the network is one of Rung's own."""
        return not self.runs_backbone if self.pretrained else self.model in self.MODELS

    @property
    def augments(self) -> bool:
        """Whether training inputs are changed at random."""
        return False

    @property
    def runs_backbone(self) -> bool:
        """Whether each step runs some of a pretrained network, and not just a head."""
        return bool(self.pretrained and (self.unfreeze or self.augments))

    @property
    def uses_graph(self) -> bool:
        """A user's model may branch on Python state, which a graph would silently freeze."""
        return self.is_built_in if self.cuda_graph is None else self.cuda_graph

    @property
    def peak_lr(self) -> float:
        """`lr`, or the usual one for the optimiser."""
        return self.lr or _DEFAULT_LR[self.optimizer]

    def data_path(self, folder: Path = Path()) -> Path | None:
        """Where `data` lies. None for one of `DATA_SETS`, unless there is a path of that name."""
        path = (folder / Path(self.data).expanduser()).resolve()
        if path.exists():
            return path
        if self.data in self.DATA_SETS:
            return None
        beside = [other.name for other in path.parent.glob("*")]
        remedy = did_you_mean(path.name, [*beside, *self.DATA_SETS])
        remedy = remedy or "Paths start at the spec's folder."
        raise InputError(f"data: there is nothing at {path}. {remedy}")

    def unread(self) -> Iterator[tuple[str, str]]:
        """The parameters that these settings have no use for, each with the reason."""
        for choice, readers in _READERS.items():
            for name, values in readers.items():
                if (value := getattr(self, choice)) not in values:
                    yield name, f"{choice} is {value}, and it is for {' or '.join(values)}"
        if self.model in self.MODELS and self.model not in RESNETS:
            yield "model_args", f"model {self.model} takes none"
        if self.unfreeze == 1:
            yield "layer_decay", "unfreeze is 1, so only one block trains"
        if not self.unfreeze:
            yield from ((name, "unfreeze is 0") for name in ("unfrozen_lr", "layer_decay"))
        if self.pretrained:
            yield from ((name, "the network is pretrained") for name in self.FROM_SCRATCH)
        else:
            for name in ("unfreeze", "unfrozen_lr", "layer_decay"):
                yield name, "the network is not pretrained"
        if self.all_data:
            for name in ("train_size", "val_fraction", "split_seed", "val_views"):
                yield name, "all_data trains on every row but the test split's"

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        """Raises InputError with one line for each wrong parameter."""
        try:
            return cls.model_validate(dict(config))
        except ValidationError as error:
            lines = dict.fromkeys(cls._explain(problem) for problem in error.errors())
            raise InputError("\n".join(lines)) from None

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        field = ".".join(part for part in problem["loc"] if isinstance(part, str))
        value = problem["input"]
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        if problem["type"] == "missing":
            return f"{field}: is missing. Add it under parameters."
        if problem["type"] == "extra_forbidden":
            known = list(cls.model_fields)
            if "augment" in known:
                known += [f"augment.{name}" for name in Augment.model_fields]
            remedy = did_you_mean(field, known) or f"Remove it, or use: {', '.join(known)}."
            return f"{field}: {value!r} is given for an unknown parameter. {remedy}"
        if problem["type"] == "model_type":
            return f"{field}: {value!r} should be a mapping. Write it as {{crop: 4, flip: true}}."
        choices = re.findall(r"'(\w+)'", problem.get("ctx", {}).get("expected", ""))
        rule = problem["msg"].removeprefix("Input ").replace("valid tuple", "list")
        remedy = did_you_mean(str(value), choices) or "Change the value, or the range it is from."
        return f"{field}: {value!r} {rule}. {remedy}"

    @model_validator(mode="before")
    @classmethod
    def _apply_pretrained(cls, config: dict[str, Any]) -> dict[str, Any]:
        return PRETRAINED_DEFAULTS | config if config.get("pretrained") else config

    @model_validator(mode="after")
    def _check_training(self) -> Self:
        if self.pretrained and self.optimizer == "muon":
            raise ValueError(
                "optimizer: 'muon', which recipe: fast sets too, would rescale the pretrained "
                "filters. Use adam, adamw or sgd."
            )
        if self.model not in self.MODELS and not _OWN_MODEL.fullmatch(self.model):
            raise ValueError(
                f"model: {self.model!r} should be one of {', '.join(self.MODELS)}, or your own. "
                + (did_you_mean(self.model, self.MODELS) or "Name yours as file.py:Net.")
            )
        if self.schedule == "piecewise" and not self.milestones:
            raise ValueError(
                "milestones: [] should not be empty with schedule: piecewise. "
                "List the epochs after which lr is multiplied by lr_decay."
            )
        return self


class ImageSettings(Settings):
    """Parameters of the `image` trainable."""

    MODELS = ("cnn", "linear", "fast", *RESNETS)
    DATA_SETS = ("digits", "cifar10", "cifar100", "mnist", "fashion-mnist")
    FROM_SCRATCH = (
        "model", "model_args", "widths", "width_scale", "shrink", "test_views", "val_views",
        *(name for name in _CNN_ONLY if name != "dense"),
    )  # fmt: skip

    recipe: Literal["plain", "fast"] = "plain"
    image_column: str | None = None
    image_size: Counts | None = None
    augment: Augment = Field(default_factory=Augment)
    shrink: Fraction = 0
    test_views: Literal[1, 2, 6] = 1
    val_views: Literal[1, 2, 6] | None = None

    model: str = "cnn"
    widths: Counts = (32, 64, 128)
    width_scale: Positive = 1
    depth: Count | None = None
    kernel_size: Counts = (3,)
    conv_bias: bool = True
    batch_norm: bool = False
    residual: bool = False
    pools: Natural | None = None
    global_pool: bool = False
    block_dropout: Fractions = (0,)
    feature_dropout: Fraction = 0
    dense: Counts = (128,)
    dense_batch_norm: bool = False

    @property
    def augments(self) -> bool:
        return any(vars(self.augment).values())

    @property
    def size(self) -> tuple[int, int] | None:
        """`image_size` as a height and a width."""
        return (self.image_size[0], self.image_size[-1]) if self.image_size else None

    @property
    def block_widths(self) -> list[int]:
        """`widths` times `width_scale`."""
        return [max(1, round(width * self.width_scale)) for width in self.widths]

    def unread(self) -> Iterator[tuple[str, str]]:
        yield from super().unread()
        if self.model != "cnn" and not self.pretrained:
            yield from ((name, f"model is {self.model}, and it is for cnn") for name in _CNN_ONLY)
        if self.model not in ("cnn", "fast"):
            for name in ("widths", "width_scale"):
                yield name, f"model is {self.model}, and it is for cnn or fast"
        if not self.dense:
            yield "dense_batch_norm", "dense is empty"
        if self.data.lower().endswith(".npz"):
            yield from ((name, "it is for Parquet") for name in ("image_column", "label_column"))

    @model_validator(mode="before")
    @classmethod
    def _apply_recipe(cls, config: dict[str, Any]) -> dict[str, Any]:
        if config.get("recipe") != "fast":
            return config
        merged = FAST_RECIPE | ({"val_views": None} if "test_views" in config else {}) | config
        if isinstance(merged["augment"], dict):
            merged["augment"] = FAST_RECIPE["augment"] | merged["augment"]
        return merged

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.image_size is not None and len(self.image_size) not in (1, 2):
            raise ValueError(
                f"image_size: {list(self.image_size)} should be one or two numbers. "
                "Give a side, or [height, width]."
            )
        if max(self.image_size or [0]) > _MAX_SIDE:
            raise ValueError(
                f"image_size: {list(self.image_size or ())} should be at most {_MAX_SIDE} pixels "
                "a side. Lower it."
            )
        if self.pretrained:
            return self
        if not self.widths:
            raise ValueError(
                "widths: [] should not be empty. For no convolutions, use model: linear."
            )
        if self.shrink and (
            self.model == "linear" or (self.model == "cnn" and not self.global_pool)
        ):
            raise ValueError(
                f"shrink: {self.shrink} needs a network that takes images of any size. "
                "Use model: fast, a ResNet, or cnn with global_pool: true."
            )
        if self.model != "cnn":
            return self
        for field in ("kernel_size", "block_dropout"):
            values = getattr(self, field)
            if len(values) not in (1, len(self.widths)):
                raise ValueError(
                    f"{field}: {list(values)} should have one value for each of the "
                    f"{len(self.widths)} widths. Give that many, or a single value for all."
                )
        if self.dense_batch_norm and self.dense and self.batch_size == 1:
            raise ValueError(
                "batch_size: 1 should be at least 2 with dense_batch_norm, which needs a spread "
                "of values. Raise it, or set dense_batch_norm: false."
            )
        return self


class TextSettings(Settings):
    """Parameters of the `text` trainable."""

    MODELS = ("average",)
    FROM_SCRATCH = ("model", "model_args", "vocab_size", "embedding_dim")

    text_column: str | None = None
    vocab_size: Count = 10_000
    max_tokens: Count = 256

    model: str = "average"
    embedding_dim: Count = 16
    dense: Counts = (8,)

    def unread(self) -> Iterator[tuple[str, str]]:
        yield from super().unread()
        if self.model != "average" and not self.pretrained:
            for name in ("embedding_dim", "dense"):
                yield name, f"model is {self.model}, and it is for average"

    @model_validator(mode="after")
    def _check_optimizer(self) -> Self:
        if self.optimizer == "muon":
            raise ValueError("optimizer: 'muon' is for convolutions. Use adam, adamw or sgd.")
        return self


def parse(kind: str, config: Mapping[str, Any]) -> Settings:
    """Raises InputError unless `config` suits the "image" or "text" trainable."""
    kinds: dict[str, type[Settings]] = {"image": ImageSettings, "text": TextSettings}
    if kind not in kinds:
        raise InputError(f"trainable: {kind!r} is not built in. Use image or text.")
    return kinds[kind].parse(config)


def check(kind: str, config: Mapping[str, Any], folder: Path | None = None) -> None:
    """Like `parse`. With a `folder` for paths to start at, the data must be there too."""
    settings = parse(kind, config)
    if folder:
        settings.data_path(folder)


def reported_metrics(kind: str, config: Mapping[str, Any]) -> set[str]:
    """The names of the metrics that each epoch reports."""
    validation = () if parse(kind, config).all_data else SCORES
    return {"train_loss", "train_accuracy", "lr", "seconds", *(f"val_{s}" for s in validation)}


def ignored_parameters(kind: str, config: Mapping[str, Any]) -> dict[str, str]:
    """The dotted names in `config` that change nothing in it, each with the reason."""
    reasons = dict(parse(kind, config).unread())
    return {
        dotted: reasons[name]
        for name, value in config.items()
        if name in reasons
        for dotted in _dotted(name, value)
    }


def _dotted(name: str, value: object) -> list[str]:
    if not (isinstance(value, Mapping) and value):
        return [name]
    return [leaf for key, inner in value.items() for leaf in _dotted(f"{name}.{key}", inner)]
