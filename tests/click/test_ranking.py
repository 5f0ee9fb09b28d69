import io
import pickle
import tracemalloc

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError

OWN = ["ad_type", "price"]


@pytest.fixture(scope="module")
def model(ads):
    return fl.FFMClassifier(4, l2=0.002, label="clicked").fit(ads[0])


def test_the_best_k_are_those_of_the_joined_rows(model, ads):
    context, candidates = (
        ads[1].drop(OWN).row(0, named=True),
        ads[1].select(OWN).with_row_index("id"),
    )
    expected = model.predict_proba([context | row for row in candidates.to_dicts()])[:, 1]
    prepared = model.prepare(candidates, keep="id")
    for form in (
        prepared,
        pickle.loads(pickle.dumps(prepared)),
        candidates.to_pandas(),
        candidates.to_dicts(),
    ):
        ranked = model.rank(context, form, k=5)
        assert ranked.columns[:3] == ["rank", "candidate", "prediction"]
        assert ranked["rank"].to_list() == [1, 2, 3, 4, 5]
        np.testing.assert_allclose(ranked["prediction"], np.sort(expected)[::-1][:5], atol=1e-6)
    assert (
        model.rank(context, prepared)["id"].to_list()
        == model.rank(context, prepared)["candidate"].to_list()
    )
    assert model.rank(context, candidates.head(0)).shape == (0, 3)


def test_equal_candidates_keep_their_order(model, ads):
    assert model.rank(ads[1].drop(OWN).row(0, named=True), ads[1].select(OWN)[[0] * 9], 3)[
        "candidate"
    ].to_list() == [
        0,
        1,
        2,
    ]


def test_the_command_ranks_for_each_context(cli, model, ads, tmp_path, model_file):
    model.save(model_file)
    contexts, candidates = ads[1].drop(OWN).head(3), ads[1].select(OWN).head(50)
    contexts.write_csv(tmp_path / "contexts.csv")
    candidates.write_csv(tmp_path / "ads.csv")
    outcome = cli(
        "click",
        "rank",
        model_file,
        tmp_path / "contexts.csv",
        tmp_path / "ads.csv",
        "-k",
        2,
        "--keep",
        "ad_type",
    )
    lists = pl.read_csv(io.StringIO(outcome.out))
    assert lists.columns == ["context", "rank", "candidate", "prediction", "ad_type"]
    assert lists["ad_type"].equals(candidates["ad_type"].gather(lists["candidate"]))
    for number, context in enumerate(contexts.to_dicts()):
        np.testing.assert_allclose(
            lists.filter(context=number)["prediction"],
            model.rank(context, candidates, 2)["prediction"],
        )
    assert model.rank(contexts, candidates, 2)["candidate"].equals(lists["candidate"])


@pytest.mark.parametrize(
    "text",
    [
        "1 0:1:1 1:7:90\n0 0:2:1 1:8:1\n1 0:2:1 1:7:1 1:8:2\n",
        "1 1:1 7:90\n0 2:1 8:1\n1 2:1 7:1 8:2\n",
    ],
)
def test_sparse_rows_are_scaled_once_they_are_joined(write, text):
    model = fl.FMClassifier(2).fit(write("train", text))
    context, *candidates = (
        ("0:1:1", "1:7:900", "1:8:1 1:99:1", "")
        if text.count(":") > 9
        else ("1:1", "7:900", "8:1 99:1", "")
    )
    expected = [model.predict_row({"features": f"{context} {each}"}) for each in candidates]
    for form in (
        {"features": candidates},
        write("candidates", "".join(f"0 {each}\n" for each in candidates)),
    ):
        ranked = model.rank({"features": context}, form).sort("candidate")
        np.testing.assert_allclose(ranked["prediction"], expected, atol=1e-6)


def test_a_long_context_is_joined_with_a_few_candidates_at_a_time():
    tags = [f"t{number}" for number in range(3000)]
    table = pl.DataFrame(
        {"y": [0, 1, 1, 0], "ad": list("abab"), "tags": [tags, tags, tags[:9], tags[:9]]}
    )
    model = fl.FMClassifier(2, model="hofm", label="y", epochs=1).fit(table)
    expected = [model.predict_row({"ad": ad, "tags": tags}) for ad in "aab"]
    candidates = model.prepare({"ad": list("aab") * 2000})
    tracemalloc.start()
    ranked = model.rank({"tags": tags}, candidates, k=6000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(ranked.sort("candidate")["prediction"], expected * 2000, atol=1e-6)
    assert peak < 100e6  # The joined rows alone would take 180 MB.


def test_bad_input_is_named(model, ads):
    context, candidates = ads[1].drop(OWN).row(0, named=True), ads[1].select(OWN)
    for arguments, cause in (
        ((context | {"Price": 1}, candidates), "'price' is in both"),
        (
            (context, candidates.drop("price")),
            "neither the context nor the candidates have .* 'price'",
        ),
        (
            (pl.DataFrame([context]), candidates.drop("price")),
            "neither the context nor the candidates have .* 'price'",
        ),
        ((context, {"other": [1]}), "none of the model's columns"),
        ((context, candidates.with_columns(price=pl.lit("abc"))), "'abc' in column 'price'"),
        ((context, candidates, 0), "`k` takes"),
        (
            (context, fl.FMClassifier(0, label="clicked").fit(ads[1]).prepare(candidates)),
            "prepare them again",
        ),
    ):
        with pytest.raises(InputError, match=cause):
            model.rank(*arguments)


def test_a_value_column_orders_by_expected_value(cli, tmp_path):
    ads = simulate_ads(2000)
    model = fl.FMClassifier(4, label="clicked", threads=1).fit(ads)
    model.save(tmp_path / "model")
    context = ads.drop("clicked", "ad_type", "price").head(1)
    candidates = ads.select("ad_type", "price").head(30).with_columns(bid=pl.int_range(30) / 10)
    plain = model.rank(context.row(0, named=True), candidates, 30).sort("candidate")
    expected = (plain["prediction"] * candidates["bid"]).sort(descending=True).head(5)
    ranked = model.rank(context.row(0, named=True), candidates, 5, value="bid")
    np.testing.assert_allclose(ranked["expected_value"], expected, rtol=1e-6)
    context.write_csv(tmp_path / "context.csv")
    candidates.write_csv(tmp_path / "bids.csv")
    files = [tmp_path / name for name in ("model", "context.csv", "bids.csv")]
    written = pl.read_csv(cli("click", "rank", *files, "-k", 5, "--value", "bid").out.encode())
    assert written["candidate"].to_list() == ranked["candidate"].to_list()
    candidates.with_columns(pl.col("bid").replace(0.2, None)).write_csv(tmp_path / "bids.csv")
    assert "line 4: an empty cell" in cli("click", "rank", *files, "--value", "bid", status=2).err
