import math

import numpy as np
import pytest

from factorloom._search import EarlyStopping, coordinate_search, holdout_cut
from factorloom._search.early_stopping import StoppingByTrend

GRID = {"x": range(8), "y": range(8)}


def test_the_search_climbs_to_the_top_and_scores_nothing_twice():
    seen = []

    def score_points(candidates):
        seen.extend(map(str, candidates))
        return [
            -((point["x"] - 5) ** 2) - (point["y"] - point["x"] / 5) ** 2 for point in candidates
        ]

    assert coordinate_search({"x": 0, "y": 6}, GRID, score_points) == (
        {"x": 5, "y": 1},
        0,
        len(set(seen)),
    )
    assert len(seen) == len(set(seen))


def test_the_search_keeps_to_its_trials():
    found = coordinate_search(
        {"x": 0, "y": 0}, GRID, lambda candidates: [point["x"] for point in candidates], trials=3
    )
    assert found == ({"x": 2, "y": 0}, 2, 3)
    assert (
        coordinate_search({"x": 0}, {"x": [1]}, lambda point: [-math.inf] * len(point)).score
        == -math.inf
    )


def test_values_scored_all_at_once_pass_a_dip():
    rounds = []

    def score_points(candidates):
        rounds.append(len(candidates))
        return [[1, 0, 2][point["x"]] for point in candidates]

    assert coordinate_search(
        {"x": 0}, {"x": range(3)}, score_points, all_at_once=True
    ).settings == {"x": 2}
    assert rounds == [3]


def test_a_slight_gain_is_kept_but_buys_no_patience():
    stopping = EarlyStopping(patience=2)
    steps = [(stopping.improved(loss), stopping.done) for loss in (1.0, 0.9, 0.95, 0.899999)]
    assert steps == [(True, False), (True, False), (False, False), (True, True)]
    assert stopping.best_epoch == 4


def test_a_cut_holds_out_its_share_and_keeps_ties_together():
    assert (np.arange(100) > holdout_cut(np.arange(100), 0.2)).sum() == 20
    days = np.repeat([1, 2, 3], [50, 40, 10])
    assert (days > holdout_cut(days, 0.2)).sum() == 10


@pytest.mark.parametrize(
    ("losses", "last_epoch"),
    [
        ([1.0, 0.9, 0.91, 0.8], 3),
        ([1.0, 0.98, 0.977, 0.976], 3),  # All later gains would add up to 0.0005.
        ([1.0, 0.999, 0.9981, 0.9973, 0.9966, 0.997], 6),  # Small gains that hardly shrink.
        ([1.0, 0.99, 0.9, 0.85, 0.849], 5),
    ],
)
def test_costly_epochs_stop_when_the_gains_fade(losses, last_epoch):
    stopping = StoppingByTrend()
    for loss in losses:
        stopping.improved(loss)
        if stopping.done:
            break
    assert (stopping.done, stopping.epoch) == (True, last_epoch)
