"""Errors name the field, the value, the rule and a remedy."""

import pytest

from rung_trainables.settings import ImageSettings, check, ignored_parameters, reported_metrics


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("image", {"dropuot": 0.5}, "dropuot: 0.5 .* unknown parameter. Did you mean 'dropout'"),
        ("image", {"learning_rate": 0.1}, "Did you mean 'lr'"),
        ("image", {"crop": 4}, "Did you mean 'augment.crop'"),
        ("image", {"augment": {"flp": True}}, "augment.flp: .* Did you mean 'augment.flip'"),
        ("image", {"augment": True}, "augment: True should be a mapping"),
        ("image", {"dropout": 1.5}, "dropout: 1.5 should be less than 1. Change"),
        ("image", {"lr": float("nan")}, "lr: nan should be a finite number"),
        ("image", {"lr": True}, "lr: True should be a number"),
        ("image", {"batch_size": 12.5}, "batch_size: 12.5 should be a valid integer"),
        ("image", {"widths": [32, 0]}, "widths: 0 should be greater than or equal to 1"),
        ("image", {"widths": "32,64"}, "widths: '32,64' should be a list"),
        ("image", {"optimizer": "AdamW"}, "optimizer: 'AdamW' .* Did you mean 'adamw'"),
        ("image", {"model": "resnet-18"}, "model: 'resnet-18' .* Did you mean 'resnet18'"),
        ("image", {"schedule": "piecewise"}, "milestones: .* should not be empty"),
        ("image", {"block_dropout": [0.1, 0.2]}, "block_dropout: .* each of the 3 widths"),
        ("image", {"batch_size": 1, "dense_batch_norm": True}, "batch_size: 1 should be at least"),
        ("text", {"widths": [8]}, r"widths: \[8\] .* unknown parameter"),
        ("text", {"optimizer": "muon"}, "optimizer: 'muon' .* Use adam"),
        ("text", {"unfreeze": True}, "^unfreeze: True should be a number of blocks .* or all"),
        ("text", {"unfreeze": -1}, "^unfreeze: -1 should be a number of blocks"),
        ("image", {"pretrained": "a/b", "recipe": "fast"}, "would rescale the pretrained"),
        ("audio", {}, "'audio' is not built in"),
    ],
)
def test_wrong_parameters(kind, parameters, message):
    with pytest.raises(ValueError, match=message):
        check(kind, {"data": "not looked for"} | parameters)


def test_every_problem_is_listed_at_once():
    with pytest.raises(ValueError, match=r"^data: is missing.*\nlr: -1 .*$"):
        check("image", {"lr": -1})


def test_a_recipe_changes_defaults_only():
    settings = ImageSettings.parse(
        {"data": "digits", "recipe": "fast", "batch_size": 1e3, "augment": {"cutout": 4}}
    )
    assert (settings.optimizer, settings.peak_lr, settings.batch_size) == ("muon", 0.24, 1000)
    assert (settings.augment.crop, settings.augment.cutout) == (2, 4)


@pytest.mark.parametrize("kind", ["image", "text"])
@pytest.mark.parametrize("parameters", [{}, {"all_data": True}])
def test_the_metrics_are_known_beforehand(build, kind, parameters):
    reported = build(kind, **parameters).step()
    assert reported_metrics(kind, {"data": "any"} | parameters) == set(reported)


@pytest.mark.parametrize(
    ("kind", "read", "unread"),
    [
        ("image", {"widths": [4]}, {"momentum": 0.5, "lr_decay": 0.5, "head_lr": 1}),
        ("image", {"model": "linear", "dropout": 0.1}, {"widths": [4], "batch_norm": True}),
        ("image", {"optimizer": "sgd", "momentum": 0.5, "dense": []}, {"dense_batch_norm": True}),
        ("image", {"recipe": "fast", "bias_lr": 1, "widths": [4]}, {"nesterov": True, "depth": 3}),
        ("text", {"schedule": "step", "lr_decay": 0.5}, {"milestones": [1]}),
    ],
)
def test_ignored_parameters_are_named_and_do_change_nothing(build, kind, read, unread):
    assert set(ignored_parameters(kind, {"data": "any"} | read | unread)) == set(unread)
    plain, given = (build(kind, train_size=64, **read | more).step() for more in ({}, unread))
    assert plain["val_loss"] == given["val_loss"]


def test_an_ignored_group_is_named_by_its_members():
    ignored = ignored_parameters("image", {"data": "any", "model_args": {"a": {"b": 1}}})
    assert ignored == {"model_args.a.b": "model cnn takes none"}
