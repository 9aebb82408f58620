"""The public Python API. Import these from `rung` itself."""

from rung.errors import InputError, RungError, SearchFailed, SearchStopped
from rung.results.search import Search
from rung.results.statistics import Estimate
from rung.results.types import Outcome, Plan, Status, TrialResult
from rung.service.cluster import down, up
from rung.service.tracking_server import ui
from rung.store.record import SearchState
from rung.trial import State
from rung.verbs.checking import check
from rung.verbs.managing import delete, stop
from rung.verbs.reading import best, logs, open_search, searches, status, trials, write_report
from rung.verbs.resuming import resume
from rung.verbs.retraining import continue_training, ensemble, retrain
from rung.verbs.scaffolding import init, schema
from rung.verbs.starting import run, submit

__all__ = [
    "Estimate",
    "InputError",
    "Outcome",
    "Plan",
    "RungError",
    "Search",
    "SearchFailed",
    "SearchState",
    "SearchStopped",
    "State",
    "Status",
    "TrialResult",
    "best",
    "check",
    "continue_training",
    "delete",
    "down",
    "ensemble",
    "init",
    "logs",
    "open_search",
    "resume",
    "retrain",
    "run",
    "schema",
    "searches",
    "status",
    "stop",
    "submit",
    "trials",
    "ui",
    "up",
    "write_report",
]
