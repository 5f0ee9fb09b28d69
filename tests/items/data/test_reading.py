import numpy as np
import polars as pl
import pytest

from factorloom._items.data.reading import read_data
from factorloom._items.params import ItemRoles
from factorloom._tables import ReadOptions
from factorloom.errors import FactorloomWarning, InputError

CLEAN = "user,item,time\n007,b,1700000300\n007,a,1700000100\nNA,b,1700000200\n"


@pytest.fixture
def read(tmp_path):
    def run(events, items=None, **roles):
        for name, text in (("events.csv", events), ("items.csv", items)):
            if isinstance(text, str):
                (tmp_path / name).write_text(text)
        given = (
            tmp_path / name if isinstance(text, str) else text
            for name, text in (("events.csv", events), ("items.csv", items))
        )
        return read_data(*given, None, ItemRoles(**roles), ReadOptions())

    return run


def liked(data):
    starts, items, _ = data.log.likes
    return {
        user: data.items.ids.gather(items[starts[at] : starts[at + 1]]).to_list()
        for at, user in enumerate(data.users.ids)
    }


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
def test_files_as_people_save_them_give_the_same_events(read, text, roles):
    assert liked(read(text, **roles)) == {"007": ["a", "b"], "NA": ["b"]}


def test_an_id_is_one_however_it_is_typed(read):
    data = read(
        {"user": [1, 2], "item": [7.0, 8.0]}, {"id": ["7", " 8", "9"], "kind": ["a", "a", "b"]}
    )
    assert data.items.ids.to_list() == ["7", "8", "9"]
    assert data.describe()["items_without_events"] == 1


def test_a_row_with_no_user_is_dropped_and_counted(read):
    with pytest.warns(FactorloomWarning, match="Dropped 1 row"):
        assert read(CLEAN + ",a,1700000100\n").dropped == {"no user or item": 1}


def test_a_low_rating_is_seen_but_not_liked(read):
    data = read("user,item,rating\nu,a,5\nu,b,2\nu,c,\n", min_rating=4)
    assert liked(data) == {"u": ["a"]}
    assert data.log.counts.nnz == 3


def test_repeats_add_up_and_a_huge_weight_is_capped(read):
    data = read("user,item,weight\nu,a,2\nu,b,2\nu,b,2\nu,b,2\nu,c,1e300\n")
    assert data.log.likes.strengths.tolist() == [1, 2, 5]


def test_features_are_categories_lists_and_quantities_and_a_title_is_a_name(read):
    number = np.arange(200)
    items = pl.DataFrame(
        {"item": number, "title": [f"T{each}" for each in number], "price": number + 0.5}
    )
    data = read(
        {"user": [1], "item": [0]}, items.with_columns(tags=pl.lit("p;q")), multi={"tags": ";"}
    )
    features, labels = (
        data.items.features[data.items.codes(pl.Series(["0", "30", "199"]))].toarray(),
        data.items.coder.labels,
    )
    assert data.items.coder.columns == ["price", "tags"] and data.items.names[0] == "T0"
    assert {labels[at] for at in np.flatnonzero(features[0] * features[2])} == {"tags p", "tags q"}
    assert features[0] @ features[1] > 2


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
def test_bad_input_is_refused_with_its_cause(read, events, items, roles, message):
    with pytest.raises(InputError, match=message):
        read(events, items, **roles)
