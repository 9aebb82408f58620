"""What a section is made of. The template shows the text in these as text, whatever it holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

Figure = dict[str, Any]
"""A Plotly figure as JSON: `data` and `layout`."""


@dataclass(frozen=True)
class Text:
    kind: ClassVar = "text"
    text: str
    heading: str = ""


@dataclass(frozen=True)
class Chart:
    kind: ClassVar = "chart"
    title: str
    figure: Figure
    note: str = ""
    width: Literal["full", "half", "third"] = "half"


@dataclass(frozen=True)
class Amount:
    """A cell that holds a number. One that is `better` or `worse` is coloured."""

    text: str
    tone: Literal["", "better", "worse"] = ""

    @classmethod
    def of_change(cls, text: str, gain: float) -> "Amount":
        return cls(text, "better" if gain > 0 else "worse" if gain < 0 else "")


@dataclass(frozen=True)
class Bar:
    """A cell that holds a bar, whose ends are shares of the cell's width."""

    start: float
    end: float
    tone: str
    """A colour of the style sheet."""


Cell = str | Amount | Bar


def bars(values: Sequence[float], tones: Sequence[str]) -> list[Bar]:
    """From zero to each value, on one scale."""
    low, high = min(0, *values), max(0, *values)
    ends = (sorted((end - low) / (high - low or 1) for end in (0, value)) for value in values)
    return [Bar(start, end, tone) for (start, end), tone in zip(ends, tones, strict=True)]


@dataclass(frozen=True)
class Table:
    kind: ClassVar = "table"
    title: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    width: Literal["full", "half"] = "half"

    @property
    def is_wide(self) -> bool:
        """Whether its columns do not fit side by side on a phone."""
        return sum(not isinstance(cell, Bar) for cell in self.rows[0]) > 3


@dataclass(frozen=True)
class Listing:
    """Preformatted text, folded away under its title."""

    kind: ClassVar = "listing"
    title: str
    text: str


@dataclass(frozen=True)
class Widget:
    """Data for the page's script, which builds the element of this name from it."""

    kind: ClassVar = "widget"
    name: Literal["leaderboard", "curves"]
    data: dict[str, Any]


Block = Text | Chart | Table | Listing | Widget


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)
    lead: str = ""

    @property
    def anchor(self) -> str:
        return self.title.lower().replace(" ", "-")
