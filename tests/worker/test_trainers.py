"""Lightning and Hugging Face code that knows nothing of Rung."""

import sys

import pytest
import torch

from rung.api.fixed_trials import Changes, Pick, derive
from rung.results.search import Search
from rung.tracking.loader import WeightedModels
from rung.trial import State

LOSS = {"name": "val_loss", "goal": "minimize"}
LIGHTNING = """
import os, pathlib, sys, torch
import lightning as L
from torch.utils.data import DataLoader, TensorDataset

x = torch.linspace(-1, 1, 64).reshape(32, 2)
data = TensorDataset(x, x.sum(1, keepdim=True) ** 3)

class Net(L.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.lr, self.net = lr, torch.nn.Linear(2, 1)
    def training_step(self, batch, index):
        if index == 0:
            print(self.lr, self.current_epoch, file=open("epochs", "a"), flush=True)
        if self.current_epoch == 3 and os.path.exists("crash"):
            os.remove("crash")
            os.kill(os.getpid(), 9)
        return torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])
    def validation_step(self, batch, index):
        loss = torch.nn.functional.mse_loss(self.net(batch[0]), batch[1])
        self.log("val_loss", loss + 9 * (self.current_epoch > 3), prog_bar=True)
    def test_step(self, batch, index):
        self.log("test_loss", 7.0)
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.lr)

def fit(config, **settings):
    trainer, net = L.Trainer(max_epochs=6, **settings), Net(float(config["lr"]))
    trainer.fit(net, DataLoader(data, 8, shuffle=True), DataLoader(data, 32))
    trainer.test(net, DataLoader(data, 32))

def sparse(config):
    fit(config, **config["settings"])

if __name__ == "__main__":
    fit({"lr": sys.argv[1].partition("=")[2]}, callbacks=[L.pytorch.callbacks.TQDMProgressBar()])
"""
HUGGING_FACE = """
import os, sys, tokenizers, transformers as T

def fit(config):
    words = {w: i for i, w in enumerate(["[PAD]", "[UNK]", "good", "bad"])}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "[UNK]"))
    tokenizer = T.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[PAD]")
    rows = [{**tokenizer(text), "labels": int(text == "good")} for text in ["good", "bad"] * 8]
    sizes = dict(dim=8, hidden_dim=8, n_layers=1, n_heads=1, vocab_size=4)
    model = T.DistilBertForSequenceClassification(T.DistilBertConfig(**sizes))

    class Crash(T.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            print(state.global_step, file=open("steps", "a"), flush=True)
            if state.global_step == 6 and os.path.exists("crash"):
                os.remove("crash")
                os.kill(os.getpid(), 9)

    args = T.TrainingArguments(
        "out", learning_rate=float(config["lr"]), num_train_epochs=3, use_cpu=True,
        per_device_train_batch_size=4, eval_strategy="steps", eval_steps=2, logging_steps=1,
        save_steps=2, save_total_limit=1, load_best_model_at_end=True,
    )
    trainer = T.Trainer(
        model, args, train_dataset=rows, eval_dataset=rows, processing_class=tokenizer,
        callbacks=[Crash()],
    )
    trainer.train()
    trainer.evaluate(metric_key_prefix="test")

if __name__ == "__main__":
    fit({"lr": sys.argv[1].partition("=")[2]})
"""
FUNCTION, SCRIPT = {"trainable": "code_.py:fit"}, {"command": ["python", "code_.py"]}


def retrained(lab):
    search = Search(lab.folder)
    pick = Pick(search, search.trial(0), "afresh", search.spec.config(search.trial(0).params))
    lab.resume(derive("retrain", [pick], Changes(None, None), "a-name"))
    assert lab.state == "finished", lab.message
    return WeightedModels.load(lab.folder.model)


def test_lightning_resumes_as_if_unbroken_and_keeps_the_best_epoch(lab):
    lab.write("crash", "")
    parameters = {"lr": {"values": [0.05, 0.05000001]}}
    trials = lab.search(LIGHTNING, **FUNCTION, metric=LOSS, method="grid", parameters=parameters)
    assert [(t.state, t.epochs, t.best_epoch) for t in trials] == [(State.COMPLETED, 6, 4)] * 2
    assert len(lab.lines("epochs")) == 13
    broken, whole = ([value for _, value in lab.curve(n, "val_loss")] for n in (0, 1))
    assert broken == pytest.approx(whole, rel=1e-4)
    assert torch.load(lab.checkpoint(trials[0]) / "model.ckpt")["epoch"] == 3
    assert lab.curve(name="test_loss") == [(6, 7)]


def test_a_lightning_script_is_paused_and_retrained_into_a_model(lab):
    trials = lab.search(
        LIGHTNING,
        **SCRIPT,
        metric=LOSS,
        method="grid",
        parameters={"lr": {"values": [0.05, 1e-4, 1e-3, 1e-5]}},
        early_stopping={"grace": 2, "reduction": 4},
        max_parked=0,
    )
    assert sorted(trial.epochs for trial in trials) == [2, 2, 2, 6]
    assert len(lab.lines("epochs")) == 12
    model = retrained(lab)
    [trial], x = lab.record.trials(), torch.linspace(-1, 1, 64).reshape(32, 2)
    loss = ((model.predict(x.numpy()) - (x.sum(1, keepdim=True) ** 3).numpy()) ** 2).mean()
    assert loss == pytest.approx(trial.metrics["val_loss"], rel=1e-4)


def test_lightning_gives_a_point_for_each_validation_and_no_stale_one(lab):
    settings = [{"check_val_every_n_epoch": 3}, {"val_check_interval": 0.5}]
    parameters = {"lr": 0.01, "settings": {"values": settings}}
    trials = lab.search(
        LIGHTNING, trainable="code_.py:sparse", metric=LOSS, method="grid", parameters=parameters
    )
    points = sorted([epoch for epoch, _ in lab.curve(t.number, "val_loss")] for t in trials)
    assert points == [[half / 2 for half in range(1, 13)], [3, 6]]


def test_a_shell_script_is_followed_and_a_wrong_name_lists_the_right_ones(lab):
    lab.write("run.sh", f'{sys.executable} code_.py "$@"')
    [trial] = lab.search(LIGHTNING, command=["bash", "run.sh"], parameters={"lr": 0.01})
    assert trial.error == "the script never logged `score`. It logged: test_loss, val_loss"


@pytest.mark.parametrize("program", [FUNCTION, SCRIPT], ids=["function", "script"])
def test_each_evaluation_of_a_trainer_is_a_point(lab, program):
    is_function = program is FUNCTION
    lab.write("crash" if is_function else "nothing", "")
    metric = {"name": "eval_loss", "goal": "minimize"}
    [trial] = lab.search(HUGGING_FACE, **program, metric=metric, parameters={"lr": 0.02})
    assert (trial.state, trial.error) == (State.COMPLETED, None)
    assert [epoch for epoch, _ in lab.curve(name="eval_loss")] == [0.5, 1, 1.5, 2, 2.5, 3]
    assert len(lab.curve(name="loss")) == 6 and len(lab.curve(name="test_loss")) == 1
    assert len(lab.lines("steps")) == 12 + is_function
    assert (lab.checkpoint(trial) / "model.safetensors").exists()
    if not is_function:
        model = retrained(lab)
        assert model.classes == ["LABEL_0", "LABEL_1"]
        assert model.predict(["bad", "good"]).argmax(1).tolist() == [0, 1]
