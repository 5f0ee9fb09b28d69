"""Accuracy on real check-ins, by the scorer that comes with the data."""

import runpy

import pytest

from benchmarks.real_places import PlaceSplit
from benchmarks.suites.places import BASELINES


@pytest.fixture
def recall(cli, real_data, tmp_path):
    score = runpy.run_path(real_data.parent / "tools" / "score_places.py")["score"]

    def measure(split, model):
        split, saved, lists = PlaceSplit(*split.split("/")), tmp_path / "model", tmp_path / "lists.csv"
        folder, tuning = split.path("train").parent, ["--tune"] * (model in BASELINES)
        cli("poi", "fit", *split.arguments, "--model", model, *tuning, "-o", saved)
        cli("poi", "recommend", saved, "--queries", folder / "queries.csv.gz", "-o", lists)
        theirs, ours = score(folder, lists), cli("poi", "evaluate", saved, folder / "test.csv.gz", "--json").json
        assert (ours["precision@10"], ours["recall@10"]) == pytest.approx(tuple(theirs.values()), abs=1e-4)
        return theirs["recall"]

    return measure


@pytest.mark.parametrize(
    ("split", "floors"),
    [
        ("gowalla_nyc/random", {"ranker": 0.240, "tenmf": 0.180, "ease": 0.181, "popular": 0.131}),
        ("brightkite_na/random", {"ranker": 0.340, "tenmf": 0.295, "ease": 0.282, "popular": 0.096}),
        ("foursquare_nyc/random", {"ranker": 0.170, "tenmf": 0.095, "ease": 0.090, "popular": 0.058}),
        ("gowalla_nyc/future", {"ranker": 0.140, "ease": 0.135, "popular": 0.130}),  # The aim for ease is 0.139.
        ("foursquare_nyc/future", {"ranker": 0.088, "ease": 0.086, "popular": 0.068}),
    ],
)
def test_recall_keeps_above_its_floors(recall, split, floors):
    recalls = {model: recall(split, model) for model in floors}
    assert all(recalls[model] >= floor for model, floor in floors.items()), recalls


def test_snaps_own_files_are_fitted_as_they_are(cli, real_data, tmp_path):
    checkins, edges = (
        next((real_data / "checkins/gowalla_nyc/snap").glob(f"*{part}*")) for part in ("heckins", "edges")
    )
    facts = cli(
        "poi", "fit", checkins, "--friends", edges, "--model", "tenmf-paper", "-o", tmp_path / "m", "--json"
    ).json
    assert facts["checkins"] > 10_000
    assert facts["friendships"] > 0
