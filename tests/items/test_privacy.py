"""No list rests on one person's events. The data is simulated."""

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._items import privacy
from factorloom._storage import model_file, read_model, write_model
from factorloom.errors import FactorloomWarning

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")

SMALL = {"n_factors": 8, "epochs": 10, "tune": False, "threads": 1}
KINDS = ["auto", "fm", "ease"]


def events_of(user, items):
    return pl.DataFrame({"user": [user] * len(items), "item": items})


def scores_of(table):
    return dict(zip(table["item"], table["score"], strict=True))


def assert_is_like_an_item_with_no_events(model, item, twin):
    """The twin has the same features and no events, so only the one user could set them apart."""
    both = [item, twin]
    questions = [
        lambda asked: model.similar_items(asked, 300, exclude=both),
        lambda asked: model.recommend(history=[asked], k=300, exclude=both),
    ]
    for ask in questions:
        assert scores_of(ask(item)) == pytest.approx(scores_of(ask(twin)), abs=1e-5)
    for user in ("u1", "u2", "u3", "nobody"):
        scores = scores_of(model.recommend(user, allow=both))
        assert scores[item] == pytest.approx(scores[twin], abs=1e-4)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_an_item_of_one_user_tells_nothing_of_them(grouped_shop, kind, seed):
    random = np.random.default_rng(seed)
    catalogue = {"item": [f"i{number}" for number in range(240)]}
    if seed:
        catalogue["genre"] = [f"g{number % 4}" for number in range(240)]
    history = [f"i{number}" for number in random.choice(180, 10, replace=False)]
    events = [
        grouped_shop,
        events_of("ann", [*history, "i200", "i201"]),
        events_of("bob", ["i201", "i7"]),
    ]
    model = fl.ItemRecommender(model=kind, random_state=seed, **SMALL).fit(
        pl.concat(events), catalogue
    )
    assert_is_like_an_item_with_no_events(model, "i200", "i204")
    model.update(events_of("ann", ["i202", "i202"]))
    assert_is_like_an_item_with_no_events(model, "i202", "i206")
    model.forget("bob")  # It leaves i201 to Ann alone.
    if seed:
        model.update(
            items={"item": ["i205"], "genre": ["g1"]}
        )  # The twin's links must be as recent.
    assert_is_like_an_item_with_no_events(model, "i201", "i205")
    model.forget("ann")
    assert_is_like_an_item_with_no_events(model, "i200", "i204")


def test_an_item_with_nothing_to_place_it_by_has_no_similar_items(grouped_shop):
    model = fl.ItemRecommender(**SMALL).fit(pl.concat([grouped_shop, events_of("u0", ["rare"])]))
    with pytest.warns(FactorloomWarning, match="no features and too few users"):
        assert model.similar_items("rare").is_empty()


def test_a_model_that_learned_from_every_item_forgets_the_private_ones_as_it_opens(
    grouped_shop, tmp_path, monkeypatch
):
    catalogue = {"item": [f"i{number}" for number in range(240)]}
    events = pl.concat([grouped_shop, events_of("u0", ["i200"])])
    with monkeypatch.context() as patch:
        patch.setattr(privacy, "is_shared", lambda n_users: n_users > 0)
        fl.ItemRecommender(**SMALL).fit(events, catalogue).save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    assert contents.arrays["machine/histories"].any(axis=1).sum() == 181
    del contents.meta["min_users"]
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 2)
        write_model(tmp_path / "model", kind, contents)
    assert_is_like_an_item_with_no_events(fl.load(tmp_path / "model"), "i200", "i204")


def test_a_context_or_feature_of_one_user_tells_nothing_of_them(grouped_shop):
    device = pl.when(pl.col("user") == "u0").then(pl.lit("own laptop")).otherwise(pl.lit("phone"))
    users = {"user": ["u0", "idle", "u1", "u7"], "street": ["Elm", "Elm", "Oak", "Oak"]}
    model = fl.ItemRecommender(context="device", **SMALL).fit(
        grouped_shop.with_columns(device=device), users=users
    )
    assert model.recommend(context={"device": "own laptop"}).equals(model.recommend())
    unheard_of = model.recommend(features={"street": "Ash"})
    assert model.recommend(features={"street": "Elm"}).equals(unheard_of)
    assert not model.recommend(features={"street": "Oak"}).equals(unheard_of)
    assert model.forget("u7").recommend(features={"street": "Oak"}).equals(unheard_of)


def test_the_links_forget_a_user_as_if_they_had_never_come(grouped_shop):
    events = pl.concat([grouped_shop, events_of("ann", ["i0", "i1"])])
    model = fl.ItemRecommender(model="ease", **SMALL).fit(events)
    assert (
        model.recommend(history=["i0"], allow=["i1"], explain=True)["reason"][0] == "goes with i0"
    )
    assert (
        model.forget("ann").recommend(history=["i0"], allow=["i1"], explain=True)["reason"][0]
        == "popular"
    )
