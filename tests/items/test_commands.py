import io

import polars as pl
import pytest

import factorloom as fl

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def files(fitted, shop, train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, table in {
        "train": train,
        "test": shop.events[8000:],
        "items": shop.items,
        "users": shop.users,
    }.items():
        table.write_csv(f"{name}.csv")
    fitted.save("model")


def table(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


def test_the_command_fits_the_model_that_python_does(cli, fitted):
    flags = "--items items.csv --users users.csv --context device"
    flags += " --factors 16 --epochs 8 --no-tune --threads 1"
    assert (
        cli("items", "fit", "train.csv", "-o", "again", *flags.split(), "--json").json["items"]
        == 600
    )
    listed = cli("items", "recommend", "again", "--all-users")
    assert listed.out.startswith("user,rank,item,score,")
    assert table(listed)["item"].equals(fitted.recommend_batch()["item"])
    assert cli("info", "again", "--json").json["context"] == ["device"]


def test_each_way_of_asking_gives_pythons_list(cli, fitted, tmp_path):
    (tmp_path / "liked.txt").write_text("i7\ni31\n")
    (tmp_path / "queries.csv").write_text("user,device\nu7,phone\n")
    ways = {
        "--user u7 --allow @liked.txt --include-seen": {
            "user": "u7",
            "allow": ["i7", "i31"],
            "include_seen": True,
        },
        "--history liked.txt": {"history": ["i7", "i31"]},
        "--history i7,i31 --exclude i55": {"history": ["i7", "i31"], "exclude": ["i55"]},
        "--feature club=yoga --context device=phone": {
            "features": {"club": "yoga"},
            "context": {"device": "phone"},
        },
        "--queries queries.csv": {"user": "u7", "context": {"device": "phone"}},
    }
    for flags, arguments in ways.items():
        listed = cli("items", "recommend", "model", *flags.split(), "--explain", "--json").json[
            "items"
        ]
        assert [each["item"] for each in listed] == fitted.recommend(**arguments)["item"].to_list()
    assert table(cli("items", "similar", "model", "--item", "i7"))["item"].equals(
        fitted.similar_items("i7")["item"]
    )


def test_embeddings_are_written_a_column_each(cli, fitted):
    items, users = (
        table(cli("items", "embeddings", "model", *flags)) for flags in ([], ["--all-users"])
    )
    assert items.drop("item").to_numpy() == pytest.approx(
        fitted.item_embeddings()["vector"].to_numpy(), abs=1e-6
    )
    assert users.shape == (400, 18) and (users["v17"] == 1).all()


def test_evaluate_agrees_with_the_lists_and_reports_text_as_text(
    cli, fitted, shop, train, tmp_path
):
    test = shop.events[8000:].join(train, on=["user", "item"], how="anti")[:150]
    test = pl.concat([test, test[:1].with_columns(item=pl.lit("unheard of"))])
    pl.concat([test, train[:2], test[:1].with_columns(user=pl.lit("nobody"))]).write_csv(
        f"{MARKUP}.csv"
    )
    figures = cli(
        "items", "evaluate", "model", f"{MARKUP}.csv", "--report", "report.html", "--json"
    ).json
    lists = fitted.recommend_batch(test.drop("time"))["item"].to_numpy().reshape(-1, 10)
    gains = [
        fl.evaluation.ndcg(listed, [item]) for listed, item in zip(lists, test["item"], strict=True)
    ]
    assert figures["ndcg@10"] == pytest.approx(sum(gains) / len(gains))
    assert [
        figures[name]
        for name in ("skipped_seen_items", "skipped_unknown_users", "missed_unknown_items")
    ] == [
        2,
        1,
        1,
    ]
    page = (tmp_path / "report.html").read_text()
    assert f"{figures['recall@10']:.1%}" in page and MARKUP not in page and "&lt;img src=x" in page
    assert "of popular items" in cli("items", "evaluate", "model", "test.csv").out


def test_check_shows_how_the_files_are_read(cli, train):
    facts = cli("check", "train.csv", "--items", "items.csv", "--json").json
    assert (facts["job"], facts["item_features"]) == ("items", ["kind", "name", "price", "tags"])
    assert fl.evaluation.check(train.select("user", "item"))["job"] == "items"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("items fit users.csv -o model", "--column item=NAME"),
        ("items fit train.csv -o train.csv", "also an input"),
        ("items fit train.csv -o model --time-budget 0", "--time-budget"),
        ("items fit train.csv -o model --column place=x", "the roles are user, item"),
        ("items recommend model --user u1 --context phone", "COLUMN=VALUE"),
        ("items recommend train.csv --user u1", "not a model file"),
        ("items evaluate model train.csv", "skipped seen items"),
        ("items forget model --user nobody -o model", "has not seen"),
        ("items update model users.csv -o model", "no column for the item"),
        ("poi recommend model --user u1 --hour 3", "items"),
        ("click predict model train.csv", "factorloom items"),
    ],
)
def test_bad_input_gets_a_message_and_loses_nothing(cli, tmp_path, command, message):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert message in cli(*command.split(), status=2).err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_update_counts_what_it_added(cli, tmp_path):
    (tmp_path / "more.csv").write_text("user,club\nann,yoga\n")
    flags = "test.csv --users more.csv -o model --json"
    added = cli("items", "update", "model", *flags.split()).json
    assert (added["added_events"], added["added_users"]) == (1000, 1)
