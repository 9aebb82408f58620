"""`resume`: finish, extend or repair a search from its record."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rung.api.launch import launch
from rung.api.reading import open_search, status
from rung.api.request import PICKLED, Overrides, anchored
from rung.cluster.jobs import Jobs
from rung.errors import InputError
from rung.params import flatten, identity
from rung.results.search import Search
from rung.spec.loading import build_spec, load_spec
from rung.spec.model import Spec
from rung.store.files import fingerprint, remove
from rung.store.home import Home
from rung.store.program import Program, keep_code
from rung.store.record import Record
from rung.store.secrets import resolve_env
from rung.trial import State

OPERATIONAL = (
    "concurrency",
    "env",
    "keep_checkpoints",
    "max_parked",
    "pip",
    "plateau",
    "priority",
    "resources",
    "retries",
    "reuse_process",
    "timeout",
    "trial_timeout",
    "trials",
)
"""The keys that may change in mid-search, since results so far stay comparable."""
_WATCHED = ("metric", "constraints", "parameters", "variants")


def resume(
    search: str | Search,
    overrides: Overrides = None,
    *,
    trials: int | None = None,
    retry_failed: bool = False,
    as_recorded: bool = False,
    address: str | None = None,
    progress: bool = True,
) -> Search:
    """Finishes what is left, the MLflow mirror included, or extends to `trials` in all.

    `retry_failed` takes the code as it is now, and trains the failed trials again: afresh if the
    code has changed, and otherwise from their checkpoints.
    `as_recorded` goes on although the spec's file has since been given another metric or space, or
    the data has changed.
    On a cluster's Jobs API, it returns as soon as the search is under way.
    """
    reference = search.id if isinstance(search, Search) else search
    changes = anchored(overrides) | ({} if trials is None else {"trials": trials})
    if jobs := Jobs.at(address):
        found = status(reference, address=address)
        jobs.resume(found, changes, retry_failed)
        return open_search(found.id, address=address)
    folder = Home.current().find(reference)
    with folder.hold() as lock:
        opened = Search(folder)
        spec = _changed_spec(opened, changes)
        if not as_recorded:
            _refuse_edited_file(opened)
        else:
            folder.inputs.unlink(missing_ok=True)
        private = folder.private()
        private.require_whole(given := resolve_env(spec.env))
        private.env |= given
        folder.keep_private(private)
        opened.record.update(spec=spec.model_dump(), breaks=_breaks(opened.record))
        if retry_failed:
            _retry_failed(opened, is_new_code=_take_current_code(opened))
        return launch(folder, lock, address, progress)


def _breaks(record: Record) -> list[list[float]]:
    """Those so far, and the one that ends now. It replaces any since the latest epoch."""
    since = record.last_epoch_time() or record.header().created
    return [*(span for span in record.header().breaks if span[0] < since), [since, time.time()]]


def _changed_spec(search: Search, changes: dict[str, Any]) -> Spec:
    recorded = search.spec.model_dump()
    if len(recorded["metric"]) == 1:
        recorded["metric"] = recorded["metric"][0]
    spec = build_spec(recorded, changes)
    fixed = [key for key in Spec.model_fields if key not in OPERATIONAL]
    if differences := _differences(search.spec, spec, fixed):
        raise InputError(
            f"{search.id} cannot be resumed with these changes:\n{differences}\n"
            f"Start a new search with `learn_from: {search.id}` instead."
        )
    done = len(search.recorded()) // spec.repeats
    if "trials" in changes and (search.kind != "search" or (spec.trials or done) < done):
        raise InputError(f"trials: {search.id} has {done} already, and this counts those too")
    return spec


def _refuse_edited_file(search: Search) -> None:
    header = search.record.header()
    if not header.spec_file or not Path(header.spec_file).exists():
        return
    edited = load_spec(Path(header.spec_file), header.overrides)
    if differences := _differences(search.spec, edited, _WATCHED):
        raise InputError(
            f"{header.spec_file} has changed since {search.id} began:\n{differences}\n"
            f"Start a new search with `learn_from: {search.id}`, or resume with --as-recorded."
        )


def _differences(old: Spec, new: Spec, keys: tuple[str, ...] | list[str]) -> str:
    def fields(spec: Spec) -> dict[str, str]:
        data = spec.model_dump(include=set(keys))
        data["metric"] = list(map(str, spec.metric))
        return {name: identity(value) for name, value in flatten(data).items()}

    before, after = fields(old), fields(new)
    return "\n".join(
        f"  {name}: {before.get(name, 'absent')} -> {after.get(name, 'absent')}"
        for name in dict.fromkeys([*before, *after])
        if before.get(name) != after.get(name)
    )


def _retry_failed(search: Search, is_new_code: bool) -> None:
    for trial in search.recorded():
        if trial.state is State.FAILED and trial.resume_epoch and not is_new_code:
            search.record.save([replace(trial, state=State.CANCELLED, error=None, ended=None)])
        elif trial.state is State.FAILED:
            search.record.start_afresh(trial)


def _take_current_code(search: Search) -> bool:
    """Returns whether it may differ from what was kept. A cluster's head cannot tell."""
    is_new = False
    for index, fields in enumerate(search.record.header().programs):
        program, kept = Program(**fields), search.folder.code(index)
        is_new |= program.root is None
        if program.root and Path(program.root).is_dir() and not (kept / PICKLED).exists():
            remove(fresh := kept.with_suffix(".new"))
            keep_code(program, fresh)
            is_new |= _code_digest(fresh) != _code_digest(kept)
            remove(kept)
            fresh.rename(kept)
    if is_new:
        search.folder.inputs.unlink(missing_ok=True)
    return is_new


def _code_digest(kept: Path) -> tuple[int, str]:
    files = (Path(folder, name) for folder, _, names in os.walk(kept) for name in names)
    return fingerprint(kept, (file for file in files if not file.is_symlink()))
