"""What follows the training of a retraining, a continuation or an ensemble.

Choices are made on validation data first. Only then is the test split evaluated, once.
"""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from rung.errors import RungError
from rung.results.ensembling import accuracy, confusion, fit_weights, log_loss
from rung.results.paired import difference
from rung.results.ranking import Candidate, rank, why_no_winner
from rung.results.statistics import Estimate
from rung.results.types import Finalist, Member, Outcome
from rung.spec.model import Spec
from rung.store.files import link_tree, remove
from rung.store.folder import SearchFolder
from rung.store.record import Header, Record
from rung.trial import State, Trial
from rung.worker.hooks import EXPORTED
from rung.worker.protocol import Evaluation


def evaluations(folder: SearchFolder, record: Record) -> list[tuple[int, Evaluation]]:
    """The evaluations that are still to be done, by trial."""
    header, trials = record.header(), record.trials()
    if header.kind == "search":
        return []
    can_evaluate = {"test", "predict", "export"}.intersection(header.abilities or [])
    if header.kind == "ensemble":
        fitted, final = _members(trials)
        wanted = [(e, Evaluation(e in fitted, e in final, e in final)) for e in trials]
    elif can_evaluate and (chosen := _chosen(trials)):
        wanted = [(e, Evaluation(test=True, export=e is chosen[0])) for e in chosen]
    else:
        wanted = []
    return [
        (trial.number, evaluation)
        for trial, evaluation in wanted
        if trial.kept_epoch and trial.state.can_win and not folder.evaluation(trial.number).exists()
    ]


def conclude(folder: SearchFolder, record: Record) -> None:
    """Records the outcome, and lays out the model for the mirror to log."""
    header, trials = record.header(), record.trials()
    for trial in trials:  # Lightning's and Hugging Face's models are exported as they train.
        exported = folder.checkpoint(trial.number, trial.kept_epoch or 0) / EXPORTED
        if trial.kept_epoch and exported.exists() and not folder.evaluation(trial.number).exists():
            link_tree(exported, folder.evaluation(trial.number))
    conclusion = _ensemble if header.kind == "ensemble" else _single
    record.update(outcome=asdict(conclusion(folder, header, trials)))


def _chosen(trials: list[Trial]) -> list[Trial]:
    """The seeds of the chosen config, the one to export first."""
    if trials[0].until:
        return trials if all(t.state in (State.COMPLETED, State.STOPPED) for t in trials) else []
    leader = rank(trials, over_seeds=True)[0]
    return leader.trials if leader.score else []


def _members(trials: list[Trial]) -> tuple[list[Trial], list[Trial]]:
    """Those whose validation predictions set the weights, and those that make up the model."""
    fitted = [trial for trial in trials if not trial.until]
    return fitted, [trial for trial in trials if trial.until] or fitted


def _single(folder: SearchFolder, header: Header, trials: list[Trial]) -> Outcome:
    spec, candidates = Spec.model_validate(header.spec), rank(trials, over_seeds=True)
    if not (chosen := _chosen(trials)):
        raise RungError(why_no_winner(candidates, spec))
    finalists = [_finalist(candidate, spec) for candidate in candidates]
    rivals = [candidate.trials for candidate in candidates if candidate.score][:2]
    lead = difference(spec, *rivals) if len(rivals) > 1 else None
    tests = [_facts(folder, trial).get("test", {}) for trial in chosen]
    predictions = _predictions(folder, chosen[0], "test")
    _lay_out_model(folder, chosen[:1], [1.0])
    return Outcome(
        id=header.id,
        kind=header.kind,
        params=chosen[0].params,
        finalists=finalists,
        within_noise=lead.within_noise if lead else None,
        test={name: Estimate.of([test[name] for test in tests]) for name in tests[0]},
        classes=_classes(folder, chosen[0], predictions[0].shape[1]) if predictions else [],
        confusion=confusion(*predictions) if predictions else [],
        notes=list(_notes(folder, spec, chosen, candidates[0])),
    )


def _notes(
    folder: SearchFolder, spec: Spec, chosen: list[Trial], leader: Candidate
) -> Iterator[str]:
    """What the outcome lacks, or should not be trusted for."""
    facts, metric = _facts(folder, chosen[0]), spec.metric[0].name
    if "unexported" in facts:
        reason = facts["unexported"]
        yield f"Only a checkpoint was logged: the model did not run on one input ({reason})."
    elif not facts.get("test") and not folder.model.exists():
        yield "Only a checkpoint was logged: a test and a model need a class (`test`, `export`)."
    elif not facts.get("test"):
        yield "Nothing was tested: that takes a class with a `test` method."
    elif not folder.model.exists():
        yield "Only a checkpoint was logged, no model: the trainable has no `export` method."
    if "unpredicted" in facts:
        yield f"There is no confusion matrix: {facts['unpredicted']}."
    if chosen[0].until and metric in chosen[0].metrics:
        yield f"It still reported {metric}: does it heed config['all_data']?"
    if (estimate := leader.estimate(spec.goal)) and estimate.margin == 0:
        seed = "{seed} in `command`" if spec.command else "config['seed']"
        yield f"Every seed gave the same score, so the spread is unknown: does it use {seed}?"
    if leader.score and leader.score.violation:
        yield f"It misses the constraints ({', '.join(spec.constraints)})."


def _finalist(candidate: Candidate, spec: Spec) -> Finalist:
    numbers = sorted(trial.number for trial in candidate.trials)
    return Finalist(str(candidate.leader.variant), numbers, candidate.estimate(spec.goal))


def _ensemble(folder: SearchFolder, header: Header, trials: list[Trial]) -> Outcome:
    if broken := [trial for trial in trials if trial.state is not State.COMPLETED]:
        raise RungError(f"{broken[0].variant} {broken[0].state}:\n\n{broken[0].error}")
    fitted, final = _members(trials)
    val, val_labels = _stack(folder, fitted, "val")
    weights = fit_weights(val, val_labels)
    accuracies = [accuracy(member, val_labels) for member in val]
    test, labels = _stack(folder, final, "test")
    together = np.tensordot(weights, test, 1)

    def tested(probabilities: np.ndarray) -> dict[str, Estimate]:
        return {
            "test_accuracy": Estimate.of([accuracy(probabilities, labels)]),
            "test_loss": Estimate.of([log_loss(probabilities, labels)]),
        }

    _lay_out_model(folder, final, weights.tolist())
    has_model = folder.model.exists()
    return Outcome(
        id=header.id,
        kind=header.kind,
        members=[
            Member(str(trial.variant), trial.number, float(weight), score)
            for trial, weight, score in zip(final, weights, accuracies, strict=True)
        ],
        test=tested(together),
        best_member_test=tested(test[int(np.argmax(accuracies))]),
        classes=_classes(folder, final[0], together.shape[1]),
        confusion=confusion(together, labels),
        notes=[] if has_model else ["No model was logged: a member has no `export` method."],
    )


def _stack(folder: SearchFolder, members: list[Trial], split: str) -> tuple[np.ndarray, np.ndarray]:
    found = [p for member in members if (p := _predictions(folder, member, split))]
    if len(found) < len(members):
        faults = filter(None, (_facts(folder, member).get("unpredicted") for member in members))
        fault = next(faults, "a member has no `predict` method")
        raise RungError(f"an ensemble is made of class probabilities, but {fault}")
    told: dict[str, Any] = {}  # Data sorted by class has the same labels whatever the split.
    for member, (probabilities, labels) in zip(members, found, strict=True):
        facts = _facts(folder, member)
        traits = {key: facts[key] for key in ("classes", f"{split}_id") if facts.get(key)}
        traits |= {"shape": probabilities.shape, "labels": labels.tolist()}
        if any(told.setdefault(key, value) != value for key, value in traits.items()):
            raise RungError(
                f"{member.variant} and {members[0].variant} have different {split} splits; "
                "members must hold out the same rows of the same data"
            )
    return np.stack([probabilities for probabilities, _ in found]), found[0][1]


def _facts(folder: SearchFolder, trial: Trial) -> dict[str, Any]:
    file = folder.evaluation(trial.number) / "facts.json"
    return json.loads(file.read_bytes()) if file.exists() else {}


def _classes(folder: SearchFolder, trial: Trial, count: int) -> list[str]:
    return _facts(folder, trial).get("classes") or [str(index) for index in range(count)]


def _predictions(
    folder: SearchFolder, trial: Trial, split: str
) -> tuple[np.ndarray, np.ndarray] | None:
    file = folder.evaluation(trial.number) / f"{split}.npz"
    if not file.exists():
        return None
    with np.load(file) as arrays:
        return arrays["probabilities"], arrays["labels"]


def _lay_out_model(folder: SearchFolder, members: list[Trial], weights: Sequence[float]) -> None:
    """Fills `folder.model`, unless a member exported nothing."""
    sources = [folder.evaluation(trial.number) for trial in members]
    if not all((source / "model.pkl").exists() for source in sources):
        return
    remove(folder.model)
    folder.model.mkdir()
    used = {f"member-{i}.pkl": weight for i, weight in enumerate(weights) if weight > 0}
    for index, source in enumerate(sources):
        if f"member-{index}.pkl" in used:
            shutil.copy(source / "model.pkl", folder.model / f"member-{index}.pkl")
    shutil.copy(sources[0] / "example.npz", folder.model)
    needs = sorted({need for trial in members for need in _facts(folder, trial)["requirements"]})
    manifest = {"weights": used, "requirements": needs}
    manifest |= {key: _facts(folder, members[0])[key] for key in ("classes", "input_shape")}
    (folder.model / "manifest.json").write_text(json.dumps(manifest))
