"""Folders, patterns and lists of files, and the formats that came with them. All simulated."""

import gzip

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import factorloom as fl
from factorloom._simulate.city import simulate_city
from factorloom._simulate.clicks import simulate_ads
from factorloom._simulate.items import simulate_shop
from factorloom._tables import joined, open_table, to_text
from factorloom.errors import InputError

ROWS = pl.DataFrame({"user": ["007", "a,b", "c"], "count": [1, 2, None], "price": [0.5, 1.25, 3.0]})


def write_zstd(frame, path):
    with pa.CompressedOutputStream(str(path), "zstd") as stream:
        stream.write(frame.write_csv().encode())


WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "csv.zst": write_zstd,
    "parquet": pl.DataFrame.write_parquet,
    "arrow": lambda frame, path: frame.write_ipc(path, compression="zstd"),
    "arrows": pl.DataFrame.write_ipc_stream,
    "jsonl": pl.DataFrame.write_ndjson,
}


def texts(cells):
    return pl.DataFrame([to_text(cells[name]) for name in ROWS.columns]).rows()


def days_of(frame, folder, n_days=3):
    """Write the rows as files whose columns are in different orders."""
    folder.mkdir(exist_ok=True)
    for day, part in enumerate(frame.iter_slices(-(-len(frame) // n_days)), 9):
        part.select(np.roll(part.columns, day - 9).tolist()).write_csv(folder / f"day{day}.csv")
    return folder


@given(
    st.lists(
        st.tuples(st.sampled_from(list(WRITERS)), st.permutations(ROWS.columns)),
        min_size=1,
        max_size=4,
    )
)
def test_files_of_any_formats_give_the_rows_of_one(tmp_path_factory, files):
    folder = tmp_path_factory.mktemp("logs")
    for number, (ending, columns) in enumerate(files):
        WRITERS[ending](ROWS.select(columns), folder / f"{number}.{ending}")
    for source in (folder, f"{folder}/*", sorted(folder.iterdir())):
        assert texts(open_table(source).read().cells) == texts(ROWS) * len(files)


def test_a_folder_is_read_in_the_order_of_its_days_without_what_is_no_data(tmp_path, monkeypatch):
    monkeypatch.setattr(joined, "_MOST_KEPT_OPEN", 2)
    (tmp_path / "old").mkdir()
    for day in (10, 9, 2):
        (tmp_path / f"day{day}.csv").write_text(f"User ID,day\nu,{day}\n")
    (tmp_path / "old" / "day1.csv").write_text("day,user_id\n1,u\n")
    (tmp_path / "day3.csv").touch()
    for name in ("README.md", "_SUCCESS", ".day2.csv.crc"):
        (tmp_path / name).write_text("notes")
    table = open_table([tmp_path, tmp_path / "day9.csv"])
    assert table.read().cells.rows() == [("u", "2"), ("u", "9"), ("u", "10"), ("u", "1")]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (
            {"a.csv": "x,y\n1,2\n", "b.csv": "x,z\n1,2\n"},
            r"b\.csv has no column 'y', which .*a\.csv",
        ),
        ({"a.csv": "x,y\n1.5,2\n", "b.csv": "x;y\n1,5;2\n"}, r"a\.csv has decimal points"),
        ({"a.csv": "x,y\n1,2\n", "a.csv.gz": "x"}, "compressed copy"),
        ({"a.csv": 'x,y\n"1,234",2\n', "b.csv": "x;y\n1,5;2\n"}, r"a\.csv has decimal points"),
        ({"README.md": "notes"}, "no data files"),
        ({"a.zst": "(\xb5/\xfd\x04X"}, "damaged or incomplete"),
        ({"a.arrow": "ARROW1\0\0"}, "not readable Arrow"),
    ],
)
def test_files_that_do_not_make_one_table_are_refused_by_name(tmp_path, files, words):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError, match=words):
        open_table(tmp_path).read()


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_every_way_to_name_a_folder_reads_each_file_once(tmp_path, ending):
    folder = tmp_path / "logs"
    for subfolder in (folder / "_temporary", folder / "old", tmp_path / "elsewhere"):
        subfolder.mkdir(parents=True)
        WRITERS[ending](ROWS, subfolder / f"a.{ending}")
    WRITERS[ending](ROWS, folder / f"metadata.2024.{ending}")
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "README.md").write_text("notes")
    (folder / "empty.csv").touch()
    overlapping = [folder, folder / "old", folder / f"old/a.{ending}"]
    for source in (folder, folder / "*", folder / "**", folder / f"**/*.{ending}", overlapping):
        assert open_table(source).read().cells.height == 3 * len(ROWS), source
    (folder / "old" / "loop").symlink_to(folder)
    assert open_table(folder).read().cells.height == 3 * len(ROWS)


def test_a_csv_file_is_data_even_if_its_name_starts_as_a_markers_does(tmp_path):
    for name in ("a.csv", "_b.csv", "_SUCCESS", "_committed_1"):
        ROWS.write_csv(tmp_path / name)
    for source in (tmp_path, tmp_path / "*"):
        assert open_table(source).read().cells.height == 2 * len(ROWS)


def test_joined_streams_and_frames_are_read_to_their_end(tmp_path):
    for ending in ("arrows", "csv.zst"):
        WRITERS[ending](ROWS, tmp_path / f"a.{ending}")
    streams, frames = tmp_path / "a.arrows", tmp_path / "a.csv.zst"
    streams.write_bytes(2 * streams.read_bytes())
    frames.write_bytes(b"\x50\x2a\x4d\x18\x04\0\0\0skip" + frames.read_bytes())
    (tmp_path / "empty.csv.gz").write_bytes(gzip.compress(b""))
    assert texts(open_table(tmp_path).read().cells) == 3 * texts(ROWS)


def test_a_pattern_must_match_but_a_name_that_exists_is_no_pattern(tmp_path):
    with pytest.raises(InputError, match="no file matches"):
        open_table(tmp_path / "*.csv")
    ROWS.write_csv(tmp_path / "a[1].csv")
    assert open_table(tmp_path / "a[1].csv").read().cells.height == 3


def test_a_bad_cell_is_named_by_its_own_file_and_line(cli, tmp_path):
    (tmp_path / "a.csv").write_text("label,x\n1,2\n0,3\n")
    (tmp_path / "b.csv").write_text("x,label\n2,1\noops,0\n")
    arguments = ("click", "fit", tmp_path, "--numeric", "x", "-o", tmp_path / "model")
    assert "b.csv, line 3: 'oops'" in cli(*arguments, status=2).err


def test_a_click_model_is_the_same_from_a_folder_as_from_one_file(cli, tmp_path):
    ads = simulate_ads(1500)
    ads.write_csv(tmp_path / "all.csv")
    folder = days_of(ads, tmp_path / "logs")
    files = [folder / f"day{day}.csv" for day in (9, 10, 11)]
    outputs = []
    for inputs in ([tmp_path / "all.csv"], [folder], [folder / "day*.csv"], files):
        cli("click", "fit", *inputs, "--model", "fm", "--threads", 1, "-o", tmp_path / "model")
        outputs.append(cli("click", "predict", tmp_path / "model", *inputs).out)
    assert len(set(outputs)) == 1 and outputs[0].count("\n") == 1501
    from_list = fl.FMClassifier(threads=1).fit(files)
    assert from_list.predict_proba(files).shape == (1500, 2)
    assert (
        "also an input"
        in cli("click", "predict", tmp_path / "model", folder, "-o", files[1], status=2).err
    )


def test_a_pattern_that_the_shell_spread_over_a_flag_is_refused(cli, tmp_path):
    first, second, third = sorted(days_of(simulate_ads(900), tmp_path).iterdir())
    fit = ("click", "fit", "--model", "fm", "-o", tmp_path / "model", "--json")
    assert "unclear whether" in cli(*fit, first, "--valid", second, third, status=2).err
    assert cli(*fit, "--valid", second, first).json["rows"] == 300
    assert cli(*fit, first, "--valid", second, "--valid", third).json["rows"] == 300


def test_sparse_text_may_be_several_files(cli, tmp_path):
    (tmp_path / "a.ffm").write_text("1 0:1:1 1:7:0.5\n0 0:2:1 1:7:1\n")
    (tmp_path / "b.ffm").write_text("1 0:1:1 1:8:1\n")
    assert cli("click", "fit", tmp_path / "*.ffm", "-o", tmp_path / "m", "--json").json["rows"] == 3
    (tmp_path / "c.ffm").write_text("1 0:1:1\n0 0:x:1\n")
    assert (
        "c.ffm, line 2" in cli("click", "predict", tmp_path / "m", tmp_path / "*.ffm", status=2).err
    )


def test_recommenders_take_several_files(cli, tmp_path):
    events = simulate_shop(1500, 60, 80).events.drop("device")
    checkins = simulate_city(1500, 60, 90).checkins
    for kind, rows, model, total in (
        ("items", events, "ease", "events"),
        ("poi", checkins, "popular", "checkins"),
    ):
        folder = days_of(rows, tmp_path / kind)
        output = ("-o", tmp_path / "model", "--json")
        assert cli(kind, "fit", folder, "--model", model, *output).json[total] == len(rows)
        cli(kind, "fit", folder / "day9.csv", "--model", model, *output)
        later = (folder / "day10.csv", folder / "day11.csv")
        assert cli(kind, "update", tmp_path / "model", *later, *output).json[total] == len(rows)
