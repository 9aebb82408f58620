"""Fine-tuning, on tiny untrained timm and transformers models in local folders."""

import base64
import io
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from ruamel.yaml import YAML

import rung_trainables
from cuda_doubles import Card
from rung.api.pretrained import fetch_pretrained
from rung.errors import InputError
from rung.spec.model import Spec
from rung_trainables import image, text
from rung_trainables.pretrained import tuning, weights
from rung_trainables.settings import check, ignored_parameters

pytestmark = pytest.mark.xdist_group("pretrained")

WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] the film was so very awful dull great fine"
KINDS = {"resnet": "image", "vit": "image", "bert": "text"}
every_model = pytest.mark.parametrize("name", KINDS)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    vit = {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 3, "num_heads": 2}
    for name, architecture, arguments in (
        ("resnet", "resnet18", {"channels": [8, 8, 16, 64], "zero_init_last": False}),
        ("vit", "vit_tiny_patch16_224", vit),
    ):
        config = {"input_size": [3, 32, 32], "mean": [0.1] * 3, "std": [0.02] * 3}
        config |= {
            "fixed_input_size": name == "vit",
            "classifier": "head" if name == "vit" else "fc",
        }
        (root / name).mkdir()
        torch.save(
            timm.create_model(architecture, **arguments).state_dict(),
            root / name / "pytorch_model.bin",
        )
        whole = {"architecture": architecture, "model_args": arguments, "pretrained_cfg": config}
        (root / name / "config.json").write_text(json.dumps(whole))
    vocabulary = {word: number for number, word in enumerate(WORDS.split())}
    sizes = {"hidden_size": 32, "intermediate_size": 32, "max_position_embeddings": 16}
    config = transformers.BertConfig(
        vocab_size=len(vocabulary), num_hidden_layers=3, num_attention_heads=2, **sizes
    )
    transformers.BertModel(config).save_pretrained(root / "bert")
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(root / "bert")
    return root


@pytest.fixture
def tune(build, models):
    def tune(name, **parameters):
        small = {"train_size": 128, "test_size": 40, "pretrained": str(models / name)}
        return build(KINDS[name], **small | {"val_fraction": 0.05} | parameters)

    return tune


def preflight(kind, name, folder, **keys):
    parameters = {"data": "any", "pretrained": {"values": [None, name]}}
    metric = {"name": "val_loss", "goal": "minimize"}
    spec = {"name": "s", "trainable": kind, "metric": metric, "parameters": parameters}
    fetch_pretrained(Spec.model_validate(spec | keys), folder)


def stored(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def raw(trainable, rows):
    if hasattr(trainable, "corpus"):
        return [trainable.corpus.texts[row] for row in rows]
    return torch.from_numpy(trainable.feed.dataset.inputs[rows])


@every_model
@pytest.mark.parametrize("unfreeze", [0, 2, "all"])
def test_cached_halves_and_the_exported_whole_agree(tune, name, unfreeze):
    trainable = tune(name, unfreeze=unfreeze, dense=8, unfrozen_lr=0.001)
    assert (trainable.model.resume is not None) == (unfreeze == 2)
    assert trainable.step()["val_accuracy"] > (0.9 if name == "bert" else 0.3)
    cloudpickle.register_pickle_by_value(rung_trainables)
    try:
        pickled = cloudpickle.dumps(trainable.export()[0])
    finally:
        cloudpickle.unregister_pickle_by_value(rung_trainables)
    found = pickle.loads(pickled)(raw(trainable, trainable.splits.test))
    np.testing.assert_allclose(found, trainable.predict("test")[0], atol=1e-3)
    config = trainable.settings.model_dump(exclude_unset=True) | {"data": "gone"}
    restore = (text if name == "bert" else image).from_checkpoint
    restored = restore(config, stored(trainable.state_dict()))
    torch.testing.assert_close(restored(raw(trainable, trainable.splits.test)), found)


def test_images_get_the_models_own_size_and_scale(tune, models):
    trainable = tune("resnet")
    network = timm.create_model(f"local-dir:{models}/resnet", pretrained=True, num_classes=0)
    transform = timm.data.create_transform(
        **timm.data.resolve_model_data_config(network) | {"crop_pct": 1}
    )
    photo = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)
    )
    found = trainable.export()[0][1].backbone(torch.tensor(np.asarray(photo))[None])
    torch.testing.assert_close(found, network.eval()(transform(photo)[None]), rtol=1e-4, atol=1e-4)
    assert tune("vit", image_size=16).export()[0][1].backbone.fit.size == (16, 16)


def test_only_the_top_blocks_train_and_lower_ones_more_slowly(tune):
    trainable = tune("resnet", unfreeze=2, lr=0.01, layer_decay=0.5, batch_size=128)
    before = stored(trainable.model.backbone.state_dict())
    trainable.step()  # Adam's first step is as long as its rate.
    moved = {}
    for name, value in trainable.model.backbone.state_dict().items():
        if change := (value - before[name]).abs().max().item():
            assert "running" not in name and "batches" not in name
            block = name.removeprefix("network.")[:8]
            moved[block] = max(change, moved.get(block, 0))
    assert moved == pytest.approx({"layer4.0": 0.0005, "layer4.1": 0.001}, rel=0.01)
    saved = {name.split(".")[2] for name in trainable.state_dict()["model"] if "backbone" in name}
    assert saved == {"layer4"}


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("resnet", {}), ("vit", {"augment": {"crop": 1}}), ("bert", {"unfreeze": 1})],
)
def test_a_resumed_trial_is_bit_identical(tune, name, parameters):
    whole, paused, resumed = (tune(name, **parameters) for _ in range(3))
    expected = [whole.step()["val_loss"] for _ in range(2)]
    first = paused.step()["val_loss"]
    resumed.load_state_dict(stored(paused.state_dict()))
    assert [first, resumed.step()["val_loss"]] == expected


def test_continuing_may_unfreeze_more_but_not_change_the_weights(tune, build):
    source = tune("resnet", lr=0.03)
    source.step()
    deeper = tune("resnet", unfreeze=3)
    deeper.continue_from(stored(source.state_dict()))
    np.testing.assert_allclose(deeper.predict("val")[0], source.predict("val")[0], atol=1e-4)
    with pytest.raises(ValueError, match="unfreeze: the checkpoint trained more blocks"):
        source.continue_from(deeper.state_dict())
    for other in (tune("vit"), build("image")):
        with pytest.raises(ValueError, match="not trained from the weights"):
            source.continue_from(other.state_dict())


def test_the_cache_goes_by_content_and_spares_the_test_split(tune, models, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    computed, write = [], tuning.Features._write
    monkeypatch.setattr(
        tuning.Features, "_write", lambda *a: computed.extend(a[1].tolist()) or write(*a)
    )

    def on(name, seed, **parameters):
        pixels = np.random.default_rng(seed).integers(256, size=(40, 6, 6), dtype=np.uint8)
        np.savez(tmp_path / name, x=pixels, y=np.arange(40) % 2)
        computed.clear()
        return tune("resnet", data=str(tmp_path / name), **parameters)

    splits = on("a.npz", 0).splits
    assert sorted(computed) == sorted([*splits.train, *splits.val])
    on("b.npz", 0, pretrained=str(shutil.copytree(models / "resnet", tmp_path / "copy")))
    assert not computed
    for changes in ({"seed": 1}, {"seed": 0, "image_size": 40}):
        on("a.npz", **changes)
        assert len(computed) == 36


def test_a_network_that_cannot_be_cached_trains_alike(tune, monkeypatch):
    parameters = {"unfreeze": 1, "mixed_precision": False}
    expected = tune("bert", **parameters).step()["val_loss"]
    tuning._cut.cache_clear()
    monkeypatch.setattr(tuning, "has_room", lambda *_: False)
    whole = tune("bert", **parameters)
    tuning._cut.cache_clear()
    assert whole.model.resume is None
    assert whole.step()["val_loss"] == pytest.approx(expected, rel=1e-3, abs=1e-6)


def test_heads_share_one_graph_and_backbones_run_eagerly(tune, monkeypatch):
    tune("vit", unfreeze=1)  # Loading forks the random generator, which the double has replaced.
    card = Card(monkeypatch)
    for split_seed in (0, 1):
        parameters = {"split_seed": split_seed, "class_weights": "balanced", "dropout": 0.1}
        expected = tune("vit", cuda_graph=False, **parameters).step()["val_loss"]
        graphed = tune("vit", **parameters)
        assert graphed.step()["val_loss"] == expected
        graphed.close()
    tune("vit", unfreeze=1).step()
    assert card.captures == 1


def test_a_warm_head_imports_no_model_library_and_an_export_needs_no_folder(
    tune, models, reviews, tmp_path
):
    cases = []
    cloudpickle.register_pickle_by_value(rung_trainables)
    try:
        for name in ("resnet", "bert"):
            copy = shutil.copytree(models / name, tmp_path / name)
            trainable = tune(name, pretrained=str(copy))
            exported, _ = trainable.export()
            inputs = raw(trainable, trainable.splits.val)
            if name == "resnet":
                files = [io.BytesIO() for _ in inputs]
                for file, pixels in zip(files, inputs, strict=True):
                    Image.fromarray(pixels[..., 0].numpy()).save(file, "png")
                inputs = [base64.b64encode(file.getvalue()).decode() for file in files]
            cases.append((cloudpickle.dumps(exported), inputs, trainable.predict("val")[0]))
            shutil.rmtree(copy)
    finally:
        cloudpickle.unregister_pickle_by_value(rung_trainables)
    (tmp_path / "cases").write_bytes(pickle.dumps(cases))
    script = f"""
import pickle, sys, numpy
from rung_trainables.image import ImageTrainable
from rung_trainables.text import TextTrainable
small = {{"train_size": 128, "val_fraction": 0.05}}
ImageTrainable(small | {{"data": "digits", "pretrained": "{models}/resnet"}}).step()
TextTrainable(small | {{"data": "{reviews}", "pretrained": "{models}/bert"}}).step()
assert not {{"timm", "transformers", "tokenizers", "torchvision"}} & set(sys.modules)
sys.modules.update(dict.fromkeys(name for name in sys.modules if "rung_trainables" in name))
for pickled, inputs, expected in pickle.load(open("{tmp_path}/cases", "rb")):
    numpy.testing.assert_allclose(pickle.loads(pickled)(inputs).numpy(), expected, atol=1e-3)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_odd_texts_get_probabilities(tune):
    exported, _ = tune("bert").export()
    assert exported(["", "\ud83d", "so " * 5000]).sum(1) == pytest.approx([1, 1, 1])
    assert exported.requirements == ("numpy", "tokenizers", "torch", "transformers")


def test_weights_are_fetched_once_and_code_never(models, tmp_path, monkeypatch):
    hub, calls = tmp_path / "snapshot", []
    remote = shutil.copytree(models / "bert", tmp_path / "remote")
    for unwanted in ("modeling.py", "pytorch_model.bin"):
        (remote / unwanted).touch()

    def download(repository, allow_patterns, **_):
        calls.append(repository)
        hub.mkdir(exist_ok=True)
        for file in (file for pattern in allow_patterns for file in remote.glob(pattern)):
            shutil.copy(file, hub)
        return hub

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    monkeypatch.setattr(
        "huggingface_hub.try_to_load_from_cache", lambda *_, **__: f"{hub}/config.json"
    )
    for _ in range(2):
        preflight("text", "maker/model", tmp_path)
    assert calls == ["maker/model"] * 2  # the small files, then the weights
    assert {file.name for file in hub.iterdir()} == {f.name for f in (models / "bert").iterdir()}


@pytest.mark.parametrize(
    ("kind", "name", "harm", "message"),
    [
        ("image", "./nowhere", None, "there is no folder at"),
        ("image", "maker/model", None, "could not be downloaded .* `hf download maker/model"),
        ("image", "bert", None, "not a timm model for images"),
        ("text", "resnet", None, "not a transformers model for texts"),
        ("text", "bert", "model.safetensors", "lacks model.safetensors"),
        ("text", "bert", "tokenizer.json", "lacks tokenizer.json"),
        ("text", "bert", {"auto_map": {"AutoModel": "own.Net"}}, "code of its own"),
    ],
)
def test_preflight_says_what_to_fetch(models, tmp_path, monkeypatch, kind, name, harm, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    shutil.copytree(models, tmp_path, dirs_exist_ok=True)
    if isinstance(harm, dict):
        (tmp_path / name / "config.json").write_text(json.dumps(harm))
    elif harm:
        (tmp_path / name / harm).unlink()
    with pytest.raises(InputError, match=message):
        preflight(kind, name, tmp_path)


def test_preflight_says_what_to_install(monkeypatch):
    monkeypatch.setattr(weights, "find_spec", lambda name: None)
    preflight("image", "any", Path(), pip=["timm"])
    for name, keys in (("any", {}), ("", {"variants": {"v": {"pretrained": "any"}}})):
        with pytest.raises(InputError, match=r"needs timm, .*\[pretrained\]"):
            preflight("image", name, Path(), **keys)


def test_weights_that_do_not_fit_their_config_are_refused(tune, models, tmp_path):
    file = shutil.copytree(models / "bert", tmp_path / "bert") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"num_hidden_layers": 4}))
    with pytest.raises(ValueError, match=r"could not be loaded .* no weights for encoder.layer.3"):
        tune("bert", pretrained=str(file.parent))


@pytest.mark.parametrize("file", sorted(Path(__file__).parents[2].glob("examples/pretrained/*")))
def test_examples_are_valid_and_read_every_parameter(file):
    spec = YAML(typ="safe").load(file)
    config = {k: v["max"] if isinstance(v, dict) else v for k, v in spec["parameters"].items()}
    check(spec["trainable"], config)
    assert not ignored_parameters(spec["trainable"], config)
