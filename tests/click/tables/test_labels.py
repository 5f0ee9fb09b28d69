"""Many classes, counts, amounts and grades. The data is simulated."""

import io

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import factorloom as fl
from factorloom import evaluation
from factorloom.errors import InputError

WAYS = [
    {"model": "ffm"},
    {"model": "hofm"},
    {"model": "fmfm"},
    {"model": "fm", "solver": "gibbs", "epochs": 60},
    {"model": "ffm", "solver": "ftrl"},
    {"time_budget": 2},
]


def shops(n_rows, seed=0):
    random = np.random.default_rng(seed)
    shop, day = random.integers(0, 4, (2, n_rows))
    years = random.uniform(0.05, 2, n_rows)
    rate = np.exp(0.7 * shop - 0.5 * day - 1)
    claims = random.poisson(rate * years)
    kind = np.where(random.random(n_rows) < 0.9, (shop + day) % 4, random.integers(4, size=n_rows))
    return pl.DataFrame(
        {
            "shop": [f"s{number}" for number in shop],
            "day": [f"d{number}" for number in day],
            "years": years,
            "rate": rate,
            "claims": claims,
            "cost": random.gamma(claims + 1e-12, 2000),
            "kind": np.array(["b", "=a", "01", "None"])[kind],
        }
    )


@pytest.mark.parametrize("way", WAYS)
def test_classes_that_only_a_cross_tells_apart_are_learned(way):
    train, test = shops(4000), shops(1000, 1)
    model = fl.AutoClassifier(**way).fit(train["shop", "day"], train["kind"])
    probabilities = model.predict_proba(test["shop", "day"])
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert metrics.log_loss(test["kind"], probabilities) < 0.42  # The noise alone gives 0.35.


def test_the_command_writes_the_likeliest_class_and_every_probability(cli, tmp_path, model_file):
    table = shops(2000)["kind", "shop", "day"]
    table.write_csv(tmp_path / "rows.csv")
    cli("click", "fit", tmp_path / "rows.csv", "--label", "kind", "--model", "fm", "-o", model_file)
    written = cli("click", "predict", model_file, tmp_path / "rows.csv", "--exact").out
    predicted = pl.read_csv(io.StringIO(written), schema_overrides={"prediction": pl.String})
    classes = ["01", "=a", "None", "b"]
    assert predicted.columns == ["prediction", *(f"probability_{name}" for name in classes)]
    probabilities = predicted.drop("prediction").to_numpy()
    assert predicted["prediction"].to_list() == [classes[n] for n in probabilities.argmax(axis=1)]

    figures = cli("click", "evaluate", model_file, tmp_path / "rows.csv", "--json").json
    truth, likeliest = table["kind"], predicted["prediction"]
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(truth, probabilities), abs=1e-4)
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(truth, likeliest))
    for name, score in (("precision", metrics.precision_score), ("recall", metrics.recall_score)):
        expected = score(truth, likeliest, average=None)
        assert [own[name] for own in figures["classes"]] == pytest.approx(expected)

    table.with_columns(kind=pl.lit("c")).write_csv(tmp_path / "new.csv")
    resume = ["click", "fit", tmp_path / "new.csv", "--resume", model_file, "-o", model_file]
    assert "'c' in column 'kind' is none of the 4 known classes" in cli(*resume, status=2).err


@pytest.mark.parametrize("way", [{"model": "ffm"}, {"time_budget": 2}])
def test_a_class_that_appears_only_in_the_last_rows_is_learned_with_the_others(way):
    train, test = shops(1000), shops(1000, 1)
    labels = np.append(train["kind"][:-40], ["late"] * 40)
    model = fl.AutoClassifier(holdout="last", **way).fit(train["shop", "day"], labels)
    assert model.score(test["shop", "day"], test["kind"]) > 0.85
    late = model.predict_proba(test["shop", "day"])[:, list(model.classes_).index("late")]
    assert late.mean() == pytest.approx(0.04, abs=0.025)


@pytest.mark.parametrize(
    ("labels", "status", "said"),
    [
        (["1.1", "1.10", "x"], 2, "'1.10' in column 'label' is the same number as '1.1'"),
        (["spam", "Spam", "ham"], 0, "the labels 'spam' and 'Spam' count as one class"),
    ],
)
def test_labels_that_may_be_one_class_or_two_are_named(
    cli, tmp_path, model_file, labels, status, said
):
    pl.DataFrame({"label": labels * 20, "shop": ["a", "b"] * 30}).write_csv(tmp_path / "rows.csv")
    fit = ["click", "fit", tmp_path / "rows.csv", "--model", "linear", "-o", model_file]
    assert said in cli(*fit, status=status).err


def test_a_stream_of_small_batches_learns_classes_that_the_first_lacks():
    table = shops(6000).sort(pl.int_range(6000) > 50, pl.col("kind") != "b", maintain_order=True)
    model = fl.FMClassifier()
    classes = table["kind"].unique().to_list()
    model.partial_fit(table[:5]["shop", "day"], table["kind"][:5], classes=classes)
    for batch in table[5:].iter_slices(200):
        model.partial_fit(batch["shop", "day"], batch["kind"])
    assert model.score(shops(500, 1)["shop", "day"], shops(500, 1)["kind"]) > 0.85


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("loss", "label"), [("poisson", "claims"), ("tweedie", "cost")])
def test_a_mean_is_proportional_to_its_exposure_and_the_total_matches(way, loss, label):
    table = shops(20_000)
    rows = table["shop", "day", "years"]
    model = fl.AutoRegressor(loss=loss, exposure="years", **way).fit(rows, table[label])
    predictions = model.predict(rows)
    assert predictions.sum() == pytest.approx(table[label].sum(), rel=0.01)
    truth = table["rate"] * table["years"] * (2000 if label == "cost" else 1)
    assert np.abs(np.log(predictions / truth.to_numpy())).mean() < 0.1
    doubled = model.predict(rows.with_columns(pl.col("years") * 2))
    np.testing.assert_allclose(doubled, 2 * predictions, rtol=1e-5)

    power = 1 if loss == "poisson" else 1.5
    figures = evaluation.evaluate(model, rows, table[label]).to_dict()
    expected = metrics.mean_tweedie_deviance(table[label], predictions, power=power)
    assert figures[f"{loss}_deviance"] == pytest.approx(expected)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_the_unit_of_an_amount_changes_nothing_and_a_huge_one_counts_in_full(loss):
    table = shops(3000)
    costs = np.append(table["cost"][1:], 1e7)
    rows = table["shop", "day"]
    estimator = fl.FMRegressor(loss=loss, threads=1)
    in_units = estimator.fit(rows, costs).predict(rows)
    assert in_units.sum() == pytest.approx(costs.sum(), rel=0.01)
    valid = estimator.fit(rows, costs * 128, valid=(rows, costs * 128)).describe()
    scored = evaluation.evaluate(estimator, rows, costs * 128).to_dict()
    assert valid[f"valid_{loss}_deviance"] == pytest.approx(scored[f"{loss}_deviance"], rel=0.1)
    np.testing.assert_allclose(estimator.fit(rows, costs * 128).predict(rows), 128 * in_units, 1e-3)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--label rate --task regression --exposure years", "--exposure goes with the poisson"),
        (
            "--label claims --task poisson --exposure debt",
            "line 2: '-1' in column 'debt' cannot be",
        ),
        ("--label debt --task tweedie", "line 2: '-1' in column 'debt' cannot be a label"),
        ("--label claims --task poisson --group shop", "--group has a loss of its own"),
        ("--label kind --positive b", "--positive is for two classes"),
        ("--label kind --offset rate", "--offset adds to one score"),
        ("--label kind --negative-rate 0.5", "--negative-rate needs"),
        ("--label kind --sampled-rate 0.5", "--sampled-rate is for"),
        ("--label kind --group shop", "a grade of 0 or more"),
    ],
)
def test_what_does_not_suit_a_label_is_refused_by_name(cli, tmp_path, model_file, flags, said):
    shops(300).with_columns(debt=-1).write_csv(tmp_path / "rows.csv")
    fit = ["click", "fit", tmp_path / "rows.csv", "-o", model_file]
    assert said in cli(*fit, *flags.split(), status=2).err


def test_many_classes_are_ranked_only_by_a_class_that_is_named():
    table = shops(300)
    model = fl.FMClassifier(epochs=1).fit(table["shop", "day"], table["kind"])
    with pytest.raises(InputError, match="name in `positive` the class to rank by"):
        model.rank({"shop": "s1"}, table["day", "kind"])


def graded_queries(n_queries, seed):
    random = np.random.default_rng(seed)
    documents = random.random((n_queries, 20)).argsort(axis=1)[:, :12].ravel()
    grades = np.clip(documents // 5 + random.integers(-1, 2, len(documents)), 0, 3)
    queries = np.repeat(np.arange(n_queries), 12)
    return pl.DataFrame({"label": grades, "query": queries, "document_id": documents})


@pytest.mark.parametrize("flags", [(), ("--task", "regression"), ("--model", "fm")])
def test_grades_in_a_query_are_put_in_order(cli, tmp_path, model_file, flags):
    train, test = tmp_path / "train.csv", tmp_path / "test.csv"
    graded_queries(400, 0).write_csv(train)
    graded_queries(100, 1).sample(fraction=1, shuffle=True, seed=0).write_csv(test)
    cli("click", "fit", train, "--group", "query", "-o", model_file, *flags)
    by_grade = fl.load(model_file).predict({"document_id": range(20)}).reshape(4, 5).mean(axis=1)
    assert by_grade == pytest.approx([1 / 3, 1, 2, 8 / 3], abs=0.2)

    table = graded_queries(100, 1)
    predictions = fl.load(model_file).predict(table.select("document_id")).reshape(-1, 12)
    expected = metrics.ndcg_score(table["label"].to_numpy().reshape(-1, 12), predictions, k=10)
    figures = cli("click", "evaluate", model_file, test, "--json").json
    assert (figures["queries"], figures["ndcg@10"]) == (100, pytest.approx(expected))
    cli("click", "fit", test, "--resume", model_file, "-o", model_file)


def test_the_counts_of_people_who_are_seen_only_three_times_are_learned():
    random = np.random.default_rng(0)
    rates = np.exp(random.normal(1, 1, 1500))
    people = np.tile(np.arange(1500), 3)
    table = pl.DataFrame({f"c{at}": random.integers(3, size=4500) for at in range(13)})
    table = table.with_columns(person_id=people)
    model = fl.AutoRegressor(loss="poisson").fit(table, random.poisson(rates[people]))
    assert np.corrcoef(np.log(model.predict(table[:1500])), np.log(rates))[0, 1] > 0.7
