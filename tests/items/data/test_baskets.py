"""Orders, baskets and `until`. The shop is simulated."""

import datetime

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._recommend.recommender import fitted_of
from factorloom.errors import FactorloomWarning, InputError

START = datetime.datetime(2024, 3, 1)


def simulate_orders():
    """Each of 20 users places an order of three items on each of four days, a line a minute."""
    random = np.random.default_rng(0)
    rows = []
    for number in range(80):
        day, user = divmod(number, 20)
        for line, item in enumerate(random.choice(15, 3, replace=False)):
            time = START + datetime.timedelta(days=10 * day, minutes=line)
            rows.append((f"u{user}", f"i{item}", time, f"A{number}"))
    return pl.DataFrame(rows, ["user", "item", "time", "order"], orient="row")


ORDERS = simulate_orders()


def fit(events, **params):
    settings = {"model": "ease", "tune": False, "threads": 1} | params
    return fl.ItemRecommender(**settings).fit(events)


def log_of(model):
    return fitted_of(model).model.data.log


@pytest.mark.parametrize("name", ["order_id", "InvoiceNo", "basket", "cart_id", "transaction_id"])
def test_the_events_of_an_order_share_its_earliest_time(name):
    model = fit(ORDERS.rename({"order": name}))
    assert model.describe()["columns"]["order"] == name
    assert len(np.unique(log_of(model).time)) == 4
    assert not np.any(log_of(model).time % 86_400)


@pytest.mark.parametrize(
    "events",
    [ORDERS, ORDERS.drop("time"), ORDERS.drop("order").cast({"time": pl.Date})],
    ids=["orders and times", "orders", "equal times"],
)
def test_shuffling_the_rows_changes_no_list(events):
    settings = {"model": "auto", "n_factors": 4, "epochs": 2}
    shuffled = events.sample(fraction=1, shuffle=True, seed=1)
    lists = fit(events, **settings).recommend_batch()
    assert fit(shuffled, **settings).recommend_batch().equals(lists)


@pytest.mark.parametrize("orders", [["A10", "A9", "B1"], ["10", "9", "100"]])
def test_orders_with_no_times_are_sorted_naturally(orders, likes):
    model = fit({"user": ["u"] * 3, "item": ["a", "b", "c"], "order": orders})
    assert likes(model, "u") == ["b", "a", "c"]
    model.update({"user": ["u"] * 2, "item": ["d", "e"], "order": ["2", "1"]})
    assert likes(model, "u") == ["b", "a", "c", "e", "d"]


def test_later_events_with_no_time_come_last_in_the_order_given(likes):
    model = fit(ORDERS).update({"user": ["u1"] * 3, "item": ["z", "x", "y"]})
    assert likes(model, "u1")[-3:] == ["z", "x", "y"]


def test_an_event_with_no_order_keeps_its_own_time(likes):
    orders = [None, "7", None, "7"]
    model = fit({"user": ["u"] * 4, "item": list("dcba"), "time": [1, 2, 3, 4], "order": orders})
    assert likes(model, "u") == ["d", "a", "c", "b"]


def test_a_column_that_is_no_order_is_not_taken_for_one():
    with pytest.warns(FactorloomWarning, match="lie weeks apart"):
        model = fit(ORDERS.with_columns(order=pl.int_range(240) % 3))
    assert "order" not in model.describe()["columns"]
    with pytest.warns(FactorloomWarning, match="no use is made of 'order'"):
        fit(ORDERS.with_columns(order=pl.int_range(240) % 2))
    assert "order" not in fit(ORDERS, ignore="order").describe()["columns"]


@pytest.mark.parametrize(
    ("events", "has_calendar"),
    [
        (ORDERS, True),
        (ORDERS.with_columns(pl.col("time").dt.epoch("ms")), True),
        (ORDERS.drop("time"), False),
        (ORDERS.with_columns(time=300 * pl.int_range(240)), False),
    ],
)
def test_a_model_knows_whether_its_times_are_dates(events, has_calendar, tmp_path):
    fit(events).save(tmp_path / "model")
    assert log_of(fl.load(tmp_path / "model")).has_calendar == has_calendar


def test_a_model_of_format_2_is_found_to_have_dates(request):
    path = request.config.rootpath / "tests/saved_models/format_2/items-ease.safetensors"
    assert log_of(fl.load(path)).has_calendar


def test_a_later_position_is_not_read_as_a_spreadsheets_date():
    model = fit(ORDERS.drop("order").with_columns(time=pl.int_range(240)))
    model.update({"user": ["u1"], "item": ["i1"], "time": [45_000]})
    assert log_of(model).time.max() == 45_000


@pytest.mark.parametrize(
    "until", ["2024-03-20", datetime.date(2024, 3, 11), datetime.datetime(2024, 3, 11)]
)
def test_until_keeps_the_whole_orders_up_to_a_time(until, tmp_path):
    fit(ORDERS, until=until).save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    assert model.recommend_batch().equals(fit(ORDERS[:120]).recommend_batch())
    with pytest.warns(FactorloomWarning, match="skipped 120 event"):
        assert model.update(ORDERS).describe()["events"] == 240


def test_until_takes_a_position_on_the_command_line(cli, tmp_path):
    ORDERS.drop("order").with_columns(time=pl.int_range(240)).write_csv(tmp_path / "events.csv")
    flags = "--model", "ease", "--no-tune", "--until", 100, "--json", "-o", tmp_path / "model"
    assert cli("items", "fit", tmp_path / "events.csv", *flags).json["events"] == 101


@pytest.mark.parametrize("zone", ["", "Z", "-05:00", "+09:00"])
@pytest.mark.parametrize(
    ("until", "n_events"),
    [("2024-03-11", 3), ("20240311", 3), (datetime.date(2024, 3, 11), 3), ("2024-03-10", 1)],
)
def test_a_date_in_until_includes_its_whole_local_day(zone, until, n_events):
    times = ["10T23:59:59", "11T00:00:00", "11T23:59:59", "12T00:00:00"]
    events = pl.DataFrame(
        {"user": list("abab"), "item": list("xxyy"), "time": [f"2024-03-{t}{zone}" for t in times]}
    )
    assert fl.evaluation.check(events, job="items", until=until)["events"] == n_events


def test_check_takes_the_weights_of_events_and_until(cli, tmp_path):
    ORDERS.with_columns(event=pl.lit("gift")).write_csv(tmp_path / "events.csv")
    flags = "--event", "gift=2,view=0.1", "--until", "2024-03-11", "--json"
    facts = cli("check", tmp_path / "events.csv", *flags).json
    assert (facts["job"], facts["events"]) == ("items", 120)
    assert facts["event_weights"] == {"gift": 2, "view": 0.1}


@pytest.mark.parametrize(
    ("events", "until", "message"),
    [
        (ORDERS, "soon", "`until`: 'soon' is not a date"),
        (ORDERS, "2020-01-01", "no event up to 2020-01-01"),
        (ORDERS.drop("time"), "2024-03-21", "no times for `until`"),
        (ORDERS.with_columns(time=pl.int_range(240)), "2024-03-21", "takes a number"),
    ],
)
def test_a_bad_until_is_refused(events, until, message):
    with pytest.raises(InputError, match=message):
        fit(events, until=until)
