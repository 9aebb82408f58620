"""The report in Chromium: it draws, answers clicks, keeps text as text and stays offline."""

import shutil
from contextlib import contextmanager

import pytest

from report import records
from rung.report.page import render
from rung.trial import State, Trial

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")

MARKUP = "<b>b</b>&amp;%{x}"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("there is no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, path, html):
    """The page, which must log no error and request nothing but itself."""
    path.write_text(html, encoding="utf-8")
    page, trouble = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert trouble == []


def drawn(chart):
    chart.evaluate("node => node.scrollIntoView()")
    playwright.expect(chart).to_have_attribute("data-drawn", "", timeout=60_000)
    return chart


def test_the_leaderboard_pages_sorts_filters_and_adds_curves(browser, tmp_path):
    search = records.sampled(tmp_path / "s", trials=40, epochs=4)
    trials = search.trials()
    with opened(browser, tmp_path / "report.html", render(search, [])) as page:
        board = page.locator("#leaderboard")

        def numbers():
            return [int(text) for text in board.locator("td:nth-child(3)").all_inner_texts()]

        assert numbers() == [trial.number for trial in trials[:15]]
        board.get_by_text("Next").dispatch_event("click")
        assert numbers() == [trial.number for trial in trials[15:30]]
        board.get_by_text("lr", exact=True).dispatch_event("click")
        assert numbers() == [t.number for t in sorted(trials, key=lambda t: t.params["lr"])[:15]]
        board.get_by_label("Filter").fill("diverged")
        assert numbers() == [trial.number for trial in trials if trial.state == State.DIVERGED]
        board.get_by_role("checkbox").first.check()
        chart = drawn(page.locator("#curves .chart").first)
        assert chart.locator(".scatterlayer .trace").count() == 2 * 6
        page.locator("#curves .controls button").last.dispatch_event("click")
        assert not board.get_by_role("checkbox").first.is_checked()


def test_every_chart_draws_and_shows_users_text_as_text(browser, tmp_path):
    error = "</script><h1>error</h1> \udcff"
    metric = f"m{MARKUP}"
    spec = records.spec_of(
        {MARKUP: {"values": [MARKUP, "b", "c"]}, "x": {"values": [1, 2]}, "y": {"values": [1, 2]}},
        name=MARKUP,
        metric={"name": metric, "goal": "maximize"},
        method="grid",
    )
    cells = list(spec.space.cells())
    trials = [
        (Trial(n, cell), [{metric: 0.1}, {metric: 1 - n / 20}]) for n, cell in enumerate(cells)
    ]
    trials.append((Trial(len(cells), cells[0], state=State.FAILED, error=error), []))
    search = records.write(tmp_path / "s", spec, trials)
    final = records.final(tmp_path / "f", "retrain", [0.9, 0.8, 0.7], [MARKUP, "2020-01-01", "7"])
    with opened(browser, tmp_path / "report.html", render(search, [final])) as page:
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        page.wait_for_selector(".chart:not([data-drawn])", state="detached")
        assert page.locator("h1").all_inner_texts() == [MARKUP]
        assert "</script><h1>error</h1>" in page.inner_text("#details")
        assert page.locator("main b, main tspan[style*=bold]").count() == 0
        for title in (f"{metric} by", "Importance", "Parallel coordinates", "Confusion matrix"):
            figure = page.locator("figure", has=page.locator("figcaption", has_text=title)).first
            assert MARKUP in figure.locator("svg text").all_text_contents(), title
        assert MARKUP in page.locator(".parcoords .tick text").all_text_contents()
        matrix = drawn(page.locator("#classes .chart"))
        matrix.evaluate("node => Plotly.Fx.hover(node, {xval: 0, yval: 0})")
        playwright.expect(matrix.locator(".hovertext")).to_have_text(
            f"{MARKUP} taken for {MARKUP}: 900"
        )
