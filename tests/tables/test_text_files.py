import csv
import gzip
import io

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from factorloom._fm.data.sources import Source
from factorloom._runtime.messages import showing
from factorloom._tables import (
    ReadOptions,
    delimited,
    detect_format,
    open_bytes,
    open_table,
    to_numbers,
    to_text,
)
from factorloom._tables.options import MAX_COLUMNS, MAX_LINE_BYTES
from factorloom.errors import InputError

CLEAN = "label,site,price\n1,0007,1.5\n0,NA,\n1,café b,-2000.25\n"
ROWS = [("1", "0007", 1.5), ("0", "NA", None), ("1", "café b", -2000.25)]
HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = CLEAN.replace(",", ";")
reusing_files = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=80
)


def values(path, needs=(), **options):
    batch = open_table(path, ReadOptions(**options), needs=needs).read(["label", "site", "price"])
    label, site, price = batch.cells.columns
    prices = [None if number != number else number for number in to_numbers(batch, price)]
    return list(zip(to_text(batch.cells[label]), to_text(batch.cells[site]), prices, strict=True))


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n") + "   \n",
    "rows of separators": CLEAN + ",,\n,,\n",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": 'label site  price\n1 0007 1.5\n0 NA NA \n1 "café b" -2000.25\n',
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands": CLEAN.replace("-2000.25", '"-2,000.25"'),
    "thousands with decimal commas": SEMICOLONS.replace(".", ",").replace("2000", "2.000"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "title": "Clicks in May\n\n" + CLEAN,
    "padded title": "Clicks in May,,\n,,\n" + CLEAN,
    "export details": "Report,Clicks\nRows,3\n\n" + CLEAN,
    "header case and spaces": " Label,SITE ,Price\n" + BODY,
    "spaces after separators": CLEAN.replace(",", ", ").replace("café b", '"café b"'),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "all quoted": '"label","site","price"\n"1","0007","1.5"\n"0","NA",""\n'
    '"1","café b","-2000.25"\n',
    "joined files": CLEAN.replace("0,NA", HEADER + "\n0,NA"),
    "index column": ",label,site,price\n0,1,0007,1.5\n1,0,NA,\n2,1,café b,-2000.25\n",
    "flat json lines": '{"label":1,"site":"0007","price":1.5}\n{"site":"NA","label":0,"price":""}\n'
    '{"label":1.0,"site":"café b","price":-2000.25}\n',
    "json array": '[\n {"label":1,"site":"0007","price":1.5},\n'
    ' {"site":"NA","label":0,"price":null},\n'
    ' {"label":1,"site":"café b","price":-2000.25}\n]\n',
    "json lines": '{"label":1,"site":"0007","price":1.5}\n\n{"site":"NA","label":0}\n'
    '{"label":1.0,"site":"caf\\u00e9 b","price":"-2000.25","late":[1]}',
}


@pytest.mark.parametrize("needs", [(), ("label",)])
@pytest.mark.parametrize("form", SAME_AS_CLEAN)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved, form, needs):
    assert values(saved(SAME_AS_CLEAN[form]), needs) == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_until_named(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="`encoding="):
        values(path)
    assert values(path, encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "1,b\n", "line 5: 2 cell"),
        (CLEAN + "1,b,2,3\n", "line 5: 4 cell"),
        (CLEAN + "1,b\n1,b,2,3\n", "line 5: 2 cell"),
        (CLEAN + '1,"a,b"\n', "line 5: 2 cell"),
        (CLEAN + '1,"b,2\n0,c,3\n', "line 5: a quote is not closed"),
        (CLEAN + '1,"b,2\n0,"c",3\n', "line 5: a quote is not closed"),
        (CLEAN + "Total,,12\n", "line 5: this is a row of totals"),
        (CLEAN + "2,TOTAL,12\n", "line 5: this is a row of totals"),
        (HEADER + "\n,,EUR\n" + BODY, "line 2: 'EUR' in column 'price'"),
        ("Title\n\n" + CLEAN + '1,"two\nlines",2\n\n0,b,about 3\n', "line 10: 'about 3'"),
        (CLEAN + "1,b,inf\n", "line 5: 'inf'"),
        ("label,site,site\n1,2,3\n", "more than one column is named 'site'"),
        ("label,site\n1,2\n", "no column 'price'; its columns are 'label', 'site'"),
        (
            "label\tsite\tprice\n1\ta\t1,234\n",
            "'1,234' could hold a decimal mark or a thousands separator",
        ),
        ("label;site;price\n1;a;1.234\n", "pass `decimal="),
        ("label\n1,2,3\n0,4,5\n", "no header is as wide as the rows of 3 cells"),
        ("\n \n", "is empty"),
        (b"\x89PNG\0\0\0\0\0", "is an image"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "damaged or incomplete"),
        ('{"label":1}\n{"label":\n', "line 2: not one whole JSON object"),
        ('{"label":1}\n[1]', "line 2: not a JSON object"),
        ('[{"label":1},\n{"label":', "line 2: not one whole JSON array"),
        ('[{"label":1},2]', "item 2 of the array is not an object"),
        (
            '{"label":{"0":1,"1":0},"site":{"0":"a","1":"b"},"price":{"0":1,"1":2}}',
            "one object of whole columns",
        ),
        ('{"label":"\\ud800"}', "line 1: not one whole JSON object"),
        ("1 0:1:1\n", "is libffm text"),
    ],
)
def test_a_fault_is_refused_by_file_and_line(saved, content, message):
    with pytest.raises(InputError, match=r"data\.csv") as error:
        values(saved(content))
    assert message in str(error.value)


def test_the_decimal_flag_settles_a_doubtful_number(saved):
    path = saved("label\tsite\tprice\n1\ta\t1,234\n")
    assert [values(path, decimal=mark)[0][2] for mark in ".,"] == [1234, 1.234]


def test_what_is_skipped_is_said_once(saved, capfd):
    with showing():
        table = open_table(saved("Title\n" + CLEAN + CLEAN))
        table.read()
        table.read()
    said = capfd.readouterr().err
    assert (
        said.count("skipped 1 line(s) above")
        == said.count("skipped 1 repeat(s) of the header")
        == 1
    )


def test_needed_names_find_a_header_below_a_row_of_group_names(saved):
    assert values(saved("Outcome,Where,Money\n" + CLEAN), needs=["label"]) == ROWS


def test_total_may_be_an_ordinary_value(saved):
    assert len(values(saved(CLEAN + "1,Total,2\n0,Total,3\n"))) == 5


def test_version_numbers_do_not_outvote_decimal_commas(saved):
    assert values(saved("label;site;price\n1;1.2;1,5\n")) == [("1", "1.2", 1.5)]


def test_a_header_alone_gives_no_rows(saved):
    table = open_table(saved(HEADER))
    assert (list(table.batches()), table.read().cells.shape) == ([], (0, 3))


def test_one_column_is_not_split(saved):
    assert open_table(saved("tags\np|q\nnew york\n")).read().cells.rows() == [
        ("p|q",),
        ("new york",),
    ]


def test_a_name_is_never_a_pattern(saved):
    assert open_table(saved("a,*,ab\n1,2,3\n")).read(["*"]).cells.rows() == [("2",)]
    with pytest.raises(InputError, match="rename the column"):
        open_table(saved("a,^a.*$\n1,2\n"))


def test_a_row_may_equal_a_header_of_numbers(saved):
    assert open_table(saved("0,1\n0,1\n")).read().cells.rows() == [("0", "1")]


cell = st.text('ab1,;"\n é', max_size=5).map(lambda text: text.strip(" "))


@reusing_files
@given(
    st.lists(st.tuples(cell, cell, cell), max_size=12),
    st.integers(1, 60),
    st.sampled_from(["\n", "\r\n"]),
)
@pytest.mark.filterwarnings("ignore:.*quotes join")
def test_any_rows_come_back_with_their_lines_wherever_chunks_end(
    saved, monkeypatch, rows, chunk_bytes, line_end
):
    monkeypatch.setattr(delimited, "_CHUNK_BYTES", chunk_bytes)
    text, expected = io.StringIO(), []
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerow("xyz")
    for row in rows:
        if any(row):
            expected.append((text.getvalue().count("\n") + 1, tuple(cell or None for cell in row)))
        writer.writerow(row)
    batch = open_table(saved(text.getvalue()), ReadOptions(format="csv"), needs=list("xyz")).read()
    lines = [int(batch.where(row).split()[-1]) for row in range(batch.cells.height)]
    assert list(zip(lines, batch.cells.rows(), strict=True)) == expected


@reusing_files
@given(
    st.lists(
        st.sampled_from([*(bytes([byte]) for byte in b'a1,;\t"\n\n\r :#{\0\xff'), b"1,2\n"]),
        max_size=30,
    )
)
def test_any_bytes_give_a_table_or_an_input_error(saved, pieces):
    try:
        table = open_table(saved(b"".join(pieces)))
        assert table.read().cells.columns == table.columns
    except InputError as error:
        assert "data.csv" in str(error)


def test_a_large_file_streams_in_order(saved):
    table = open_table(
        saved(gzip.compress(b"a,b\n" + b"".join(b"%06d,x\n" % row for row in range(250_000)), 1))
    )
    seen = [
        (batch.cells["a"][0], batch.cells.height, batch.where(0), table.fraction_read)
        for batch in table.batches()
    ]
    assert len(seen) > 2
    assert sum(height for _, height, _, _ in seen) == 250_000
    assert all(where.endswith(f"line {int(first) + 2}") for first, _, where, _ in seen)
    assert 0 < seen[0][3] < seen[-1][3] == 1


def test_limits(saved):
    with pytest.raises(InputError, match="line 5: longer than the limit"):
        values(saved(gzip.compress(CLEAN.encode() + b"a" * 3 * MAX_LINE_BYTES, 1)))
    with pytest.raises(InputError, match="20,001 columns"):
        open_table(saved("a," * MAX_COLUMNS + "a\n"))
    wide = ",".join(f"c{at}" for at in range(2000)) + "\n"
    assert open_table(saved(wide + wide.replace("c", "") + "\n" * 500_000)).read().cells.shape == (
        1,
        2000,
    )


CRITEO = "\t".join(["-1", "", *["3"] * 11, "12e45678", *["00000007"] * 24, ""]) + "\n"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("# note\n\n1 0:3:1  1:7:0.5 \r\n", "libffm"),
        ("1\n0 0:3:1\n", "libffm"),
        ("-1 qid:3 3:1 7:0.5 # a:b:c\n", "libsvm"),
        ("3:1 7:0.5\n", "libsvm"),
        ("time\n12:30\n", "csv"),
        ("7,12:30\n8,9:15:00\n", "csv"),
        ("1,0:3:1,1:7:0.5\n", "libffm"),
        ("0\t2010-10-19 23:55:27\t30.2\t-97.7\t22847\n", "csv"),
        ("1\t" + CRITEO, "criteo"),
        ('{"a": 1}\n', "jsonl"),
    ],
)
def test_the_format_shows_in_the_first_lines(saved, content, expected):
    assert detect_format(saved(content, "data.txt"), ReadOptions()) == expected


def test_criteo_with_and_without_labels(saved):
    train, test = (open_table(saved(label + CRITEO)).read().cells for label in ("1\t", ""))
    assert train.select("label", "I1", "I2", "C1", "C2", "C26").row(0) == (
        "1",
        "-1",
        None,
        "12e45678",
        "00000007",
        None,
    )
    assert test.equals(train.drop("label"))


def test_paths_and_flags_that_cannot_be_read(tmp_path):
    for path, message in ((tmp_path / "gone.csv", "No such file"), (tmp_path, "is a folder")):
        with pytest.raises(InputError, match=message):
            open_table(path)
    for name in ("format", "encoding", "decimal", "date_order"):
        with pytest.raises(InputError, match=f"`{name}`"):
            ReadOptions(**{name: "rot13"})


def test_bytes_come_unpacked_and_as_utf8(saved):
    buffer = bytearray(100)
    with open_bytes(
        saved(gzip.compress("é 1:1\r\n".encode("utf-16"))), ReadOptions("utf-16")
    ) as stream:
        assert buffer[: stream.readinto(buffer)].decode() == "é 1:1\n"


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("before", [0, 3000])
def test_stray_quotes_that_swallow_rows_are_refused_by_line(saved, separator, before):
    sites = ["a"] * before + ['"best', *["b"] * 299, '12"', "c"]
    path = saved(
        (HEADER + "\n" + "".join(f"1,{site},2\n" for site in sites)).replace(",", separator)
    )
    with pytest.raises(
        InputError,
        match=f"line {before + 2}: quotes join .* {before + 302}, .* `format='unquoted'`",
    ):
        values(path)
    assert [site for _, site, _ in values(path, format="unquoted")] == sites


def test_a_quoted_paragraph_is_not_taken_for_rows(saved, recwarn):
    assert (
        values(saved(HEADER + '\n1,"Well, yes,\nand no,\nsaid he",2\n'))[0][1]
        == "Well, yes,\nand no,\nsaid he"
    )
    assert not recwarn


def test_a_json_array_may_be_one_long_line(saved):
    path = saved("[" + '{"label":1,"site":"%s","price":2},' % ("a" * 2**20) * 17 + '{"price":"x"}]')
    with pytest.raises(InputError, match="object 18: 'x'"):
        values(path)


@pytest.mark.parametrize(
    "clean", ["1 0:3:1 1:7:0.5\n0\n-1 0:4:2\n", "1 qid:2 3:1 7:0.5\n0 4:1e-2\n", "3:1 7:0.5\n"]
)
@pytest.mark.parametrize("comma", [",", ", "])
def test_sparse_text_may_have_commas(saved, clean, comma):
    def parsed(text):
        source = Source.open(saved(text))
        (batch,) = source.table.batches()
        return (
            source.has_fields,
            batch.cells.rows(),
            batch.tokens.features.tolist(),
            list(batch.tokens.token_values()),
        )

    assert parsed(clean.replace(" ", comma)) == parsed(clean)


@pytest.mark.parametrize("token", ["3:0,5", "0,5"])
def test_a_decimal_comma_in_sparse_text_is_refused(saved, token):
    with pytest.raises(InputError, match=f"line 2: the token '{token}'"):
        list(Source.open(saved(f"1 2:1\n{token} 4:1\n")).table.batches())
