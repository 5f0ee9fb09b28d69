"""CSV and similar text files.

The file is read in chunks. Polars parses each chunk whose lines are all ordinary rows. Any other
chunk is parsed line by line with the `csv` module, which is slower but can name the line at fault.
"""

import csv
import functools
import io
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom._runtime.wording import Message
from factorloom._tables.formulas import is_formula, is_own_header, unescape
from factorloom._tables.grid import SAMPLE_ROWS, Grid
from factorloom._tables.headers import HeaderHints, Row
from factorloom._tables.options import MAX_COLUMNS, MAX_LINE_BYTES, QUOTED_FORMATS, ReadOptions
from factorloom._tables.separators import find_separator
from factorloom._tables.streams import ByteStream, decode, open_bytes
from factorloom._tables.table import Batch, batch_rows, check_width
from factorloom.errors import InputError

_SAMPLE_BYTES = 2**18
_CHUNK_BYTES = 24 * 2**20
# Excel's way to declare the separator, on a first line such as `sep=;`.
_SEPARATOR_LINE = re.compile(r'"?sep=([\t -~])"?[,;\t]*\s*', re.IGNORECASE)
_UNQUOTED_ADVICE = Message("if quotes are plain text in this file, pass `format='unquoted'`")

# A parsed row, and the numbers of its first and last line.
_Record = tuple[Row, int, int]


class QuoteError(InputError):
    """A file cannot be read if its quotes are taken to enclose cells."""


class DelimitedTable(Grid):
    """Text with one row on each line, or on several lines if a quoted cell holds line breaks."""

    unit = "line"

    def __init__(
        self, path: PathLike, options: ReadOptions, hints: HeaderHints, quoted: bool = True
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self.name = str(path)
        self._path = path
        self._quoted = quoted
        with open_bytes(path, options) as stream:
            lines = self._read_sample(stream, hints)
            records = list(itertools.islice(self._records(lines, stream, 1), SAMPLE_ROWS))
        rows = [row for row, _, _ in records]
        last_lines = [last_line for _, _, last_line in records]

        # A file that Factorloom wrote may have apostrophes before its formulas.
        is_like_our_output = quoted and self._separator in ",\t"
        self._may_be_escaped = is_like_our_output and bool(rows) and is_own_header(rows[0])
        if self._may_be_escaped:
            rows[0] = unescape(pl.Series(rows[0])).to_list()

        super().__init__(self.name, rows, hints, options)
        self._lines_above = last_lines[self._rows_above - 1] if self._rows_above else 0

    def _read_sample(self, stream: ByteStream, hints: HeaderHints) -> list[str]:
        """Return the first lines, and learn from them how cells are separated."""
        sample = self._read_lines(stream, _SAMPLE_BYTES, 1)
        lines = _split_lines(decode(sample, self.name, 1))
        self._bytes_per_line = len(sample) / max(len(lines), 1)
        declaration = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
        if declaration:
            self._separator = declaration[1]
            lines[0] = "\n"
        else:
            self._separator = self._choose_separator(lines[:100], hints)
        first_line = lines[0] if lines else ""
        check_width(first_line.count(self._separator) + 1, self.name)
        self._has_space_after_separator = f"{self._separator} " in first_line
        return lines

    def _choose_separator(self, lines: list[str], hints: HeaderHints) -> str:
        return find_separator(lines, hints)

    def _read_lines(self, stream: ByteStream, size: int, first_line: int) -> bytes:
        return stream.read_lines(size, first_line)

    def _raw_batches(self) -> Iterator[Batch]:
        for batch in self._parse_chunks():
            has_escapes = self._may_be_escaped and any(map(_has_escapes, batch.cells))
            if has_escapes and self._escapes_every_formula:
                yield self._unescape(batch)
            else:
                yield batch

    def _unescape(self, batch: Batch) -> Batch:
        action = "took off the ' that CSV output puts before formulas; "
        self._say_once(action + Message("`format='unquoted'` keeps it"))
        cells = pl.DataFrame([unescape(column) for column in batch.cells])
        return self._batch(cells, batch.where.numbers)

    @functools.cached_property
    def _escapes_every_formula(self) -> bool:
        """Whether no formula is bare. If one is, the file's apostrophes are part of its data."""
        for batch in self._parse_chunks():
            for column in batch.cells:
                formulas = column.filter(is_formula(column))
                if not formulas.str.starts_with("'").all():
                    return False
        return True

    def _parse_chunks(self) -> Iterator[Batch]:
        bytes_per_row = max(self._bytes_per_line, self._width)
        chunk_bytes = min(int(batch_rows(self._width) * bytes_per_row), _CHUNK_BYTES)
        with open_bytes(self._path, self.options) as stream:
            for _ in range(self._lines_above):
                stream.readline()
            line = self._lines_above + 1
            while chunk := self._read_lines(stream, chunk_bytes, line):
                cells = self._parse_with_polars(chunk)
                if cells is None:
                    batch, line = self._parse_by_line(chunk, stream, line)
                else:
                    batch = self._batch(cells, range(line, line + cells.height))
                    line += cells.height
                self.fraction_read = stream.fraction_read
                yield batch

    def _parse_with_polars(self, chunk: bytes) -> pl.DataFrame | None:
        """Return the chunk's cells, or None unless every line is a row of the header's width."""
        has_quotes = self._quoted and b'"' in chunk
        codes = np.frombuffer(chunk, np.uint8)
        n_lines = int(np.count_nonzero(codes == ord("\n")))
        if not chunk.endswith(b"\n"):
            n_lines += 1
        if not self._suits_polars(chunk, n_lines, has_quotes):
            return None
        try:
            cells = pl.read_csv(
                chunk,
                has_header=False,
                separator=self._separator,
                quote_char='"' if has_quotes else None,
                null_values="" if has_quotes else None,
                infer_schema=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if cells.shape != (n_lines, self._width):
            return None

        # Polars refuses a long row but pads a short one. Only counting the separators shows that.
        if cells.to_series(-1).has_nulls():
            n_separators = np.count_nonzero(codes == ord(self._separator))
            if has_quotes:
                inside_cells = pl.all().str.count_matches(self._separator, literal=True).sum()
                n_separators -= sum(cells.select(inside_cells).row(0))
            if n_separators != n_lines * (self._width - 1):
                return None
        return cells

    def _suits_polars(self, chunk: bytes, n_lines: int, has_quotes: bool) -> bool:
        """Whether Polars would read this chunk as the `csv` module does, in bounded memory."""
        if self._separator == " " or self._width == 1:
            return False
        separator = self._separator.encode()
        if has_quotes:
            has_space_before_quote = separator + b' "' in chunk
            may_end_inside_cell = chunk.count(b'"') % 2 == 1
            if has_space_before_quote or may_end_inside_cell:
                return False
        has_room_for_all_cells = n_lines * (self._width - 1) <= len(chunk)
        first_line = io.BytesIO(chunk).readline()
        return has_room_for_all_cells and first_line.count(separator) <= MAX_COLUMNS

    def _parse_by_line(
        self, chunk: bytes, stream: ByteStream, first_line: int
    ) -> tuple[Batch, int]:
        """Return the chunk's rows, and the number of the line that follows them."""
        lines = _split_lines(decode(chunk, self.name, first_line))
        rows = []
        line_numbers = []
        last_line = first_line
        for row, line, last_line in self._records(lines, stream, first_line):
            if last_line > line and self._joins_rows(row):
                self._report_joined_rows(line, last_line)
            is_regular = len(row) == self._width
            is_filled = any(row) if is_regular else bool("".join(row).strip())
            if is_filled:
                rows.append(row if is_regular else self._fit_to_width(row, line, last_line))
                line_numbers.append(line)
        schema = dict.fromkeys(map(str, range(self._width)), pl.String)
        cells = pl.DataFrame(rows, schema, orient="row").select(pl.all().replace("", None))
        return self._batch(cells, np.array(line_numbers, np.int64)), last_line + 1

    def _joins_rows(self, row: Row) -> bool:
        """Whether a row of several lines looks like separate rows that stray quotes have joined."""
        if any("\n" in cell and '"' in cell for cell in row):
            return False  # The file doubled these quotes, so its writer does quote cells.
        text = self._separator.join(self._without_punctuation(cell) for cell in row)
        lines = [line for line in text.split("\n") if line.strip()]
        n_whole_rows = sum(line.count(self._separator) == self._width - 1 for line in lines)
        return n_whole_rows > max(1, len(lines) / 2)

    def _without_punctuation(self, cell: str) -> str:
        """Remove the commas or semicolons that are placed as in prose, and unlike separators."""
        if self._separator not in ",;":
            return cell
        if not self._has_space_after_separator:
            cell = cell.replace(f"{self._separator} ", " ")
        if not self._rows_may_end_in_separator:
            cell = re.sub(rf"{self._separator}\r?\n", "\n", cell)
        return cell

    @functools.cached_property
    def _rows_may_end_in_separator(self) -> bool:
        return any(not row[-1] for row in self._sample)

    def _report_joined_rows(self, first_line: int, last_line: int) -> None:
        """Refuse the rows, or only warn if the quotes may well be right.

        They may be if the user named the format as CSV, and if the table has a single column, in
        which any line looks like a row.
        """
        if self.options.format in QUOTED_FORMATS or self._width == 1:
            self._say_once("quotes join lines that look like rows; " + _UNQUOTED_ADVICE, warn)
            return
        raise QuoteError(
            Message(
                "{name}, line {first}: quotes join lines {first} to {last}, which look like rows, "
                "into one; {advice}, or `format='csv'` if a cell does hold these lines",
                name=self.name,
                first=first_line,
                last=last_line,
                advice=_UNQUOTED_ADVICE,
            )
        )

    def _fit_to_width(self, row: Row, first_line: int, last_line: int) -> Row:
        """Pad or trim a row that differs from the header only by empty cells. Refuse any other."""
        has_every_column = len(row) > max(self._names_by_position)
        has_extra_values = bool("".join(row[self._width :]).strip())
        if has_every_column and not has_extra_values:
            padded = row + [""] * self._width
            return padded[: self._width]

        problem = (
            f"{self.name}, line {first_line}: {len(row)} cell(s) starting with "
            f"{row[0][:40]!r}, where the table has {self._width} columns; "
        )
        if last_line > first_line:
            cause = f"a quote runs on to line {last_line}; "
            raise QuoteError(problem + cause + _UNQUOTED_ADVICE)
        if len(row) > self._width and self._quoted:
            raise InputError(problem + f"put quotes around a cell that holds {self._separator!r}")
        raise InputError(problem + "complete or remove this line")

    def _records(self, lines: list[str], stream: ByteStream, first_line: int) -> Iterator[_Record]:
        """Parse each row that starts in `lines`. The last one may continue in `stream`."""
        later_lines = self._remaining_lines(stream, first_line + len(lines))
        all_lines: Iterable[str] = itertools.chain(lines, later_lines)
        if self._separator == " ":
            all_lines = (line.strip() + "\n" for line in all_lines)
        reader = csv.reader(
            all_lines,
            delimiter=self._separator,
            quoting=csv.QUOTE_MINIMAL if self._quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        while reader.line_num < len(lines):
            line = first_line + reader.line_num
            try:
                row = next(reader)
            except csv.Error as error:
                raise QuoteError(f"{self.name}, line {line}: " + _explain(error)) from None
            yield row, line, first_line + reader.line_num - 1

    def _remaining_lines(self, stream: ByteStream, first_line: int) -> Iterator[str]:
        for line in itertools.count(first_line):
            text = decode(stream.read_lines(0, line), self.name, line)
            if not text:
                return
            yield text


class DoubleColonTable(DelimitedTable):
    """MovieLens files, with lines such as `1::10::5::978300760`.

    The parsers need a separator of one character, so one is put in place of each `::`.
    """

    _UNIT_SEPARATOR = "\x1f"

    def _choose_separator(self, lines: list[str], hints: HeaderHints) -> str:
        return self._UNIT_SEPARATOR

    def _read_lines(self, stream: ByteStream, size: int, first_line: int) -> bytes:
        return stream.read_lines(size, first_line).replace(b"::", self._UNIT_SEPARATOR.encode())


def _explain(error: csv.Error) -> str:
    if "new-line" in str(error):
        return "a carriage return stands inside the line"
    return "a quote is not closed, or text follows its closing mark; " + _UNQUOTED_ADVICE


def _has_escapes(texts: pl.Series) -> bool:
    return is_formula(texts.filter(texts.str.starts_with("'"))).any()


def _split_lines(text: str) -> list[str]:
    """Split at line feeds only, unlike `str.splitlines`, and keep the line ends."""
    return io.StringIO(text, newline="\n").readlines()
