"""CSV and its kin. Polars parses each chunk; one that it cannot vouch for is parsed line by line."""

import csv
import functools
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from factorloom._runtime.files import PathLike
from factorloom._runtime.messages import warn
from factorloom._tables.formulas import is_formula, is_own_header, unescape
from factorloom._tables.grid import SAMPLE_ROWS, Grid
from factorloom._tables.headers import HeaderHints, Row
from factorloom._tables.options import MAX_COLUMNS, MAX_LINE_BYTES, QUOTED_FORMATS, ReadOptions
from factorloom._tables.streams import ByteStream, decode, open_bytes
from factorloom._tables.table import Batch, batch_rows, check_width
from factorloom.errors import InputError

_SEPARATORS = (
    "\t;,| "  # In a tie the earlier wins: commas and spaces are the likelier to be inside cells.
)
_SEPARATOR_LINE = re.compile(r'"?sep=([\t -~])"?[,;\t]*\s*', re.IGNORECASE)
_SAMPLE_BYTES = 2**18
_CHUNK_BYTES = 24 * 2**20
_QUOTED = re.compile(r'"[^"]*"')
_UNQUOTED_ADVICE = "if quotes are plain text in this file, pass `format='unquoted'`"


class QuoteError(InputError):
    """A file cannot be read if its quotes enclose cells."""


class DelimitedTable(Grid):
    """Text with one row to a line, or more where a quoted cell holds line breaks."""

    _unit = "line"

    def __init__(
        self, path: PathLike, options: ReadOptions, hints: HeaderHints, quoted: bool = True
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self._path, self.name, self._quoted = path, str(path), quoted
        with open_bytes(path, options) as stream:
            start = self._read_lines(stream, _SAMPLE_BYTES, 1)
            lines = _split_lines(decode(start, self.name, 1))
            self._line_bytes = len(start) / max(len(lines), 1)
            declared = _SEPARATOR_LINE.fullmatch(lines[0]) if lines else None
            if declared:
                lines[0] = "\n"
            self._separator = (
                declared[1] if declared else self._choose_separator(lines[:100], hints)
            )
            check_width(lines[0].count(self._separator) + 1 if lines else 0, self.name)
            records = list(itertools.islice(self._records(lines, stream, 1), SAMPLE_ROWS))
        rows = [row for _, _, row in records]
        self._is_padded = any(f"{self._separator} " in line for line in lines[:1])
        self._may_be_ours = (
            quoted and self._separator in ",\t" and bool(rows) and is_own_header(rows[0])
        )
        if self._may_be_ours:
            rows[0] = unescape(pl.Series(rows[0])).to_list()
        super().__init__(self.name, rows, hints, options)
        self._lines_above = records[self._rows_above - 1][1] if self._rows_above else 0

    def _choose_separator(self, lines: list[str], hints: HeaderHints) -> str:
        return _find_separator(lines, hints)

    def _read_lines(self, stream: ByteStream, size: int, first_line: int) -> bytes:
        return stream.read_lines(size, first_line)

    def _blocks(self) -> Iterator[Batch]:
        for block in self._parsed_blocks():
            if (
                self._may_be_ours
                and any(map(_has_escapes, block.cells))
                and self._escapes_every_formula
            ):
                self._tell(
                    "took off the ' that CSV output puts before formulas; `format='unquoted'` keeps it"
                )
                yield self._batch(
                    pl.DataFrame(list(map(unescape, block.cells))), block.where.numbers
                )
            else:
                yield block

    @functools.cached_property
    def _escapes_every_formula(self) -> bool:
        """One bare formula shows that the file is not our escaped output, so its apostrophes are its own."""
        columns = (texts for block in self._parsed_blocks() for texts in block.cells)
        return all(texts.filter(is_formula(texts)).str.starts_with("'").all() for texts in columns)

    def _parsed_blocks(self) -> Iterator[Batch]:
        size = min(int(batch_rows(self._width) * max(self._line_bytes, self._width)), _CHUNK_BYTES)
        with open_bytes(self._path, self.options) as stream:
            for _ in range(self._lines_above):
                stream.readline()
            line = self._lines_above + 1
            while chunk := self._read_lines(stream, size, line):
                if (cells := self._parse_regular(chunk)) is not None:
                    block, line = (
                        self._batch(cells, range(line, line + cells.height)),
                        line + cells.height,
                    )
                else:
                    block, line = self._parse_by_line(chunk, stream, line)
                self.fraction_read = stream.fraction_read
                yield block

    def _parse_regular(self, chunk: bytes) -> pl.DataFrame | None:
        """The cells, if every line is a row of the header's width."""
        quoted = self._quoted and b'"' in chunk
        if (
            self._separator == " "
            or self._width == 1
            or (quoted and f'{self._separator} "'.encode() in chunk)
        ):
            return None
        if (
            quoted and chunk.count(b'"') % 2
        ):  # It may end inside a cell, which Polars 1 would accept.
            return None
        codes = np.frombuffer(chunk, np.uint8)
        lines = np.count_nonzero(codes == ord("\n")) + (not chunk.endswith(b"\n"))
        first_width = chunk.count(self._separator.encode(), 0, chunk.find(b"\n") % (len(chunk) + 1))
        if (
            lines * (self._width - 1) > len(chunk) or first_width > MAX_COLUMNS
        ):  # Too many cells to allocate.
            return None
        try:
            cells = pl.read_csv(
                chunk,
                has_header=False,
                separator=self._separator,
                quote_char='"' if quoted else None,
                null_values="" if quoted else None,
                infer_schema=False,
            )
        except pl.exceptions.PolarsError:
            return None
        if cells.shape != (lines, self._width):
            return None
        # Polars refuses a long row but pads a short one, which only the count of separators shows.
        if cells.to_series(-1).has_nulls():
            separators = np.count_nonzero(codes == ord(self._separator))
            if quoted:
                separators -= sum(
                    cells.select(
                        pl.all().str.count_matches(self._separator, literal=True).sum()
                    ).row(0)
                )
            if separators != lines * (self._width - 1):
                return None
        return cells

    def _parse_by_line(
        self, chunk: bytes, stream: ByteStream, first_line: int
    ) -> tuple[Batch, int]:
        """The chunk's rows, and the next line's number."""
        rows, numbers, last = [], [], first_line
        lines = _split_lines(decode(chunk, self.name, first_line))
        for line, last, row in self._records(lines, stream, first_line):
            if last > line and self._holds_rows(row):
                self._refuse_joined_rows(line, last)
            if (len(row) == self._width and any(row)) or "".join(row).strip():
                numbers.append(line)
                rows.append(row if len(row) == self._width else self._fitted(row, line, last))
        schema = dict.fromkeys(map(str, range(self._width)), pl.String)
        cells = pl.DataFrame(rows, schema, orient="row").select(pl.all().replace("", None))
        return self._batch(cells, np.array(numbers, np.int64)), last + 1

    def _holds_rows(self, row: Row) -> bool:
        """Whether most of the lines that make up this row would be whole rows by themselves."""
        if (
            self._separator in ",;" and not self._is_padded
        ):  # A mark with a space after it is punctuation.
            row = [cell.replace(f"{self._separator} ", " ") for cell in row]
        lines = [line for line in self._separator.join(row).split("\n") if line.strip()]
        whole = sum(line.count(self._separator) == self._width - 1 for line in lines)
        return whole > max(1, len(lines) / 2)

    def _refuse_joined_rows(self, line: int, last: int) -> None:
        """A user who names the format as CSV vouches for its quotes, and is only warned."""
        if self.options.format in QUOTED_FORMATS:
            self._tell(f"quotes join lines that look like rows; {_UNQUOTED_ADVICE}", warn)
            return
        raise QuoteError(
            f"{self.name}, line {line}: quotes join lines {line} to {last}, which look like rows, into one; "
            f"{_UNQUOTED_ADVICE}, or `format='csv'` if a cell does hold these lines"
        )

    def _fitted(self, row: Row, line: int, last: int) -> Row:
        """A row of another width, if it differs from the header only by empty cells that belong to no column."""
        if len(row) > max(self._positions) and not "".join(row[self._width :]).strip():
            return (row + [""] * self._width)[: self._width]
        advice = "complete or remove this line"
        if last > line:
            advice = f"a quote runs on to line {last}; {_UNQUOTED_ADVICE}"
        elif len(row) > self._width and self._quoted:
            advice = f"put quotes around a cell that holds {self._separator!r}"
        error = QuoteError if last > line else InputError
        raise error(
            f"{self.name}, line {line}: {len(row)} cell(s) starting with {row[0][:40]!r}, where the table has "
            f"{self._width} columns; {advice}"
        )

    def _records(
        self, lines: list[str], stream: ByteStream, first_line: int
    ) -> Iterator[tuple[int, int, Row]]:
        """Each row that starts in `lines`, after its first and last line number. The last may run on in `stream`."""
        rest = self._run_on(stream, first_line + len(lines))
        reader = csv.reader(
            self._unpadded(itertools.chain(lines, rest)),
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
                cause = (
                    f"a quote is not closed, or text follows its closing mark; {_UNQUOTED_ADVICE}"
                )
                if "new-line" in str(error):
                    cause = "a carriage return stands inside the line"
                raise QuoteError(f"{self.name}, line {line}: {cause}") from None
            yield line, first_line + reader.line_num - 1, row

    def _unpadded(self, lines: Iterable[str]) -> Iterable[str]:
        return (line.strip() + "\n" for line in lines) if self._separator == " " else lines

    def _run_on(self, stream: ByteStream, first_line: int) -> Iterator[str]:
        for line in itertools.count(first_line):
            if not (text := decode(stream.read_lines(0, line), self.name, line)):
                return
            yield text


class DoubleColonTable(DelimitedTable):
    """MovieLens' `1::10::5::978300760`. The parsers take one character as a separator, so one is put in its place."""

    _UNIT_SEPARATOR = "\x1f"

    def _choose_separator(self, lines: list[str], hints: HeaderHints) -> str:
        return self._UNIT_SEPARATOR

    def _read_lines(self, stream: ByteStream, size: int, first_line: int) -> bytes:
        return stream.read_lines(size, first_line).replace(b"::", self._UNIT_SEPARATOR.encode())


def _has_escapes(texts: pl.Series) -> bool:
    return is_formula(texts.filter(texts.str.starts_with("'"))).any()


def _split_lines(text: str) -> list[str]:
    return io.StringIO(text, newline="\n").readlines()


def _find_separator(lines: list[str], hints: HeaderHints) -> str:
    """The separator that uncovers the needed names, and then splits the most lines into equally many cells."""
    bare = [
        _QUOTED.sub(lambda cell: re.sub(r"\W", "", cell[0]) or "_", line).strip(" \r\n")
        for line in lines
    ]
    bare = [line for line in bare if line.strip()]
    bare = [line for line in bare if not line.startswith("#")] or bare

    def merit(separator: str) -> tuple[int, int]:
        rows = [re.split(" +" if separator == " " else re.escape(separator), line) for line in bare]
        rows = [row for row in rows if len(row) > 1]
        agreeing = max(Counter(map(len, rows)).values(), default=0)
        if separator == " ":  # Spaces and bars are common inside cells, so they need more proof.
            return 0, agreeing if agreeing == len(bare) > 1 and not hints.matches(bare[:1]) else 0
        named = max(map(hints.matches, rows[:20]), default=0)
        return named, 0 if separator == "|" and not named and agreeing < len(bare) else agreeing

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    if any(merits[separator][1] > 1 for separator in _SEPARATORS[:-1]):
        del merits[" "]  # With one space in each time, it would agree on every line.
    best = max(merits, key=merits.__getitem__)
    return best if any(merits[best]) else ","
