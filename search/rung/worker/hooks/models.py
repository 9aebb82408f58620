"""What a library's model is logged as. These classes travel inside it, so they import no Rung."""

from collections.abc import Mapping
from typing import Any


class Forward:
    """Takes one batch, and gives the module's first output."""

    def __init__(self, module: Any, keyword: str | None = None) -> None:
        self.module, self._keyword = module, keyword

    def __call__(self, batch: Any) -> Any:
        return _first(
            self.module(**{self._keyword: batch}) if self._keyword else self.module(batch)
        )


class OnTexts:
    """Takes texts. A classifier gives probabilities, and any other model its logits."""

    def __init__(self, module: Any, tokenizer: Any) -> None:
        self.module, self.tokenizer, config = module, tokenizer, module.config
        is_classifier = config.problem_type == "single_label_classification"
        self.classes = [str(config.id2label[i]) for i in range(config.num_labels)] * is_classifier

    def __call__(self, texts: list[str]) -> Any:
        longest = min(
            self.tokenizer.model_max_length,
            getattr(self.module.config, "max_position_embeddings", 512),
        )
        batch = self.tokenizer(
            texts, padding=True, truncation=True, max_length=longest, return_tensors="pt"
        )
        logits = _first(self.module(**batch))
        return logits.softmax(-1) if self.classes else logits


def _first(output: Any) -> Any:
    while isinstance(output, Mapping | list | tuple):
        output = (
            output.get("logits", next(iter(output.values())))
            if isinstance(output, Mapping)
            else output[0]
        )
    return output.float() if output.is_floating_point() else output
