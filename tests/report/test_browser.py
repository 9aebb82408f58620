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
def opened(browser, path, html, **device):
    """The page, which must log no error and request nothing but itself."""
    path.write_text(html, encoding="utf-8")
    page, trouble = browser.new_page(offline=True, **device), []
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
        for title in (f"{metric} by", "Parallel coordinates", "Confusion matrix"):
            figure = page.locator("figure", has=page.locator("figcaption", has_text=title)).first
            assert MARKUP in figure.locator("svg text").all_text_contents(), title
        assert MARKUP in page.locator("#parameters td").all_inner_texts()
        assert MARKUP in page.locator(".parcoords .tick text").all_text_contents()
        matrix = drawn(page.locator("#classes .chart"))
        matrix.evaluate("node => Plotly.Fx.hover(node, {xval: 0, yval: 0})")
        playwright.expect(matrix.locator(".hovertext")).to_have_text(
            f"{MARKUP} taken for {MARKUP}: 900"
        )


def test_on_a_phone_in_the_dark_a_swipe_scrolls_and_nothing_is_cut_off(browser, tmp_path):
    search = records.sampled(tmp_path / "s", trials=20, epochs=3, idle=4)
    html = render(search, records.final_models(tmp_path))
    phone = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
    with opened(browser, tmp_path / "r.html", html, color_scheme="dark", **phone) as page:
        overflowing = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
        assert page.eval_on_selector_all("html, .scroll", overflowing) == 0
        fingers = page.context.new_cdp_session(page)
        for selector in ("#progress .chart", "#parameters .full .chart"):
            chart = drawn(page.locator(selector))
            box, before = chart.bounding_box(), page.evaluate("scrollY")
            for step in range(8):
                point = {"x": box["x"] + 55, "y": box["y"] + 280 - 25 * step}
                kind = "touchMove" if step else "touchStart"
                fingers.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [point]})
            fingers.send("Input.dispatchTouchEvent", {"type": "touchCancel", "touchPoints": []})
            page.wait_for_function("before => scrollY > before + 100", arg=before)
        assert page.locator(".parcoords .axis-title").count() == 4
        background = "node => node._fullLayout.paper_bgcolor"
        dark = chart.evaluate(background)
        page.emulate_media(color_scheme="light")
        page.wait_for_function(
            f"node => ({background})(node) != '{dark}'", arg=chart.element_handle()
        )


def test_links_work_in_a_sandboxed_frame_and_a_log_axis_has_true_labels(browser, tmp_path):
    """The frame is as MLflow's artifact viewer makes it."""
    curve = [{"loss": 0.9 * 0.6**epoch} for epoch in range(10)]
    spec = records.spec_of({}, metric={"name": "loss", "goal": "minimize"})
    html = render(records.write(tmp_path / "s", spec, [(Trial(0, {}), curve)]), [])
    page = browser.new_page(offline=True)
    page.set_content('<iframe sandbox="allow-scripts" width="1000" height="400"></iframe>')
    show = "(frame, html) => frame.src = URL.createObjectURL(new Blob([html], {type: 'text/html'}))"
    page.locator("iframe").evaluate(show, html)
    frame = page.frame_locator("iframe")
    frame.locator("#leaderboard table").wait_for()
    frame.get_by_role("link", name="Curves").click()
    playwright.expect(frame.locator("#curves h2")).to_be_in_viewport()
    labels = drawn(frame.locator("#curves .chart")).locator(".ytick text").all_text_contents()
    assert len(labels) > 1
    assert all(0.005 <= float(label) <= 1 for label in labels)
    page.close()
