"""Makes sure of a spec's pretrained weights and their libraries, before any trial starts."""

from pathlib import Path

from rung.errors import InputError
from rung.spec.model import BUILT_IN, Spec
from rung.spec.space import Choice


def fetch_pretrained(spec: Spec, folder: Path) -> None:
    """Downloads the weights that this machine lacks, or says what to install or fetch.

    A spec with packages or Hugging Face settings of its own is left to the trials, which have them.
    """
    if spec.trainable not in BUILT_IN or any(name.startswith("HF_") for name in spec.env):
        return
    names = [changes.get("pretrained") for changes in spec.variants.values()]
    for parameter in spec.space.parameters:
        if parameter.name == "pretrained" and isinstance(parameter.domain, Choice):
            names += parameter.domain.values
    if spec.pip or not any(names):
        return
    from rung_trainables import errors
    from rung_trainables.pretrained.weights import find_weights  # It imports NumPy.

    try:
        for name in dict.fromkeys(name for name in names if name and isinstance(name, str)):
            find_weights(str(spec.trainable), name, folder)
    except errors.InputError as error:
        raise InputError(str(error)) from None
