"""A running search on standard error: a live panel on a terminal, and plain lines elsewhere."""

import time
from contextlib import suppress
from typing import Self

from rich.console import Group
from rich.live import Live
from rich.text import Text

from rung.results.search import Search
from rung.results.types import Status
from rung.store.record import SearchState
from rung.views import summaries, tables

LINE_SECONDS = 5
LEADERS = 5


class Progress:
    """The plain lines also go to the search's log, whether or not anything is shown."""

    def __init__(self, search: Search, show: bool) -> None:
        self._search, self._console = search, tables.console(stderr=True)
        is_live = show and self._console.is_terminal and not self._console.is_jupyter
        self._live = (
            Live(console=self._console, auto_refresh=False, transient=True) if is_live else None
        )
        self._show = show
        self._began, self._next_line = time.monotonic(), 0.0
        self._messages: set[str | None] = {None}
        self._last: object = None

    def __enter__(self) -> Self:
        self._say(f"Running {self._search.id}", always=True)
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def update(self) -> float:
        """Shows the news, and returns how long to wait: reading a large search takes time."""
        began = time.monotonic()
        if not self._live and began < self._next_line:
            return self._next_line - began
        status = self._search.status()
        line = self._line(status)
        if self._live and status.message not in self._messages:
            self._messages.add(status.message)
            if status.state is SearchState.RUNNING:
                self._console.print(status.message)  # The panel has room for one line of it.
        if self._live:
            leaders = tables.leaderboard(self._search.trials(LEADERS), self._search.spec)
            leaders.no_wrap, leaders.overflow = True, "ellipsis"
            self._live.update(Group(Text(line), leaders if status.trials else ""), refresh=True)
        news = (status.trials, status.epochs, status.message, status.mirror_trouble)
        if began >= self._next_line:
            if news != self._last and (status.trials or status.message):
                self._say(line)
            self._last = news
            self._next_line = began + max(LINE_SECONDS, (began - self._began) / 50)
        return max(0.25, 50 * (time.monotonic() - began))

    def finish(self) -> None:
        status = self._search.status()
        self._say(self._line(status))
        for line in summaries.mirror_news(status):
            self._say(line, always=True)

    def _line(self, status: Status) -> str:
        parts = tables.work(status)
        if status.score is not None:
            parts.append(f"best {tables.brief(status.metric)} {status.score:.5g}")
        if status.state is not SearchState.RUNNING:
            parts.append(status.state)
        elif status.message or status.seconds_left is not None:
            parts.append(status.message or tables.time_left(status))
        if status.mirror_trouble:
            parts.append(f"MLflow is out of reach ({tables.brief(status.mirror_trouble, 80)})")
        return f"[{tables.duration(time.monotonic() - self._began)}] " + " · ".join(parts)

    def _say(self, line: str, *, always: bool = False) -> None:
        with (
            suppress(OSError),
            self._search.folder.log("search").open("a", encoding="utf-8") as log,
        ):
            print(line, file=log)
        if self._show and (always or not self._live):
            self._console.print(line)
