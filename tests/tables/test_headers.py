import numpy as np
import polars as pl
import pytest

from factorloom._tables import ReadOptions, open_table
from factorloom.errors import FactorloomWarning, InputError

HEADERLESS = {
    "ratings": "196\t242\t3\t881250949\n186\t302\t3\t891717742\n22\t377\t1\t878887116\n",
    "label first, with equal values": "0,0.5,0.5\n1,0.2,0.1\n",
    "spaces": "1 0.5 3\n0 0.2 4\n",
    "words and numbers": "39,State,yes\n50,Self,no\n",
    "decimal commas": "a;1,5\nb;2,5\n",
    "dates": "a,2024-01-05 10:00\nb,2024-01-06 11:00\n",
    "words that recur": "yes,red,x\nno,red,y\nyes,blue,z\n",
    "a nearly empty first row": "1,,,,\n0,a,b,c,2\n1,d,e,f,3\n",
    "one row": "1,a,0.5\n",
}


@pytest.mark.parametrize("form", HEADERLESS)
def test_a_missing_header_is_named_and_the_flag_reads_every_row(saved, form):
    path = saved(HEADERLESS[form])
    for needs in ((), ["3"], ["1", "2", "4"]):
        with pytest.raises(InputError, match="`header=False`"):
            open_table(path, needs=needs)
        table = open_table(path, ReadOptions(header=False), needs=needs)
        assert table.columns[:2] == ["1", "2"]
        assert table.read().cells.height == HEADERLESS[form].count("\n")


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1,1,2\n",
        ",0,1\n0,1,0\n",
        "shop,2023,2024\na,1,2\n",
        "y,10,50\n1,2,3\n",
        "click,site\nclick,a\n",
    ],
)
def test_numbers_and_values_may_be_names(saved, text):
    assert open_table(saved(text)).read().cells.height == 1


def test_a_doubtful_header_can_be_insisted_on(saved):
    assert open_table(saved("10,50\n1,2\n"), ReadOptions(header=True)).columns == ["10", "50"]


def test_a_header_read_as_data_is_warned_of(saved):
    with pytest.warns(FactorloomWarning, match="looks like a header"):
        open_table(saved("a,b\n1,2\n"), ReadOptions(header=False))


@pytest.mark.parametrize(
    "order", [("y", "a", "b", "id"), ("a", "y", "b", "id"), ("id", "a", "b", "y")]
)
def test_click_commands_read_by_position_with_and_without_labels(cli, tmp_path, monkeypatch, order):
    monkeypatch.chdir(tmp_path)
    a, b = np.random.default_rng(0).integers(10, 15, (2, 300))
    frame = pl.DataFrame({"y": (a > 12) * 1, "a": a, "b": b, "id": np.arange(300) + 1000}).select(
        order
    )
    frame.write_csv("named.csv")
    frame.write_csv("bare.csv", include_header=False)
    frame.drop("y").write_csv("unlabelled.csv", include_header=False)
    frame.drop("y", "b").write_csv("short.csv", include_header=False)
    at = {name: order.index(name) + 1 for name in order}
    fit = ("click", "fit", "--model", "linear", "--threads", 1)
    assert (
        "header is missing" in cli(*fit, "bare.csv", "-o", "bare", "--label", at["y"], status=2).err
    )
    cli(*fit, "named.csv", "-o", "named", "--label", "y", "--categorical", "a", "--ignore", "id")
    cli(
        *fit,
        "bare.csv",
        "-o",
        "bare",
        "--no-header",
        "--label",
        at["y"],
        "--categorical",
        at["a"],
        "--ignore",
        at["id"],
    )

    def predictions(*arguments):
        return cli("click", "predict", *arguments, "--json").json["prediction"]

    expected = predictions("bare", "bare.csv", "--no-header")
    assert ((np.array(expected) > 0.5) == (a > 12)).all()
    assert predictions("bare", "unlabelled.csv", "--no-header") == expected
    assert predictions("named", "unlabelled.csv", "--no-header") == predictions(
        "named", "named.csv"
    )
    assert (
        "needs the 4" in cli("click", "predict", "bare", "short.csv", "--no-header", status=2).err
    )
    assert cli("click", "evaluate", "bare", "bare.csv", "--no-header", "--json").json["auc"] == 1
    cli("click", "evaluate", "bare", "unlabelled.csv", "--no-header", status=2)
    for command in ("explain", "export"):
        for name in ("bare", "unlabelled"):
            cli("click", command, "bare", f"{name}.csv", "--no-header", "-o", f"{name}.out")
        with_labels, without = (
            (tmp_path / f"{name}.out").read_text() for name in ("bare", "unlabelled")
        )
        assert with_labels.replace("\n1 ", "\n0 ")[1:] == without[1:]


def test_place_commands_read_by_position(cli, saved, tmp_path):
    path, model = saved("ann,cafe,noon,7 pm\nbob,bar,noon,8 pm\n"), tmp_path / "model"
    reading = ("--no-header", "--column", "user=1", "--column", "place=2", "--column", "hour=4")
    assert (
        cli(
            "poi",
            "fit",
            path,
            "-o",
            model,
            "--model",
            "popular",
            "--min-visitors",
            1,
            *reading,
            "--json",
        ).json["checkins"]
        == 2
    )
    lists = cli("poi", "recommend", model, "--queries", path, *reading, "--json").json["places"]
    assert [(row["user"], row["hour"], row["place"]) for row in lists] == [
        ("ann", 19, "bar"),
        ("bob", 20, "cafe"),
    ]


def test_ratings_with_no_header_need_their_label_named(cli, saved, tmp_path):
    ratings = saved(
        "".join(f"{row * 7 % 40}\t{row % 9}\t{row % 5 + 1}\t881250949\n" for row in range(100))
    )
    fit = ("click", "fit", ratings, "-o", tmp_path / "model", "--model", "linear", "-q")
    assert "--label" in cli(*fit, "--no-header", "--task", "regression", status=2).err
    assert (
        cli(*fit, "--no-header", "--task", "regression", "--label", 3, "--json").json["label"]
        == "3"
    )
