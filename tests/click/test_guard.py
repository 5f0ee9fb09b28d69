"""The guard on continued training: it refuses each kind of broken day, and no good one."""

import copy

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import factorloom as fl
from factorloom.errors import DriftError, FactorloomWarning

pytestmark = pytest.mark.filterwarnings("ignore::factorloom.errors.FactorloomWarning")


def simulated_day(day, rows=4000):
    """Ages and counters rise, sessions pass, and the weather is one value for the whole day."""
    random = np.random.default_rng(day)
    user = random.integers(300, size=rows)
    price = random.lognormal(2, 1, rows).round(2)
    score = np.where(user % 3, -1.2, 0.8) - 0.4 * (np.log(price) - 2)
    columns = {
        "user_id": user,
        "tab": random.choice(3, rows, p=[0.7, 0.2, 0.1]),
        "price": price,
        "age": day + random.integers(3, size=rows),
        "clicks_so_far": ((day + np.arange(rows) / rows) * (5 + user % 40)).astype(int),
        "trip": [f"{day}-{row // 8}" for row in range(rows)],
        "weather": [f"kind {day % 5}"] * rows,
        "y": (random.random(rows) < expit(score)).astype(int),
    }
    return pl.DataFrame(columns)


def broken(day, label="y", ids="user_id", number="price"):
    """Return each way to break a day, with the words that must name its cause."""
    labels = day[label]
    is_kept = pl.Series(np.random.default_rng(0).random(len(day)) > 0.3)
    return {
        "flipped": day.with_columns((1 - labels).alias(label)),
        "shuffled": day.with_columns(labels.shuffle(0)),
        "lost|share of positives": day.with_columns(labels * is_kept),
        "repeated 10 times": pl.concat([day] * 10),
        "repeated rows": pl.concat([day, *[day.head(500)] * 9]),
        "'tab' is stuck": day.with_columns(tab=1),
        f"{ids!r} the share of unseen": day.with_columns(pl.col(ids).hash() % 10**9),
        f"{number!r} seems to have a new unit": day.with_columns(pl.col(number) * 100),
    }


def assert_refuses_each(model, days):
    before = model.predict_proba(next(iter(days.values())))
    for words, day in days.items():
        with pytest.raises(DriftError, match=words):
            model.fit(day, resume=True)
            pytest.fail(f"accepted: {words}")
    np.testing.assert_array_equal(model.predict_proba(next(iter(days.values()))), before)


@pytest.fixture(scope="module")
def start():
    first_days = pl.concat([simulated_day(day) for day in (1, 2)])
    return fl.FMClassifier(4, label="y", threads=1).fit(first_days)


@pytest.fixture
def model(start):
    return copy.deepcopy(start)


@pytest.mark.parametrize("epochs", [None, 2])
def test_ordinary_drift_passes_and_each_fault_is_refused(model, epochs):
    model.set_params(epochs=epochs)
    for day in range(3, 9):
        if day in (3, 8):
            assert_refuses_each(model, broken(simulated_day(day)))
        model.fit(simulated_day(day), resume=True)
    assert model.describe()["rows"] == 32_000


def test_a_model_of_few_rows_is_guarded_too():
    small = fl.FMClassifier(4, label="y", threads=1).fit(simulated_day(1, 3000))
    assert_refuses_each(small, broken(simulated_day(2)))


def test_a_volume_far_above_the_recent_ones_is_refused_unless_it_is_several_files(model, tmp_path):
    for day in (3, 4, 5):
        model.fit(simulated_day(day, 1000), resume=True)
    with pytest.raises(DriftError, match="volume is 8,000 rows, against at most 1,000"):
        model.fit(simulated_day(6, 8000), resume=True)
    for day in range(6, 14):
        simulated_day(day, 1000).write_csv(tmp_path / f"day{day}.csv")
    assert model.fit(tmp_path, resume=True).describe()["rows"] == 19_000


def test_a_column_that_was_forced_in_is_not_refused_again_while_it_lasts(model, tmp_path):
    with pytest.warns(FactorloomWarning, match="stuck"):
        model.fit(simulated_day(3).with_columns(tab=0), resume=True, force=True)
    model.save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    model.fit(simulated_day(4).with_columns(tab=0), resume=True)
    model.fit(simulated_day(5), resume=True)
    with pytest.raises(DriftError, match="stuck"):
        model.fit(simulated_day(6).with_columns(tab=0), resume=True)


@pytest.mark.parametrize("layout", ["day{}.csv", "day{}.parquet", "part={}/0.parquet"])
def test_resuming_with_a_folder_learns_only_its_new_files(model, tmp_path, layout):
    def write(day, name):
        path = tmp_path / layout.format(name)
        path.parent.mkdir(exist_ok=True)
        rows = simulated_day(day)
        rows.write_csv(path) if path.suffix == ".csv" else rows.write_parquet(path)

    for day in (3, 4):
        write(day, day)
        if "=" not in layout:
            write(day, f"{day}-again")
        assert model.fit(tmp_path, resume=True).describe()["rows"] == 4000 * day
    with pytest.warns(FactorloomWarning, match="already taken"):
        assert model.fit(tmp_path, resume=True).describe()["rows"] == 16_000


def test_good_files_do_not_hide_a_bad_one(model, tmp_path):
    for day in range(3, 9):
        simulated_day(day, 2000).write_csv(tmp_path / f"day{day}.csv")
    for words, day in broken(simulated_day(9, 2000)).items():
        day.write_csv(tmp_path / "day9.csv")
        with pytest.raises(DriftError, match=f"day9.csv: .*({words})"):
            model.fit(tmp_path, resume=True)
    simulated_day(9, 2000).write_csv(tmp_path / "day9.csv")
    assert model.fit(tmp_path, resume=True).describe()["rows"] == 22_000


@pytest.mark.parametrize("column", ["tab", "y"])
def test_a_day_may_be_split_into_files_by_a_column(model, tmp_path, column):
    for number, part in enumerate(simulated_day(3, 6000).partition_by(column)):
        part.write_csv(tmp_path / f"{number}.csv")
    assert model.fit(tmp_path, resume=True).describe()["rows"] == 14_000


def test_ids_that_last_a_day_are_no_fault_but_lasting_ones_are_guarded():
    def news(day):
        articles = 100 * day + np.random.default_rng(day).integers(110, size=21_000)
        return simulated_day(day, 21_000).with_columns(
            article=pl.format("a{}", pl.Series(articles))
        )

    model = fl.FMClassifier(4, label="y", epochs=2).fit(pl.concat(map(news, (1, 2, 3))))
    with pytest.raises(DriftError, match="'user_id' the share of unseen"):
        model.fit(news(4).with_columns(pl.col("user_id") + 1000), resume=True)
    assert model.fit(news(4), resume=True).describe()["rows"] == 84_000


@pytest.mark.parametrize("name", ["time_zone", "order_type"])
def test_one_word_of_a_name_does_not_exempt_a_column(name):
    first, second = (simulated_day(day).rename({"tab": name}) for day in (1, 2))
    model = fl.FMClassifier(4, label="y", threads=1).fit(first)
    with pytest.raises(DriftError, match="stuck"):
        model.fit(second.with_columns(pl.lit(1).alias(name)), resume=True)


def test_repeats_show_in_a_log_that_is_full_of_them():
    def day(number, rows):
        return simulated_day(number, rows).select("user_id", "tab", "y")

    model = fl.FMClassifier(4, label="y", threads=1).fit(day(1, 4000))
    with pytest.raises(DriftError, match="repeated rows"):
        model.fit(pl.concat([*[day(2, 200)] * 19, day(3, 50)]), resume=True)
    assert model.fit(day(2, 12_000), resume=True).describe()["rows"] == 16_000


def test_shuffled_labels_are_refused_at_the_first_update_of_a_weak_model(real_data):
    log = pl.read_csv(real_data / "click" / "avazu_30k" / "train.csv.gz", infer_schema=False)
    days = log.with_columns(day=pl.col("hour").str.head(6)).partition_by("day", include_key=False)
    model = fl.FMClassifier(label="click", threads=1).fit(pl.concat(days[:3]))
    with pytest.raises(DriftError, match="shuffled"):
        model.fit(days[3].with_columns(pl.col("click").shuffle(0)), resume=True)
    model.fit(days[3], resume=True)


def test_labels_that_the_model_never_could_predict_are_no_fault():
    def noise(day):
        return simulated_day(day).with_columns(pl.col("y").shuffle(day))

    model = fl.FMClassifier(4, label="y", threads=1).fit(pl.concat([noise(1), noise(2)]))
    assert model.fit(noise(3), resume=True).describe()["rows"] == 12_000


@pytest.mark.parametrize("estimator", [fl.FMRegressor, fl.FMClassifier])
def test_shuffled_values_and_classes_are_refused(estimator):
    def day(number):
        return simulated_day(number).with_columns(y=pl.col("user_id") % 3 + pl.col("y"))

    model = estimator(4, label="y", threads=1).fit(pl.concat([day(1), day(2)]))
    with pytest.raises(DriftError, match="shuffled"):
        model.fit(day(3).with_columns(pl.col("y").shuffle(0)), resume=True)
    model.fit(day(3), resume=True)


def test_no_real_day_is_refused_and_each_broken_one_is(real_data):
    log = pl.concat(pl.read_csv(file) for file in (real_data / "click" / "kuairand").iterdir())
    days = log.sort("date", maintain_order=True).partition_by("date")
    ignore = ["long_view", "is_like", "play_time_ms"]
    model = fl.FMClassifier(label="is_click", ignore=ignore, threads=1).fit(pl.concat(days[:3]))
    for number, day in enumerate(days[3:]):
        if number % 5 == 0:
            assert_refuses_each(model, broken(day, "is_click", number="duration_ms"))
        model.fit(day, resume=True)
    assert model.describe()["rows"] == len(log)
