"""The command line's grammar."""

from argparse import Action, ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

_POSITIONALS = {
    "spec": {"help": "a YAML file"},
    "search": {"help": "an id, or a name for the latest search of that name"},
    "searches": {"nargs": "+", "metavar": "search", "help": "ids or names"},
    "some": {"nargs": "*", "metavar": "search", "help": "ids or names (default: all)"},
    "shown": {"nargs": "?", "metavar": "search", "help": "link to this one (default: the latest)"},
    "overrides": {"nargs": "*", "metavar": "KEY=VALUE", "help": "such as parameters.lr=0.01"},
    "folder": {"nargs": "?", "default": ".", "help": "where to write, or your images or texts"},
    "model": {"help": "a registered name, NAME/VERSION, or a search"},
    "inputs": {"nargs": "+", "metavar": "file", "help": "images, folders or a table of texts"},
}
_FLAG = {"action": "store_true"}
_COUNT = {"type": int, "metavar": "N"}
_OPTIONS = {
    "--json": {**_FLAG, "help": "print only JSON"},
    "--address": {
        "help": "http://HOST:8265 for Ray's Jobs API, or HOST:6379 (default: RAY_ADDRESS)"
    },
    "--trial": {**_COUNT, "help": "this trial"},
    "--top": {**_COUNT, "help": "the N best"},
    "--epochs": {**_COUNT, "help": "train this many epochs"},
    "--seeds": {**_COUNT, "help": "train each on N fresh seeds"},
    "--all-data": {**_FLAG, "help": "train on training and validation data together"},
    "--register": {"metavar": "NAME", "help": "put the model in MLflow's registry"},
    "--force": {**_FLAG, "help": "accept a model that scores far worse than in the search"},
    "--keep": {**_COUNT, "help": "keep the checkpoints of the N best of each search (default: 1)"},
    "--older-than": {"metavar": "AGE", "help": "only searches that ended this long ago, as 30d"},
    "--dry-run": {**_FLAG, "help": "say what would be removed, and remove nothing"},
    "--members": {**_COUNT, "nargs": "+", "help": "these trials, in place of --top"},
    "--trials": {**_COUNT, "help": "extend to N trials in all"},
    "--retry-failed": {
        **_FLAG,
        "help": "train failed trials again: afresh if the code has changed, else from checkpoints",
    },
    "--as-recorded": {**_FLAG, "help": "ignore changes to the spec's file and to the data"},
    "--add": {
        "nargs": "+",
        "action": "append",
        "metavar": "NAME=VALUE",
        "help": "try this config next",
    },
    "--stop-trial": {**_COUNT, "action": "append", "help": "stop this trial for good"},
    "--follow": {**_FLAG, "help": "until the search ends"},
    "--csv": {**_FLAG, "help": "print CSV"},
    "--output": {"type": Path, "metavar": "FILE", "help": "write to this file"},
    "--front": {**_FLAG, "help": "list the Pareto front"},
    "--port": {"type": int},
    "--join": {"metavar": "HOST:PORT", "help": "add this machine to that head, as a worker"},
    "--host": {"help": "listen on this address, with authentication (default: loopback)"},
    "--cpus": {**_COUNT, "help": "offer this many cores (default: all)"},
    "--gpus": {**_COUNT, "help": "offer this many GPUs (default: all)"},
    "--dashboard-port": {"type": int, "metavar": "PORT"},
    "--tracking-port": {"type": int, "metavar": "PORT"},
    "--tracking-uri": {"metavar": "URI", "help": "use this MLflow instead of starting one"},
    "--artifacts": {"metavar": "URI", "help": "keep MLflow's files here, as s3://bucket/mlflow"},
    "--block": {**_FLAG, "help": "stay in the foreground"},
}
_SHORT = {"--follow": ["-f"], "--output": ["-o"]}
_ANYWHERE = "--address --json"
_MODEL = f"--register --force {_ANYWHERE}"
_COMMANDS = {
    "init": ("write a spec and a trainable to start from", "folder"),
    "check": ("validate a spec and say what it will cost", "spec overrides --json"),
    "run": ("search in the foreground", f"spec overrides {_ANYWHERE}"),
    "submit": ("hand a search to a cluster and print its id", f"spec overrides {_ANYWHERE}"),
    "slurm": (
        "search on the nodes of this Slurm allocation, or carry on from the last",
        "spec overrides --host --json",
    ),
    "list": ("list searches", _ANYWHERE),
    "status": ("say how a search is doing", f"search {_ANYWHERE}"),
    "logs": (
        "show a search's progress, or a trial's output",
        f"search --trial --follow {_ANYWHERE}",
    ),
    "steer": (
        "change trials, concurrency or priority, add a config or stop a trial, as a search runs",
        f"search overrides --add --stop-trial {_ANYWHERE}",
    ),
    "stop": ("end a search so that it can be resumed", f"search {_ANYWHERE}"),
    "resume": (
        "finish or extend a search",
        f"search overrides --trials --retry-failed --as-recorded {_ANYWHERE}",
    ),
    "trials": (
        "show the leaderboard, or write it as .csv, .json or .parquet",
        f"search --top --csv --output {_ANYWHERE}",
    ),
    "best": ("show the winner", f"search --front {_ANYWHERE}"),
    "retrain": (
        "train the winner again, test it once and log a model",
        f"search overrides --trial --top --seeds --epochs --all-data {_MODEL}",
    ),
    "continue": (
        "train on from a checkpoint, with changed settings",
        f"search overrides --trial --epochs {_MODEL}",
    ),
    "ensemble": (
        "weight the best trials into one model",
        f"searches --top --members --all-data {_MODEL}",
    ),
    "predict": ("classify images or texts with a trained model", f"model inputs {_ANYWHERE}"),
    "report": ("write a one-file HTML report", f"search --output {_ANYWHERE}"),
    "compare": ("set searches side by side", f"searches --output {_ANYWHERE}"),
    "clean": (
        "free the disk of checkpoints that nothing needs",
        f"some --keep --older-than --dry-run {_ANYWHERE}",
    ),
    "delete": ("remove a search, with its checkpoints and MLflow runs", f"search {_ANYWHERE}"),
    "restore": ("fetch the searches that are in RUNG_STORAGE and not here", "--json"),
    "ui": ("serve the MLflow UI", "shown --port"),
    "up": (
        "start a Ray head and an MLflow server, or join one",
        "--join --host --cpus --gpus --port --dashboard-port --tracking-port "
        "--tracking-uri --artifacts --block",
    ),
    "down": ("end what `up` started", ""),
    "schema": ("print the spec's JSON Schema", ""),
}


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # Slower to import than all else in `--help`.

        print(f"rung {version('rung')}")
        parser.exit()


def parse(argv: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(prog="rung", description="Distributed hyperparameter search.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, grammar) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        for word in grammar.split():
            command.add_argument(*_SHORT.get(word, []), word, **{**_POSITIONALS, **_OPTIONS}[word])  # type: ignore[arg-type]
    arguments, rest = parser.parse_known_args(argv)
    if rest and (not hasattr(arguments, "overrides") or any(word[:1] == "-" for word in rest)):
        commands.choices[arguments.command].error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:  # argparse leaves out overrides that come after an option.
        arguments.overrides += rest
    return arguments
