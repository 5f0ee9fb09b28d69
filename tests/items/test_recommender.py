import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._storage import read_model, write_model
from factorloom.errors import FactorloomWarning, InputError, ModelFileError

YOGA = [f"i{7 + 24 * step}" for step in range(4)]
DESKTOP = {"device": "desktop"}  # On a phone, everyone leans to games.


def kinds(table):
    return [name.split()[1] for name in table["name"]]


def test_a_new_user_is_served_from_a_history_from_features_or_from_nothing(fitted, train):
    table = fitted.recommend(history=YOGA, context=DESKTOP, explain=True)
    assert kinds(table).count("yoga") >= 3 and not set(YOGA) & set(table["item"])
    reason = table.filter(pl.col("name").str.contains("yoga"))["reason"][0]
    assert " with " in reason and "yoga" in reason
    assert kinds(fitted.recommend(context=DESKTOP)).count("yoga") <= 1
    plain = fitted.recommend("nobody", 20)
    in_club = kinds(fitted.recommend(features={"club": "yoga"}, k=6))
    assert in_club[0] == "yoga" and in_club.count("yoga") >= kinds(plain[:6]).count("yoga") + 2
    assert plain["fallback"].all()
    most_liked = train.unique(["user", "item"])["item"].value_counts(sort=True)["item"][:40]
    assert set(plain["item"][:5]) <= set(most_liked)


def test_a_history_may_be_a_table_whose_times_give_its_order(fitted):
    times = [f"2024-11-0{day}" for day in range(1, 6)]
    table = pl.DataFrame({"item": [*YOGA, "i0"], "time": times})
    listed = fitted.recommend(history=table)
    assert fitted.recommend(history=table.reverse()).equals(listed)
    assert not fitted.recommend(history=table.with_columns(time=pl.Series(times[::-1]))).equals(
        listed
    )


def test_the_context_moves_the_lists_of_known_and_unknown_users(fitted):
    for users in ([f"u{number}" for number in range(50)], ["nobody"]):
        phone, desktop = (
            fitted.recommend_batch({"user": users, "device": [device] * len(users)})
            for device in ("phone", "desktop")
        )
        assert kinds(phone).count("games") > kinds(desktop).count("games")
        assert phone.drop("device")[:10].equals(
            fitted.recommend(users[0], context={"Device": "phone"})
        )


def test_similar_items_are_of_the_same_kind_for_a_new_item_too(fitted, new_items):
    for item, kind in (("i7", "yoga"), (new_items[0], "audio")):
        table = fitted.similar_items(item)
        assert kinds(table).count(kind) >= 8 and item not in table["item"]


def test_a_vector_index_over_the_embeddings_gives_the_fms_own_lists(shop, train):
    import faiss

    model = fl.ItemRecommender(model="fm", epochs=3, tune=False, context="device").fit(
        train, shop.items, shop.users
    )
    queries = {"user": ["u1", "u2", "nobody"], "device": ["phone", "desktop", "phone"]}
    items, lists = model.item_embeddings(), model.recommend_batch(queries, include_seen=True)
    index = faiss.IndexFlatIP(65)
    index.add(items["vector"].to_numpy())
    scores, found = index.search(model.user_embeddings(queries)["vector"].to_numpy(), 10)
    assert items["item"].gather(found.ravel()).to_list() == lists["item"].to_list()
    assert scores.ravel() == pytest.approx(lists["score"].to_numpy(), abs=1e-4)


def test_an_update_takes_in_events_users_and_items_with_no_refit(model):
    item = {
        "item": ["mat"],
        "name": ["Elm yoga mat"],
        "kind": ["yoga"],
        "tags": ["Elm|line7"],
        "price": [20],
    }
    model.update(
        {"user": ["ann"] * 4, "item": YOGA}, items=item, users={"user": ["bob"], "club": ["yoga"]}
    )
    assert kinds(model.recommend("ann", context=DESKTOP)).count("yoga") >= 3
    assert not set(YOGA) & set(model.recommend("ann", 600)["item"])
    assert model.recommend("bob")["item"].equals(model.recommend(features={"club": "yoga"})["item"])
    assert "goes with" in model.recommend("ann", allow="mat", explain=True)["reason"][0]
    model.update({"user": np.repeat(["u1", "u2", "u3"], 2), "item": ["i5", "bare"] * 3})
    assert "books 5" in model.recommend(history=["i5"], allow="bare", explain=True)["reason"][0]


def test_a_feature_value_in_another_case_is_the_trained_value(model):
    model.update(users={"user": ["ann", "bob"], "club": ["yoga", "Yoga"]})
    assert model.recommend("bob")["score"].equals(model.recommend("ann")["score"])


def test_a_refused_update_changes_nothing(model, fitted):
    with pytest.raises(InputError, match=r"row 1.*time"):
        model.update(
            {"user": ["a", "b"], "item": ["i1", "i2"], "time": ["2024-01-01", "soon"]},
            users={"user": ["c"], "club": ["x"]},
        )
    assert model.describe() == fitted.describe()


def test_a_forgotten_user_is_gone_from_the_file_and_others_keep_their_lists(
    model, fitted, train, tmp_path
):
    model.forget("u123").save(tmp_path / "model")
    assert b'"u123"' not in (tmp_path / "model").read_bytes()
    assert model.describe()["events"] == len(train.filter(pl.col("user") != "u123"))
    assert model.recommend("u123")["fallback"].all()
    assert len(set(model.recommend("u99")["item"]) & set(fitted.recommend("u99")["item"])) >= 9
    with pytest.raises(InputError, match="nobody was forgotten"):
        model.forget(["u5", "u123"])
    assert not model.recommend("u5")["fallback"].any()
    assert (
        model.forget(model.user_embeddings()["user"])
        .recommend("u5", explain=True)["fallback"]
        .all()
    )


@pytest.mark.parametrize(
    "name", ["links/columns", "links/starts", "data/log/item", "data/items/features/columns"]
)
def test_a_file_whose_codes_point_outside_the_model_is_refused(fitted, tmp_path, name):
    fitted.save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    contents.arrays[name] = np.where(
        np.arange(len(array := contents.arrays[name])) == 3, 10**8, array
    ).astype(array.dtype)
    write_model(tmp_path / "model", kind, contents)
    with pytest.raises(ModelFileError, match="outside"):
        fl.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda model: model.recommend("u1", context={"colour": "red"}),
            "no column 'colour'; it has device",
        ),
        (lambda model: model.recommend(features="yoga"), "`features` takes"),
        (lambda model: model.recommend("u1", hour=3), "no argument called hour"),
        (
            lambda model: model.recommend(history={"user": ["a", "b"], "item": ["i1", "i2"]}),
            "several users",
        ),
        (lambda model: model.recommend_batch({"user": ["a", None]}), "row 1"),
        (lambda model: model.update(), "nothing to update"),
        (lambda model: model.update(items={"kind": ["x"]}), "has no column"),
        (lambda model: model.set_params(n_factors=0), "`n_factors`"),
        (lambda model: model.set_params(factors=3), "no parameter factors"),
    ],
)
def test_a_bad_argument_is_named(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)


def test_recent_items_are_a_session_after_the_stored_events_and_any_history(fitted):
    after_history = fitted.recommend("u7", history=YOGA)
    assert after_history.columns[:4] == ["user", "rank", "item", "score"]
    assert fitted.recommend("u7", recent=YOGA).equals(after_history)
    assert fitted.recommend("u7", history=YOGA[:2], recent=YOGA[2:]).equals(after_history)


def test_each_history_in_a_batch_has_its_own_context(fitted):
    lists = fitted.recommend_batch({"history": [YOGA, YOGA], "device": ["phone", "desktop"]})
    for device in ("phone", "desktop"):
        expected = fitted.recommend(history=YOGA, context={"device": device})
        assert lists.filter(device=device)["score"].to_list() == pytest.approx(expected["score"])


def test_the_time_of_a_query_counts_in_any_spelling(fitted):
    midsummer = fitted.recommend("u7", at=1_719_792_000)
    assert not midsummer.equals(fitted.recommend("u7"))
    assert midsummer.equals(fitted.recommend("u7", at="2024-07-01 01:00+01:00"))
    batch = fitted.recommend_batch({"user": ["u7", "u7"], "time": ["2024-07-01", None]})
    assert batch[:10].equals(midsummer) and batch[10:].equals(fitted.recommend("u7"))


def test_a_model_with_no_times_says_that_it_ignores_one(grouped_shop):
    model = fl.ItemRecommender(model="ease", tune=False).fit(grouped_shop)
    with pytest.warns(FactorloomWarning, match="`at` was ignored"):
        model.recommend("u7", at="now")


def test_a_model_whose_times_are_positions_takes_a_number(grouped_shop):
    model = fl.ItemRecommender(model="ease", tune=False).fit(grouped_shop.with_row_index("time"))
    assert len(model.recommend("u7", at=17)) == 10
    with pytest.raises(InputError, match="`at` takes a number"):
        model.recommend("u7", at="now")


def test_a_file_holds_the_features_and_the_context(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    query = {"features": {"club": "yoga"}, "context": {"device": "phone"}, "explain": True}
    loaded = fl.load(tmp_path / "model")
    assert loaded.recommend(**query).equals(fitted.recommend(**query))
    assert loaded.recommend_batch(explain=True).equals(fitted.recommend_batch(explain=True))
    assert loaded.describe() == fitted.describe()
