"""Accuracy on real check-ins, by the independent scorer."""

import pytest

from benchmarks.real_places import PlaceSplit
from benchmarks.scorer import score
from benchmarks.suites.places import BASELINES, MODELS

pytestmark = pytest.mark.slow

# Recall@10 as docs/benchmarks.md gives it, for each of MODELS.
RECALLS = {
    "gowalla_nyc/random": (0.3181, 0.249, 0.1947, 0.1397),
    "brightkite_na/random": (0.3633, 0.327, 0.3049, 0.1010),
    "foursquare_nyc/random": (0.2360, 0.164, 0.0992, 0.0582),
    "gowalla_nyc/future": (0.1586, 0.143, 0.1381, 0.1402),
    "foursquare_nyc/future": (0.1198, 0.096, 0.0931, 0.0705),
}


@pytest.mark.parametrize(
    ("name", "model"),
    [
        (name, model)
        for name in RECALLS
        for model in MODELS
        if model == "ranker" or "gowalla" in name
    ],
)
def test_recall_keeps_within_three_percent(cli, real_data, tmp_path, name, model):
    split, saved, lists = PlaceSplit(*name.split("/")), tmp_path / "model", tmp_path / "lists.csv"
    cli(
        "poi",
        "fit",
        *split.arguments,
        "--min-visitors",
        1,
        "--model",
        model,
        *["--tune"] * (model in BASELINES),
        "-o",
        saved,
    )
    cli("poi", "recommend", saved, "--queries", split.path("queries"), "-o", lists)
    scored = score(split.path("train"), split.path("test"), lists)
    ours = cli("poi", "evaluate", saved, split.path("test"), "--json").json
    assert (ours["precision@10"], ours["recall@10"]) == pytest.approx(
        (scored["precision"], scored["recall"]), abs=1e-4
    )
    assert scored["recall"] >= 0.97 * RECALLS[name][MODELS.index(model)]


def test_snaps_own_files_are_fitted_as_they_are(cli, real_data, tmp_path):
    checkins, edges = (
        next((real_data / "checkins/gowalla_nyc/snap").glob(f"*{part}*"))
        for part in ("heckins", "edges")
    )
    facts = cli(
        "poi",
        "fit",
        checkins,
        "--friends",
        edges,
        "--model",
        "tenmf-paper",
        "-o",
        tmp_path / "m",
        "--json",
    ).json
    assert facts["checkins"] > 10_000
    assert facts["friendships"] > 0
