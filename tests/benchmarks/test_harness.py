import json
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from benchmarks import environments
from benchmarks.__main__ import main
from benchmarks.chart import chart
from benchmarks.click_runs import epoch_seconds
from benchmarks.features import Features
from benchmarks.markdown import markdown, quantity
from benchmarks.peer_search import Losses, tuned
from benchmarks.peers.sparse_text import read_libffm
from benchmarks.processes import Failed, Finished, Missing, as_flags, call, run
from benchmarks.results import Comparison, Measured, Report, Table
from benchmarks.turns import Trial, take_turns

SLOW, FAST = Measured("slow", [9.0], loss=0.4), Measured("fast", [5.0, 6.0, 70.0], loss=0.5)
ABSENT = Measured("absent", problem="missing: no compiler")


def compare(ours, *peers):
    return Comparison("epoch", "An epoch, k < 5", "s", ours, list(peers))


@pytest.mark.parametrize(
    ("ours", "peers", "ratio", "caveat"),
    [
        (Measured("us", [2.0], loss=0.5), [SLOW, FAST], 3, ""),
        (Measured("us", [3.0], loss=0.5), [SLOW, FAST], 2, ""),
        (Measured("us", [1.0], loss=0.51), [SLOW, FAST], 6, "at a worse loss"),
        (Measured("us", [1.0], loss=float("nan")), [FAST], 6, "at a worse loss"),
        (Measured("us", [1.0], loss=0.4), [SLOW, ABSENT], 9, "a peer is absent"),
        (Measured("us", [1.0]), [ABSENT], None, "no peer"),
        (Measured("us", problem="failed: it broke"), [FAST], None, "not run"),
    ],
)
def test_the_ratio_is_to_the_fastest_peer_and_admits_a_worse_loss(ours, peers, ratio, caveat):
    comparison = compare(ours, *peers)
    assert (comparison.ratio, comparison.caveat) == (ratio, caveat)
    assert caveat in markdown(Report([comparison]))


def test_saved_results_are_redrawn(tmp_path, capsys):
    report = Report(
        [compare(Measured("us", [2.0], 0.5), FAST, ABSENT)],
        [Table("More", [{"a|b": "c|d"}])],
        ["A note."],
    )
    assert Report.from_json(report.to_json()) == report
    (tmp_path / "speed.json").write_text(json.dumps({"machine": "2 cores", **report.to_json()}))
    main(["speed", "--redraw", "--out", str(tmp_path)])
    table = capsys.readouterr().out
    assert "fast 6 s (5–70); absent missing | 3.0×, a peer is absent |" in table
    assert "absent missing: no compiler" in table
    assert "3.0× faster" in "".join(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_the_chart_admits_a_defeat():
    assert "2.0× slower" in chart([compare(Measured("us", [12.0]), FAST)], "")
    assert "at a worse loss" in chart([compare(Measured("us", [1.0], loss=0.9), FAST)], "")


def test_quantities_take_a_fitting_unit():
    assert [
        quantity(*each)
        for each in [(0.9996, "s"), (1234.5, "s"), (4.56e-5, "s"), (2.114e9, "bytes")]
    ] == [
        "1000 ms",
        "1230 s",
        "45.6 µs",
        "2.11 GB",
    ]


def test_contenders_take_turns_and_one_that_fails_drops_out():
    order = []

    def trial(name, rounds):
        def work():
            order.append(name)
            if name == "c":
                raise Missing("no compiler")
            return {"epoch": [len(order)]}

        return Trial(name, "job", work, rounds)

    a, b, c = trial("a", 3), trial("b", 2), trial("c", 3)
    take_turns([a, b, a, c])
    assert "".join(order) == "abcaba"
    assert a.measured("epoch") == Measured("a", [1, 4, 6])
    assert c.measured("epoch").problem == "missing: no compiler"


def test_peak_memory_is_that_of_the_child_alone():
    held = np.ones(300_000_000, np.uint8)
    small, large = (
        run([sys.executable, "-c", f"b'x' * {size}"]).peak_bytes for size in (1, 100_000_000)
    )
    assert small < 50e6 < 100e6 < large < held.nbytes


def test_a_call_returns_its_result_or_its_error():
    assert call("textwrap:shorten", text="one two three", width=9).result == "one [...]"
    with pytest.raises(Failed, match="placeholder too large"):
        call("textwrap:shorten", text="one two three", width=1)


def test_keywords_become_flags():
    flags = as_flags(min_count=1, seed=0, json=True, tune=False, threads=None)
    assert flags == ["--min-count", 1, "--seed", 0, "--json"]


def test_a_peer_that_cannot_be_installed_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(environments, "ENVIRONMENTS", tmp_path)
    with pytest.raises(Missing, match="broken could not be installed"):
        environments.Peer(
            "broken", "linear", (str(tmp_path / "absent-1.0-py3-none-any.whl"),)
        ).call("f", threads=1)


def test_epochs_are_timed_between_the_lines_that_end_them():
    lines = ["Convert text file (0.6 seconds)", "iter   tr_logloss      tr_time"]
    lines += [f"   {epoch}      0.57984          0.6" for epoch in (1, 2, 3)]
    assert epoch_seconds(Finished(0, 0, list(zip([0, 5, 8, 10, 11], lines, strict=True)))) == [
        3,
        2,
        1,
    ]
    with pytest.raises(Failed):
        epoch_seconds(Finished(0, 0, list(enumerate(lines[:-1]))))


def test_tuning_never_looks_at_the_test_loss():
    assert tuned([Losses({}, valid=0.5, test=0.1), Losses({}, valid=0.4, test=0.9)]).test == 0.9


def test_a_mostly_zero_column_keeps_its_bins():
    train = pl.DataFrame({"gain": [0] * 5000 + list(range(1, 141))})
    sizes = Features(train, numeric=["gain"]).indices(train)["gain"].unique_counts()
    assert sizes.to_list() == [5000] + [10] * 14


def test_peers_get_bins_pooled_values_and_shared_weights(tmp_path):
    train = pl.DataFrame(
        {"price": [1.0, 2.0, 3.0], "site": ["a", "a", "b"], "tags": ["p|q", "p", "q"]}
    )
    features = Features(train, numeric=["price"], min_count=2, separators={"tags": "|"})
    table = pl.DataFrame(
        {"price": [None, 0.0, 9.0], "site": ["a", "b", "new"], "tags": ["p|q", "q", "new"]}
    )
    features.write_text(table, pl.Series("label", [1, 0, 1]), tmp_path / "rows", fields=True)
    assert (tmp_path / "rows").read_text().splitlines() == [
        "1 0:0:1 1:20:1 2:23:0.5 2:24:0.5",
        "0 0:2:1 1:19:1 2:24:1.0",
        "1 0:17:1 1:19:1 2:22:1.0",
    ]
    rows = read_libffm(tmp_path / "rows", len(features.fields))
    assert rows.matrix[0].toarray()[0, [0, 20, 23, 24]].tolist() == [1, 1, 0.5, 0.5]
    assert (rows.fields == features.fields)[rows.matrix.indices].all()
