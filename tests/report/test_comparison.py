from report import records
from report.pages import Page
from report.records import spec_of
from rung.report.comparison import write_comparison
from rung.trial import Trial


def search_of(path, name, curves, high=9, **fields):
    spec = spec_of({"x": {"min": 1, "max": high}}, name=name, **fields)
    trials = [
        (Trial(n, {"x": n + 1}), [{spec.metric[0].name: score} for score in curve])
        for n, curve in enumerate(curves)
    ]
    return records.write(path / str(len(list(path.iterdir()))), spec, trials)


def page_of(path, *searches):
    write_comparison(searches, path / "page.html")
    return Page((path / "page.html").read_text(encoding="utf-8"))


def test_two_searches_side_by_side(tmp_path):
    slow = search_of(tmp_path, "slow", [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]])
    quick = search_of(tmp_path, "<b>quick", [[0.5, 0.7], [0.8, 0.75]], high=20, method="random")
    page = page_of(tmp_path, slow, quick)
    answer = page.text("answer")
    assert "“<b>quick” leads, with val_accuracy 0.8000" in answer
    assert "matched the best of “slow” after 2 epochs (3 seconds); “slow” took 6 epochs" in answer
    assert "may be chance" in answer
    assert "<b>" not in page.markup
    line = page.trace("Best val_accuracy so far, by epochs", "&lt;b&gt;quick")
    assert (line["x"], line["y"]) == ([1, 2, 3, 4], [0.5, 0.7, 0.8, 0.8])
    assert page.trace("Best val_accuracy so far, by time", "slow")["x"][-1] == 9
    assert ["x", "3", "2"] in page.tables["Parameters that differ"]
    assert ["method", "bayes", "random"] in page.tables["Keys that differ"]


def test_different_goals_share_no_chart_and_name_no_leader(tmp_path):
    loss = {"name": "loss", "goal": "minimize"}
    searches = [
        search_of(tmp_path, "a", [[0.5]]),
        search_of(tmp_path, "b", [[2.0]], metric=loss),
        search_of(tmp_path, "empty", []),
    ]
    page = page_of(tmp_path, *searches)
    assert "These searches have different goals." in page.text("answer")
    assert [len(chart["data"]) for chart in page.charts.values()] == [1] * 4
    assert "None of these has a winner." in page_of(tmp_path, *[searches[2]] * 2).text("answer")
