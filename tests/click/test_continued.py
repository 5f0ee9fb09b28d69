"""Continued training: a growing vocabulary, drift, sampled logs and offsets. All simulated."""

import copy

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import factorloom as fl
from factorloom._fm.registry import MODELS
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import DriftError, FactorloomWarning, InputError
from tests.saved_models import specimens

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")
FIT = {"label": "y", "threads": 1, "random_state": 0}


def visits(users, seed=0):
    """Each user's taste and the price decide."""
    random = np.random.default_rng(seed)
    price = random.lognormal(2, 1, len(users))
    score = np.where(users * 2654435761 % 7 < 3, 2.0, -2.0) + 2 - np.log(price)
    columns = {
        "user_id": [f"u{user}" for user in users],
        "price": price,
        "device": random.choice(["a", "b"], len(users)),
    }
    return pl.DataFrame(columns | {"y": (random.random(len(users)) < expit(score)).astype(int)})


def among(first, count, rows, seed):
    return visits(first + np.random.default_rng(seed).integers(count, size=rows), seed)


def auc(model, rows):
    return roc_auc_score(rows["y"], model.predict_proba(rows)[:, 1])


def loss(model, rows):
    return log_loss(rows["y"], model.predict_proba(rows))


def sizes(model):
    return {field["field"]: field["features"] for field in model.describe()["fields"]}


def in_batches(model, rows, size):
    for batch in rows.iter_slices(size):
        model.partial_fit(batch, classes=[0, 1])
    return model


@pytest.fixture(scope="module")
def start():
    return fl.FMClassifier(4, **FIT).fit(among(0, 200, 6000, 1))


@pytest.fixture
def model(start):
    return copy.deepcopy(start)


def test_new_values_are_learned_however_the_rows_are_cut(start, model_file):
    new, test = (
        visits(np.random.default_rng(0).permutation(np.repeat(np.arange(1000, 1300), 10))),
        among(1000, 300, 3000, 2),
    )
    whole, small, asked, saved = (copy.deepcopy(start) for _ in range(4))
    whole.partial_fit(new)
    in_batches(small, new, 10)
    for batch in new.iter_slices(10):
        assert asked.partial_fit(batch).batch_loss_ > 0
    for batch in new.iter_slices(60):
        saved.partial_fit(batch).save(model_file)
        saved = fl.load(model_file)
    for each in (whole, small, asked, saved):
        assert sizes(each)["user_id"] == 502 and each.describe()["rows"] == 9000
        assert (
            auc(each, test) == pytest.approx(auc(whole, test), abs=0.015) and auc(each, test) > 0.88
        )


@pytest.mark.parametrize("first", [1, 2, 50])
def test_a_tiny_first_batch_settles_nothing(first):
    rows, test = (
        pl.concat([visits(np.arange(first)), among(0, 200, 5000, 1)]),
        among(0, 200, 3000, 2),
    )
    rows = rows.with_columns(pl.when(pl.int_range(pl.len()) >= first).then("device"))
    whole = fl.FMClassifier(4, **FIT).fit(rows)
    model = in_batches(
        fl.FMClassifier(4, **FIT).partial_fit(rows[:first], classes=[0, 1]), rows[first:], 100
    )
    assert sizes(model) == sizes(whole)
    assert auc(model, test) > auc(whole, test) - 0.015 and loss(model, test) < 1.1 * loss(
        whole, test
    )


def test_a_regressor_finds_its_scale_late_and_ignores_a_stray_label():
    rows = among(0, 50, 4500, 1).with_columns(
        y=1000 + 300 * pl.col("price").log() + 20 * pl.col("y")
    )
    rows[4400, "y"] = 1e12
    model = fl.FMRegressor(4, **FIT).partial_fit(rows[:1])
    for batch in rows[1:].iter_slices(75):
        model.partial_fit(batch)
    assert model.score(rows[:1000], rows["y"][:1000]) > 0.9


def test_codes_that_first_look_like_numbers_become_a_category():
    rows = among(0, 200, 1000, 1).with_columns(
        code=pl.Series(["123", "456", "a1b", "c2d", "e3f"] * 200)
    )
    model = fl.FMClassifier(4, **FIT).partial_fit(rows[:2], classes=[0, 1]).partial_fit(rows[2:])
    assert {field["field"]: field["role"] for field in model.describe()["fields"]}[
        "code"
    ] == "category"


@pytest.mark.parametrize("epochs", [None, 1])
def test_a_weight_means_the_same_in_every_call(start, epochs):
    wrong, test = among(0, 200, 2000, 3).with_columns(y=1 - pl.col("y")), among(0, 200, 2000, 4)
    models = [
        copy.deepcopy(start)
        .set_params(epochs=epochs)
        .partial_fit(wrong, sample_weight=np.full(2000, weight))
        for weight in (0.001, 1, 1000)
    ]
    light, usual, heavy = (loss(each, test) for each in models)
    assert light < 1.03 * loss(start, test) < usual < heavy


@pytest.fixture
def days(start, tmp_path):
    good = among(0, 200, 3000, 5)
    tables = {"good": good, "valid": among(0, 200, 3000, 6)}
    tables["bad"] = good.with_columns(y=pl.col("y") * (pl.int_range(pl.len()) % 10 == 0))
    tables["worse"] = good.with_columns(y=pl.col("y") ^ (pl.int_range(pl.len()) % 5 == 0).cast(int))
    tables["empty"], tables["strange"] = (
        good.with_columns(price=None),
        good.with_columns(pl.col("device") + "x"),
    )
    for name, table in tables.items():
        table.write_csv(tmp_path / f"{name}.csv")
    start.save(tmp_path / "start")
    return lambda name, *flags: (
        "click",
        "fit",
        tmp_path / f"{name}.csv",
        "--resume",
        tmp_path / "start",
        "-o",
        tmp_path / "next",
        *flags,
    )


@pytest.mark.parametrize("flags", [(), ("--epochs", 2)])
def test_a_bad_day_is_named_and_refused_unless_forced(cli, days, tmp_path, start, flags):
    for name, words in (
        ("bad", "'y' the share of positives is 4."),
        ("empty", "'price' the share of empty"),
        ("strange", "'device' the share of unseen"),
    ):
        refusal = cli(*days(name, *flags), status=3).err
        assert words in refusal and "--force" in refusal
    assert not (tmp_path / "next").exists()
    said = cli(*days("bad", "--force", *flags)).err
    assert "warning:" in said and "positive class is 1 (4." in said
    done = cli(*days("good", "--strict", "--json", *flags))
    assert "warning" not in done.err
    assert done.json["batch_loss"] == pytest.approx(
        loss(start, pl.read_csv(tmp_path / "good.csv")), rel=1e-5
    )


@pytest.mark.parametrize("flags", [(), ("--epochs", 2)])
def test_nothing_worse_replaces_the_start(cli, days, tmp_path, start, flags):
    done, valid = (
        cli(*days("worse", "--valid", tmp_path / "valid.csv", "--json", *flags)),
        pl.read_csv(tmp_path / "valid.csv"),
    )
    assert done.json["best_epoch"] == 0 and "kept as it was" in done.err
    assert done.json["valid_log_loss"] == pytest.approx(loss(start, valid), rel=1e-5)
    np.testing.assert_array_equal(
        fl.load(tmp_path / "next").predict_proba(valid), start.predict_proba(valid)
    )


def test_evaluate_shows_what_has_drifted(cli, days, tmp_path):
    pl.read_csv(tmp_path / "good.csv").with_columns(pl.col("price") * 100).write_csv(
        tmp_path / "cents.csv"
    )
    for name, expected in (
        ("good", []),
        ("bad", ["y"]),
        ("empty", ["price"]),
        ("cents", ["price"]),
    ):
        drift = cli(
            "click", "evaluate", tmp_path / "start", tmp_path / f"{name}.csv", "--json"
        ).json.get("drift", [])
        assert [each["column"] for each in drift] == expected


def test_small_batches_are_guarded_and_refused_at_once_and_lose_nothing(model, start):
    good = among(0, 200, 600, 7)
    in_batches(model, good, 100)
    with pytest.raises(InputError, match="row 3"):
        model.partial_fit(
            good[:100].with_columns(pl.col("price").replace(good["price"][3], np.inf))
        )
    with pytest.raises(InputError, match="third class"):
        model.partial_fit(good[:100].with_columns(y=pl.lit(2, pl.Int64)))
    assert model.describe()["rows"] == 6600
    before = model.predict_proba(good)
    with pytest.raises(DriftError):
        model.set_params(strict=True).partial_fit(good.with_columns(y=0))
    np.testing.assert_array_equal(model.predict_proba(good), before)
    in_batches(model.set_params(strict=False), good, 100)
    with pytest.warns(FactorloomWarning, match="positives"):
        model.partial_fit(good[:100].with_columns(y=pl.lit(0, pl.Int64)))


@pytest.mark.filterwarnings("error")
def test_ordinary_batches_get_no_warning(model):
    for size in (10, 100, 3000):
        in_batches(model, among(0, 210, 3000, size), size)
    assert model.describe()["rows"] == 15_000


def test_each_batchs_loss_is_from_before_it_was_learned(model):
    rows = among(0, 200, 400, 8)
    before = loss(copy.deepcopy(in_batches(model, rows[:300], 100)), rows[300:])
    assert model.partial_fit(rows[300:]).batch_loss_ == pytest.approx(before, rel=1e-5)


def test_many_passes_with_nothing_to_stop_them_get_a_warning(model):
    with pytest.warns(FactorloomWarning, match="30 passes"):
        model.set_params(epochs=30).partial_fit(among(0, 200, 500, 8))


def test_the_file_levels_off_and_keeps_the_live_ids(model_file):
    fl.FMClassifier(4, max_features=300, **FIT).fit(among(0, 200, 4000, 0)).save(model_file)
    bytes_by_day = []
    for day in range(1, 101):
        fl.load(model_file).partial_fit(among(20 * day, 200, 1000, day)).save(model_file)
        bytes_by_day.append(model_file.stat().st_size)
    model = fl.load(model_file)
    assert sizes(model)["user_id"] <= 302 and max(bytes_by_day[50:]) < 1.02 * bytes_by_day[40]
    assert auc(model, among(2000, 200, 2000, 0)) > 0.86


def test_a_half_life_follows_a_change_sooner_and_evicts_the_dead(start):
    turned, losses = among(0, 100, 3200, 3).with_columns(y=1 - pl.col("y")), []
    for half_life in (None, 200):
        model = in_batches(
            copy.deepcopy(start).set_params(half_life=half_life), turned[1000:], 1100
        )
        losses.append(loss(model, turned[:1000]))
    assert losses[1] < 0.95 * losses[0] and sizes(model)["user_id"] == 102


def test_sparse_counts_carry_over_within_the_limit():
    def day(first):
        return csr_array(
            (np.ones(40), (np.arange(40), first + np.arange(40) % 20)), (40, 100)
        ), np.arange(40) % 2

    model = fl.FMClassifier(2, min_count=2, max_features=30).fit(*day(0))
    X, y = day(20)
    assert model.partial_fit(X[:20], y[:20]).describe()["features"] == 20
    assert model.partial_fit(X[20:], y[20:]).describe()["features"] == 30


@pytest.mark.parametrize("name", MODELS)
def test_a_new_column_is_named_and_joins_when_given_a_role(name, model_file):
    model = fl.AutoClassifier(4, model=name, learning_rate=0.07, l2=0.001, **FIT).fit(
        among(0, 50, 4000, 1).drop("user_id")
    )
    rows, test = among(0, 50, 3000, 2), among(0, 50, 1000, 3)
    with pytest.warns(FactorloomWarning, match="no column 'user_id'"):
        model.partial_fit(rows[:100])
    assert auc(model.partial_fit(rows[100:200]), test) < 0.75
    model.set_params(categorical=["user_id"]).partial_fit(rows).save(model_file)
    assert auc(fl.load(model_file), test) > 0.87 and model.n_features_in_ == 3


def test_a_sampled_log_gives_true_probabilities(model_file):
    def sampled(rows):
        return rows.filter((pl.col("clicked") == 1) | (pl.int_range(pl.len()) % 4 == 0))

    test, model = (
        simulate_ads(5000, seed=2),
        fl.FFMClassifier(4, label="clicked", sampled_rate=0.25),
    )
    steps = model.fit, model.partial_fit, lambda rows: model.set_params(epochs=1).partial_fit(rows)
    for seed, step in enumerate(steps, 3):
        step(sampled(simulate_ads(8000, seed=seed)))
        assert model.predict_proba(test)[:, 1].mean() == pytest.approx(
            test["clicked"].mean(), rel=0.12
        )
    model.set_params(epochs=None, sampled_rate=1.0).partial_fit(simulate_ads(3000, seed=9))
    assert model.predict_proba(test)[:, 1].mean() == pytest.approx(test["clicked"].mean(), rel=0.12)


@pytest.mark.parametrize("kind", [fl.FFMClassifier, fl.AutoClassifier, fl.FMRegressor])
def test_an_offset_is_added_to_the_score_on_every_route(kind, model_file):
    random = np.random.default_rng(0)
    rows = pl.DataFrame(
        {
            "a": random.choice(["x", "y"], 3000),
            "b": random.choice(["p", "q"], 3000),
            "base": random.normal(3, 2, 3000),
        }
    )
    truth = (rows["base"] - 4 + 2 * (rows["a"] == "x").cast(pl.Int8)).to_numpy()
    is_class = kind is not fl.FMRegressor
    rows = rows.with_columns(
        y=pl.Series(
            random.random(3000) < expit(truth) if is_class else truth + random.normal(0, 0.1, 3000)
        )
    )
    kind(offset="base", **FIT).fit(rows[:2000]).partial_fit(rows[2000:]).save(model_file)
    model, row = fl.load(model_file), rows.row(0, named=True)
    score = model.decision_function if is_class else model.predict
    np.testing.assert_allclose(score(rows), truth, atol=0.35)
    np.testing.assert_allclose(
        score(rows.with_columns(pl.col("base") + 1)) - score(rows), 1, atol=1e-3
    )
    expected = expit(score(rows[:1])[0]) if is_class else score(rows[:1])[0]
    ranked = [
        model.rank(rows.drop(*own).row(0, named=True), rows[:1].select(own))["prediction"][0]
        for own in (["a"], ["a", "base"])
    ]
    assert [model.predict_row(row), *ranked] == pytest.approx([expected] * 3, abs=1e-5)
    assert model.explain(rows[:1])["contribution"].sum() == pytest.approx(
        score(rows[:1])[0], abs=1e-4
    )
    with pytest.raises(InputError, match="offset"):
        model.predict_row(row | {"base": None})


@pytest.mark.parametrize("name", ["ffm", "ffm-regression", "fm-hashed", "fwfm", "poly2"])
@pytest.mark.parametrize("epochs", [None, 2])
def test_a_model_of_the_first_release_goes_on(name, epochs, model_file):
    model = fl.load(specimens.FOLDER / "format_1" / f"click-{name}.safetensors").set_params(
        epochs=epochs
    )
    rows, before = (
        pl.concat([specimens.ROWS] * 40),
        model.predict_row(row := specimens.ROWS.row(4, named=True)),
    )
    labels = ([0, 1, 2, 3, 3] if "regression" in name else ["yes", "no", "yes", "no", "yes"]) * 40
    model.partial_fit(rows, labels).save(model_file)
    assert fl.load(model_file).predict_row(row) > before and model.describe()["rows"] == 212


def test_a_regressor_refuses_a_sampled_rate_on_every_route():
    rows = among(0, 20, 100, 0)
    model = fl.FMRegressor(2, **FIT).fit(rows).set_params(sampled_rate=0.5)
    for route in (model.partial_fit, lambda rows: model.fit(rows, resume=True), model.fit):
        with pytest.raises(InputError, match="for classification"):
            route(rows)
