"""What `predict` prints for people."""

from rung.results.prediction import Prediction
from rung.views import tables

_WIDEST_INPUT = 4096  # A path is never cut short.


def show(predictions: list[Prediction]) -> None:
    head = ["label", "probability", "input", *(["text"] * (predictions[0].text is not None))]
    rows = (
        [
            tables.brief(p.label),
            f"{p.probabilities[p.label]:.3f}",
            tables.brief(p.input, _WIDEST_INPUT),
            tables.brief(p.text, 80),
        ][: len(head)]
        for p in predictions
    )
    tables.console().print(tables.table(head, rows))
    tables.console(stderr=True).print(f"Predicted by {predictions[0].model}.", style="dim")
