"""Files of events and items as people save them, and the faults in them."""

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._recommend.recommender import fitted_of
from factorloom.errors import FactorloomWarning, InputError

CLEAN = "user,item,time\n007,b,1700000300\n007,a,1700000100\nNA,b,1700000200\n"


@pytest.fixture
def fit(tmp_path):
    """Fit a model on tables, or on files that hold the given texts."""

    def as_source(table, name):
        if not isinstance(table, str):
            return table
        (tmp_path / name).write_text(table)
        return tmp_path / name

    def run(events, items=None, **roles):
        model = fl.ItemRecommender(model="ease", tune=False, threads=1, **roles)
        return model.fit(as_source(events, "events.csv"), as_source(items, "items.csv"))

    return run


@pytest.mark.parametrize(
    ("text", "roles"),
    [
        (CLEAN, {}),
        (
            "My export\n\nMovie ID;Timestamp;UserId\r\nb;2023-11-14 22:18:20;007\r\n"
            "a;2023-11-14 22:15:00;007\r\n;;\r\nb;2023-11-14 22:16:40;NA",
            {},
        ),
        ("user_id:token\titem_id:token\ttimestamp:float\n007\tb\t3\n007\ta\t1\nNA\tb\t2\n", {}),
        (
            CLEAN.replace("user,item,time", "who,what,then"),
            {"columns": {"user": "who", "item": "2", "time": "then"}},
        ),
        (CLEAN.partition("\n")[2], {"columns": {"time": "3"}}),
    ],
)
def test_files_as_people_save_them_give_the_same_events(fit, likes, text, roles):
    model = fit(text, **roles)
    assert model.users()["user"].to_list() == ["007", "NA"]
    assert (likes(model, "007"), likes(model, "NA")) == (["a", "b"], ["b"])


def test_an_id_is_one_however_it_is_typed(fit):
    items = {"id": ["7", " 8", "9"], "kind": ["a", "a", "b"]}
    facts = fit({"user": [1, 2], "item": [7.0, 8.0]}, items).describe()
    assert (facts["items"], facts["items_without_events"]) == (3, 1)


def test_a_row_with_no_user_is_dropped_and_counted(fit):
    with pytest.warns(FactorloomWarning, match="Dropped 1 row"):
        assert fit(CLEAN + ",a,1700000100\n").describe()["dropped"] == {"no user or item": 1}


def test_a_low_rating_is_seen_but_not_liked(fit, likes):
    model = fit("user,item,rating\nu,a,5\nu,b,2\nu,c,\n", min_rating=4)
    assert likes(model, "u") == ["a"]
    assert model.seen_items("u")["item"].to_list() == ["a", "b", "c"]


def test_repeats_add_up_and_a_huge_weight_is_capped(fit):
    model = fit("user,item,weight\nu,a,2\nu,b,2\nu,b,2\nu,b,2\nu,c,1e300\n")
    assert fitted_of(model).model.data.log.likes.strengths.tolist() == [1, 2, 5]


def test_features_are_categories_lists_and_quantities_and_a_title_is_a_name(fit):
    number = np.arange(200)
    table = pl.DataFrame(
        {"item": number, "title": [f"T{n}" for n in number], "price": number + 0.5}
    )
    table = table.with_columns(tags=pl.lit("p;q"))
    model = fit({"user": [1], "item": [0]}, table, multi={"tags": ";"})
    items = fitted_of(model).model.data.items
    assert (model.describe()["item_features"], items.names[0]) == (["price", "tags"], "T0")
    cheap, near, dear = items.features[items.codes(pl.Series(["0", "30", "199"]))].toarray()
    labels = [f"{one.name} {label}" for one in items.coder.encoder.fields for label in one.labels()]
    assert {labels[at] for at in np.flatnonzero(cheap * dear)} == {"tags p", "tags q"}
    assert cheap @ near > 2


@pytest.mark.parametrize(
    ("events", "items", "roles", "message"),
    [
        ("user,thing\na,b\n", None, {}, "no column for the item; its columns are 'user', 'thing'"),
        ("user,item\n", None, {}, "has no event"),
        (CLEAN, None, {"columns": {"time": "then"}}, "no column 'then', named for time"),
        (CLEAN, None, {"columns": {"user": "item", "item": "item"}}, "two roles"),
        (CLEAN + "x,a,soon\n", None, {}, "line 5: 'soon'"),
        ("user,item,weight\na,b,1\na,c,2 kg\n", None, {}, "line 3: '2 kg'.*'weight': ''"),
        ("user,item,time\na,b,03/04/2024\n", None, {}, "date_order"),
        (CLEAN, None, {"min_rating": 3}, "no ratings"),
        ("user,item,rating\na,b,1\n", None, {"min_rating": 3}, "lower `min_rating`"),
        (CLEAN, None, {"context": ["item"]}, "holds ids"),
        (CLEAN, None, {"context": ["device"]}, "no column 'device'"),
        (CLEAN, "item,kind\na,x\nb,x\n", {"multi": {"tags": "|"}}, "no table has a column 'tags'"),
        (CLEAN, "item,kind\na,x\na,y\n", {}, "line 3: 'a' in column 'item' is there twice"),
        (CLEAN, "item,kind\nA1,x\nB1,x\n", {}, "written alike"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fit, events, items, roles, message):
    with pytest.raises(InputError, match=message):
        fit(events, items, **roles)
