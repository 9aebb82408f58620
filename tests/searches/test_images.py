"""Images as people keep them, and their own models, through `rung run`.

One grid searches over `data`, so that every form of the same images must give the same numbers.
"""

import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image

pytestmark = pytest.mark.xdist_group("image data")

ACCURACY = {"name": "val_accuracy", "goal": "maximize"}
CLASSES = np.repeat(["dark", "light"], 30)
NOISE = np.random.default_rng(0).integers(100, size=(60, 6, 8), dtype=np.uint8)
GREYS = NOISE + np.uint8(150) * (CLASSES == "light")[:, None, None]
GREYS[:, 0, 0] = 255
PARTS = np.array((["train"] * 24 + ["val"] * 3 + ["test"] * 3) * 2)


def save_clean(pixels, file):
    Image.fromarray(pixels).save(file.with_suffix(".png"))


def save_untidily(pixels, file):
    image, options, kind = Image.fromarray(pixels), {}, int(file.name) % 5
    if kind == 0:
        image = Image.fromarray(np.rot90(pixels))
        options["exif"] = Image.Exif()
        options["exif"][ExifTags.Base.Orientation] = 6
    elif kind == 1:
        image = image.convert("RGBA")
        image.putpixel((0, 0), (9, 9, 9, 0))  # Transparent, so white.
    else:
        image = image.convert(["P", "RGB", "L"][kind - 2])
    image.save(file.with_suffix(".BMP" if kind == 4 else ".PNG"), **options)
    for stray in ("Thumbs.db", "notes.txt", f"._{file.name}.png"):
        file.with_name(stray).write_text("no image")


def write_folder(root, save, parts=("",) * 60):
    for number, (pixels, part, name) in enumerate(zip(GREYS, parts, CLASSES, strict=True)):
        (root / part / name).mkdir(parents=True, exist_ok=True)
        save(pixels, root / part / name / f"{number:02}")


def search(project, name, data, code=0, trials=None, **parameters):
    parameters = {"data": data, "widths": 4, "lr": 0.03, "batch_size": 8, **parameters}
    project.spec(
        name=name,
        trainable="image",
        metric=ACCURACY,
        method="grid",
        trials=trials,
        parameters=parameters,
    )
    return project.rung("run", f"{name}.yaml", code=code)


def numbers(trial):
    assert trial["error"] is None
    return trial["metrics"]["train_loss"], trial["metrics"]["val_loss"]


@pytest.fixture(scope="module")
def project(shared_project):
    return shared_project


@pytest.fixture(scope="module")
def trials(project):
    root = project.path
    write_folder(root / "clean", save_clean)
    write_folder(root / "untidy", save_untidily)
    write_folder(root / "splits", save_clean, PARTS)
    write_folder(root / "sizes", save_clean)
    for number, file in enumerate(sorted(root.glob("sizes/*/*"))[::3]):
        Image.open(file).resize((5 + number, 30 - number)).save(file)
    np.savez(root / "bytes.npz", x=GREYS, y=CLASSES)
    np.savez(root / "floats.npz", images=GREYS[:, None] / 255, labels=CLASSES == "light")
    arrays = {"x": GREYS, "y": CLASSES}
    np.savez(
        root / "splits.npz", **{f"{k}_{p}": arrays[k][p == PARTS] for k in "xy" for p in PARTS}
    )

    forms = ["clean", "untidy", "splits", "sizes", "bytes.npz", "floats.npz", "splits.npz"]
    search(project, "s", {"values": forms})
    return {trial["params"]["data"]: trial for trial in project.trials()}


@pytest.mark.parametrize("form", ["untidy", "bytes.npz", "floats.npz"])
def test_the_same_images_give_the_same_numbers(trials, form):
    assert numbers(trials[form]) == numbers(trials["clean"])


def test_split_folders_are_kept(trials):
    assert numbers(trials["splits"]) == numbers(trials["splits.npz"]) != numbers(trials["clean"])


def test_mixed_sizes_are_learnt(trials):
    assert trials["sizes"]["score"] == trials["clean"]["score"] == 1


def test_members_that_held_out_other_rows_make_no_ensemble(project, trials):
    search(project, "seeds", "clean", split_seed={"values": [1, 2]})
    assert "have different val splits" in project.rung("ensemble", "seeds", code=1)


def test_data_that_grows_is_read_again_but_the_same_rows_stay_held_out(project):
    write_folder(project.path / "growing", save_clean)
    search(project, "growing", "growing", stream={"values": [False, True]}, trials=1)
    for number, pixels in enumerate([*GREYS[30:], *GREYS[30:] - 1, *GREYS[30:] - 2]):
        Image.fromarray(pixels).resize((20, 20)).save(project.path / f"growing/dark/x{number}.png")
    project.rung("resume", "growing", "--trials", 2, "--as-recorded")
    before, after = project.trials("growing")
    assert numbers(after) != numbers(before)  # On a CPU, `stream` alone changes nothing.

    outcome = project.json("ensemble", "growing", "--all-data", "--force")  # It compares splits.
    assert [sum(row) for row in outcome["confusion"]] == [3, 3]


def test_broken_images_are_named_and_end_the_search_at_once(project):
    write_folder(project.path / "broken", save_clean)
    (project.path / "broken/dark/empty.jpg").touch()
    shutil.copy(__file__, project.path / "broken/light/text.png")
    said = search(project, "broken", "broken", code=1, dropout={"values": [0.1, 0.2, 0.3]})
    assert "dark/empty.jpg is not a readable image" in said
    assert "light/text.png is not a readable image" in said
    assert "Traceback" not in said
    assert len(project.trials("broken")) == 1


def test_missing_data_is_refused_before_anything_starts(project, trials):
    assert "Did you mean 'untidy'?" in search(project, "missing", "./untidi", code=2)
    assert "missing" not in project.rung("list")
