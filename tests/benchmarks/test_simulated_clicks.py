import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from factorloom._simulate.clicks import simulate_ads, simulate_clicks


@pytest.mark.parametrize("simulate", [simulate_ads, simulate_clicks])
def test_the_seed_alone_decides_the_rows(simulate):
    assert_frame_equal(simulate(200, seed=3), simulate(200, seed=3))
    assert not simulate(200, seed=3).equals(simulate(200, seed=4))
    assert simulate(0).schema == simulate(200).schema


def test_clicks_are_shaped_like_criteo():
    log = simulate_clicks(5000, counts=3, categories=4, vocabulary=50)
    assert log.columns == ["clicked", "I1", "I2", "I3", "C1", "C2", "C3", "C4"]
    assert set(log["clicked"]) == {0, 1}
    assert log["I3"].dtype == pl.Int64
    assert 0 < log["I3"].null_count() < log.height
    assert log["C4"].str.contains("^[0-9a-f]{8}$").all()
    assert (log["C1"].n_unique(), log["C4"].n_unique()) == (4, 50)
    counts = log["C4"].unique_counts().sort()
    assert counts[-1] > 20 * counts[0]


def test_seeds_share_a_world_in_which_fields_interact():
    """What single fields cannot explain of a pair's click rates is the same under another seed."""

    def interactions(log):
        found = []
        for pair in (("ad_type", "device"), ("ad_location", "product")):
            rates = (
                log.group_by(pair).agg(pl.col("clicked").mean()).sort(pair)["clicked"].to_numpy()
            )
            odds = np.log((rates + 0.01) / (1.01 - rates)).reshape(log[pair[0]].n_unique(), -1)
            found.append((odds - odds.mean(0) - odds.mean(1, keepdims=True) + odds.mean()).ravel())
        return np.concatenate(found)

    first, second = (interactions(simulate_ads(50_000, seed=seed)) for seed in (0, 1))
    assert first.std() > 0.1
    assert np.corrcoef(first, second)[0, 1] > 0.8
