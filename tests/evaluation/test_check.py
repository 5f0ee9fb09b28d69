import pytest

from factorloom import evaluation
from factorloom._simulate.clicks import simulate_ads
from factorloom.errors import InputError


def test_check_knows_checkins(cli, town_files):
    facts = cli("check", town_files / "checkins.csv", "--json").json
    assert (facts["job"], facts["checkins"], facts["users"]) == ("poi", 5000, 120)


def test_a_table_is_checked_as_its_file_is(cli, town, tmp_path):
    (ads := simulate_ads(500)).write_csv(tmp_path / "ads.csv")
    by_command = cli("check", tmp_path / "ads.csv", "--ignore", "device", "--json").json
    assert evaluation.check(ads, ignore="device") == by_command | {"format": "table"}
    assert "device" in by_command["left_out"]
    assert (evaluation.check(ads)["job"], evaluation.check(town.checkins)["job"]) == (
        "click",
        "poi",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "x", "timezone": "UTC"}, "one job"),
        ({"job": "ads"}, "one job"),
        ({"lable": "x"}, "no option lable"),
    ],
)
def test_options_are_of_one_job(town, options, message):
    with pytest.raises(InputError, match=message):
        evaluation.check(town.checkins, **options)


@pytest.mark.parametrize(
    ("names", "options", "job"),
    [
        ("user_id item_id timestamp", {}, "items"),
        ("session_id item_id timestamp", {}, "items"),
        ("user_id venue_id timestamp", {}, "poi"),
        ("who item_id timestamp", {"columns": {"user": "who"}}, "items"),
        ("user_id thing timestamp", {"columns": {"item": "thing"}}, "items"),
    ],
)
def test_the_columns_show_the_job(names, options, job):
    cells = ["a", "b"], ["x", "y"], ["2024-03-01 09:00", "2024-03-02 10:00"]
    assert evaluation.check(dict(zip(names.split(), cells, strict=True)), **options)["job"] == job
