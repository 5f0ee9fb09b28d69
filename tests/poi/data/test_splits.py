from collections import defaultdict
from dataclasses import replace
from statistics import mean

import numpy as np
import pytest

from factorloom._metrics import ranking
from factorloom._poi.data.slots import Slots
from factorloom._poi.data.splits import HeldOut, split, split_kind
from factorloom._poi.models.base import FitContext
from factorloom._poi.models.tenmf import BasicTenMF
from factorloom.errors import InputError


@pytest.fixture
def visits(town_checkins):
    return town_checkins._visits


def pairs(visits):
    return set(zip(visits.user, visits.place, strict=True))


def test_a_random_split_holds_out_a_fifth_of_each_users_places(visits):
    train, test = split(visits, "random", seed=3)
    assert len(train) + len(test) == len(visits)
    assert not pairs(train) & pairs(test)
    assert (
        np.diff(test.counts.indptr).tolist() == np.rint(np.diff(visits.counts.indptr) / 5).tolist()
    )
    assert (
        pairs(test)
        == pairs(split(visits, "random", seed=3)[1])
        != pairs(split(visits, "random", seed=4)[1])
    )


def test_a_future_split_holds_out_the_latest_fifth(visits):
    train, test = split(visits, "future")
    assert train.time.max() < test.time.min()
    assert len(test) == 1000


def test_the_split_follows_the_dates(visits):
    undated = replace(visits, time=None)
    assert (split_kind(visits, None), split_kind(undated, None)) == ("future", "random")
    with pytest.raises(InputError, match="needs dates"):
        split_kind(undated, "future")


def test_held_out_rows_move_no_place(visits):
    held = np.arange(len(visits)) % 3 > 0
    moved = replace(visits, listed_coordinates=None, coordinates=visits.coordinates + held[:, None])
    seen = np.unique(visits.place[~held])
    assert (moved.take(~held).place_coordinates[seen] == visits.place_coordinates[seen]).all()
    assert np.isnan(np.delete(moved.take(~held).place_coordinates, seen, axis=0)).all()


def test_compacting_keeps_who_went_where(visits):
    def told(part):
        return list(
            zip(
                part.user_ids[part.user],
                part.place_ids[part.place],
                part.place_names[part.place],
                strict=True,
            )
        )

    def friends(part):
        return {(part.user_ids[int(a)], part.user_ids[int(b)]) for a, b in part.friends}

    some = visits.take(np.arange(100))
    compact = some.compact()
    assert told(compact) == told(some)
    assert (compact.n_users, compact.n_places) == (len(set(some.user)), len(set(some.place)))
    assert friends(compact) == {
        link for link in friends(some) if set(link) <= set(compact.user_ids)
    }


@pytest.mark.parametrize("kind", ["random", "future"])
def test_recall_is_averaged_over_users_then_hours(visits, kind):
    train, test = split(visits, kind)
    held_out, model = HeldOut.of(train, test), BasicTenMF(n_factors=8).fit(train, FitContext())
    truth, seen, by_hour = defaultdict(set), pairs(train), defaultdict(list)
    for user, hour, place in zip(test.user, test.hour, test.place, strict=True):
        if (user, place) not in seen and user in train.user:
            truth[user, hour].add(place)
    for user, hour, listed in zip(
        held_out.queries.user, held_out.queries.hour, held_out.lists(model), strict=True
    ):
        places = truth.pop((user, hour))
        by_hour[hour].append(len(places & set(listed)) / len(places))
    assert not truth
    assert held_out.recall(model) == pytest.approx(mean(map(mean, by_hour.values())))


def test_a_sample_keeps_each_querys_answers(visits):
    def answers(part):
        asked = part.queries[part.true_query]
        return set(zip(asked.user, asked.weekday, asked.minute, part.true_place, strict=True))

    whole = HeldOut.of(*split(visits, "random"), Slots(28))
    some = whole.sample(50)
    asked = {answer[:3] for answer in answers(some)}
    assert len(some) == len(asked) == 50
    assert answers(some) == {answer for answer in answers(whole) if answer[:3] in asked}


def test_measures_of_lists():
    lists = np.array([[4, 2, 7], [1, -1, -1]])
    hits = ranking.find_hits(lists, np.array([0, 0, 0, 1]), np.array([2, 7, 9, 3]))
    n_true = np.array([3, 1])
    assert hits.tolist() == [[False, True, True], [False] * 3]
    assert ranking.precision(hits, 5).tolist() == [0.4, 0]
    assert ranking.recall(hits, n_true, 2).tolist() == [1 / 3, 0]
    assert ranking.ndcg(hits, n_true, 5)[0] == pytest.approx(
        (1 / np.log2(3) + 0.5) / (1.5 + 1 / np.log2(3))
    )
    assert ranking.coverage(lists, 10, 2) == 0.3
    assert ranking.mean_over_groups(
        np.array([1, 0, 0, 1]), np.array([5, 5, 5, 9])
    ) == pytest.approx(2 / 3)
