import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from factorloom._poi.live.counts import (
    CATEGORIES,
    DAY,
    NEWCOMER_DAYS,
    NONE,
    TREND_DAYS,
    LiveCounts,
    records,
)

USERS, PLACES = 9, 14


@settings(max_examples=25, deadline=None)
@given(
    seed=st.integers(0, 1000),
    size=st.sampled_from([1, 20, 2500]),
    parts=st.sampled_from([1, 3, 40]),
)
def test_counts_equal_their_definitions_in_any_order_of_arrival(seed, size, parts):
    random = np.random.default_rng(seed)
    user, place = random.integers(USERS, size=size), random.integers(PLACES, size=size)
    time, category = random.choice(90 * DAY, size, replace=False), random.integers(4, size=PLACES)
    counts = LiveCounts(USERS, random.random((PLACES, 3)), category, 0)
    for part in np.array_split(
        records(user, place, time, time % DAY // 60, time // DAY % 7), parts
    ):
        counts.add(part)
    tables, moves = counts.tables, np.zeros((4, 4), int)
    for one in range(USERS):
        own = place[user == one][np.argsort(time[user == one])]
        assert counts.history(one)["place"].tolist() == own[::-1].tolist()
        np.add.at(moves, (category[own[:-1]], category[own[1:]]), own[:-1] != own[1:])
    np.testing.assert_array_equal(tables.category_moves[:4, :4], moves)
    assert tables.category_moves[CATEGORIES, CATEGORIES] == moves.sum()
    for code in np.unique(place):
        facts, here, linked = tables.places[code], place == code, []
        ages = (time[here].max() - time[here]) / DAY
        firsts = np.array([ages[user[here] == one].max() for one in np.unique(user[here])])
        assert (facts["visits"], facts["visitors"]) == (here.sum(), len(firsts))
        expected = np.exp(-ages / TREND_DAYS).sum(), np.exp(-firsts / NEWCOMER_DAYS).sum()
        np.testing.assert_allclose((facts["trend"], facts["newcomers"]), expected)
        np.testing.assert_array_equal(
            tables.hours[code], np.bincount(time[here] % DAY // 3600, minlength=24)
        )
        row = facts["latest"]
        while row != NONE:
            linked.append(tables.checkins[row]["time"])
            row = tables.checkins[row]["earlier_here"]
        assert linked == sorted(time[here], reverse=True)


def test_a_few_wrong_dates_do_not_move_the_clock():
    counts, time = (
        LiveCounts(1, np.zeros((1, 3)), np.zeros(1, int), 0),
        np.append(np.arange(100), [10**9] * 3),
    )
    counts.add(records(0, np.zeros(len(time)), time, 0, 0))
    assert 80 < counts.clock < 100
