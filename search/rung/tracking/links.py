"""Links into MLflow's UI, and the saved view in which a search's trials stand ranked."""

import json

from rung.results.search import Search
from rung.results.types import Status
from rung.tracking import names
from rung.tracking.standings import CONSTRAINTS_TAG, PARETO_TAG, WINNER_TAG

EXPERIMENTS = "#/experiments?workflowType=machine_learning"
"""Without the workflow, a new browser profile shows the pages for GenAI traces."""
_PARAMETER_COLUMNS = 8


def to_trials(experiment: str, search_id: str) -> str:
    """The part of the URL after the server's address."""
    query = f"workflowType=machine_learning&viewStateShareKey={search_id}"
    return f"#/experiments/{experiment}/runs?{query}"


def to_search(status: Status) -> str:
    """To its trials or, if MLflow has not heard of it, to all experiments."""
    return to_trials(status.experiment_id, status.id) if status.experiment_id else EXPERIMENTS


def saved_view(search: Search) -> tuple[str, str]:
    """The experiment's tag that `to_trials` names, and its value."""
    spec, score = search.spec, f"metrics.`{names.score(search.kind)}`"
    tags = [names.GOAL_TAG, WINNER_TAG]
    tags += [PARETO_TAG] * (len(spec.metric) > 1) + [CONSTRAINTS_TAG] * bool(spec.constraints)
    tags.append("rung.state")
    params = [p.name for p in spec.space.searched[:_PARAMETER_COLUMNS]]
    params += ["seed"] * search.is_over_seeds
    columns = [
        score,
        *(f"tags.`{tag}`" for tag in tags),
        *(f"metrics.`{names.key(name)}`" for name in spec.goal.names[1:4]),
        *(f"params.`{names.key(name)}`" for name in params),
    ]
    state = {
        "searchFilter": f"tags.`{names.SEARCH_TAG}` = '{search.id}'",
        "orderByKey": score,
        "orderByAsc": spec.metric[0].goal == "minimize",
        "selectedColumns": columns,
        "columnOrder": columns,
        "columnWidths": {f"tags.`{CONSTRAINTS_TAG}`": 190, f"tags.`{names.GOAL_TAG}`": 170},
    }
    created = int(search.record.header().created * 1000)
    view = {"name": search.id, "createdAt": created, "state": json.dumps(state, ensure_ascii=False)}
    return names.view_tag(search.id), json.dumps(view, ensure_ascii=False)
