"""The names that Rung uses in MLflow, and users' names and values in a form that it accepts."""

import hashlib
import posixpath
import re
from functools import cache

from rung.params import Params, as_text, flatten
from rung.trial import Trial

MAX_KEY = 250
MAX_VALUE = 6000

SCORE = "rung.score"
SEARCH_TAG = "rung.search"
TRIAL_TAG = "rung.trial"
ATTEMPT_TAG = "rung.attempt"
COPY_TAG = "rung.copy"
ERROR_TAG = "rung.error"
GOAL_TAG = "rung.goal"
DESCRIPTION_TAG = "mlflow.note.content"
TRAINING_EXPERIMENT = {"mlflow.experimentKind": "custom_model_development"}
"""Without this tag, the UI takes an experiment to hold GenAI traces."""


def score(kind: str) -> str:
    """A retraining shares its search's experiment, and must not stand in its ranking."""
    return SCORE if kind == "search" else f"rung.{kind}_score"


def view_tag(search_id: str) -> str:
    return f"mlflow.sharedViewState.{search_id}"


def source_tags(trial: Trial) -> dict[str, str]:
    source = {key: (trial.source or {}).get(key) for key in ("search", "trial", "run_id")}
    return {f"rung.source.{key}": str(item) for key, item in source.items() if item is not None}


@cache
def key(name: str) -> str:
    """The name itself if MLflow allows it; otherwise one like it, that no other name maps to."""
    is_path = posixpath.normpath(name) == name and name != "." and not name.startswith(("..", "/"))
    if is_path and len(name) <= MAX_KEY and re.fullmatch(r"[\w /.:-]+", name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return re.sub(r"[^\w -]", "_", name)[: MAX_KEY - 7] + f"-{digest}"


def value(text: str) -> str:
    """PostgreSQL takes no NUL, and protocol buffers take no half of a surrogate pair."""
    text = text.replace("\0", " ").encode(errors="replace").decode()
    return text if len(text) <= MAX_VALUE else text[: MAX_VALUE - 1] + "…"


def flat_params(params: Params) -> dict[str, str]:
    return {key(name): value(as_text(item)) for name, item in flatten(params).items()}
