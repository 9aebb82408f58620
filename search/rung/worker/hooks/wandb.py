"""Stands in for the `wandb` package in a sweep's trials. It has no network code."""

import importlib.metadata
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

from rung.worker.hooks.link import Link

SOURCE, VERSION = "wandb", "0.99.0"


class _InertKind(type):
    def __getattr__(cls, name: str) -> Any:
        return _inert(name)


class Inert(metaclass=_InertKind):
    """Tables, images, artifacts and all else: whatever is done with them does nothing."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __getattr__(self, name: str) -> Any:
        return _inert(name)

    def __call__(self, *_: Any, **__: Any) -> "Inert":
        return Inert()

    def __setitem__(self, key: Any, value: Any) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None: ...


def _inert(name: str) -> Any:
    if name.startswith("__") or name == "item":
        raise AttributeError(name)
    if name in ("use_artifact", "use_model", "restore", "Api"):
        return _refusal(name)
    if name.endswith("Error"):
        return type(name, (Exception,), {})
    return Inert if name[0].isupper() else Inert()


def _refusal(name: str) -> Any:
    def refuse(*_: Any, **__: Any) -> None:
        raise RuntimeError(f"wandb's `{name}` reads from W&B, which a trial in Rung does not reach")

    return refuse


class Config(dict[str, Any]):
    """As in a sweep, the code's own defaults never replace the trial's parameters."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"wandb.config has no {name!r}")
        return self[name]

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(name, _parameters().get(name, value))

    __setattr__ = __setitem__

    def update(self, values: Any = (), allow_val_change: Any = None, **more: Any) -> None:  # type: ignore[override]
        is_listed = isinstance(values, Mapping | tuple | list)
        for name, value in dict(values if is_listed else _members(values), **more).items():
            self[name] = value

    def setdefaults(self, values: Any) -> None:
        kept = dict(self)
        self.update(values)
        self.update(kept)

    def as_dict(self) -> dict[str, Any]:
        return dict(self)

    _as_dict, _items = as_dict, property(as_dict)


def _members(values: Any) -> dict[str, Any]:
    if isinstance(values, str):
        from ruamel.yaml import YAML

        with open(values, "rb") as file:  # noqa: PTH123
            return {
                k: v["value"]
                for k, v in YAML(typ="safe").load(file).items()
                if isinstance(v, dict) and "value" in v
            }
    return {k: v for k, v in vars(values or Namespace()).items() if not k.startswith("_")}


def _parameters() -> dict[str, Any]:
    return (Link.current and Link.current.settings.wandb_config) or {}


class Summary(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self else _inert(name)

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    __setattr__ = __setitem__

    def update(self, values: Any = (), **more: Any) -> None:  # type: ignore[override]
        super().update(values := dict(values, **more))
        if link := Link.current:
            link.log(SOURCE, values, is_final=link.settings.objective in _run.logged)


class Run(Inert):
    project = entity = sweep_id = "rung"
    url, resumed, disabled, offline, tags = "", False, False, False, ()

    def __init__(self) -> None:
        self.config, self.summary, self.step = Config(), Summary(), 0
        self.logged: set[str] = set()
        self.id = self.name = self.dir = ""

    def log(self, data: Mapping[str, Any], step: Any = None, commit: Any = None, **_: Any) -> None:
        dict.update(self.summary, data)
        self.logged |= data.keys()
        self.step = step if step is not None else self.step + (commit is not False)
        if (link := Link.current) and not link.is_led():
            link.log(SOURCE, _dotted(data))


def _dotted(data: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """W&B names a nested value `outer.inner`."""
    flat: dict[str, Any] = {}
    for name, value in data.items():
        is_nested = isinstance(value, Mapping)
        flat |= _dotted(value, f"{prefix}{name}.") if is_nested else {f"{prefix}{name}": value}
    return flat


_run = Run()


def _init(*_: Any, config: Any = None, **__: Any) -> Run:
    _run.config.update(config)
    _run.config.update(_parameters())
    if link := Link.current:
        _run.id = _run.name = link.settings.trial
        _run.dir = link.settings.folder
    sys.modules["wandb"].run = _run  # type: ignore[attr-defined]
    return _run


def _agent(sweep_id: Any = None, function: Any = None, *_: Any, **__: Any) -> None:
    """A script that starts an agent runs one trial. A file that is only imported runs none."""
    if function and Link.current and not Link.current.deliver:
        function()


def reset() -> None:
    """For the next trial in this process."""
    for values in (_run.config, _run.summary, _run.logged):
        values.clear()


class _Distribution(importlib.metadata.Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: wandb\nVersion: {VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        return path


class _Finder:
    """Finds and loads `wandb` and any module in it."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=True) if name.split(".")[0] == "wandb" else None

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        return iter([_Distribution()] if getattr(context, "name", None) == "wandb" else [])

    def create_module(self, spec: ModuleSpec) -> None: ...

    def exec_module(self, module: ModuleType) -> None:
        vars(module).update(__getattr__=_inert, Run=Run, Config=Config, __version__=VERSION)
        if module.__name__ == "wandb":
            shared = {name: getattr(_run, name) for name in ("config", "summary", "log")}
            vars(module).update(
                shared, init=_init, agent=_agent, run=None, sweep=lambda *_, **__: "rung"
            )


def replace() -> None:
    sys.meta_path.insert(0, _Finder())
