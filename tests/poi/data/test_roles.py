"""Guessing the roles of columns, turning a guess off, and holding later tables to the fit."""

import polars as pl
import pytest

import factorloom as fl
from factorloom._storage import read_model, write_model
from factorloom.errors import FactorloomError, FactorloomWarning, InputError

TIMES = [f"2024-05-0{day} 1{day}:30:00" for day in range(1, 5)]
ROWS = pl.DataFrame({"user": list("aabb"), "place": list("xyxz"), "time": TIMES})


def fit(rows, **options):
    return fl.Recommender("popular", min_visitors=1).fit(fl.read_checkins(rows, **options))


def roles(rows, **options):
    return fl.read_checkins(rows, **options).describe()["roles"]


@pytest.mark.parametrize("read", [fl.read_checkins, lambda rows: fit(ROWS[:1]).update(rows[1:])])
def test_dropped_checkins_are_a_warning(read):
    with pytest.warns(FactorloomWarning, match="Dropped 1 check-ins with no place"):
        read(ROWS.with_columns(place=pl.Series(["x", "y", None, "z"])))


@pytest.mark.parametrize("role", ["lat", "category", "name", "offset"])
def test_a_guessed_role_can_be_turned_off(role, cli, tmp_path):
    rows = ROWS.with_columns(
        lat=40.7, lon=-74.0, category=pl.lit("Bar"), name=pl.lit("Moe's"), offset=-300
    )
    assert role in roles(rows)
    assert role not in roles(rows, columns={role: None})
    rows.write_csv(tmp_path / "rows.csv")
    flags = "--model", "popular", "--column", f"{role}=", "--json"
    assert (
        role
        not in cli("poi", "fit", tmp_path / "rows.csv", "-o", tmp_path / "model", *flags).json[
            "roles"
        ]
    )


def test_a_role_that_was_turned_off_stays_off_in_an_update():
    rows = ROWS.with_columns(category=pl.lit("Bar"))
    model = fit(rows[:3], columns={"category": None}).update(rows[3:])
    assert model.places().columns == ["place"]


def test_a_public_column_can_be_turned_off():
    checkins = fl.read_checkins(
        ROWS, places=[{"place": "y", "name": "Y", "public": 1}], columns={"public": None}
    )
    assert fl.Recommender("popular").fit(checkins).places()["place"].to_list() == ["x"]


@pytest.mark.parametrize("day_column", ["event_date", "date"])
def test_the_finer_time_column_is_preferred(day_column):
    rows = ROWS.select(
        pl.col("time").str.head(10).alias(day_column), "place", session_id=1, user_pseudo_id="user"
    )
    found = roles(rows.with_columns(event_timestamp=pl.Series(TIMES)))
    assert found == {"user": "user_pseudo_id", "place": "place", "time": "event_timestamp"}


def test_a_finer_id_column_is_asked_about():
    rows = ROWS.rename({"place": "store_id"}).with_columns(location=pl.lit("Leeds"))
    with pytest.raises(InputError, match="'location', or 'store_id'"):
        roles(rows)
    assert roles(rows, columns={"place": "store_id"})["place"] == "store_id"


def test_later_tables_use_the_columns_of_the_fit(tmp_path):
    rows = ROWS.rename({"user": "member_no"}).with_columns(user=pl.lit("clerk"))
    fit(rows[:3], columns={"user": "member_no"}).save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    assert model.recommend_batch(rows[2:3])["user"].to_list() == ["b"]
    assert model.recommend_batch({"user": ["b"], "hour": [9]})["place"].to_list() == ["y"]
    for other in (rows.drop("member_no"), rows.drop("member_no").rename({"user": "visitor_id"})):
        with pytest.raises(InputError, match="no column 'member_no', which the model was fitted"):
            model.update(other)
    assert model.update(rows[3:]).users()["user"].to_list() == ["a", "b"]


def test_an_update_with_no_header_has_the_layout_of_the_fit(tmp_path):
    rows = ROWS.select("place", "user", "time")
    rows[3:].write_csv(tmp_path / "later.csv", include_header=False)
    assert fit(rows[:3]).update(tmp_path / "later.csv").visited_places("b")["place"].to_list() == [
        "x",
        "z",
    ]


def test_an_update_needs_the_weekday_that_the_fit_had():
    rows = ROWS.drop("time").with_columns(hour=9, weekday=pl.lit("Mon"))
    with pytest.raises(InputError, match="no column for the weekday"):
        fit(rows).update(rows.drop("weekday"))


def test_new_places_without_the_category_of_the_fit_are_a_warning():
    with pytest.warns(FactorloomWarning, match="'z', have no category; the fit read it from 'cat'"):
        fit(ROWS[:3].with_columns(cat=pl.lit("Bar"))).update(ROWS[3:])


@pytest.mark.parametrize("name", ["client_id", "reviewerID", "user_id:token", "session_id"])
def test_a_user_has_the_same_usual_names_as_for_items(name):
    rows = ROWS.rename({"user": name})
    events = fl.evaluation.check(rows.rename({"place": "item"}), job="items")
    assert roles(rows)["user"] == events["columns"]["user"] == name


@pytest.mark.parametrize("other", ["account_id", "client_id", "session_id"])
def test_a_visitor_comes_before_an_id_that_may_be_no_person(other):
    rows = ROWS.rename({"user": "username"}).with_columns(pl.int_range(4).alias(other))
    assert roles(rows)["user"] == "username"


def test_a_file_is_known_again_with_its_rows_in_another_order():
    with pytest.warns(FactorloomWarning, match="already taken the rows"):
        assert len(fit(ROWS).forget("b").update(ROWS.reverse()).users()) == 1


def test_a_model_file_whose_role_is_no_name_is_refused(tmp_path):
    fit(ROWS).save(tmp_path / "model")
    kind, contents = read_model(tmp_path / "model")
    contents.meta["checkins"]["roles"]["user"] = 0.5
    contents.meta["checkins"]["columns"] = []
    write_model(tmp_path / "model", kind, contents)
    with pytest.raises(FactorloomError, match="not a usable model"):
        fl.load(tmp_path / "model")
