"""What `check`, `run` and `submit` refuse or warn of before any of the budget is spent."""

import textwrap

import pytest

import rung
from rung.errors import InputError
from rung.spec.loading import load_spec

OWN = "trainable: train.py:train\nmetric: {name: score, goal: maximize}\n"
IMAGE = "trainable: image\nmetric: {name: val_accuracy, goal: maximize}\n"
CODE = "def train(config):\n    yield {'score': min(config['lr'], max(config['optimizer']))}\n"


@pytest.fixture
def warnings(tmp_path, monkeypatch, caplog):
    """Checks a spec in a project with these files, and gives what it was warned of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)

    def check(text, files=None, overrides=None):
        for name, content in {"s.yaml": text, "train.py": CODE, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(content))
        caplog.clear()
        rung.check("s.yaml", overrides)
        return "\n".join(caplog.messages)

    return check


@pytest.mark.parametrize(
    ("lr", "message"),
    [
        ("{values: [0, {min: 1e-5, max: 1e-2, log: true}]}", "lr.values.1: {"),
        ("{values: [null, {min: 1, max: 2}]}", "its own parameter, with `when`"),
        ("{values: [{kind: sgd, rate: {min: 1, max: 2}}, adam]}", "lr.values.0.rate: {"),
        ("{values: [[1, {values: [2, 3]}]]}", "lr.values.0.1: {"),
        ("{values: [0, {low: 1, high: 2}]}", "with `when`"),
        ("{lower: 1, upper: 2}", "is read as the constants lower, upper"),
        ("{space: loguniform, lower: 1e-4, upper: 0.1}", "write {min: A, max: B}"),
        ("{type: double, minval: 0.1, maxval: 0.5}", "the constants type, minval, maxval"),
        ("{min_value: 1, max_value: 9, sampling: log}", "the constants min_value"),
        ("{MinValue: 1, MaxValue: 9, ScalingType: Logarithmic}", "the constants MinValue"),
        ("{_target_: ray.tune.loguniform, lower: 1, upper: 9}", "the constants _target_"),
        ("FloatDistribution(0, 1)", "is read as text"),
        ("'{min: 1, max: 2}'", "is read as text"),
        ("{Min: 1, Max: 9}", "the constants Min, Max"),
        ("{distribution: qnormal, mu: 0, sigma: 1, q: 2}", "the constants distribution"),
        ("{type: uniform, from: 0, to: 1}", "the constants type"),
        ("{min:1e-4, max:0.1}", "a space after each colon"),
        ("{0.1, 0.01}", "names without values"),
        ("loguniform(1e-4, 1e-1)", "is read as text"),
        ("tune.choice([1, 2])", "is read as text"),
        ("trial.suggest_float('lr', 0, 1)", "is read as text"),
        ("tag(log, interval(1e-4, 1))", "is read as text"),
        ('{values: ["range(1, 9)"]}', "is read as text"),
        ("\n    min:1\n    max:2", "is read as text"),
    ],
)
def test_a_range_that_would_be_handed_over_unsampled_is_refused(warnings, tmp_path, lr, message):
    with pytest.raises(InputError, match=r"^s\.yaml:4: parameters\.lr") as raised:
        warnings(f"{OWN}parameters:\n  lr: {lr}")
    assert message in str(raised.value)
    assert load_spec(tmp_path / "s.yaml").name == "s"  # A search recorded with it still opens.


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("variants: {a: {lr: {min: 1, max: 2}}}", "a variant takes plain values"),
        ("variants: {a: {lr: {value: [1, 2]}}}", "variants.a.lr: {"),
        ("constraints: [score => 1]", "write <= or >="),
        ("sampler: mine.py:Mine", "sampler: there is no file"),
        ("sampler: train.py:trian", "defines no trian; did you mean `train`?"),
        ("sampler: train:config", "defines no config"),
        ("sampler: not_installed_anywhere.samplers:Mine", "there is no module"),
    ],
)
def test_other_refusals(warnings, tail, message):
    with pytest.raises(InputError, match=r"^s\.yaml:3: ") as raised:
        warnings(f"{OWN}{tail}\nparameters: {{lr: {{values: [1, 2]}}}}")
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        ("parameters: {lr: {values: [{min: 0, max: 1}, {min: 1, max: 2}]}}", "not sampled"),
        ("parameters: {lr: {start: 1, stop: 9, step: 2}}", "is read as the constants"),
        ("parameters: {lr: {distribution: normal, mean: 0, std: 1}}", "is read as the constants"),
        ("parameters:\n  lr: 0.1,0.01", "'0.1,0.01' is read as text"),
        ("parameters:\n  lr: (0.1, 0.5)", "is read as text"),
        ("parameters: {lr: 1e-4..1e-1}", "is read as text"),
        ("parameters: {lr: {values: [0.1 0.01]}}", "is read as text"),
        ("parameters: {lr: {values: [0,1, 0,2]}}", "decimals take a dot"),
        ("parameters: {lr: 1/255}", "no arithmetic"),
        ("parameters: {lr: {values: [None, 1]}}", "write null"),
        ("parameters: {lr: {values: [yes, no]}}", "write false"),
        ("parameters: {lr: {min: 0, max: 1}}", "only the integers 0 and 1"),
        ("parameters: {lr: {min: 0.1, max: 0.5, step: 1}}", "only `min` is tried"),
        ("parameters: {optimizer: adam, lr: {value: 1, when: {optimizer: sgd}}}", "never applies"),
        ("parameters: {learning_rate: {min: 0.0, max: 1.0}}", "nowhere in the code"),
        ("parameters: {lr: {min_: 1}}", "parameters.lr.min_: this name is nowhere"),
        ("parameters: {lr: 1, trials: 8}", "parameters.trials: this name is nowhere"),
        ("parameters: {}\nvariants: {a: {rl: 2}}", "variants.a.rl: this name is nowhere"),
        ("parameters: {}\nepochs: 9\nearly_stopping: {grace: 9}", "9 with epochs 9 leaves no rung"),
        ("parameters: {epochs: {values: [2, 4]}}\nearly_stopping: {grace: 5}", "leaves no rung"),
        ("parameters: {}\nepochs: 5\npatience: 5", "can end no trial"),
        ("parameters: {lr: {min: 1, max: 99}}\nplateau: 40", "cannot end the search"),
        ("parameters: {epochs: 20}\nepochs: 3", "`epochs` is a parameter too"),
        ("parameters: {}\nscript: {arguments: hydra}", "it is for a `command`"),
        ("parameters: {}\nvariants: {a: {lr: 1}, b: {lr: 2}}\ntrials: 2", "every variant"),
    ],
)
def test_what_may_be_meant_is_warned_of_once(warnings, tail, message):
    (line,) = warnings(OWN + tail).splitlines()
    assert line.startswith("rung: warning: s.yaml:")
    assert message in line


@pytest.mark.parametrize(
    "tail",
    [
        "parameters: {lr: {value: {lower: 1, upper: 2}}, optimizer: {value: 'uniform(0, 1)'}}",
        "parameters: {lr: {value: {min: 1, max: 2}}}\nvariants: {a: {lr: {min: 0, max: 2}}}",
        "parameters: {optimizer: {values: [{type: sgd, momentum: 0.9}, {type: adam}]}}",
        "parameters: {a: 2026-01-31, b: 1.2.3, c: {type: step, step: 3}, d: resnet(50), e: {}}",
        "parameters: {seed: {values: [1, 2]}, lr: {min: 0, max: 1.0}}",
        "parameters: {lr: {min: 1, max: 9}}\nearly_stopping: {grace: 50}",
        "parameters: {lr: {min: 1, max: 9}}\nepochs: 1",
        "parameters: {lr: {min: 1, max: 9}}\nsampler: train.py:train",
        "parameters: {lr: {min: 1, max: 9}}\nsampler: optuna.samplers:QMCSampler",
    ],
)
def test_what_is_plainly_meant_passes_in_silence(warnings, tail):
    assert warnings(OWN + tail, {"schedule.py": "c['type'], c['step']"}) == ""


def test_a_goal_the_wrong_way_round(warnings):
    spec = OWN + "parameters: {}"
    assert "`goal: minimize`?" in warnings(spec, overrides={"metric.name": "val/loss"})
    assert warnings(spec, overrides={"metric.name": "neg_log_loss"}) == ""


@pytest.mark.parametrize(
    ("files", "is_read"),
    [
        ({}, False),
        ({"other.yaml": OWN + "parameters: {width_2: 1}"}, False),
        ({".git/old.py": "width_2", "notes.txt": "width_2", "a.py": "width_20"}, False),
        ({"models/net.py": "config.width_2"}, True),
        ({"conf/base.yaml": "width_2: 8"}, True),
        ({"train.py": "parser.add_argument('--width-2')"}, True),
        ({"train.py": "config[f'width_{layer}']"}, True),
        ({"train.py": "Library(**config)"}, True),
    ],
)
def test_a_name_is_looked_for_in_all_of_the_code(warnings, files, is_read):
    found = warnings(OWN + "parameters: {net: {width_2: {min: 1, max: 9}}}", files)
    assert ("parameters.net.width_2: this name is nowhere" not in found) == is_read


def test_a_misspelt_override_and_a_script(warnings):
    script = "command: [python, train.py]\nmetric: {name: score, goal: maximize}\nparameters: {}"
    found = warnings(script, overrides={"parameters.rl": 1, "script.pattern": "(?P<s>.+)"})
    assert "override: parameters.rl: this name is nowhere" in found
    assert "has no group (?P<score>...)" in found
    assert warnings(script, overrides={"parameters.rl": 1, "command": ["some-program"]}) == ""


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"metric.name": "val_acc"}, "never reports val_acc; did you mean `val_accuracy`"),
        ({"constraints": "latency_ms < 5"}, "constraints: `image` never reports latency_ms"),
        ({"parameters.all_data": True}, "never reports val_accuracy"),
        ({"parameters.momentum": {"values": [0.5, 0.9]}}, "changes nothing: optimizer is adam"),
    ],
)
def test_a_built_in_refuses_what_it_cannot_answer(warnings, overrides, message):
    with pytest.raises(InputError, match=message):
        warnings(IMAGE + "parameters: {data: digits}", overrides=overrides)


def test_a_built_in_names_what_it_ignores(warnings):
    spec = IMAGE + "parameters: {data: digits, momentum: {min: 0.5, max: 0.9, step: 0.2}}"
    both = {"parameters.optimizer": {"values": ["adam", "sgd"]}}
    assert "but changes nothing" in warnings(spec, {}, {"parameters.lr": {"values": [0.1, 1]}})
    assert "add `when`" in warnings(spec, {}, both)
    assert warnings(spec, {}, both | {"parameters.momentum.when": {"optimizer": "sgd"}}) == ""
    variants = {"variants": {"sgd": {"optimizer": "sgd"}, "slow": {"lr_decay": 0.5}}}
    (line,) = warnings(spec, {}, variants).splitlines()
    assert "variants.slow.lr_decay: changes nothing: schedule is constant" in line


def test_the_examples_give_no_warning(pytestconfig, caplog, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr("rung.api.checking.fetch_pretrained", lambda *_: None)
    root = pytestconfig.rootpath
    for file in [*(root / "examples").rglob("*.yaml"), root / "search/rung/templates/search.yaml"]:
        has_data = "data" in load_spec(file).parameters
        rung.check(file, {"parameters.data": "."} if has_data else {})
    assert caplog.messages == []
