"""Inputs that trip other tools, each with its right result."""

import io

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from factorloom._metrics.clicks import auc
from factorloom.errors import FactorloomWarning

SPARSE = "1 0:0:1 1:1:0.5\n0 0:2:1 1:3:2\n1 0:0:1 1:3:1\n0 0:2:1 1:1:1\n"


@pytest.fixture
def learn(cli, write, model_file):
    """Fit on some text, and predict it or another."""

    def run(text, *flags, then=None):
        cli("click", "fit", write("train", text), "-o", model_file, "--threads", 1, *flags)
        outcome = cli("click", "predict", model_file, write("test", then or text))
        return pl.read_csv(io.StringIO(outcome.out))["prediction"].to_list()

    return run


@pytest.fixture
def refusal(cli, write, model_file):
    def run(text, *flags):
        message = cli("click", "fit", write("train", text), "-o", model_file, *flags, status=2).err
        assert not model_file.exists()
        return message

    return run


@pytest.mark.parametrize(
    "text",
    [
        SPARSE.replace("\n", "\n\n"),
        SPARSE.replace("\n", "\r\n"),
        SPARSE.replace(" ", "  ").replace("\n", " \n"),
        SPARSE.replace(" ", "\t"),
        "# exported\n" + SPARSE.replace("\n", " # a note\n"),
        SPARSE.rstrip(),
        "\ufeff" + SPARSE,
        SPARSE.replace("1 0:", "+1 0:").replace("0 0:", "-1 0:"),
        SPARSE.replace("0.5", "5e-1"),
    ],
)
def test_untidy_sparse_text_gives_the_clean_rows(learn, text):
    assert learn(text) == learn(SPARSE)


@pytest.mark.parametrize(
    "token", ["0:3", "0:3:nan", "0:3:", "0:-3:1", "0:3:inf", "0:3:1e99", "0:99999999999999999999:1"]
)
def test_a_bad_token_is_named_with_its_file_and_line(refusal, token):
    message = refusal(f"{SPARSE}\n1 {token}\n")
    assert all(part in message for part in ("train", "line 6", token))


def test_libsvm_text_has_no_fields_for_ffm(refusal):
    assert "fields are missing" in refusal("1 0:1 2:1\n0 1:1\n", "--model", "ffm")


@pytest.mark.parametrize("layout", ["{0}:1", "{1}:{0}:1"])
def test_a_row_of_30000_features_and_a_row_of_none(learn, layout):
    long = " ".join(layout.format(index, index % 3) for index in range(30_000))
    full, empty = learn(f"1 {long}\n0\n", "--epochs", 5)
    assert 1 >= full > empty > 0


def test_unknown_features_are_skipped_and_counted(learn, cli, write, model_file):
    assert learn(SPARSE, then="0 0:0:1 6:40:1\n") == learn(SPARSE, then="0 0:0:1\n")
    assert "1 " in cli("click", "predict", model_file, write("new", "0 0:0:1 6:40:1\n")).err


def test_memory_follows_the_features_present(learn, model_file):
    first, second = learn("1 0:1:1 79:900000000:1\n0 0:2:1 79:18446744073709551615:1\n")
    assert first > second
    assert model_file.stat().st_size < 20_000


@pytest.mark.parametrize(
    ("no", "yes"), [("-1", "1"), ("1", "2"), ("no", "yes"), ("false", "true"), ("0.0", "1.0")]
)
def test_every_spelling_of_two_classes_gives_one_model(learn, no, yes):
    rows = "label,site\n{1},a\n{0},b\n{1},a\n{0},c\n"
    assert learn(rows.format(no, yes)) == learn(rows.format(0, 1))


@pytest.mark.parametrize(
    ("labels", "said"),
    [
        (["1"] * 3, "only one class"),
        (["yes", "no"] * 20 + ["yse"], "line 42: 'yse' in column 'label' is a third class"),
        (["0", "1", "None"] * 20, "line 4: 'None' in column 'label' cannot be a label"),
        (["1", "1.5", "2"] * 20, "--task regression"),
        (range(200), "limit of 100 classes"),
    ],
)
def test_labels_that_are_no_classes_are_refused(refusal, labels, said):
    assert said in refusal("label,site\n" + "".join(f"{label},a\n" for label in labels))


def test_columns_to_predict_on_are_matched_by_name(learn, cli, write, model_file):
    train = "label,site,kind\n1,a,x\n0,b,x\n1,a,y\n0,b,y\n"
    assert learn(train, then="KIND,extra,Site\nx,9,a\nx,9,b\ny,9,a\ny,9,b\n") == learn(train)
    assert (
        "kind" in cli("click", "predict", model_file, write("short.csv", "site\na\n"), status=2).err
    )


@pytest.mark.parametrize("model", ["ffm", "fm", "hofm"])
@pytest.mark.parametrize(
    "text",
    [
        "1 0:0:1 1:1:250000\n0 0:2:1 1:1:3\n",
        "label,count,site\n1,-3,a\n1,-1,a\n0,0,b\n0,8,b\n0,,b\n",
    ],
)
def test_extreme_values_give_finite_predictions(learn, text, model):
    predictions = learn(text, "--model", model)
    assert 1 >= predictions[0] > predictions[-1] >= 0


def test_a_margin_of_900_has_a_finite_loss(cli, write, model_file):
    cli(
        "click",
        "import",
        write("xlearn.txt", "bias: 0\ni_0: 900\n"),
        "--no-normalise",
        "-o",
        model_file,
    )
    assert (
        10
        < cli("click", "evaluate", model_file, write("rows", "0 0:1\n1 0:1\n"), "--json").json[
            "log_loss"
        ]
        < 900
    )


def test_kept_ids_come_back_as_written(learn, cli, write, model_file):
    ids = ["007", "7", "NA", "null", "12e45678", "a b", "a:b", "a\tb", "=1+1"]
    text = "label,item\n" + "".join(f"{number % 2},{name}\n" for number, name in enumerate(ids * 3))
    assert [
        value > 0.5
        for value in learn(
            "label,item\n" + "1,007\n0,7\n1,NA\n0,null\n" * 3, "--categorical", "item"
        )[:4]
    ] == [True, False] * 2
    for flags, last in (((), "'=1+1"), (("--exact",), "=1+1")):
        outcome = cli(
            "click", "predict", model_file, write("ids.csv", text), "--keep", "item", *flags
        )
        assert pl.read_csv(io.StringIO(outcome.out), infer_schema=False)["item"].to_list()[:9] == [
            *ids[:-1],
            last,
        ]
        assert ("--exact" in outcome.err) == (not flags)


def test_a_column_of_unseen_values_is_named_in_a_warning(ads):
    model = fl.FMClassifier(label="clicked", epochs=1, early_stop=False).fit(ads[0])
    with pytest.warns(FactorloomWarning, match="country"):
        model.predict(ads[1].with_columns(pl.col("country") + "!"))


def test_a_column_unique_to_each_row_is_left_out(cli, ads, tmp_path, model_file):
    ids = pl.format("{}00000000000000000", pl.int_range(1, pl.len() + 1)).alias("id")
    ads[1].with_columns(ids).write_csv(tmp_path / "rows.csv")
    assert "id" in cli("click", "fit", tmp_path / "rows.csv", "-o", model_file, "--epochs", 1).err
    assert len(fl.load(model_file).predict(ads[1])) == len(ads[1])


def test_an_empty_multi_valued_cell_adds_nothing():
    table = pl.DataFrame({"tags": ["p", "", "p|q"] * 4, "site": ["a", "b"] * 6})
    model = fl.FMClassifier(multi={"tags": "|"}).fit(table, [1, 0, 1] * 4)
    terms = model.explain(table, 0, by_field=True).filter(field="tags")
    assert terms.filter(row=2)["contribution"].abs().sum() == 0
    assert terms.filter(row=1)["contribution"].abs().sum() > 0


def test_the_auc_of_many_rows_and_of_ties():
    labels, weights = np.repeat([0.0, 1.0], 70_000).astype(np.float32), np.ones(140_000, np.float32)
    assert auc(labels, np.linspace(0, 1, 140_000), weights) == pytest.approx(1)
    assert auc(labels, np.full(140_000, 0.3), weights) == pytest.approx(0.5)


def test_a_spreadsheets_export_gives_the_clean_files_model(learn, ads):
    table = ads[1].head(300)
    loose = table.rename(str.upper).write_csv(
        separator=";", decimal_comma=True, line_terminator="\r\n"
    )
    assert learn(f"Clicks in May\r\n\r\n{loose};;;;;;;;\r\n") == learn(table.write_csv())


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("1 70000:1:1\n0 0:1:1\n", (), "65,535"),
        (
            "label,tags\n1,{}\n0,a\n".format("|".join(map(str, range(10_001)))),
            ("--multi", "tags=|"),
            "10,000",
        ),
        (
            "1 {}\n0 1:1\n".format(" ".join(f"{index}:1" for index in range(1_000_001))),
            (),
            "1,000,000",
        ),
    ],
    ids=["field", "items", "features"],
)
def test_input_past_a_limit_is_refused_with_the_limit(refusal, text, flags, cause):
    assert cause in refusal(text, *flags)
