import pytest

from factorloom._fm.registry import MODELS
from factorloom._poi.registry import model_names


@pytest.mark.slow
def test_warm_runs_every_model_and_leaves_no_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("warm")
    assert "The kernels are compiled" in done.out
    assert all(f"--model {name} " in done.err for name in (*MODELS, "auto", *model_names()))
    assert "items fit" in done.err
    assert not list(tmp_path.iterdir())
