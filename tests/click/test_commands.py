"""The click commands, from files to results."""

import io
import math

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import factorloom as fl
from factorloom._fm.registry import MODELS

THREE_ROWS = (
    "Country,Ad_type,Ad_location,is_clicked\n"
    "USA,Link,North,1\nChina,Picture,East,1\nChina,Link,East,0\n"
)
QUICK = ("--l2", 0.002, "--learning-rate", 0.1, "--threads", 1)


def table_of(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


@pytest.mark.parametrize("model", MODELS)
def test_three_rows_put_both_clicks_first(cli, write, model_file, model):
    data = write("three.csv", THREE_ROWS)
    cli("click", "fit", data, "--label", "is_clicked", "--model", model, "-o", model_file)
    first, second, unclicked = table_of(cli("click", "predict", model_file, data))["prediction"]
    assert min(first, second) > unclicked


def test_the_measures_are_scikit_learns(cli, ads, ad_files, model_file):
    cli("click", "fit", ad_files[0], "-o", model_file, *QUICK)
    scored = table_of(cli("click", "predict", model_file, ad_files[1], "--keep", "clicked,device"))
    assert scored["device"].equals(ads[1]["device"])
    measures = cli("click", "evaluate", model_file, ad_files[1], "--by", "device", "--json").json
    loss, rate = log_loss(scored["clicked"], scored["prediction"]), scored["clicked"].mean()
    assert (measures["rows"], measures["log_loss"]) == (len(scored), pytest.approx(loss, abs=1e-5))
    assert measures["auc"] == pytest.approx(
        roc_auc_score(scored["clicked"], scored["prediction"]), abs=1e-5
    )
    entropy = -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
    assert measures["normalised_entropy"] == pytest.approx(loss / entropy, abs=1e-5)
    parts = scored.partition_by("device", as_dict=True)
    grouped = sum(
        len(part) * roc_auc_score(part["clicked"], part["prediction"]) for part in parts.values()
    )
    assert measures["grouped_auc"] == pytest.approx(grouped / len(scored), abs=1e-5)
    for segment in measures["segments"]:
        part = parts[segment["segment"],]
        assert segment["calibration"] == pytest.approx(
            part["prediction"].mean() / part["clicked"].mean(), abs=1e-4
        )


@pytest.mark.parametrize("flags", [(), ("--model", "fm", "--solver", "gibbs")])
@pytest.mark.parametrize("grouping", [(), ("--by-field",)])
def test_the_terms_of_a_row_add_up_to_its_score(cli, ads, tmp_path, model_file, flags, grouping):
    tags = pl.Series("tags", ["a|b", None, "b", "a|b|c"] * 150)
    ads[0].head(600).with_columns(tags).write_csv(data := tmp_path / "rows.csv")
    cli(
        "click",
        "fit",
        data,
        "--multi",
        "tags=|",
        "--epochs",
        8,
        "--no-early-stop",
        "-o",
        model_file,
        *flags,
    )
    predictions = table_of(cli("click", "predict", model_file, data))["prediction"].to_numpy()
    terms = table_of(cli("click", "explain", model_file, data, "--top", 0, *grouping))
    rows = terms.group_by("row", maintain_order=True).agg(
        pl.sum("contribution"), pl.first("score", "prediction")
    )
    np.testing.assert_allclose(rows["contribution"], rows["score"], atol=1e-4)
    np.testing.assert_allclose(rows["prediction"], predictions, atol=1e-5)
    if "gibbs" not in flags:
        np.testing.assert_allclose(
            rows["score"], np.log(predictions / (1 - predictions)), atol=1e-3
        )


def test_the_strongest_cross_is_the_planted_one(cli, tmp_path, model_file):
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {name: random.choice(list("pqrs"), 8000) for name in ("kind", "spot", "noise")}
    )
    odds = np.where((table["kind"] == "q") & (table["spot"] == "s"), 0.9, 0.2)
    table.with_columns(clicked=random.random(8000) < odds).write_csv(tmp_path / "rows.csv")
    cli("click", "fit", tmp_path / "rows.csv", "-o", model_file)
    assert "kind=q × spot=s" in cli("click", "explain", model_file, "--top", 1).out


def test_embeddings_go_by_the_users_values_and_give_the_score(cli, write, model_file):
    data = write("three.csv", THREE_ROWS)
    cli(
        "click",
        "fit",
        data,
        "--model",
        "fm",
        "--factors",
        3,
        "--ignore",
        "Ad_location",
        "-o",
        model_file,
    )
    table = table_of(cli("click", "embeddings", model_file))
    weights = dict(table.select("value", "weight").rows())
    terms = dict(
        table_of(cli("click", "explain", model_file, data))
        .filter(row=1)
        .select("term", "contribution")
        .rows()
    )
    assert weights["USA"] == pytest.approx(terms["Country=USA"], abs=1e-5)
    assert set(
        table_of(cli("click", "embeddings", model_file, "--fields", "Ad_type"))["field"]
    ) == {"Ad_type"}


def test_the_report_draws_offline(cli, ad_files, model_file, tmp_path, browse):
    cli("click", "fit", ad_files[0], "-o", model_file, *QUICK)
    cli(
        "click",
        "evaluate",
        model_file,
        ad_files[1],
        "--by",
        "device",
        "--report",
        tmp_path / "report.html",
    )
    visit = browse(tmp_path / "report.html")
    assert len(visit.charts()) >= 5
    assert all(visit.charts().values())
    assert (visit.errors, visit.requests) == ([], [])


def test_tuning_never_ends_worse_than_the_defaults(cli, ad_files, model_file):
    fit = (
        "click",
        "fit",
        ad_files[0],
        "--valid",
        ad_files[1],
        "--factors",
        4,
        "--threads",
        1,
        "-o",
        model_file,
    )
    losses = []
    for flags in ((), ("--tune", "--trials", 6)):
        outcome = cli(*fit, *flags)
        losses.append(cli("click", "evaluate", model_file, ad_files[1], "--json").json["log_loss"])
    assert "6 trials" in outcome.err
    assert losses[1] <= losses[0] + 1e-3
    assert fl.load(model_file).n_factors == 4
    assert "0 trials" in cli(*fit, "--tune", "--time-budget", 0.001).err


def test_check_shows_the_roles_without_training(cli, ad_files):
    facts = cli("check", ad_files[0], "--json").json
    assert (facts["job"], facts["format"], facts["rows"]) == ("click", "csv", 6000)
    roles = {field["field"]: field["role"] for field in facts["fields"]}
    assert (roles["device"], roles["hour"], roles["price"]) == ("category", "integer", "number")
    assert sorted(ad_files[0].parent.iterdir()) == sorted(ad_files)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--label", "nothing"), "nothing"),
        (("--model", "forest"), "forest"),
        (("--factors", -1), "factors"),
        (("--factors", 10**9), "factors"),
        (("--l2", "nan"), "l2"),
        (("--learning-rate", 0), "learning"),
        (("--epochs", 0), "epochs"),
        (("--threads", 0), "threads"),
        (("--model", "hofm", "--order", 99), "order"),
        (("--model", "ffm", "--solver", "gibbs"), "gibbs"),
        (("--negative-rate", 0), "negative"),
        (("--numeric", "device"), "device"),
        (("--weight", "device"), "device"),
        (("--multi", "device"), "multi"),
        (("--hash-buckets", 0), "hash"),
        (("--holdout", "device"), "device"),
        (("--task", "regression", "--learning-rate", 1e30), "learning"),
    ],
)
def test_a_bad_flag_is_named_and_the_old_model_stays(cli, ad_files, model_file, flags, cause):
    model_file.write_bytes(b"yesterday")
    assert (
        cause
        in cli("click", "fit", ad_files[0], "-o", model_file, *flags, status=2).err.partition(
            "error:"
        )[2]
    )
    assert [path.read_bytes() for path in model_file.parent.iterdir()] == [b"yesterday"]
