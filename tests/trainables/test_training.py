"""The trainable contract, run against both built-in trainables."""

import copy
import io
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch

AUGMENT = {"crop": 1, "flip": True, "rotate": 10, "color_jitter": 0.1, "cutout": 2}
LARGE_BATCHES = {"image_size": 16, "batch_size": 256}
both_kinds = pytest.mark.parametrize("kind", ["image", "text"])


def epochs(trainable, count):
    """The metrics of some epochs, without their duration."""
    return [trainable.step() | {"seconds": 0} for _ in range(count)]


def stored(state):
    file = io.BytesIO()
    torch.save(state, file)
    file.seek(0)
    return torch.load(file, weights_only=True)


def test_digits_are_learnt_in_a_few_epochs(build):
    trainable = build(
        "image",
        widths=[32, 64],
        batch_norm=True,
        lr=0.003,
        batch_size=32,
        schedule="cosine",
        val_fraction=0.2,
    )
    last = epochs(trainable, 4)[-1]
    assert set(last) >= {"train_loss", "train_accuracy", "val_loss", "lr", "seconds"}
    assert last["val_accuracy"] >= 0.97
    assert trainable.test()["test_accuracy"] >= 0.96


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("image", {"augment": AUGMENT, "batch_norm": True, "schedule": "one_cycle"}),
        ("image", {"optimizer": "sgd", "schedule": "plateau", "decay_every": 1, "lr": 0.9}),
        ("image", {"recipe": "fast", "batch_size": 200, "test_views": 2}),
        ("image", LARGE_BATCHES),
        ("text", {"optimizer": "adamw", "weight_decay": 0.1, "clip_norm": 0.1}),
    ],
)
def test_a_resumed_trial_is_bit_identical(build, kind, parameters):
    parameters = parameters | {"dropout": 0.3, "train_size": 400}
    expected = epochs(build(kind, **parameters), 4)

    paused = build(kind, **parameters)
    seen = epochs(paused, 2)
    state, generator = stored(paused.state_dict()), torch.get_rng_state()
    build(kind, seed=5, split_seed=1).step()  # another trial uses the worker in between
    resumed = build(kind, **parameters)
    resumed.load_state_dict(state)
    torch.set_rng_state(generator)
    assert seen + epochs(resumed, 2) == expected


@both_kinds
def test_predictions_give_the_reported_scores(build, kind):
    trainable = build(kind, lr=0.02, dropout=0.2, label_smoothing=0.1)
    reported = trainable.step() | trainable.test()
    for split in ("val", "test"):
        probabilities, labels = trainable.predict(split)
        assert (probabilities.dtype, labels.dtype) == (np.float32, np.int64)
        assert probabilities.shape == (len(labels), len(trainable.classes))
        assert (probabilities.argmax(1) == labels).mean() == reported[f"{split}_accuracy"]
        loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
        assert loss == pytest.approx(reported[f"{split}_loss"], rel=1e-4)


@both_kinds
def test_only_split_seed_moves_the_validation_split_and_nothing_moves_the_test_split(build, kind):
    usual, reseeded = build(kind).splits, build(kind, seed=1, train_size=100).splits
    resplit = build(kind, split_seed=1).splits
    assert np.array_equal(usual.val, reseeded.val)
    assert not np.array_equal(usual.val, resplit.val)
    assert np.array_equal(usual.test, resplit.test)


def test_training_never_reads_the_test_split(build, tmp_path):
    random = np.random.default_rng(0)
    train = {"x": random.integers(256, size=(100, 6, 6)), "y": np.arange(100) % 2}
    curves = []
    for fill in (0, 255):
        path = tmp_path / f"{fill}.npz"
        np.savez(path, **train, x_test=np.full((50, 6, 6), fill), y_test=np.arange(50) % 2)
        curves.append(epochs(build("image", data=str(path), recipe="fast"), 2))
    assert curves[0] == curves[1]


@both_kinds
def test_all_data_trains_on_everything_but_the_test_split(build, kind):
    usual, trainable = build(kind).splits, build(kind, all_data=True, train_size=50)
    assert set(trainable.splits.train) == {*usual.train, *usual.val}
    assert np.array_equal(trainable.splits.test, usual.test)
    assert not [name for name in trainable.step() if name.startswith("val")]
    with pytest.raises(ValueError, match="all_data"):
        trainable.predict("val")


@both_kinds
def test_continuing_keeps_the_weights_and_takes_the_new_settings(build, kind):
    source = build(kind, lr=0.02, schedule="linear")
    epochs(source, 2)
    continued = build(
        kind,
        seed=1,
        split_seed=1,
        optimizer="sgd",
        lr=0.003,
        schedule="cosine",
        batch_size=32,
        dropout=0.1,
    )
    continued.continue_from(stored(source.state_dict()))
    assert np.array_equal(continued.predict("val")[0], source.predict("val")[0])
    assert continued.step()["lr"] == 0.003


@both_kinds
def test_continuing_refuses_another_architecture(build, kind):
    with pytest.raises(ValueError, match=r"another architecture: .* is \[5, \d+\] there and \[7"):
        build(kind, dense=7).continue_from(build(kind, dense=5).state_dict())


@both_kinds
@pytest.mark.parametrize("load", ["load_state_dict", "continue_from"])
def test_a_checkpoint_keeps_its_held_out_rows_when_the_data_grows(build, tmp_path, kind, load):
    pixels = np.random.default_rng(0).integers(256, size=(300, 4, 4), dtype=np.uint8)

    def on_rows(rows):
        np.savez(tmp_path / "image.npz", x=pixels[rows], y=rows % 2)
        (tmp_path / "text.csv").write_text("text,label" + "".join(f"\nw{r},{r % 2}" for r in rows))
        return build(kind, data=str(next(tmp_path.glob(f"{kind}.*"))))

    old, new = np.arange(200), np.arange(300)[::-1]
    source, later = on_rows(old), on_rows(new)
    getattr(later, load)(stored(source.state_dict()))
    assert set(new[later.splits.val]) == set(old[source.splits.val])
    assert set(new[later.splits.test]) == set(old[source.splits.test])
    assert len(later.splits.train) == len(source.splits.train) + 100

    with pytest.raises(ValueError, match="only 0 of the 38 rows that were held out"):
        getattr(on_rows(np.arange(200, 300)), load)(stored(source.state_dict()))


def test_a_checkpoint_is_never_scored_on_rows_that_it_trained_on(build, tmp_path):
    def on(name, **tables):
        (tmp_path / name).mkdir()
        for part, words in tables.items():
            rows = "".join(f"\n{word},{number % 2}" for number, word in enumerate(words))
            (tmp_path / name / f"{part}.csv").write_text(f"text,label{rows}")
        return build("text", data=str(tmp_path / name))

    def texts(trainable, *splits):
        return {trainable.corpus.texts[r] for s in splits for r in vars(trainable.splits)[s]}

    words = [f"w{n}" for n in range(200)]
    source = on("first", train=words)
    state, seen = stored(source.state_dict()), texts(source, "train")
    released = {key: value for key, value in state.items() if key not in ("trained", "data")}
    moved = on("moved", train=words[:100], test=words[100:])
    for checkpoint in (state, released):
        moved.load_state_dict(checkpoint)
        assert not texts(moved, "val", "test") & seen

    other = on("other", train=[*sorted(seen)[:100], *(f"n{n}" for n in range(60))])
    other.continue_from(state)
    assert texts(other, "val", "test") and not texts(other, "val", "test") & seen

    with pytest.raises(ValueError, match="edited or saved anew"):
        on("converted", train=[f"{word}." for word in words]).continue_from(state)


def test_what_was_trained_on_all_the_data_has_nothing_to_validate_on(build):
    with pytest.raises(ValueError, match="trained on the validation rows"):
        build("image").continue_from(build("image", all_data=True).state_dict())


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_bf16"), reason="no bfloat16")
def test_large_batches_train_in_bfloat16_unless_the_model_cannot(build, own_model, caplog):
    mixed, full = (build("image", **LARGE_BATCHES, mixed_precision=on) for on in (True, False))
    assert [t.train_step.dtype.itemsize for t in (mixed, full, build("image"))] == [2, 4, 4]
    assert mixed.step()["val_loss"] == pytest.approx(full.step()["val_loss"], rel=0.02)

    source = """
class Net(nn.Linear):
    def __init__(self):
        super().__init__(256, 10)
    def forward(self, x):
        logits = torch.zeros(len(x), self.out_features)
        logits[torch.arange(len(x))] = super().forward(x.flatten(1))
        return logits
"""
    first, second = epochs(build("image", **LARGE_BATCHES, model=own_model(source)), 2)
    assert second["val_loss"] < first["val_loss"]
    assert "Training in float32" in caplog.text


def test_batch_size_one_and_divergence_are_reported_not_raised(build):
    single = build("image", batch_size=1, batch_norm=True, train_size=30)
    assert np.isfinite(single.step()["train_loss"])
    diverged = build("image", optimizer="sgd", lr=1e30, train_size=200).step()
    scores = [value for name, value in diverged.items() if name.startswith(("train_", "val_"))]
    assert len(scores) == 7 and not np.isfinite(scores).any()


@both_kinds
def test_a_dropped_trainable_is_freed_at_once(build, kind):
    trainable = build(kind, train_size=64)
    trainable.step()
    weight = weakref.ref(next(trainable.model.parameters()))
    del trainable
    assert weight() is None


def test_text_is_learnt_from_a_vocabulary_of_training_words_alone(build):
    trainable = build("text", lr=0.03)
    assert epochs(trainable, 4)[-1]["val_accuracy"] > 0.95
    assert trainable.classes == ["bad", "good"]
    marks = {word for word in trainable.words if word.startswith("id")}
    assert marks == {f"id{row}" for row in trainable.splits.train}


def test_text_continued_on_all_data_keeps_the_checkpoints_vocabulary(build):
    source = build("text", lr=0.03)
    source.step()
    continued = build("text", all_data=True)
    assert continued.words != source.words
    continued.continue_from(copy.deepcopy(source.state_dict()))
    assert np.array_equal(continued.predict("test")[0], source.predict("test")[0])


def test_slow_libraries_are_not_imported_needlessly(build, reviews):
    build("image")  # fills the cache
    script = f"""
import sys
from rung_trainables.settings import check
check("image", {{"data": "digits"}})
print(*(name for name in ("torch", "numpy") if name in sys.modules))
from rung_trainables.image import ImageTrainable
from rung_trainables.text import TextTrainable
ImageTrainable({{"data": "digits", "train_size": 64}}).step()
TextTrainable({{"data": {str(reviews)!r}}}).step()
slow = "torch._dynamo torchvision sklearn pandas pyarrow rung ray optuna mlflow"
print(*(name for name in slow.split() if name in sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, []), done.stderr


def test_shrunk_images_grow_to_their_full_size(build):
    trainable = build("image", image_size=32, global_pool=True, shrink=0.5, train_size=64)
    sides = set()
    trainable.model.register_forward_pre_hook(
        lambda model, inputs: sides.add((len(trainable.losses), model.training, inputs[0].shape[1]))
    )
    epochs(trainable, 4)
    assert [side for _, training, side in sorted(sides) if training] == [24, 28, 32, 32]
    assert {side for _, training, side in sides if not training} == {32}


@pytest.mark.parametrize(("given", "views"), [({}, [1, 6]), ({"test_views": 2}, [2, 2])])
def test_the_fast_recipe_validates_on_one_view_unless_views_are_given(build, given, views):
    trainable = build("image", recipe="fast", train_size=64, **given)
    passes = []
    trainable.model.network.register_forward_hook(lambda net, *_: passes.append(net.training))
    trainable.step()
    validation = passes.count(False)
    trainable.test()
    assert [validation, passes.count(False) - validation] == views
