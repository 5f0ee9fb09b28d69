"""What the default model makes of numbers, dates, text, vectors and ids. The data is simulated."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss

import factorloom as fl
from factorloom import evaluation
from factorloom._click.auto.statistics import LabelledKeys
from factorloom._fm.basis import Basis, BasisPlan
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.fields.calendar_parts import CALENDAR_PARTS
from factorloom._fm.losses.links import LOGIT
from factorloom._fm.models.base import Shape
from factorloom._fm.models.weights import Weights
from factorloom._runtime.threads import Workers
from factorloom._tables.words import split_words, words_of
from tests.click.interop.graphs import run
from tests.click.tables.listings import FEATURES, listings

QUICK = {"time_budget": 3, "deterministic": True}


def roles(model):
    return {field["field"]: field["role"] for field in model.describe()["fields"]}


def test_a_number_gets_a_curve_and_bins_sets_its_steps():
    x = np.random.default_rng(0).random((2, 3000)).round(5)
    train, test = ({"x": own} for own in x)
    labels = np.sin(6 * x)
    curve = fl.AutoRegressor(**QUICK).fit(train, labels[0]).predict(test)
    steps = fl.AutoRegressor(bins=16, **QUICK).fit(train, labels[0]).predict(test)
    assert len(np.unique(steps)) <= 16
    assert np.std(curve - labels[1]) < 0.3 * np.std(steps - labels[1])


def test_a_few_rows_of_many_numbers_are_fitted_nearly_as_well_as_by_a_line():
    random = np.random.default_rng(0)
    numbers = random.normal(size=(2400, 20)).round(3)
    signal = numbers[:, :10].sum(axis=1)
    labels = signal + random.normal(size=2400)
    model = fl.AutoRegressor(**QUICK).fit(numbers[:400], labels[:400])
    assert np.std(model.predict(numbers[400:]) - signal[400:]) < 0.7


def daily_sales(n_days, order):
    days = np.repeat(np.arange(n_days), 4)
    sales = days / 100 + 2 * (days % 7 == 5) + np.random.default_rng(0).normal(0, 0.2, len(days))
    table = pl.DataFrame({"day": [date(2024, 1, 1) + timedelta(int(day)) for day in days]})
    return table.with_columns(sales=sales)[order(np.arange(len(days)))]


@pytest.mark.parametrize("model", [None, "ffm", "linear"])
def test_a_date_after_training_gets_the_latest_level_and_its_own_weekday(model):
    table = daily_sales(350, lambda rows: rows)
    fitted = fl.AutoRegressor(label="sales", model=model).fit(table)
    monday, saturday = fitted.predict({"day": [date(2025, 1, 6), date(2025, 1, 11)]})
    assert monday == pytest.approx(3.4, abs=0.5)
    assert saturday - monday == pytest.approx(2, abs=0.4)
    assert fitted.predict({"day": [date(2019, 1, 7)]})[0] < 0.8


@pytest.mark.parametrize(
    ("order", "is_found"),
    [
        (lambda rows: rows, True),
        (lambda rows: rows[::-1], True),
        (lambda rows: rows.reshape(-1, 4).T.ravel(), True),  # one series after another
        (np.random.default_rng(0).permutation, False),
    ],
)
@pytest.mark.parametrize("as_epoch", [False, True])
def test_rows_in_order_of_time_are_validated_on_the_latest(
    cli, tmp_path, model_file, order, is_found, as_epoch
):
    table = daily_sales(100, order).rename({"day": "date"})
    is_late = pl.col("date") >= date(2024, 3, 31)  # the last tenth
    table = table.with_columns(pl.col("sales") + 10 * is_late, kind=pl.lit("a"))
    if as_epoch:
        table = table.with_columns(pl.col("date").dt.epoch("s"))
    table.write_csv(tmp_path / "rows.csv")
    fit = ["click", "fit", tmp_path / "rows.csv", "--label", "sales", "--task", "regression"]
    fit += ["--model", "linear", "--json", "-o", model_file]
    outcome = cli(*fit)
    assert ("the latest are held out" in outcome.err) == is_found
    assert (outcome.json["valid_rmse"] > 7) == is_found
    assert cli(*fit, "--holdout", "random").json["valid_rmse"] < 7


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_date_that_never_changes_is_no_order(cli, tmp_path, model_file, is_sorted):
    table = daily_sales(100, np.sort if is_sorted else np.random.default_rng(0).permutation)
    table.with_columns(batch=date(2025, 1, 1)).write_csv(tmp_path / "rows.csv")
    fit = ["click", "fit", tmp_path / "rows.csv", "--label", "sales", "--task", "regression"]
    said = cli(*fit, "--model", "linear", "-o", model_file).err
    assert "in order of 'batch'" not in said
    assert ("in order of 'day'" in said) == is_sorted


def test_resumed_dates_share_a_period_that_follows_them(cli, tmp_path, model_file):
    table = daily_sales(300, np.sort)
    table[:400].write_csv(tmp_path / "old.csv")
    table[1100:].write_csv(tmp_path / "new.csv")
    flags = ["--label", "sales", "--task", "regression", "--model", "linear", "-o", model_file]
    cli("click", "fit", tmp_path / "old.csv", *flags)
    said = cli("click", "fit", tmp_path / "new.csv", "--resume", model_file, "-o", model_file).err
    assert "In 'day', all dates after 2024-04-09 share one period" in said
    assert fl.load(model_file).predict_row({"day": date(2024, 10, 28)}) > 2


def test_dates_are_cut_into_ranges_of_segments():
    table = daily_sales(100, np.sort)
    model = fl.FMRegressor(label="sales", epochs=1).fit(table)
    segments = evaluation.evaluate(model, table, by="day").table()
    assert segments["segment"][0] == "2024-01-01 to 2024-01-10"
    assert segments["rows"].to_list() == [40] * 10


def test_a_short_log_pays_for_no_part_of_the_calendar_that_it_cannot_use():
    fitted = fl.FMRegressor(label="sales", epochs=1).fit(daily_sales(10, lambda rows: rows))
    assert list(roles(fitted)) == ["day.weekday"]


@given(st.datetimes(datetime(1600, 1, 1), datetime(2500, 1, 1)))
@settings(derandomize=True, deadline=None)
def test_the_calendar_is_pythons(moment):
    hours = (moment - datetime(1970, 1, 1)) // timedelta(hours=1)
    labels = [part.label_of(part.value_at(hours)) for part in CALENDAR_PARTS.values()]
    assert labels == [
        f"{moment.hour}",
        f"{moment:%a}",
        f"{moment.day}",
        f"{moment.day} {moment:%b}",
    ]


@pytest.fixture(scope="module")
def word_model():
    pieces = ["ab", "Ab", "éa", "ÉA", "éA", "ß", "İb", "σας", "ΣΑΣ", "１２", "007", "true", "😀b"]
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(pieces, 6)) for _ in range(500)]
    model = fl.FMRegressor(text=["note"], epochs=2).fit({"note": texts}, random.normal(size=500))
    return model, model.to_onnx()


@given(
    st.lists(st.text("abABéÉßİσΣςα１２07😀 \t\xa0-_'’^]\\…", max_size=9), min_size=1, max_size=5)
)
@settings(derandomize=True, deadline=None, max_examples=60)
def test_words_are_the_same_in_a_table_a_row_and_a_graph(word_model, texts):
    model, graph = word_model
    table = pl.DataFrame({"note": [f"{text} ÉA-ΣΑΣ {text}" for text in texts] + texts})
    assert split_words(table["note"]).to_list() == [words_of(text) for text in table["note"]]
    expected = model.predict(table)
    rows = [model.predict_row(row) for row in table.to_dicts()]
    np.testing.assert_allclose(rows, expected, atol=1e-5)
    np.testing.assert_allclose(run(graph, table), expected, atol=1e-5)


def test_messy_titles_keep_their_categories_and_gain_their_words():
    random = np.random.default_rng(0)
    ranks, jobs = random.integers(0, [[4], [30]], (2, 2000))
    rank_names = np.array(["Junior", "Senior", "CHIEF", "Sr."])
    titles = [f"{rank} job{job} officer" for rank, job in zip(rank_names[ranks], jobs, strict=True)]
    model = fl.AutoRegressor(**QUICK).fit({"title": titles}, 10.0 * ranks + jobs / 10)
    assert roles(model).items() >= {"title": "category", "title.words": "text"}.items()
    junior, chief = model.predict({"title": ["Officer, junior (job3)", "job3/chief"]})
    assert chief - junior > 5
    only_categories = fl.FMRegressor(categorical=["title"]).fit({"title": titles}, ranks)
    assert roles(only_categories) == {"title": "category"}


@pytest.mark.parametrize("spell", [list, str, "|".join, "; ".join])
def test_the_items_of_lists_give_words_in_any_spelling(spell):
    random = np.random.default_rng(0)
    items = [f"{colour} fruit{number}" for colour in ("red", "green") for number in range(40)]
    lists = [random.choice(items, random.integers(1, 4)).tolist() for _ in range(600)]
    labels = [np.mean([item.startswith("red") for item in own]) for own in lists]
    model = fl.FMRegressor(model="linear").fit({"tags": list(map(spell, lists))}, labels)
    assert list(roles(model)) == ["tags", "tags.words"]
    red, green = model.predict({"tags": [spell(["red pear"]), spell(["green pear"])]})
    assert red > green + 0.2


def test_a_long_vector_is_one_field_of_numbers():
    random = np.random.default_rng(0)
    vectors = random.integers(0, 1000, (3000, 40))
    labels = (vectors - 500) @ random.normal(size=40) / 2000
    table = pl.DataFrame({"photo": [" ".join(map(str, vector)) for vector in vectors]})
    model = fl.AutoRegressor(vectors=["photo"], **QUICK).fit(table[:2500], labels[:2500])
    assert roles(model) == {"photo": "vector"}
    assert model.score(table[2500:], labels[2500:]) > 0.98
    assert model.predict_row({"photo": None}) == pytest.approx(model.predict({"photo": [""]})[0])


def test_no_statistic_of_a_row_depends_on_its_own_label():
    random = np.random.default_rng(0)
    features = {0: random.integers(30, size=400), 1: random.integers(3, size=400)}
    labels = random.integers(2, size=400).astype(float)
    folds = random.integers(10, size=400)

    def effects(own_labels):
        return LabelledKeys(features, own_labels, np.ones(400), folds, LOGIT).tally((0, 1))[2][1]

    for row in range(20):
        # A row of the same fold takes the opposite change, so that the mean label stays.
        is_elsewhere = (folds == folds[row]) & (features[0] != features[0][row])
        other = np.flatnonzero(is_elsewhere & (labels != labels[row]))[0]
        swapped = labels.copy()
        swapped[[row, other]] = labels[[other, row]]
        changed = effects(swapped) != effects(labels)
        assert changed.any() and not changed[folds == folds[row]].any()


@pytest.mark.parametrize("seed", range(2))
def test_on_random_labels_ids_leave_the_losses_at_the_constants(seed, monkeypatch):
    monkeypatch.setattr("factorloom._click.auto.statistics._MIN_GAIN", 0)
    random = np.random.default_rng(seed)
    sizes = {"user_id": 3000, "item_id": 500, "shop_id": 5}
    table = pl.DataFrame({name: random.integers(size, size=16_000) for name, size in sizes.items()})
    labels = random.random(16_000) < 0.3
    model = fl.AutoClassifier(**QUICK).fit(table[:8000], labels[:8000])
    facts = model.describe()
    with_statistics = [one for one in facts["tried"] if "statistics" in one["features"]]
    assert with_statistics and min(one["valid_loss"] for one in with_statistics) > 0.58
    constant = log_loss(labels[8000:], np.full(8000, labels[:8000].mean()))
    assert log_loss(labels[8000:], model.predict_proba(table[8000:])) < constant + 0.003


@pytest.mark.parametrize("seed", range(3))
def test_random_labels_give_no_statistics(seed):
    random = np.random.default_rng(seed)
    sizes = {"user_id": 1000, "item_id": 300} | {f"group{number}": 90 for number in range(5)}
    table = pl.DataFrame({name: random.zipf(1.3, 5000) % size for name, size in sizes.items()})
    model = fl.AutoClassifier(**QUICK).fit(table.cast(pl.String), random.random(5000) < 0.5)
    assert not any("statistics" in one["features"] for one in model.describe()["tried"])


def test_the_rows_that_gave_the_statistics_are_not_learned_again(cli, tmp_path, model_file):
    listings(4000)["host", "guest", "price"].write_csv(tmp_path / "rows.csv")
    fit = ["click", "fit", tmp_path / "rows.csv", "-o", model_file]
    cli(*fit, "--label", "price", "--task", "regression", "--time-budget", 3, "--deterministic")
    assert "statistics" in roles(fl.load(model_file)).values()
    assert "already taken the rows" in cli(*fit, "--resume", model_file).err


def test_a_value_that_is_pruned_leaves_the_labels_of_its_cells(cli, tmp_path, model_file):
    random = np.random.default_rng(0)
    group, kind = random.integers(1, 40, 3000), random.integers(5, size=3000)
    group[:6] = kind[:6] = 0
    names = np.array(["secret", *(f"g{number}" for number in range(1, 40))])
    table = {"group": names[group], "kind": np.array(list("abcde"))[kind]}
    labels = random.normal(size=(40, 5))[group, kind] + random.normal(0, 0.1, 3000)
    fl.AutoRegressor(**QUICK).fit(table, labels).save(model_file)
    assert b"secret & a" in model_file.read_bytes()
    cli("click", "shrink", model_file, "--min-count", 20, "-o", tmp_path / "small.fl")
    assert b"secret" not in (tmp_path / "small.fl").read_bytes()


def test_min_count_keeps_rarer_combinations_out_of_the_model():
    table = listings(4000)
    rows = table["host", "guest"]
    counts = rows.group_by("host", "guest").len()["len"]
    for min_count in (None, 6):
        model = fl.AutoRegressor(min_count=min_count, **QUICK).fit(rows, table["price"])
        stored = {field.name: field for field in model._model.encoder.combinations.values()}
        assert len(stored["host & guest (statistics)"].keys) == (counts >= (min_count or 1)).sum()


@pytest.mark.parametrize("name", ["ffm", "fm", "fwfm", "linear"])
@pytest.mark.parametrize("has_steps", [False, True])
def test_folded_weights_score_rows_as_the_basis_does(name, has_steps):
    table = listings(1200)
    fitted = fl.FMRegressor(epochs=1, bins=64).fit(table.select(FEATURES), table["price"])._model
    encoder = fitted.encoder
    rows: EncodedRows = encoder.encode_rows(table.to_dicts())
    counts = np.bincount(rows.features, minlength=encoder.n_features)
    plan = BasisPlan(encoder.n_fields - 1, 7, has_steps=has_steps, min_count=10, has_trend=True)
    basis = Basis(encoder, plan, counts, rows.size)
    shape = Shape(name, basis.n_features, basis.n_fields, 0 if name == "linear" else 5)
    weights = Weights.random(shape, 0.3, 0.4, 0, Workers(1))
    weights.linear[:] = np.random.default_rng(0).normal(size=basis.n_features)
    weights.shared[0] *= np.linspace(0.5, 2, weights.shared.shape[1])
    expected = weights.score(basis.expand(rows))
    np.testing.assert_allclose(basis.fold(weights, encoder).score(rows), expected, atol=2e-4)
