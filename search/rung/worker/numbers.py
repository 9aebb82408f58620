"""The numbers among what code reports."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any


def numeric(metrics: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """The values that are single numbers, tensors and NumPy's included. Nested names join by /."""
    numbers: dict[str, float] = {}
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            numbers |= numeric(value, f"{prefix}{name}/")
        elif not isinstance(value, str | bytes):
            with suppress(TypeError, ValueError, RuntimeError, OverflowError):
                numbers[f"{prefix}{name}"] = float(
                    value.item() if hasattr(value, "item") else value
                )
    return numbers
