"""`run` and `submit`: from a spec to a search."""

import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from rung.api.checking import vetted_program
from rung.api.creating import create_record, keep_program
from rung.api.launch import launch
from rung.api.managing import stop
from rung.api.reading import open_search
from rung.api.request import Overrides, Request, SpecSource, read_request
from rung.cluster.jobs import MAX_UPLOAD_BYTES, Jobs, remember_code
from rung.errors import InputError
from rung.network import cluster_address
from rung.results.search import Search
from rung.store.files import size_of
from rung.store.folder import SearchFolder
from rung.store.home import Home, new_id
from rung.store.program import Program
from rung.store.record import Header
from rung.store.secrets import resolve_env
from rung.trial import Trial


def run(
    spec: SpecSource,
    overrides: Overrides = None,
    *,
    address: str | None = None,
    progress: bool = True,
    callbacks: Sequence[Any] = (),
) -> Search:
    """Searches in the foreground, on a private Ray unless `address` or RAY_ADDRESS names one.

    `spec` is a YAML file or a mapping, whose `trainable` may be the class or function itself.
    `overrides` sets dotted paths of the spec, as in `{"trials": 8}`.
    `callbacks` are Ray Tune's, and are called in this process.
    Raises InputError for a wrong spec, and SearchFailed if there is no winner.
    """
    if jobs := Jobs.at(address):
        if callbacks:
            raise InputError("callbacks: are not supported through the Jobs API; use HOST:6379")
        search_id = submit(spec, overrides, address=address)
        jobs.wait(search_id, progress, lambda: stop(search_id, address=address))
        return open_search(search_id, address=address)
    request, home = read_request(spec, overrides), Home.current()
    program = vetted_program(request, cluster_address(address))
    search_id = new_id(request.spec.name)
    env, priors = resolve_env(request.spec.env), _priors(request, address)
    with home.creating(search_id) as draft:
        keep_program(program, draft.code(0), request.pickled)
        _record(draft, search_id, request, program, env, priors)
    folder = home.folder(search_id)
    with folder.hold() as lock:
        return launch(folder, lock, address, progress, callbacks)


def submit(spec: SpecSource, overrides: Overrides = None, *, address: str | None = None) -> str:
    """Hands a search, with its code and data, to a cluster's Jobs API, and returns its id."""
    request = read_request(spec, overrides)
    program = vetted_program(request, cluster_address(address))
    search_id = new_id(request.spec.name)
    env, priors = resolve_env(request.spec.env), _priors(request, address)
    if (jobs := Jobs.at(address)) is None:
        raise InputError(
            "submit needs a cluster: give --address http://HOST:8265 or set RAY_ADDRESS to that. "
            "`rung up` starts one on this machine."
        )
    with tempfile.TemporaryDirectory() as scratch:
        draft = SearchFolder(Path(scratch))
        keep_program(program, draft.code(0), request.pickled)
        remember_code(search_id, program)
        program.root = None
        _pack_data(program, draft)
        _record(draft, search_id, request, program, env, priors)
        jobs.start("adopt", {}, search_id, request.spec.name, payload=draft.path)
    return search_id


def _record(
    draft: SearchFolder,
    search_id: str,
    request: Request,
    program: Program,
    env: dict[str, str],
    priors: list[Trial],
) -> None:
    header = Header(search_id, "search", time.time(), request.spec.model_dump(), [vars(program)])
    header.spec_file = str(request.file) if request.file and program.root else None
    header.overrides = request.recorded_overrides()
    for stored in (header.spec, header.overrides) if request.spec.learn_from else ():
        if "learn_from" in stored:  # A storage's URL may hold a password.
            stored["learn_from"] = re.sub(r"(?<=://).*@|\?[^#]*", "", stored["learn_from"])
    with closing(create_record(draft, header, env)) as record:
        record.add_priors(priors)


def _priors(request: Request, address: str | None) -> list[Trial]:
    """The trials of the search to learn from, scored by this search's goal and not by their own."""
    spec = request.spec
    if spec.learn_from is None:
        return []
    if "://" in spec.learn_from:
        from rung.results.study import trials_of_study

        return trials_of_study(spec.learn_from, spec, request.folder)
    earlier, priors = open_search(spec.learn_from, address=address), []
    for old in earlier.recorded():
        trial = Trial(old.number, old.params, None, old.state)
        for report in spec.goal.rescored(earlier.record.curve(old.number)):
            trial.add(report)
        if trial.score or not trial.state.can_win:
            priors.append(trial)
    if not any(trial.score for trial in priors):
        names = " and ".join(metric.name for metric in spec.metric)
        raise InputError(f"learn_from: no trial of {earlier.id} reported {names}; name another")
    return priors


def _pack_data(program: Program, draft: SearchFolder) -> None:
    """Takes data along while it fits. The rest must lie at the same path on the head."""
    room = MAX_UPLOAD_BYTES
    sizes = {value: size_of(Path(path)) for value, path in program.data.items()}
    for index, value in enumerate(sorted(sizes, key=lambda value: sizes[value])):
        if (room := room - sizes[value]) < 0:
            return
        source = Path(program.data[value])
        program.data[value] = f"data/{index}/{source.name}"
        target = draft.path / program.data[value]
        target.parent.mkdir(parents=True)
        if source.is_dir():
            shutil.copytree(source, target, ignore_dangling_symlinks=True)
        else:
            shutil.copy2(source, target)
