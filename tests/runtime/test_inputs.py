import gc
import gzip
import io
import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import polars as pl
import pytest

import factorloom as fl

CHECKINS = pl.DataFrame({"user": list("aabc"), "place": list("pqqr"), "hour": [9, 10, 11, 12]})
CLICKS = b"click,site\n" + b"1,a\n0,b\n" * 50


@pytest.fixture
def piped(tmp_path):
    """A named pipe that gives these bytes once."""

    def make(content):
        path = Path(tempfile.mkdtemp(dir=tmp_path), "pipe")
        os.mkfifo(path)
        threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
        return path

    return make


@pytest.mark.parametrize(
    "writer", ["write_csv", "write_parquet", "write_excel", "write_json", "write_ndjson"]
)
def test_every_format_comes_through_a_pipe_and_its_copy_goes(piped, tmp_path, monkeypatch, writer):
    getattr(CHECKINS, writer)(content := io.BytesIO())
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert (
        fl.read_checkins(piped(content.getvalue())).describe()
        == fl.read_checkins(CHECKINS).describe()
    )
    gc.collect()
    assert not list(tmp_path.glob("factorloom-*"))


def test_data_models_and_lists_may_be_pipes(cli, piped, tmp_path):
    model, data = tmp_path / "model", tmp_path / "data.csv"
    data.write_bytes(CLICKS)
    cli(
        "click",
        "fit",
        piped(gzip.compress(CLICKS)),
        "--valid",
        piped(CLICKS),
        "--model",
        "linear",
        "-o",
        model,
    )
    expected = cli("click", "predict", model, data).out
    assert cli("click", "predict", piped(model.read_bytes()), piped(CLICKS)).out == expected
    assert cli("check", piped(b"1 0:1:1\n0 0:2:1\n"), "--json").json["format"] == "libffm"
    peer = next(Path(__file__).parents[1].rglob("libffm-ffm.bin"))
    assert (
        cli("click", "import", piped(peer.read_bytes()), "-o", model).out
        == cli("click", "import", peer, "-o", model).out
    )
    checkins, friends = piped(CHECKINS.write_csv().encode()), piped(b"a,b\n")
    cli(
        "poi",
        "fit",
        checkins,
        "--friends",
        friends,
        "--model",
        "popular",
        "--min-visitors",
        1,
        "-o",
        model,
    )
    asked = ("--queries", piped(b"user,hour\nc,9\n"), "--allow", "@" + str(piped(b"p\n")))
    assert [
        row["place"] for row in cli("poi", "recommend", model, *asked, "--json").json["places"]
    ] == ["p"]


def test_standard_input_is_named_in_messages_and_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "factorloom", "check", "-"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    ended = subprocess.run(
        command, input=CLICKS + b"1,a,b\n", capture_output=True, env=environment, check=False
    )
    assert (ended.returncode, b"standard input, line 102" in ended.stderr) == (2, True)
    assert not list(tmp_path.iterdir())
