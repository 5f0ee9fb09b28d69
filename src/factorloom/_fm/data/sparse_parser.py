"""The compiled parser of libffm and libsvm text.

A line is `label qid:N token token ... # comment`, where the label, the qid and the comment are
optional. A token is `field:index:value` in libffm, and `index:value` in libsvm.

The text must end with a newline, which is what stops every loop here.
"""

from typing import NamedTuple

import numpy as np

from factorloom._runtime.kernel import bare_kernel, inline

MAX_FIELD = 2**16 - 1
MAX_ROW_FEATURES = 1_000_000

NO_ERROR, BAD_LABEL, BAD_TOKEN, BAD_VALUE, BIG_INDEX, BIG_FIELD, LONG_ROW, BAD_QUERY = range(8)

_TAB, _NEWLINE, _RETURN, _SPACE = b"\t\n\r "
_HASH, _COLON, _POINT, _PLUS, _MINUS = b"#:.+-"
_ZERO, _ONE, _LETTER_E, _Q, _I, _D = b"01eqid"
_LOWER_CASE_BIT = 32
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_UINT64_MAX = np.uint64(2**64 - 1)
_TEN = np.uint64(10)


class Buffers(NamedTuple):
    """The arrays that the parser fills."""

    # One entry for each row:
    starts: np.ndarray
    labels: np.ndarray  # NaN if the row has none
    queries: np.ndarray  # the qid plus one, or 0 if the row has none
    lines: np.ndarray  # from 0
    # One entry for each token:
    ids: np.ndarray
    fields: np.ndarray
    values: np.ndarray


class ParseResult(NamedTuple):
    error: int
    position: int  # of the bad token, if there is an error
    n_rows: int
    n_lines: int
    needs_fields: bool  # Some token's field differs from its position in the row.
    needs_values: bool  # Some token's value is not 1.


def parse_bytes(chunk: bytes, with_fields: bool) -> tuple[ParseResult, Buffers]:
    """Parse whole lines, up to the first error."""
    # A comma separates tokens, as in xLearn. A decimal comma thus leaves digits that have no colon,
    # which is an error.
    text = np.frombuffer(chunk.replace(b",", b" "), np.uint8)
    max_rows, max_tokens = _count_marks(text)
    buffers = Buffers(
        starts=np.empty(max_rows + 1, np.int64),
        labels=np.empty(max_rows + 1, np.float64),
        queries=np.empty(max_rows + 1, np.uint64),
        lines=np.empty(max_rows + 1, np.int64),
        ids=np.empty(max_tokens, np.uint64),
        fields=np.empty(max_tokens, np.uint16),
        values=np.empty(max_tokens, np.float32),
    )
    return _parse(text, with_fields, buffers), buffers


@bare_kernel
def _count_marks(text: np.ndarray) -> tuple[int, int]:
    """Count line ends and colons, which bound the numbers of rows and of tokens."""
    ends, colons = np.int32(0), np.int32(0)
    for position in range(len(text)):
        ends = np.int32(ends + (text[position] == _NEWLINE) + (text[position] == _RETURN))
        colons = np.int32(colons + (text[position] == _COLON))
    return ends, colons


@inline
def _byte(text: np.ndarray, position: int) -> int:
    return text[np.uint64(position)]


@inline
def _digit(text: np.ndarray, position: int) -> int:
    """Return the value of a digit, or a number above 9 for any other byte."""
    return np.uint64(_byte(text, position) - _ZERO)


@inline
def _ends_token(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _HASH) | (_TAB <= byte <= _RETURN)


@inline
def _skip_spaces(text: np.ndarray, position: int) -> int:
    while _byte(text, position) == _SPACE or _byte(text, position) == _TAB:
        position += 1
    return position


@inline
def _read_integer(text: np.ndarray, start: int) -> tuple[int, int, bool]:
    """Return an unsigned integer, where it ends, and whether it fits in 64 bits."""
    number, end, fits = np.uint64(0), start, True
    while _digit(text, end) < _TEN:
        number = number * _TEN + _digit(text, end)
        end += 1
    if end - start > 19:
        checked = np.uint64(0)
        for position in range(start, end):
            fits &= checked <= (_UINT64_MAX - _digit(text, position)) // _TEN
            checked = checked * _TEN + _digit(text, position)
    return number, end, fits


@inline
def _read_float(text: np.ndarray, position: int) -> tuple[float, int]:
    """Return the number that ends a token, and where it ends. It is NaN if bad or too large."""
    sign = -1.0 if _byte(text, position) == _MINUS else 1.0
    if sign < 0 or _byte(text, position) == _PLUS:
        position += 1
    digits, mantissa, exponent, fraction = 0, 0, 0, False
    while True:
        digit = _digit(text, position)
        if digit < _TEN:
            digits += 1
            if mantissa < 10**17:
                mantissa = mantissa * 10 + np.int64(digit)
                exponent -= fraction
            else:
                exponent += not fraction
        elif _byte(text, position) == _POINT and not fraction:
            fraction = True
        else:
            break
        position += 1
    if _byte(text, position) | _LOWER_CASE_BIT == _LETTER_E:
        negative = _byte(text, position + 1) == _MINUS
        start = position + (2 if negative or _byte(text, position + 1) == _PLUS else 1)
        power, position, fits = _read_integer(text, start)
        digits *= position > start and fits
        exponent += np.int64(min(power, np.uint64(999))) * (-1 if negative else 1)
    number = float(mantissa)
    if exponent != 0 and mantissa != 0:
        number = number * 10.0**exponent if exponent > 0 else number / 10.0**-exponent
    is_valid = digits != 0 and number <= _FLOAT32_MAX and _ends_token(_byte(text, position))
    return sign * number if is_valid else np.nan, position


@inline
def _read_token(
    text: np.ndarray, position: int, with_fields: bool
) -> tuple[int, int, int, float, int]:
    """Return an error code, the token's field, index and value, and where it ends."""
    field = np.uint64(0)
    if with_fields:
        field, end, fits = _read_integer(text, position)
        if end == position or _byte(text, end) != _COLON:
            return BAD_TOKEN, field, field, 0.0, end
        if not fits or field > np.uint64(MAX_FIELD):
            return BIG_FIELD, field, field, 0.0, end
        position = end + 1
    index, end, fits = _read_integer(text, position)
    if end == position or _byte(text, end) != _COLON:
        return BAD_TOKEN, field, index, 0.0, end
    if not fits:
        return BIG_INDEX, field, index, 0.0, end
    # The commonest value by far is "1".
    if _byte(text, end + 1) == _ONE and _byte(text, end + 2) == _SPACE:
        return NO_ERROR, field, index, 1.0, end + 2
    value, end = _read_float(text, end + 1)
    if np.isnan(value):
        return BAD_TOKEN if _byte(text, end) == _COLON else BAD_VALUE, field, index, value, end
    return NO_ERROR, field, index, value, end


@inline
def _read_label_and_qid(text: np.ndarray, start: int, out: Buffers, row: int) -> tuple[int, int]:
    """Store any label and qid. Return an error code, and where the error or the tokens start."""
    end = start
    while not _ends_token(_byte(text, end)) and _byte(text, end) != _COLON:
        end += 1
    out.labels[row], out.queries[row] = np.nan, 0
    if _byte(text, end) != _COLON:
        out.labels[row], end = _read_float(text, start)
        if np.isnan(out.labels[row]):
            return BAD_LABEL, start
        start = _skip_spaces(text, end)
    if _byte(text, start) == _Q and _byte(text, start + 1) == _I and _byte(text, start + 2) == _D:
        if _byte(text, start + 3) != _COLON:
            return BAD_QUERY, start
        query, end, fits = _read_integer(text, start + 4)
        if end == start + 4 or not fits or not _ends_token(_byte(text, end)):
            return BAD_QUERY, start
        out.queries[row], start = query + np.uint64(1), _skip_spaces(text, end)
    return NO_ERROR, start


@bare_kernel
def _parse(text: np.ndarray, with_fields: bool, out: Buffers) -> ParseResult:
    """Fill `out`, which `_count_marks` has sized, or stop at the first error."""
    position, rows, lines, tokens = 0, 0, 0, 0
    needs_fields, needs_values = False, False
    out.starts[0] = 0
    while position < len(text):
        position = _skip_spaces(text, position)
        if not _ends_token(_byte(text, position)):
            error, position = _read_label_and_qid(text, position, out, rows)
            first = tokens
            while error == NO_ERROR and not _ends_token(_byte(text, position)):
                error, field, index, value, end = _read_token(text, position, with_fields)
                if error == NO_ERROR:
                    slot = np.uint64(tokens)
                    out.ids[slot], out.fields[slot], out.values[slot] = index, field, value
                    needs_fields |= np.int64(field) != tokens - first
                    needs_values |= value != 1
                    tokens += 1
                    position = _skip_spaces(text, end)
            if error != NO_ERROR or tokens - first > MAX_ROW_FEATURES:
                error = error if error else LONG_ROW
                return ParseResult(error, position, rows, lines, needs_fields, needs_values)
            out.lines[rows] = lines
            rows += 1
            out.starts[rows] = tokens
        if _byte(text, position) == _HASH:
            while _byte(text, position) != _NEWLINE and _byte(text, position) != _RETURN:
                position += 1
        if _byte(text, position) != _NEWLINE and _byte(text, position) != _RETURN:
            return ParseResult(
                np.int64(BAD_TOKEN), position, rows, lines, needs_fields, needs_values
            )
        is_crlf = _byte(text, position) == _RETURN and _byte(text, position + 1) == _NEWLINE
        position += 2 if is_crlf else 1
        lines += 1
    return ParseResult(np.int64(NO_ERROR), position, rows, lines, needs_fields, needs_values)
