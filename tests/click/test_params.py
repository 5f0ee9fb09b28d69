"""Every route takes its options from the tables."""

import pytest
import typer

import factorloom as fl
from factorloom._cli.main import build_app
from factorloom._fm.params import TABLES
from factorloom._runtime.parameters import COMMAND, PYTHON
from factorloom.errors import InputError
from tests.click.estimators import stub


def entries(route):
    return [entry for table in TABLES for entry in table.entries(route)]


def test_the_command_and_the_estimators_take_each_of_their_parameters():
    flags = {
        option.opts[0]
        for option in typer.main.get_command(build_app()).commands["click"].commands["fit"].params
    }
    assert flags >= {entry.flag for entry in entries(COMMAND)}
    assert set(fl.FFMRegressor().get_params()) == {entry.name for entry in entries(PYTHON)}
    assert all(f"{entry.name} : " in fl.FMClassifier.__doc__ for entry in entries(PYTHON))


def test_the_stub_that_editors_read_is_up_to_date():
    advice = "run python -m tests.click.estimators.stub"
    assert stub.PATH.read_text("utf-8") == stub.stub_text(), advice


def test_an_error_names_the_argument_in_python_and_the_flag_in_the_command(
    cli, ad_files, model_file
):
    with pytest.raises(
        InputError, match=r"^`n_factors` takes a whole number from 0 to 1,024, not -1$"
    ):
        fl.FMClassifier(-1).fit(ad_files[0])
    assert (
        "error: --factors takes a whole"
        in cli("click", "fit", ad_files[0], "--factors", -1, "-o", model_file, status=2).err
    )


def test_python_tunes_checkpoints_and_resumes(ads, model_file):
    model = fl.FMClassifier(2, label="clicked", tune=True, trials=2).fit(
        ads[1], checkpoint=model_file
    )
    assert fl.load(model_file).describe()["valid_log_loss"] == model.describe()["valid_log_loss"]
    assert model.n_iter_ == len(model.history_) > 0
    model.set_params(tune=False, trials=None).fit(ads[0], resume=True)
    assert model.describe()["rows"] == len(ads[0]) + len(ads[1])


def test_python_reads_with_options_and_exports(tmp_path):
    (tmp_path / "rows.csv").write_bytes("clicked,site\n1,café\n0,thé\n".encode("cp1252"))
    with pytest.raises(InputError, match="`encoding='cp1252'`"):
        fl.FMClassifier().fit(tmp_path / "rows.csv")
    rows = fl.open_data(tmp_path / "rows.csv", encoding="cp1252")
    model = fl.FMClassifier().fit(rows)
    assert model.decision_function({"site": ["café"]})[0] > 0 > model.decision_function(rows)[1]
    assert model.export(rows, tmp_path / "rows.ffm") == 2
    assert [line[0] for line in (tmp_path / "rows.ffm").read_text().splitlines()] == ["1", "0"]
