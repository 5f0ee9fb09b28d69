import pickle
from datetime import date

import numpy as np
import polars as pl
import pytest

from factorloom import Checkins
from factorloom.errors import InputError


def test_filter_keeps_days_then_places_then_users():
    rows = [
        ("a", "x", 1),
        ("a", "x", 2),
        ("a", "y", 2),
        ("b", "y", 3),
        ("b", "z", 3),
        ("c", "x", 3),
        ("b", "x", 4),
    ]
    frame = pl.DataFrame(
        [(*ids, f"2024-05-0{day} 23:59") for *ids, day in rows],
        ["user", "place", "time"],
        orient="row",
    )
    checkins, days = Checkins.from_frame(frame), {"since": "2024-05-02", "until": date(2024, 5, 3)}
    assert len(checkins.filter()) == 7
    assert len(checkins.filter(**days)) == 5
    assert len(checkins.filter(**days, min_place_checkins=2)) == 4
    assert len(checkins.filter(**days, min_place_checkins=2, min_user_places=2)) == 2


@pytest.mark.parametrize(
    "given", [{"since": "June"}, {"until": 5}, {"min_user_places": -1}, {"since": "2999-01-01"}]
)
def test_a_bad_filter_is_named(town_checkins, given):
    with pytest.raises(InputError, match=f"`{next(iter(given))}`"):
        town_checkins.filter(**given)


def test_a_pickle_keeps_every_column_and_names_nothing_private(town_checkins):
    pickled = pickle.dumps(town_checkins)
    assert b"factorloom._" not in pickled
    assert pickle.loads(pickled).describe() == town_checkins.describe()
    np.testing.assert_array_equal(
        pickle.loads(pickled)._visits.coordinates, town_checkins._visits.coordinates
    )
