"""Finds a pretrained model's files: in a folder, or in Hugging Face's cache. Imports no torch."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from filelock import FileLock

from rung_trainables.data.cache import cache_home
from rung_trainables.data.dataset import file_key
from rung_trainables.data.files import digest, fingerprint
from rung_trainables.errors import InputError

EXAMPLES = {"image": "timm/resnet18.a1_in1k", "text": "sentence-transformers/all-MiniLM-L6-v2"}

_LIBRARIES = {"image": "timm", "text": "transformers"}
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")  # the preferred form first
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "*.model")
_SMALL_FILES = (
    "config.json", "*.index.json", "tokenizer_config.json", "special_tokens_map.json",
    "added_tokens.json", "merges.txt", *_VOCABULARIES,
)  # fmt: skip


@dataclass(frozen=True)
class Weights:
    """A model's files on this node."""

    kind: str
    name: str
    folder: Path
    id: str
    """Equal for equal weights, wherever they lie."""
    version: str
    """Also covers the model's config and tokenizer."""
    config: dict[str, Any] = field(compare=False)

    @property
    def image_size(self) -> tuple[int, int]:
        """The height and width that a timm model was trained at."""
        side = (self.config.get("model_args") or {}).get("img_size")
        sides = side or self.config.get("pretrained_cfg", self.config).get("input_size", [224] * 2)
        return (sides, sides) if isinstance(sides, int) else (sides[-2], sides[-1])


def find_weights(kind: str, name: str, start: Path = Path()) -> Weights:
    """Downloads them if this node has no copy. `start` is where a relative path starts."""
    for library in (_LIBRARIES[kind], "huggingface_hub"):
        if find_spec(library) is None:
            raise InputError(
                f"pretrained: {name!r} needs {library}, which is not installed. Install Rung with "
                "its extra, as in pip install '/path/to/rung[pretrained]'."
            )
    folder = start / Path(name).expanduser()
    if not folder.is_dir():
        if folder.exists() or name.startswith((".", "/", "~")):
            raise InputError(
                f"pretrained: there is no folder at {folder.resolve()}. Name the folder that holds "
                "the model's config.json and weights. Paths start at the spec's folder."
            )
        folder = _from_hub(kind, name)
    if lacking := _lacking(kind, name, folder):
        raise InputError(f"pretrained: {name!r} lacks {lacking} in {folder}. Fetch or add it.")
    weights = tuple(_weight_files(folder))
    others = tuple(sorted({file for pattern in _SMALL_FILES for file in folder.glob(pattern)}))
    ids = _content_ids(weights, others, fingerprint([*weights, *others]))
    return Weights(kind, name, folder.resolve(), *ids, _read_config(kind, name, folder))


def _from_hub(kind: str, name: str) -> Path:
    """A whole copy is used as it is, without asking the network for a newer one."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    repository, _, revision = name.partition("@")
    if kind == "image" and "/" not in repository:
        repository = f"timm/{repository}"

    def fetch(*patterns: str) -> Path:
        try:
            wanted = {"allow_patterns": list(patterns), "ignore_patterns": "*/*"}
            return Path(snapshot_download(repository, revision=revision or None, **wanted))  # type: ignore[call-overload]
        except Exception as error:  # The hub's HTTP library has errors of its own.
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"pretrained: {name!r} is not on this machine, and could not be downloaded "
                f"({cause}). Check the name, such as {EXAMPLES[kind]}. Without a network, run "
                f"`hf download {repository} --local-dir FOLDER` elsewhere, and name that folder."
            ) from None

    (locks := cache_home() / "downloads").mkdir(parents=True, exist_ok=True)
    with FileLock(locks / f"{digest(repository)}.lock"):
        with suppress(ValueError):  # No repository can have this name, as `fetch` will say.
            config = try_to_load_from_cache(repository, "config.json", revision=revision or None)
            if isinstance(config, str) and not _lacking(kind, name, Path(config).parent):
                return Path(config).parent
        folder = fetch(*_SMALL_FILES)
        if (folder / "config.json").is_file():
            _read_config(kind, name, folder)  # Refuse it before the large download.
            for pattern in _WEIGHTS:
                folder = folder if _weight_files(folder) else fetch(pattern)
        return folder


def _lacking(kind: str, name: str, folder: Path) -> str | None:
    if not (folder / "config.json").is_file():
        return "config.json"
    _read_config(kind, name, folder)
    if not _weight_files(folder):
        return "model.safetensors"
    has_vocabulary = any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)
    return "tokenizer.json" if kind == "text" and not has_vocabulary else None


def _weight_files(folder: Path) -> list[Path]:
    """One file, or all the parts that an index names. Nothing if some are missing."""
    for pattern in _WEIGHTS:
        whole = folder / pattern.replace("*", "")
        files = [whole]
        if not whole.is_file() and (index := folder / f"{whole.name}.index.json").is_file():
            parts = json.loads(index.read_bytes())["weight_map"].values()
            files = [folder / part for part in sorted(set(parts))]
        if all(file.is_file() for file in files):
            return files
    return []


def _read_config(kind: str, name: str, folder: Path) -> dict[str, Any]:
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (ValueError, TypeError):
        raise InputError(f"pretrained: {folder}/config.json is damaged. Fetch it again.") from None
    is_for_images = "architecture" in config or "num_channels" in config
    if "architecture" not in config if kind == "image" else is_for_images:
        raise InputError(
            f"pretrained: {name!r} is not a {_LIBRARIES[kind]} model for {kind}s. "
            f"Name one, such as {EXAMPLES[kind]}."
        )
    if "AutoModel" in config.get("auto_map", ()) or "quantization_config" in config:
        raise InputError(
            f"pretrained: {name!r} is quantised or has code of its own, which is never run. "
            f"Name a model that {_LIBRARIES[kind]} itself implements, such as {EXAMPLES[kind]}."
        )
    return config


@lru_cache(maxsize=16)
def _content_ids(weights: tuple[Path, ...], others: tuple[Path, ...], _: str) -> tuple[str, str]:
    weights_id = digest([file_key(file) for file in weights])
    return weights_id, digest([weights_id, *(file_key(file) for file in others)])
