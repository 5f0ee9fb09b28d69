import pickle

import numpy as np
import polars as pl
import pytest

import factorloom as fl
from benchmarks.scorer import score
from factorloom import evaluation
from factorloom._metrics.ranking import MAIN
from factorloom.errors import InputError
from factorloom.evaluation._places.holdouts import hold_outs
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
    assert compared.json["models"]["ease"][MAIN] == pytest.approx(ours[MAIN], abs=0.002)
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
    assert (ours["precision@10"], ours[MAIN]) == pytest.approx(
        (expected["precision"], expected["recall"])
    )


def test_rolling_cuts_train_on_the_past_alone(town_checkins):
    visits = town_checkins._visits
    cuts = hold_outs(visits, "future", 3)
    assert [len(cut.train) for cut in cuts] == pytest.approx(
        [len(visits) * 0.8**power for power in (3, 2, 1)], abs=2
    )
    for cut in cuts:
        assert np.count_nonzero(visits.time <= cut.train.time.max()) == len(cut.train)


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
