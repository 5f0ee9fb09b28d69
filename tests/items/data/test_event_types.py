"""Views, carts, purchases and returns."""

import polars as pl
import pytest

import factorloom as fl
from factorloom.errors import FactorloomWarning, InputError


def events(*rows):
    return pl.DataFrame(list(rows), ["user", "item", "event"], orient="row")


# Each of 12 users has bought three of the items i0 to i5.
PURCHASES = events(
    *((f"u{user}", f"i{(user + step) % 6}", "purchase") for user in range(12) for step in range(3))
)
BROWSING = events(("x", "i0", "view"), ("x", "i1", "Add to cart"), ("x", "i2", "purchase"))
SHOP = pl.concat([PURCHASES, BROWSING])


def fit(table, **params):
    return fl.ItemRecommender(model="ease", tune=False, threads=1, **params).fit(table)


def hidden(model, user="x", **query):
    listed = model.recommend(user, k=6, **query)["item"]
    return {f"i{number}" for number in range(6)} - set(listed)


@pytest.mark.parametrize("column", ["event", "event_type", "Event Name", "action", "behavior"])
def test_the_usual_types_have_weights_that_are_stated(column, caplog):
    caplog.set_level("INFO", "factorloom")
    facts = fit(SHOP.rename({"event": column})).describe()
    assert facts["event_weights"] == {"Add to cart": 0.5, "purchase": 1, "view": 0.2}
    assert "Add to cart = 0.5, purchase = 1, view = 0.2" in caplog.text


def test_only_what_was_bought_is_hidden(tmp_path):
    fit(SHOP).save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    assert hidden(model) == {"i2"}
    assert hidden(model, None, history=BROWSING) == {"i2"}
    assert hidden(model, history=["i3"]) == {"i2", "i3"}
    assert hidden(model.update(events(("x", "i0", "buy"), ("x", "i4", "click")))) == {"i0", "i2"}


def test_an_empty_quantity_is_a_view_that_hides_nothing():
    quantity = pl.when(pl.col("event") == "purchase").then(2)
    assert hidden(fit(SHOP.with_columns(quantity=quantity).drop("event"))) == {"i2"}


def test_in_a_log_of_views_alone_a_view_hides_its_item():
    model = fit(SHOP.with_columns(event=pl.lit("page_view")))
    assert hidden(model) == {"i0", "i1", "i2"}
    assert hidden(model.update(events(("x", "i3", "page_view")))) == {"i0", "i1", "i2", "i3"}


def test_a_purchase_says_more_than_a_view():
    def best(viewed, bought):
        history = events(("y", viewed, "view"), ("y", bought, "purchase"))
        return fit(PURCHASES).recommend(history=history, allow=["i1", "i4"])["item"][0]

    assert best(viewed="i3", bought="i0") == "i1"
    assert best(viewed="i0", bought="i3") == "i4"


@pytest.mark.parametrize("weights", [{}, {"purchase": 5, "cart": 2, "return": -1}])
def test_a_return_is_no_like_and_a_removal_empties_the_cart(weights, likes):
    later = events(
        *(("y", "i0", name) for name in ("view", "view", "cart", "purchase", "refund")),
        *(("y", "i1", name) for name in ("purchase", "purchase", "refund")),
        *(("y", "i2", name) for name in ("add_to_cart", "remove_from_cart")),
    )
    in_fit = fit(pl.concat([PURCHASES, later]), event=weights)
    for model in (in_fit, fit(PURCHASES, event=weights).update(later)):
        assert likes(model, "y") == ["i1"]
        assert hidden(model, "y") == {"i0", "i1"}
        assert model.describe()["returns"] == 2


def test_a_return_may_have_a_quantity_of_either_sign(likes):
    later = events(*(("y", item, name) for item in "abc" for name in ("purchase", "return")))
    later = later.with_columns(quantity=pl.Series([2, 2, 2, -2, 2, 1]))
    table = pl.concat([PURCHASES.with_columns(quantity=pl.lit(1, pl.Int64)), later])
    assert likes(fit(table), "y") == ["c"]


def test_an_unknown_type_needs_a_weight_which_the_model_remembers(cli, tmp_path, likes):
    pl.concat([SHOP, events(("x", "i3", "poke"))]).write_csv(tmp_path / "events.csv")
    command = "items", "fit", tmp_path / "events.csv", "--model", "ease", "-o", tmp_path / "model"
    refusal = cli(*command, status=2).err
    assert "line 41: 'poke' in column 'event'" in refusal
    assert "--event poke=1" in refusal

    weights = cli(*command, "--event", "poke=0.1,cart=1", "--event", "gift=2", "--json").json
    assert weights["event_weights"]["Add to cart"] == 1
    model = fl.load(tmp_path / "model").update(events(("y", "i0", "poke"), ("y", "i1", "gift")))
    assert (likes(model, "y"), hidden(model, "y")) == (["i0", "i1"], {"i1"})
    with pytest.raises(InputError, match="'nudge' in column 'event' is not a known type"):
        model.update(events(("y", "i0", "nudge")))


@pytest.mark.parametrize("weights", [{"view": "lots"}, {"view": float("nan")}, "view", {"": 1}])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="`event` takes a number for each type"):
        fl.ItemRecommender(event=weights)


def test_later_events_are_held_to_whether_the_fit_had_types():
    with pytest.raises(InputError, match="no column 'event', which the model was fitted with"):
        fit(SHOP).update(BROWSING.drop("event"))
    with pytest.warns(FactorloomWarning, match="'event' is ignored"):
        fit(PURCHASES.drop("event")).update(BROWSING)
    with pytest.raises(InputError, match="no types of event for `event`"):
        fit(PURCHASES.drop("event"), event={"view": 1})


def test_a_row_with_no_type_is_dropped_and_counted():
    with pytest.warns(FactorloomWarning, match="Dropped 1 row.* no type of event"):
        model = fit(pl.concat([SHOP, events(("x", "i3", None)).cast(pl.String)]))
    assert model.describe()["dropped"] == {"no event type": 1}


def test_a_context_column_is_not_taken_for_the_type():
    table = SHOP.drop("event").with_columns(action=pl.lit("swipe"))
    assert "event" not in fit(table, context="action").describe()["columns"]
