"""Rules for lists, checked against going down the full ranking by hand. All simulated."""

import copy
import math
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import factorloom as fl
from factorloom._recommend.rules import lists
from factorloom._simulate.city import simulate_city
from factorloom._simulate.items import simulate_shop
from factorloom.errors import FactorloomWarning, InputError

CONDITIONS = {
    "cost<20": lambda row: row["cost"] is not None and row["cost"] < 20,
    "cost >= 7.5": lambda row: row["cost"] is not None and row["cost"] >= 7.5,
    "Maker!=a,B": lambda row: row["maker"] not in ("A", "B"),
    "maker=C": lambda row: row["maker"] == "C",
    "tags=red": lambda row: "red" in row["tags"].split("|"),
    "is_new=true": lambda row: row["is_new"] == "yes",
    "added>2024-03-01": lambda row: row["added"] > "2024-03-01",
}
RULES = st.fixed_dictionaries(
    {
        "where": st.lists(st.sampled_from(list(CONDITIONS)), min_size=1, max_size=2),
        "boost": st.dictionaries(
            st.sampled_from(list(CONDITIONS)), st.sampled_from([0.3, 1.7, 9.0]), max_size=2
        ),
        "max_per": st.dictionaries(st.sampled_from(["maker", "tags"]), st.integers(1, 3)),
        "skip": st.integers(0, 6),
        "k": st.integers(1, 12),
    }
)


def with_columns(table):
    random = np.random.default_rng(0)
    size = len(table)
    return table.with_columns(
        cost=pl.Series(random.integers(1, 100, size) / 2).replace(10, None),
        maker=pl.Series(random.choice([*"ABCDEFGH", ""], size)).replace("", None),
        tags=pl.Series(
            [
                "|".join(random.choice(["red", "blue", *"uvwxyz"], 2, replace=False))
                for _ in range(size)
            ]
        ),
        is_new=pl.Series(random.choice(["yes", "no"], size)),
        added=pl.Series([f"2024-0{month}-15" for month in random.integers(1, 7, size)]),
        available=pl.Series(random.random(size) < 0.9),
    )


@pytest.fixture(scope="module")
def fitted():
    """Each model with its catalogue, and whether its scores are log odds."""
    events, items, _ = simulate_shop(7000, 300, 200)
    events, items = events.drop("device"), with_columns(items)
    city = simulate_city(4000, 100, 200, seed=1)
    places = with_columns(city.places)
    checkins = fl.read_checkins(city.checkins, places=places)
    quick = {"tune": False, "threads": 1}
    models = {
        "two stages": (fl.ItemRecommender(epochs=2, **quick).fit(events, items), items, True),
        "fm": (fl.ItemRecommender(model="fm", epochs=2, **quick).fit(events, items), items, True),
        "ranker": (fl.Recommender(n_factors=8, threads=1).fit(checkins), places, True),
        "tenmf": (fl.TenMF(n_factors=8, epochs=3, threads=1).fit(checkins), places, False),
    }
    assert "second_stage" in models["two stages"][0].describe()
    return models


def by_hand(full, catalogue, are_logs, where, boost, max_per, skip, k):
    noun = catalogue.columns[0]
    rows = full.select(noun, "score").join(catalogue, on=noun, maintain_order="left").to_dicts()
    rows = [row for row in rows if all(CONDITIONS[text](row) for text in where)]
    for row in rows:
        factor = math.prod(by for text, by in boost.items() if CONDITIONS[text](row))
        scaled = row["score"] * factor if row["score"] > 0 else row["score"] / factor
        row["score"] = row["score"] + math.log(factor) if are_logs else scaled
    listed, counts = [], Counter()
    for row in sorted(rows, key=lambda row: -row["score"]):
        values = [
            (name, value) for name in max_per for value in (row[name] or "").split("|") if value
        ]
        if all(counts[name, value] < max_per[name] for name, value in values):
            listed.append(row)
            counts.update(values)
    return listed[skip : skip + k]


@pytest.mark.parametrize(
    ("name", "ranks_whole"),
    [("two stages", True), ("ranker", True), ("fm", True), ("fm", False), ("tenmf", False)],
)
@settings(max_examples=25)
@given(
    rules=RULES,
    user=st.sampled_from(["u3", "u8", "u21"]),
    seen=st.sampled_from([{}, {"include_seen": True}, {"only_seen": True}]),
)
def test_rules_give_the_list_that_a_person_would(fitted, name, ranks_whole, rules, user, seen):
    model, catalogue, are_logs = fitted[name]
    noun = catalogue.columns[0]
    full = model.recommend(user, k=1000, **seen)
    assert set(full[noun]) <= set(catalogue.filter("available")[noun])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lists, "_MOST_ITEMS_RANKED_WHOLE", 1000 if ranks_whole else 0)
        listed = model.recommend(user, **rules, **seen)
    expected = by_hand(full, catalogue, are_logs, **rules)
    np.testing.assert_allclose(
        listed["score"], [row["score"] for row in expected], rtol=1e-4, atol=1e-5
    )
    if listed["score"].round(4).n_unique() == len(listed) and (listed["score"] != 0).all():
        assert listed[noun].to_list() == [row[noun] for row in expected]
    assert listed["rank"].to_list() == [1 + rules["skip"] + place for place in range(len(listed))]


@pytest.mark.parametrize("name", ["two stages", "ranker"])
def test_a_shortlist_is_never_short_and_is_explained(fitted, name, monkeypatch):
    monkeypatch.setattr(lists, "_MOST_ITEMS_RANKED_WHOLE", 0)
    model, catalogue, _ = fitted[name]
    rules = {"where": ["cost<20"], "boost": {"maker=C": 50.0}, "max_per": {"maker": 1}}
    table = model.recommend_batch(["u3", "nobody", "u8"], 40, explain=True, **rules)
    for user, listed in table.partition_by("user", as_dict=True).items():
        expected = by_hand(model.recommend(*user, k=1000), catalogue, True, skip=0, k=40, **rules)
        assert len(listed) == len(expected) > 8 and listed["reason"].null_count() == 0


@pytest.mark.parametrize("name", ["two stages", "ranker"])
def test_rules_apply_to_similar_ones_and_outlast_a_file(fitted, name, tmp_path):
    model, catalogue, _ = fitted[name]
    noun = catalogue.columns[0]
    model.save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    item = model.recommend("u3")[noun][0]
    rules = {"where": ["tags=red"], "boost": {}, "max_per": {"maker": 1}, "skip": 2, "k": 4}
    expected = by_hand(model.similar_items(item, 1000), catalogue, False, **rules)
    assert model.similar_items(item, **rules)[noun].to_list() == [row[noun] for row in expected]


@pytest.mark.parametrize("name", ["two stages", "ranker"])
def test_an_update_changes_only_the_columns_that_it_has(fitted, name):
    model, catalogue, _ = fitted[name]
    noun = catalogue.columns[0]
    model = copy.deepcopy(model)
    before = model.recommend("u3", k=5, where="maker=C")[noun].to_list()
    model.update(None, [{noun: before[0], "available": 0}])
    assert model.recommend("u3", k=4, where="maker=C")[noun].to_list() == before[1:]
    with pytest.raises(InputError, match="'soon' in column 'available' is not true"):
        model.update(None, [{noun: before[1], "available": "soon"}])
    model.update(None, [{noun: before[0], "available": 3}])
    assert model.recommend("u3", k=5, where="maker=C")[noun].to_list() == before


def test_a_venue_can_open_and_be_renamed(fitted, cli, tmp_path):
    model, places, _ = fitted["ranker"]
    model.save(tmp_path / "model")
    known = model.recommend("u3")["place"][0]
    lat, lon = places.select("lat", "lon").row(0)
    (tmp_path / "places.csv").write_text(
        f"place,name,category,lat,lon,public,cost\nnew,Newton's,Cafe,{lat},{lon},true,0.25\n"
        f"flat,,Cafe,{lat},{lon},,0.25\n{known},Renamed,,,,true,0.25\n"
    )
    cli(
        "poi",
        "update",
        tmp_path / "model",
        "--places",
        tmp_path / "places.csv",
        "-o",
        tmp_path / "model",
    )
    asked = (
        "poi",
        "recommend",
        tmp_path / "model",
        "--user",
        "u3",
        "--where",
        "cost<0.5",
        "--json",
    )
    for when in ((), ("--hour", 12)):
        listed = cli(*asked, *when).json["places"]
        assert sorted(place["name"] for place in listed) == ["Newton's", "Renamed"]
    updated = fl.load(tmp_path / "model").update(places=[{"place": "new", "public": None}])
    assert "new" in updated.recommend("u3", where="cost<0.5")["place"]
    with pytest.warns(FactorloomWarning, match="'public'"):
        copy.deepcopy(model).update(places=[{"place": "other", "name": "Other"}])


def test_the_command_spells_the_rules(fitted, cli, tmp_path):
    model = fitted["two stages"][0]
    model.save(tmp_path / "model")
    asked = ("items", "recommend", tmp_path / "model", "--user", "u3", "--json")
    flags = ("--where", "cost<20", "--where", "maker!=A,B", "--max-per", "maker=2", "--skip", 3)
    expected = model.recommend(
        "u3",
        where=["cost<20", "maker!=A,B"],
        max_per={"maker": 2},
        boost={"is_new=true": 1.5},
        skip=3,
    )
    assert cli(*asked, *flags, "--boost", "is_new=true:1.5").json["items"] == expected.to_dicts()
    assert "no item has the value 'Q'" in cli(*asked, "--where", "maker=Q").err
    for flags, words in (
        (("--where", "cost"), "such as 'price<20'"),
        (("--where", "colour=red"), "no column 'colour'; it has item, name"),
        (("--where", "maker<3"), "no numbers or dates"),
        (("--where", "cost<cheap"), "cost<cheap"),
        (("--max-per", "maker=0"), "--max-per must be a whole number, 1 or more"),
        (("--boost", "maker=A"), "CONDITION:FACTOR"),
        (("--boost", "maker=A:-1"), "from 0.0001 to 10,000"),
        (("--skip", -1), "0 or more"),
    ):
        assert words in cli(*asked, *flags, status=2).err
