import pickle
from datetime import datetime

import polars as pl
import pytest

import factorloom as fl
from benchmarks.scorer import score
from factorloom import evaluation
from factorloom.errors import InputError
from tests.evaluation.conftest import LOOSE


@pytest.mark.parametrize("split", ["future", "random"])
def test_prepared_files_give_the_figures_of_compare_and_of_the_scorer(
    cli, town_arguments, tmp_path, split
):
    steps = cli("poi", "prepare", *town_arguments, "--split", split, "-o", tmp_path, "--json").json[
        "preparation"
    ]
    assert steps[0]["checkins"] > steps[-1]["checkins"]
    train, test, model = (tmp_path / name for name in ("train.csv", "test.csv", "model"))
    cli("poi", "fit", train, "--model", "ease", "-o", model)
    ours = cli("poi", "evaluate", model, test, "--json").json
    compared = cli(
        "poi",
        "compare",
        *town_arguments,
        "--split",
        split,
        "--models",
        "ease",
        "--trials",
        0,
        "--json",
    )
    assert compared.json["models"]["ease"]["recall@10"] == pytest.approx(
        ours["recall@10"], abs=0.002
    )
    cli(
        "poi",
        "recommend",
        model,
        "--queries",
        tmp_path / "queries.csv",
        "-o",
        tmp_path / "lists.csv",
    )
    expected = score(train, test, tmp_path / "lists.csv")
    assert (ours["precision@10"], ours["recall@10"]) == pytest.approx(
        (expected["precision"], expected["recall"])
    )


def test_rolling_cuts_train_on_the_past_alone(town):
    keep_all = {"min_place_checkins": 0, "min_user_places": 0}
    result = evaluation.compare(town.checkins, "popular", cuts=3, trials=0, **keep_all)
    cuts = result.to_dict()["cuts"]
    expected = [len(town.checkins) * 0.8**power for power in (3, 2, 1)]
    assert [cut["training_checkins"] for cut in cuts] == pytest.approx(expected, abs=2)
    for cut in cuts:
        is_earlier = town.checkins["time"] <= datetime.fromisoformat(cut["trained_until"])
        assert is_earlier.sum() == cut["training_checkins"]


def test_a_split_in_python_holds_the_commands_files(cli, town, town_arguments, tmp_path):
    written = cli("poi", "prepare", *town_arguments, "-o", tmp_path, "--json").json
    split = evaluation.prepare(fl.read_checkins(town.checkins, friends=town.friends), **LOOSE)
    assert split.table().to_dicts() == written["preparation"]
    assert len(split.train) == len(pl.read_csv(tmp_path / "train.csv"))
    assert split.test.rows() == pl.read_csv(tmp_path / "test.csv").rows()
    assert split.queries.rows() == pl.read_csv(tmp_path / "queries.csv").rows()
    assert type(pickle.loads(pickle.dumps(split))).__module__ == "factorloom.evaluation"


def test_a_split_is_not_written_over_its_input(town, tmp_path):
    (tmp_path / "test.csv").write_text("mine")
    with pytest.raises(InputError, match="also an input"):
        evaluation.prepare(town.checkins).write(tmp_path, protect=[tmp_path / "test.csv"])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
