"""The public Python API. Import these from `rung` itself."""

from rung.api.allocation import slurm
from rung.api.checking import check
from rung.api.cleaning import clean
from rung.api.managing import delete, restore, stop
from rung.api.predicting import predict
from rung.api.reading import (
    best,
    compare,
    logs,
    open_search,
    searches,
    status,
    trials,
    write_report,
)
from rung.api.resuming import resume
from rung.api.retraining import continue_training, ensemble, retrain
from rung.api.scaffolding import init, schema
from rung.api.starting import run, submit
from rung.api.steering import steer
from rung.cluster.lifecycle import down, up
from rung.cluster.tracking_server import ui
from rung.errors import InputError, RungError, SearchFailed, SearchStopped
from rung.results.comparison import Comparison
from rung.results.prediction import Prediction
from rung.results.search import Search
from rung.results.statistics import Estimate
from rung.results.types import Cleaning, Outcome, Plan, Status, TrialResult
from rung.store.record import SearchState
from rung.trial import State

__all__ = [
    "Cleaning",
    "Comparison",
    "Estimate",
    "InputError",
    "Outcome",
    "Plan",
    "Prediction",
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
    "clean",
    "compare",
    "continue_training",
    "delete",
    "down",
    "ensemble",
    "init",
    "logs",
    "open_search",
    "predict",
    "restore",
    "resume",
    "retrain",
    "run",
    "schema",
    "searches",
    "slurm",
    "status",
    "steer",
    "stop",
    "submit",
    "trials",
    "ui",
    "up",
    "write_report",
]
