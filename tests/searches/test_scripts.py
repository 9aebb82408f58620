"""Unmodified scripts, through `command`."""

import json
import pathlib

SCRIPT = """
    import argparse, json, os, subprocess, time

    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float)
    parser.add_argument("--sizes", type=int, nargs="+")
    parser.add_argument("--shuffle", action="store_true")
    parser.add_argument("--note")
    parser.add_argument("--out")
    parser.add_argument("--epochs", type=int)
    args = parser.parse_args()
    with open("children", "a") as file:
        print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, file=file)
    for epoch in range(1, args.epochs + 1):
        score = args.lr - abs(epoch - 2) / 100
        print(f"Epoch {epoch}, Score: {score:.4f}")
        json.dump({"epoch": epoch, **vars(args)}, open(os.path.join(args.out, "model.json"), "w"))
        time.sleep(0.6)
"""


def test_an_argparse_script_with_its_own_output_format(project):
    project.write("train.py", SCRIPT)
    note = "$(touch hacked); `x` 'y'"
    project.spec(
        command=["python", "train.py", "--out", "{checkpoint}", "--epochs", "{epochs}"],
        script={"arguments": "argparse", "pattern": r"Score: (?P<score>\S+)"},
        trials=3,
        start_with=[{"lr": 0.9}],
        parameters={
            "lr": {"min": 0.0, "max": 0.9},
            "sizes": {"value": [1, 2]},
            "shuffle": True,
            "note": note,
        },
    )
    project.rung("run", "s.yaml")
    project.assert_mirrored()
    assert "stopped" in [trial["state"] for trial in project.trials()]
    best = project.json("best", "s")
    file = project.mlflow().download_artifacts(best["run_id"], "checkpoint/model.json")
    saved = json.loads(pathlib.Path(file).read_text())
    assert saved["epoch"] == best["best_epoch"] == 2
    assert (saved["sizes"], saved["shuffle"], saved["note"]) == ([1, 2], True, note)
    assert len(project.lines("children")) == 3
    assert project.processes() == []


def test_the_default_forms_and_a_script_that_fails(project):
    script = """
        import json, sys
        kind = sys.argv[1].removeprefix("--kind=")
        if kind == "fails":
            sys.exit("no such luck")
        print({"pairs": "step 1: loss=2 score=1e-1", "json": json.dumps({"score": 0.2})}.get(kind))
    """
    project.write("train.py", script)
    kinds = {"values": ["pairs", "json", "fails", "silent"]}
    project.spec(command=["python", "train.py"], method="grid", parameters={"kind": kinds})
    project.rung("run", "s.yaml")
    trials = {trial["params"]["kind"]: trial for trial in project.trials()}
    assert trials["pairs"]["metrics"] == {"loss": 2, "score": 0.1}
    assert trials["json"]["score"] == 0.2
    assert "no such luck" in trials["fails"]["error"]
    assert "never printed `score=NUMBER`" in trials["silent"]["error"]


def test_a_hydra_script_gets_every_value_with_its_type(project):
    script = """
        import json, logging
        import hydra
        from omegaconf import OmegaConf

        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(config):
            values = OmegaConf.to_container(config, resolve=True)
            print(json.dumps(values), file=open("given", "a"), flush=True)
            logging.info("score=%s", config.optim.lr)

        main()
    """
    project.write("train.py", script)
    project.write("config.yaml", "{optim: {lr: 1}, amp: false, sizes: [], limit: 3, notes: []}")
    notes = ["a b, c", "it's", "${oc.env:HOME}", "1e3", "true", "", "C:\\", "é=[", "./x/y.csv"]
    constants = {"amp": True, "sizes": [1, 2], "limit": None, "notes": notes}
    project.spec(
        command=["python", "train.py"],
        script={"arguments": "hydra"},
        method="grid",
        parameters={"optim": {"lr": {"values": [1e-5, 0.5]}}}
        | {name: {"value": value} for name, value in constants.items()},
    )
    project.rung("run", "s.yaml")
    given = sorted(map(json.loads, project.lines("given")), key=lambda c: c["optim"]["lr"])
    assert given == [{"optim": {"lr": lr}, **constants} for lr in (1e-5, 0.5)]
    assert [trial["score"] for trial in project.json("trials", "s")] == [0.5, 1e-5]
