"""What every registered place model must do. A new model joins by being registered."""

import contextlib
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from factorloom import Checkins, Recommender, load
from factorloom._poi.data.queries import Queries
from factorloom._poi.data.splits import HeldOut
from factorloom._poi.models.base import FitContext
from factorloom._poi.registry import model_class, model_names
from factorloom._recommend.query.ranking import Eligible
from factorloom._storage import Contents, read_model, write_model
from factorloom.errors import InputError, ModelFileError

QUERIES = pl.DataFrame(
    {"user": ["u3", "u40", "stranger", "u3", "u119"], "hour": [8, 19, 12, 22, 0]}
)


def quick(name):
    """Settings that keep a fit short."""
    return {
        key: value
        for key, value in {"n_factors": 12, "choose": False}.items()
        if key in model_class(name).defaults
    }


def recommender(name):
    return Recommender(name, min_visitors=1, threads=1, **quick(name))


@pytest.fixture(scope="module", params=model_names())
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(name, town_checkins):
    return recommender(name).fit(town_checkins)


def places_of(town, user):
    return set(town.checkins.filter(pl.col("user") == user)["place"])


def test_lists_are_ranked_and_hold_no_visited_place(fitted, town):
    table = fitted.recommend_batch(QUERIES)
    assert table.columns[:5] == ["user", "hour", "rank", "place", "score"]
    assert table.filter(pl.col("rank") == 1).select("user", "hour").rows() == QUERIES.rows()
    for (user, _), listed in table.group_by("user", "hour"):
        assert listed["rank"].to_list() == list(range(1, 11))
        assert listed["score"].is_finite().all()
        assert listed["score"].is_sorted(descending=True)
        assert len(set(listed["place"]) - places_of(town, user)) == 10
        assert set(listed["fallback"]) == {user == "stranger"}


def test_one_query_gives_its_list_in_a_batch(fitted):
    batch = fitted.recommend_batch(QUERIES).filter(pl.col("user") == "u40")
    np.testing.assert_allclose(
        fitted.recommend("u40", hour=19)["score"], batch["score"], rtol=1e-3, atol=1e-5
    )


def test_a_large_k_gives_every_unvisited_place(fitted, town):
    listed = fitted.recommend("u3", hour=8, k=10**6)["place"]
    assert sorted(listed) == sorted(set(town.places["place"]) - places_of(town, "u3"))


def test_filters_bound_the_list(fitted, town):
    visited = places_of(town, "u3")
    allowed = [*sorted(visited)[:2], *sorted(set(town.places["place"]) - visited)[::100]]
    assert set(fitted.recommend("u3", hour=8, allow=allowed)["place"]) == set(allowed[2:])
    assert set(fitted.recommend("u3", hour=8, allow=allowed, include_visited=True)["place"]) == set(
        allowed
    )
    assert fitted.recommend("u3", hour=8, allow=allowed, exclude=allowed).is_empty()


def test_a_newcomer_gets_places_that_follow_their_history(fitted, town):
    history = sorted(places_of(town, "u3"))[:6]
    table = fitted.recommend(hour=12, history=history)
    assert len(set(table["place"]) - set(history)) == 10
    assert not table["fallback"].any()


def test_similar_places_leave_out_the_place_itself(fitted, town):
    place = town.checkins["place"].mode().min()
    table = fitted.similar_places(place, 5)
    assert len(set(table["place"]) - {place}) == 5
    assert table["score"].is_sorted(descending=True)


def test_explaining_changes_no_list(fitted):
    try:
        explained = fitted.recommend_batch(QUERIES, 3, explain=True)
    except InputError as refusal:
        assert "cannot explain" in str(refusal)
    else:
        assert explained["reason"].str.len_chars().min() > 0
        assert_frame_equal(explained.drop("reason"), fitted.recommend_batch(QUERIES, 3))


def test_a_saved_model_answers_alike(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.describe() == fitted.describe()
    assert_frame_equal(loaded.recommend_batch(QUERIES), fitted.recommend_batch(QUERIES))
    loaded.save(tmp_path / "again")
    assert load(tmp_path / "again").describe() == fitted.describe()


def test_a_pickle_answers_alike_and_names_nothing_private(fitted):
    pickled = pickle.dumps(fitted)
    assert b"factorloom._" not in pickled
    assert_frame_equal(
        pickle.loads(pickled).recommend_batch(QUERIES), fitted.recommend_batch(QUERIES)
    )


def test_one_seed_gives_one_file(name, fitted, town_checkins, tmp_path):
    fitted.save(tmp_path / "first")
    recommender(name).fit(town_checkins).save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_a_file_with_a_short_array_is_refused(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    _, contents = read_model(tmp_path / "model")
    sizes = {120, 121, 450, 451, 5000}  # Arrays with a row for each user, place or check-in.
    names = [name for name, array in contents.arrays.items() if array.ndim and len(array) in sizes]
    assert names
    for array in names:
        kind, contents = read_model(tmp_path / "model")
        contents.arrays[array] = contents.arrays[array][:-1]
        write_model(tmp_path / "short", kind, contents)
        with pytest.raises(ModelFileError):
            load(tmp_path / "short")


def test_an_altered_array_is_refused_or_harmless(fitted, tmp_path):
    """With NUMBA_BOUNDSCHECK=1, a stray index in a kernel fails here too."""
    fitted.save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    one_of_each = {
        re.sub(r"\d+", "", name): name for name in contents.arrays if name.startswith("state/")
    }
    for name in one_of_each.values():
        array = contents.arrays[name]
        extremes = (np.nan, 3e38) if array.dtype.kind == "f" else (-1, 2**31 - 1)
        for value in extremes if array.size else ():
            altered = array.copy()
            altered.flat[array.size // 2] = np.array(value).astype(array.dtype)
            write_model(
                tmp_path / "altered",
                kind,
                Contents(contents.meta, contents.arrays | {name: altered}),
            )
            with contextlib.suppress(ModelFileError), np.errstate(all="ignore"):
                table = load(tmp_path / "altered").recommend_batch(QUERIES)
                assert not table["score"].is_nan().any(), name


def test_threads_may_query_at_once(fitted):
    with ThreadPoolExecutor(4) as pool:
        tables = list(pool.map(lambda _: fitted.recommend_batch(QUERIES), range(4)))
    for table in tables:
        assert_frame_equal(table, fitted.recommend_batch(QUERIES))


def test_it_beats_chance_on_held_out_places(name, town_checkins):
    held_out = HeldOut.cut(town_checkins._visits, "random")
    model = model_class(name)(**quick(name)).fit(held_out.train, FitContext("random", threads=1))
    assert held_out.recall(model) > 1.5 * 10 / held_out.train.n_places
    # Inner hold-outs leave some places with no check-in, and those must score too.
    ranking = model.top(Queries.of([0, 1], 600), held_out.train.n_places, Eligible())
    assert np.isfinite(ranking.scores).all()


@pytest.mark.parametrize("rows", [1, 6])
def test_a_handful_of_bare_checkins_is_enough(name, rows):
    frame = pl.DataFrame(
        {"user": list("aabbcc"), "place": list("xyyzzx"), "hour": [8, 9, 9, 20, 20, 8]}
    ).head(rows)
    try:
        model = Recommender(name, threads=1).fit(Checkins.from_frame(frame))
    except InputError as refusal:
        assert any(need in str(refusal) for need in ("friend", "coordinates"))
    else:
        assert model.recommend("a", hour=9)["place"].to_list() == ["z"] * (rows == 6)


def test_the_grid_holds_valid_settings(name):
    cls = model_class(name)
    for setting, values in cls.grid.items():
        assert all(setting in cls(**{setting: value}).given for value in values)
    assert cls(**cls.defaults).given == cls.defaults
    with pytest.raises(InputError, match="no setting"):
        cls(colour="red")
