import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from factorloom._tables import ReadOptions, open_table, write_csv

IDS = ["-u7", "'-u7", "''=x", "'tis", "@home", "'-5", "plain"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("'-=@a5,\"", min_size=1, max_size=4), min_size=1, max_size=6))
def test_our_output_reads_back_as_it_went_in(tmp_path, ids):
    write_csv([pl.DataFrame({"@id": ids, "prediction": -0.5})], tmp_path / "out.csv")
    assert open_table(tmp_path / "out.csv").read().cells["@id"].to_list() == ids


def test_other_files_keep_their_apostrophes(saved):
    for text in (
        "user,place,time\n'-u7,p,9\n",
        "user,hour\n'-u7,9\n" + "a,9\n" * 200_000 + "-u8,9\n",
    ):
        assert open_table(saved(text)).read().cells["user"][0] == "'-u7"
    assert (
        open_table(saved("user,hour\n'-u7,9\n"), ReadOptions(format="unquoted"))
        .read()
        .cells["user"][0]
        == "'-u7"
    )


def test_a_prepared_split_gives_back_its_ids(cli, saved, tmp_path):
    rows = [
        f"{user},={(at + step) % 9},2024-01-{step + 1:02} 10:00"
        for at, user in enumerate(IDS)
        for step in range(6)
    ]
    checkins, friends = (
        saved("\n".join(["user,place,time", *rows])),
        saved("a,b\n-u7,'-u7\n", "links.csv"),
    )
    filters = ("--min-place-checkins", 0, "--min-user-places", 0, "--split", "random")
    cli("poi", "prepare", checkins, "--friends", friends, "-o", tmp_path, *filters)
    model, parts = tmp_path / "model", ("--friends", tmp_path / "friends.csv")
    fitted = cli(
        "poi", "fit", tmp_path / "train.csv", *parts, "--model", "popular", "-o", model, "--json"
    )
    assert fitted.json["friendships"] == 1
    lists = cli("poi", "recommend", model, "--queries", tmp_path / "queries.csv", "--json").json[
        "places"
    ]
    assert {(row["user"], row["place"][0], row["fallback"]) for row in lists} == {
        (user, "=", False) for user in IDS
    }
    assert not cli("poi", "recommend", model, "--user=-u7", "--hour", 10, "--json").json["places"][
        0
    ]["fallback"]
