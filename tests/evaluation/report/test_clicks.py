from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

import factorloom as fl
from factorloom import evaluation
from factorloom._metrics.clicks import row_log_losses
from factorloom._simulate.clicks import simulate_ads
from factorloom.evaluation._clicks.segments import segment_intervals


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Simulated rows, in which the labels of one country are turned round."""
    path, test = tmp_path_factory.mktemp("report") / "clicks.html", simulate_ads(4000, seed=1)
    test = test.with_columns(
        clicked=pl.col("clicked") ^ (pl.col("country") == "UK").cast(test["clicked"].dtype)
    )
    model = fl.FFMClassifier(4, label="clicked", epochs=3).fit(simulate_ads(6000))
    (result := evaluation.evaluate(model, test, by="device")).report(path)
    return path, test, result.to_dict()


def table(page, title):
    rows = (
        page.locator("figure", has=page.get_by_role("heading", name=title))
        .locator("tbody tr")
        .all()
    )
    return [row.locator("td").all_text_contents() for row in rows]


def test_it_leads_with_the_verdict_the_worst_segments_and_crosses_that_occur(browse, report):
    path, test, figures = report
    tab = browse(path)
    assert {"By device", "Field importance", "Calibration"} <= {
        name for name, marks in tab.charts().items() if marks
    }
    assert (
        f"{figures['log_loss'] / figures['normalised_entropy']:.4f}"
        in tab.page.locator("dl").inner_text()
    )
    assert table(tab.page, "Worst values of any field")[0][:2] == [
        "country=UK",
        f"{(test['country'] == 'UK').sum():,}",
    ]
    crosses = [
        row
        for row in table(tab.page, "Strongest crosses")
        if "(" not in row[0] and "." not in row[0]
    ]
    for cross, rows, _ in crosses:
        meeting = test.filter(
            pl.col(name).cast(pl.String) == value
            for name, value in (side.split("=") for side in cross.split(" × "))
        )
        assert f"{meeting.height:,}" == rows
    assert (
        crosses
        and tab.page.locator("[aria-label='By device'] .errorbar").count()
        == test["device"].n_unique()
    )
    assert path.stat().st_size < 1_500_000 and tab.errors == tab.requests == []


def test_it_is_dark_and_legible_on_a_phone(browse, report):
    tab = browse(report[0], width=360, color_scheme="dark")
    assert tab.charts() and not tab.overflows()
    assert (
        tab.page.locator(".main-svg").first.evaluate("chart => chart.style.background")
        == "rgb(26, 33, 44)"
    )
    for chart in tab.page.locator(".chart").all():
        boxes = sorted(
            (box["y"], box["height"])
            for tick in chart.locator(".ytick text").all()
            if (box := tick.bounding_box())
        )
        assert all(top + 0.8 * height <= below for (top, height), (below, _) in pairwise(boxes))


def test_the_lead_names_the_worst_segment_of_any_column_and_the_bias(browse, report):
    path, _, figures = report
    page = browse(path).page
    lead = page.locator(".lead").inner_text()
    bias = 1 - figures["mean_prediction"] / figures["mean_label"]
    assert "worst for country=UK" in lead and f"{bias:.1%} below what happened" in lead
    assert page.locator("dd small").count() == 3  # The loss, the AUC and the mean label.


def test_no_segment_is_called_worst_unless_it_is_worse_than_the_average(tmp_path):
    rows = pl.DataFrame({"side": ["left", "right"] * 500, "clicked": [0, 0, 1, 1] * 250})
    model = fl.FMClassifier(2, label="clicked", epochs=2).fit(rows)
    evaluation.evaluate(model, rows, by="side").report(tmp_path / "report.html")
    assert "No segment is clearly worse" in (tmp_path / "report.html").read_text()


def test_intervals_are_wilsons():
    labels = np.array([1.0] * 3 + [0.0] * 47)
    rows = pl.DataFrame({"segment": 0, "label": labels, "prediction": 0.1, "weight": 7.0})
    labels = rows["label"].to_numpy()
    rows = rows.with_columns(
        loss=row_log_losses(labels, rows["prediction"].to_numpy()),
        base_loss=row_log_losses(labels, np.full(len(labels), 0.2)),
    )
    figures = segment_intervals(rows, is_rate=True, is_root=False).row(0, named=True)
    assert (figures["label_low"], figures["label_high"]) == pytest.approx(
        binomtest(3, 50).proportion_ci(method="wilson"), abs=1e-4
    )
    assert figures["base_loss"] == pytest.approx(-(0.06 * np.log(0.2) + 0.94 * np.log(0.8)))
