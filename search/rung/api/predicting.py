"""`predict`: classifies images or texts with a logged model, or with a search's winner."""

import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from rung.api.reading import open_search
from rung.errors import InputError
from rung.results.prediction import Prediction
from rung.results.search import Search
from rung.spec.model import BUILT_IN
from rung.store.home import Home, UnknownSearch
from rung.store.program import Program
from rung.tracking.store import chosen_uri, default_uri

if TYPE_CHECKING:
    from rung.tracking.loader import WeightedModels
    from rung.tracking.registry import Registry

Found = tuple[str, "WeightedModels"]
"""What to call a model, and the model."""


def predict(
    model: str | Search,
    inputs: str | Path | Iterable[str | Path],
    *,
    address: str | None = None,
) -> list[Prediction]:
    """A result for each image or text in these files and folders, in their order.

    `model` is a registered NAME (its latest version), NAME/VERSION, NAME@ALIAS, a model's URI, or
    a search. A search stands for the latest model made from it or, if there is none, its winner.
    """
    from rung_trainables.inputs import read_inputs

    paths = [Path(p) for p in ([inputs] if isinstance(inputs, str | Path) else inputs)]
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"there is nothing at {missing[0]}; name files or folders")
    with _as_input_errors():
        title, loaded = _find(model, address)
        if loaded.kind is None:
            raise InputError(
                f"{title} takes arrays, not files or texts; give it those through "
                "mlflow.pyfunc.load_model or, if it is from `trainable: image`, retrain it"
            )
        column = getattr(loaded.members[0][0], "column", None)
        names, values = read_inputs(loaded.kind, paths, column)
        table = loaded.predict(values)
    if table.ndim != 2 or len(loaded.classes) not in (0, table.shape[1]):
        raise InputError(f"{title} gives no class probabilities; use mlflow.pyfunc.load_model")
    classes = loaded.classes or [str(number) for number in range(table.shape[1])]
    return [
        Prediction(
            input=name,
            text=value if loaded.kind == "text" else None,
            label=classes[row.argmax()],
            probabilities=dict(zip(classes, row.tolist(), strict=True)),
            model=title,
        )
        for name, value, row in zip(names, values, table, strict=True)
    ]


@contextmanager
def _as_input_errors() -> Iterator[None]:
    """A loaded model has its own copy of the trainables' error class, a kind of ValueError."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error).removeprefix("data: ")) from None
    except ModuleNotFoundError as error:
        raise InputError(f"the model needs {error.name}; install it here first") from None


def _find(model: str | Search, address: str | None) -> Found:
    """A registered name comes before a search's name, but not before its id."""
    home = Home.current()
    is_name = isinstance(model, str) and all(header.id != model for header in home.headers())
    has_store = chosen_uri() or home.database.exists()
    if is_name and has_store and (uri := (registry := _registry()).uri_of(str(model))):
        return uri, registry.load(uri)
    try:
        search = open_search(model, address=address)
    except UnknownSearch as error:
        raise InputError(f"no registered model `{model}`, and {error}") from None
    for made in _made_from(search) if search.kind == "search" else [search]:
        if found := _logged(made):
            return found
    if search.kind != "search":
        raise InputError(f"{search.id} has made no model; see `rung status {search.id}`")
    return _winner(search)


def _registry() -> "Registry":
    from rung.tracking.registry import Registry

    return Registry(chosen_uri() or default_uri(Home.current()))


def _made_from(search: Search) -> list[Search]:
    """The newest first, without any that collapsed."""
    made = search.derived() if search.as_of is None else _registry().derived(search.id)
    return [each for each in reversed(made) if (o := each.outcome()) and not o.collapse]


def _logged(search: Search) -> Found | None:
    from rung.tracking.loader import WeightedModels

    if (outcome := search.outcome()) is None:
        return None
    if search.folder.model.exists():
        return search.id, WeightedModels.load(search.folder.model)
    return (search.id, _registry().load(outcome.model_uri)) if outcome.model_uri else None


def _winner(search: Search) -> Found:
    """Built from its checkpoint alone, so the training data need not be here."""
    import torch

    from rung.tracking.loader import WeightedModels
    from rung_trainables.settings import parse

    best, kind = search.best(), str(search.spec.trainable)
    config = search.spec.config(best.params)
    refusal = InputError(f"{search.id} has no model yet; make one with `rung retrain {search.id}`")
    if kind not in BUILT_IN or not best.checkpoint:
        raise refusal
    settings = parse(kind, config)
    state = torch.load(Path(best.checkpoint, "state.pt"), weights_only=True)
    is_own_code = not (settings.pretrained or settings.is_built_in)
    if is_own_code or (kind == "image" and "pixels" not in state):
        raise refusal
    program = Program(**search.record.header().programs[search.trial(best.number).program])
    if folder := program.data.get(settings.pretrained or ""):
        config = config | {"pretrained": str(search.folder.path / folder)}
    module = importlib.import_module(BUILT_IN[kind].partition(":")[0])
    members = [(module.from_checkpoint(config, state), 1.0)]
    return f"trial {best.number} of {search.id}", WeightedModels(members, state["classes"], kind)
