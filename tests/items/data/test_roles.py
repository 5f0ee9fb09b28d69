"""Which column takes which role, at a fit and later, and what ratings and returns then mean."""

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._recommend.recommender import fitted_of
from factorloom.errors import FactorloomWarning, InputError
from tests.saved_models import specimens

pytestmark = pytest.mark.filterwarnings("ignore:.*no use is made")

# Each of 12 users has three of the items i0 to i5.
PAIRS = pl.DataFrame(
    [(f"u{user}", f"i{(user + step) % 6}") for user in range(12) for step in range(3)],
    ["user", "item"],
    orient="row",
)
EPOCHS = 1_700_000_000 + 1001 * np.arange(len(PAIRS))


def fit(events, *tables, reading=None, **params):
    return fl.ItemRecommender(model="ease", tune=False, threads=1, **params).fit(
        events, *tables, **reading or {}
    )


def dates(form):
    return pl.from_epoch(pl.Series(EPOCHS)).dt.strftime(form)


@pytest.mark.parametrize(
    ("low", "high", "threshold"), [(1, 5, 4), (2.5, 4.5, 3.5), (4, 9, 7), (0, 1, 0.5), (-1, 1, 1)]
)
def test_an_item_that_everyone_rated_low_is_not_popular(low, high, threshold):
    hated = PAIRS.select("user").unique().with_columns(item=pl.lit("bad"), rating=float(low))
    model = fit(pl.concat([PAIRS.with_columns(rating=float(high)), hated]))
    assert "bad" not in model.recommend("stranger", k=6)["item"]
    assert model.describe()["min_rating"] == threshold


def test_a_purchase_is_a_like_until_it_is_rated_low(likes):
    model = fit(PAIRS.with_columns(stars=pl.when(pl.col("user") == "u1").then(5)))
    assert likes(model, "u0") == ["i0", "i1", "i2"]
    model.update({"user": ["u0", "u0", "u0"], "item": ["i0", "i1", "i1"], "stars": [1, 1, 5]})
    assert likes(model, "u0") == ["i1", "i2"]


def test_a_scale_that_leaves_few_likes_is_asked_for():
    with pytest.raises(InputError, match=r"scale is unclear.*`min_rating`"):
        fit(PAIRS.with_columns(rating=2))


def test_a_return_cancels_a_purchase_and_an_empty_quantity_is_a_view(likes):
    rows = {
        "user": ["x"] * 6,
        "item": ["i0", "i0", "i1", "i1", "i2", "i3"],
        "quantity": [2, -2, 3, -1, None, -1],
    }
    model = fit(pl.concat([PAIRS.with_columns(quantity=pl.lit(1, pl.Int64)), pl.DataFrame(rows)]))
    assert (likes(model, "x"), model.describe()["returns"]) == (["i1", "i2"], 3)
    assert likes(model.update({"user": ["x"], "item": ["i1"], "quantity": [-2]}), "x") == ["i2"]


@pytest.mark.parametrize("role", ["rating", "weight", "time"])
def test_a_guessed_role_can_be_turned_off_for_good(role, tmp_path):
    events = PAIRS.with_columns(pl.lit("n.d.").alias(role))
    with pytest.raises(InputError, match=f"'{role}': ''"):
        fit(events)
    fit(events, columns={role: None}).save(tmp_path / "model")
    assert fl.load(tmp_path / "model").update(events[:2]).describe()["columns"] == {
        "user": "user",
        "item": "item",
    }


@pytest.mark.parametrize(("role", "column"), [("rating", "stars"), ("weight", "plays")])
def test_later_events_need_the_rating_or_weight_of_the_fit(role, column):
    model, later = (
        fit(PAIRS.with_columns(pl.lit(5).alias(column))),
        {"user": ["u0"], "item": ["i5"]},
    )
    for use in (model.update, lambda events: fl.evaluation.evaluate(model, events)):
        with pytest.raises(
            InputError, match=f"no column '{column}', which the model was fitted with"
        ):
            use(later)
    assert (
        fitted_of(model.update(later, columns={role: None})).model.data.log.likes.strengths.min()
        == 1
    )


def test_later_ratings_on_a_longer_scale_are_refused():
    with pytest.raises(InputError, match="row 1: '9' in column 'rating' is off the fit's scale"):
        fit(PAIRS.with_columns(rating=5)).update(
            {"user": ["x", "x"], "item": ["i0", "i1"], "rating": [4, 9]}
        )


ONE_STAR = {"user": ["x", "y"], "item": ["i0", "i0"], "rating": [1, 1]}
ONE_STAR_HISTORY = {"item": ["i0", "i1"], "rating": [1, 1]}


def test_ratings_are_refused_by_a_model_that_was_fitted_with_none(cli, tmp_path):
    model = fit(PAIRS)
    refusal = "'rating' cannot be used.*no scale of ratings.*fit again"
    for columns in (None, {"rating": "rating"}):
        with pytest.raises(InputError, match=refusal):
            model.update(ONE_STAR, columns=columns)
    with pytest.raises(InputError, match=refusal):
        model.recommend(history=ONE_STAR_HISTORY)
    assert model.describe()["events"] == len(PAIRS)

    model.save(tmp_path / "model")
    pl.DataFrame(ONE_STAR).write_csv(tmp_path / "later.csv")
    update = "items", "update", tmp_path / "model", tmp_path / "later.csv", "-o", tmp_path / "new"
    assert "--column rating=" in cli(*update, status=2).err
    cli(*update, "--column", "rating=")
    assert fl.load(tmp_path / "new").describe()["events"] == len(PAIRS) + 2


def test_ratings_that_are_empty_or_were_turned_off_at_the_fit_are_not_refused():
    unrated = ONE_STAR | {"rating": [None, None]}
    assert fit(PAIRS).update(unrated).describe()["events"] == len(PAIRS) + 2
    model = fit(PAIRS, columns={"rating": ""})
    assert len(model.recommend(history=ONE_STAR_HISTORY))
    assert model.update(ONE_STAR).describe()["events"] == len(PAIRS) + 2


def test_a_format_2_model_goes_on_ignoring_ratings_with_a_warning(tmp_path):
    fl.load(specimens.FOLDER / "format_2/items-ease.safetensors").save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    with pytest.warns(FactorloomWarning, match="'rating' is ignored.*no scale of ratings"):
        model.update(ONE_STAR)
    with pytest.warns(FactorloomWarning, match="'rating' is ignored"):
        model.recommend(history=ONE_STAR_HISTORY)
    with pytest.raises(InputError, match="'rating' cannot be used"):
        model.update(ONE_STAR, columns={"rating": "rating"})


@pytest.mark.parametrize(
    ("lowest", "highest", "threshold"), [(1, 3, 3), (0, 2, 2), (1, 4, 3), (1, 7, 5), (1, 10, 7)]
)
def test_the_threshold_suits_the_length_of_the_scale(lowest, highest, threshold):
    ratings = np.resize(np.arange(lowest, highest + 1), len(PAIRS))
    assert fit(PAIRS.with_columns(rating=ratings)).describe()["min_rating"] == threshold


@pytest.mark.parametrize("name", ["score", "rate", "star", "Rating (1-5)"])
def test_other_names_of_a_rating(name):
    stars = pl.Series(name, np.resize([1, 4, 5], len(PAIRS)))
    assert fit(PAIRS.with_columns(stars)).describe()["columns"]["rating"] == name


def test_a_score_that_does_not_look_like_stars_is_no_rating():
    assert "rating" not in fit(PAIRS.with_columns(score=np.arange(36) / 7)).describe()["columns"]


def test_later_weights_are_ignored_aloud_if_the_fit_had_none():
    with pytest.warns(FactorloomWarning, match="'plays' is ignored"):
        fit(PAIRS).update({"user": ["x"], "item": ["i0"], "plays": [900]})


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"event_date": dates("%Y%m%d"), "event_timestamp": EPOCHS * 10**6}, "event_timestamp"),
        ({"date": dates("%Y-%m-%d"), "order_time": dates("%Y-%m-%d %H:%M")}, "order_time"),
        ({"date": dates("%Y-%m-%d"), "updated_at": EPOCHS + 10**7}, "date"),
        ({"reviewTime": dates("%m %-d, %Y"), "unixReviewTime": EPOCHS}, "unixReviewTime"),
        ({"birth_date": dates("1980-%m-%d"), "purchase_date": dates("%Y-%m-%d")}, "purchase_date"),
    ],
)
def test_the_time_is_the_finest_column_that_can_be_read(columns, expected):
    assert fit(PAIRS.hstack(pl.DataFrame(columns))).describe()["columns"]["time"] == expected


def test_two_unrelated_times_are_asked_about():
    with pytest.raises(InputError, match="either 'paid_at' or 'shipped_at' could be the time"):
        fit(PAIRS.with_columns(paid_at=EPOCHS, shipped_at=EPOCHS + 10**6))


@pytest.mark.parametrize("person", ["user_pseudo_id", "customer", "reviewerID"])
def test_a_person_comes_before_a_session(person):
    model = fit(PAIRS.rename({"user": person}).with_columns(session_id=pl.int_range(36)))
    assert model.describe()["columns"]["user"] == person
    with pytest.raises(InputError, match=f"no column '{person}'"):
        model.update({"session_id": [1], "item": ["i0"]})


def test_a_session_beside_what_may_be_a_person_is_asked_about():
    with pytest.raises(
        InputError, match="either 'session_id' or 'crm_customer_key' could be the user"
    ):
        fit(PAIRS.rename({"user": "crm_customer_key"}).with_columns(session_id=1))


def test_a_column_with_no_use_gets_a_warning_unless_it_is_ignored(recwarn):
    fit(PAIRS.with_columns(shop=1), ignore="shop")
    assert not recwarn
    with pytest.warns(FactorloomWarning, match="no use is made of 'shop'"):
        fit(PAIRS.with_columns(shop=1))


def test_movielens_files_need_only_no_header(cli, tmp_path):
    ratings = [
        f"{user}::{film}::{1 if film == 0 else 5}::97830076{film}\n"
        for user in range(4)
        for film in range(4)
    ]
    (tmp_path / "ratings.dat").write_text("".join(ratings))
    movies = "".join(f"{film}::Misérables {film}, Les (1995)::Drama|War\n" for film in range(4))
    (tmp_path / "movies.dat").write_text(movies, encoding="latin-1")
    (tmp_path / "users.dat").write_text(
        "".join(f"{user}::F::25::10::0246{user % 2}\n" for user in range(4))
    )
    files = (
        tmp_path / "ratings.dat",
        "--items",
        tmp_path / "movies.dat",
        "--users",
        tmp_path / "users.dat",
    )
    facts = cli("check", *files, "--no-header", "--json").json
    assert facts["columns"] == {"user": "1", "item": "2", "time": "4", "rating": "3"}
    assert (facts["items_without_events"], facts["item_features"], facts["users"]) == (1, ["3"], 4)
    cli("items", "fit", *files, "--no-header", "--model", "ease", "-o", tmp_path / "model")
    listed = fl.load(tmp_path / "model").recommend("stranger", allow=["1"])
    assert listed["name"].to_list() == ["Misérables 1, Les (1995)"]


def test_events_of_two_text_ids_are_read_with_no_header(tmp_path, likes):
    PAIRS.write_csv(tmp_path / "events.csv", include_header=False)
    with pytest.raises(InputError, match="`header=False`"):
        fit(tmp_path / "events.csv")
    assert likes(fit(tmp_path / "events.csv", reading={"header": False}), "u0") == [
        "i0",
        "i1",
        "i2",
    ]


def test_the_raw_shop_log_is_read_with_no_flag(real_data):
    with pytest.warns(FactorloomWarning, match="no user or no item"):
        facts = fl.evaluation.check(real_data / "shops/online_retail/raw_autumn.csv.gz")
    raw = pl.read_csv(
        real_data / "shops/online_retail/raw_autumn.csv.gz", infer_schema=False
    ).drop_nulls("CustomerID")
    assert (facts["events"], facts["returns"]) == (
        len(raw),
        raw["Quantity"].str.starts_with("-").sum(),
    )
