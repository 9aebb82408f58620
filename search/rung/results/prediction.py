"""What `predict` says of one input."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    input: str
    """The image's file, or where the text or image is, such as `line 2 of reviews.csv`."""
    text: str | None
    """None for an image."""
    label: str
    probabilities: dict[str, float]
    """Of each class."""
    model: str
    """The version, retraining or trial that was used."""
