"""Tables of items and users, at a fit and in an update. The shop is simulated."""

import json

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import FactorloomWarning, InputError

# User u has 6 of the items i0 to i35 of the group u % 3. The items i36 to i47 have no event.
RANDOM = np.random.default_rng(0)
EVENTS = pl.DataFrame(
    [
        (f"u{user}", f"i{3 * at + user % 3}")
        for user in range(45)
        for at in RANDOM.choice(12, 6, replace=False)
    ],
    ["user", "item"],
    orient="row",
)
GROUPS = np.arange(48) % 3
ITEMS = pl.DataFrame({"item": [f"i{number}" for number in range(48)]})
NEW = ITEMS["item"][36:].to_list()
TAGS = [[f"group{group}", f"w{number}", f"t{number % 4}"] for number, group in enumerate(GROUPS)]
for tags in TAGS[::5]:
    tags.append(f"only{tags[1]}")  # Cells with equal numbers of parts are not surely lists.
VECTORS = (RANDOM.normal(size=(3, 8))[GROUPS] + 0.3 * RANDOM.normal(size=(48, 8))).round(3)


def fit(items=None, users=None, events=EVENTS, reading=None, **params):
    recommender = fl.ItemRecommender(**{"model": "ease", "tune": False, "threads": 1} | params)
    return recommender.fit(events, items, users, **reading or {})


def share_of_own_group(model):
    """Of the new items that are listed first; a third by chance."""
    lists = model.recommend_batch(k=4, allow=NEW)
    user, item = (lists[column].str.slice(1).cast(int) % 3 for column in ("user", "item"))
    return (user == item).mean()


def neighbours(model, item):
    return model.similar_items(item, k=5)["item"].to_list()


@pytest.mark.parametrize(
    ("column", "spell"),
    [("x", ", ".join), ("x", repr), ("x", json.dumps), ("x", ";".join), ("x:token_seq", " ".join)],
)
def test_tags_in_any_spelling_place_new_items(column, spell):
    assert share_of_own_group(fit(ITEMS.with_columns(pl.Series(column, map(spell, TAGS))))) == 1


@pytest.mark.parametrize("spelled", ["group1, fresh", "['group1', 'fresh']"])
def test_an_update_may_spell_its_tags_in_another_way(spelled):
    model = fit(ITEMS.with_columns(tags=pl.Series(TAGS)))
    model.update(items={"item": ["new"], "tags": [spelled]})
    assert all(int(item[1:]) % 3 == 1 for item in neighbours(model, "new"))


@pytest.mark.parametrize(("kind", "spell"), [("ease", str), ("fm", np.ndarray.tolist)])
def test_vectors_place_new_items(kind, spell, tmp_path):
    items = ITEMS.with_columns(embedding=pl.Series([spell(vector) for vector in VECTORS]))
    fit(items, model=kind, n_factors=8, epochs=20).save(tmp_path / "model")
    assert share_of_own_group(fl.load(tmp_path / "model")) > 0.9


def test_a_new_user_is_placed_by_a_vector():
    users = pl.DataFrame(
        {"user": [f"u{user}" for user in range(45)], "taste": VECTORS[:45].tolist()}
    )
    model = fit(users=users, model="fm", n_factors=8, epochs=20)
    listed = model.recommend(features={"taste": VECTORS[46]}, k=5)["item"]
    assert all(int(item[1:]) % 3 == 1 for item in listed)


def test_words_match_in_any_case_and_an_absent_column_is_missing():
    titles = [
        " ".join(tags).upper() if number % 2 else " ".join(tags).title()
        for number, tags in enumerate(TAGS)
    ]
    model = fit(
        ITEMS.with_columns(title=pl.Series(titles), price=np.arange(48) + 0.5), multi={"title": " "}
    )
    model.update(items={"item": ["new"], "title": ["gRoup2 lamp"]})
    assert all(int(item[1:]) % 3 == 2 for item in neighbours(model, "new"))


def test_a_known_item_keeps_the_features_that_an_update_lacks():
    model = fit(
        ITEMS.with_columns(group=pl.Series([f"g{group}" for group in GROUPS]), colour=pl.lit("red"))
    )
    before = neighbours(model, "i40")
    assert neighbours(model.update(items={"item": ["i40"], "colour": ["red"]}), "i40") == before


@pytest.mark.parametrize("items", [None, ITEMS.with_columns(kind=GROUPS)])
def test_a_feature_that_the_fit_lacked_is_named(items):
    with pytest.warns(FactorloomWarning, match="ignored 'genre'"):
        fit(items).update(items=ITEMS.with_columns(genre=GROUPS))


@pytest.mark.parametrize(
    "update",
    [
        {"items": ITEMS.select(pl.col("item").str.to_uppercase())},
        {"items": {"item": ["I7"]}},
        {"users": {"user": ["U1", "U2"]}},
        {"events": EVENTS.with_columns(pl.col("item").str.to_uppercase())},
    ],
)
def test_known_ids_in_another_case_are_refused(update):
    with pytest.raises(InputError, match=r"letter case.*written alike"):
        fit(ITEMS).update(**update)


@pytest.mark.parametrize("events_have_header", [True, False])
def test_a_side_file_with_no_header(tmp_path, events_have_header):
    events = tmp_path / "events.csv"
    EVENTS.write_csv(events, include_header=events_have_header)
    lines = (
        f"i{number}|Film {number}{', The' * (number % 4 == 0)}|0|{group == 0:d}|{group == 1:d}\n"
        for number, group in enumerate(GROUPS)
    )
    items = tmp_path / "u.item"
    items.write_text("".join(lines))
    with pytest.raises(InputError, match=r"u\.item has no header.*`header=False`"):
        fit(items)
    model = fit(items, events=events, reading={"header": False})
    assert (model.describe()["events"], share_of_own_group(model)) == (len(EVENTS), 1)
    assert model.recommend("u0", allow=["i36"])["name"].to_list() == ["Film 36, The"]


def test_a_side_file_keeps_its_header_beside_events_with_none(tmp_path):
    events = tmp_path / "events.csv"
    EVENTS.write_csv(events, include_header=False)
    items = tmp_path / "items.csv"
    ITEMS.with_columns(kind=GROUPS).write_csv(items)
    facts = fit(items, events=events, reading={"header": False}).describe()
    assert (facts["items"], facts["item_features"]) == (48, ["kind"])


def test_unquoted_reaches_the_side_file_that_needs_it_and_spares_the_others(tmp_path):
    events = tmp_path / "events.csv"
    EVENTS.write_csv(events, quote_style="always")
    items = tmp_path / "items.csv"
    items.write_text('item,name\ni0,"Odd" Bob\n' + "".join(f"i{n},x\n" for n in range(1, 36)))
    users = tmp_path / "users.csv"
    users.write_text("user,city\n" + "".join(f'u{n},"Austin, TX"\n' for n in range(45)))
    with pytest.raises(InputError, match="`format='unquoted'`"):
        fit(items, users, events)
    model = fit(items, users, events, reading={"format": "unquoted"})
    assert model.recommend("u1", allow=["i0"])["name"].to_list() == ['"Odd" Bob']


def test_one_new_id_may_differ_only_in_case_if_the_known_ids_mix_cases():
    model = fit(events=pl.concat([EVENTS, pl.DataFrame({"user": ["u1"], "item": ["Qz"]})]))
    with pytest.warns(FactorloomWarning, match="taken to be other items"):
        model.update({"user": ["u2"], "item": ["qZ"]})
    assert model.describe()["items"] == 38


NOUNS = ["Teapot,", "(LAMP)", "kid's"]
TITLES = pl.Series([f"The {NOUNS[group]} Model{number}" for number, group in enumerate(GROUPS)])


@pytest.mark.parametrize("column", ["name", "title", "blurb"])
def test_the_words_of_titles_place_new_items(column, tmp_path):
    fit(ITEMS.with_columns(TITLES.alias(column))).save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    assert share_of_own_group(model) == 1
    model.update(items={"item": ["new", "newer"], column: ["A tall lamp!", "Kids chair"]})
    assert all(int(item[1:]) % 3 == 1 for item in neighbours(model, "new"))
    assert all(int(item[1:]) % 3 == 2 for item in neighbours(model, "newer"))


@pytest.mark.parametrize("ignored", ["name", "title"])
def test_ignored_titles_are_still_shown(ignored):
    model = fit(ITEMS.with_columns(title=TITLES), ignore=ignored)
    assert "item_features" not in model.describe()
    assert model.recommend("u0", allow=["i36"])["name"].to_list() == [TITLES[36]]


def test_a_phrase_that_many_items_share_stays_a_category():
    brands = pl.Series(["Acme Home Goods", "Acme Garden", "Home Garden"]).gather(GROUPS)
    model = fit(ITEMS.with_columns(brand=brands), model="fm", n_factors=8, epochs=20)
    reason = model.recommend("u0", allow=["i36"], explain=True)["reason"].item()
    assert "suits your taste in brand Acme Home Goods" in reason


def test_the_names_of_users_are_not_split_into_words():
    names = [f"{NOUNS[user % 3]} Smith{user}" for user in range(45)]
    users = pl.DataFrame({"user": [f"u{user}" for user in range(45)], "name": names})
    with pytest.warns(FactorloomWarning, match="'name' is unique for each row"):
        assert "user_features" not in fit(users=users).describe()
