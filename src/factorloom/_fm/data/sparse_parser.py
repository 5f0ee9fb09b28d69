"""The compiled parser of libffm and libsvm lines. The text must end with a newline, which stops every loop."""

from typing import NamedTuple

import numpy as np

from factorloom._runtime.kernel import bare_kernel, inline

MAX_FIELD = 2**16 - 1
MAX_ROW_FEATURES = 1_000_000

FINE, BAD_LABEL, BAD_TOKEN, BAD_VALUE, BIG_INDEX, BIG_FIELD, LONG_ROW, BAD_QUERY = range(8)

_NEWLINE, _RETURN, _SPACE, _HASH, _COLON, _POINT, _PLUS, _MINUS, _LETTER_E, _Q, _I, _D = (
    b"\n\r #:.+-eqid"
)
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_TEN, _LARGEST = np.uint64(10), np.uint64(2**64 - 1)


class Buffers(NamedTuple):
    """For each row, then for each token."""

    starts: np.ndarray
    labels: np.ndarray  # NaN where a row has none
    queries: np.ndarray  # qid plus one; 0 where a row has none
    lines: np.ndarray  # from 0
    ids: np.ndarray
    fields: np.ndarray
    values: np.ndarray


class Parsed(NamedTuple):
    fault: int
    position: int  # of the faulty token
    rows: int
    lines: int
    irregular: bool  # some token's field is not its position
    weighted: bool  # some value is not 1


def parse_bytes(chunk: bytes, with_fields: bool) -> tuple[Parsed, Buffers]:
    # A comma parts tokens, as in xLearn. A decimal comma leaves digits with no colon, which are then refused.
    text = np.frombuffer(chunk.replace(b",", b" "), np.uint8)
    rows, tokens = _count_marks(text)
    for_rows = (np.empty(rows + 1, dtype) for dtype in (np.int64, np.float64, np.uint64, np.int64))
    out = Buffers(
        *for_rows, *(np.empty(tokens, dtype) for dtype in (np.uint64, np.uint16, np.float32))
    )
    return _parse(text, with_fields, out), out


@bare_kernel
def _count_marks(text: np.ndarray) -> tuple[int, int]:
    """Bounds on the numbers of rows and of tokens."""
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
    """Above 9 for any other byte."""
    return np.uint64(_byte(text, position) - 48)


@inline
def _is_gap(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _HASH) | (9 <= byte <= 13)


@inline
def _skip_spaces(text: np.ndarray, position: int) -> int:
    while _byte(text, position) == _SPACE or _byte(text, position) == 9:
        position += 1
    return position


@inline
def _whole(text: np.ndarray, start: int) -> tuple[int, int, bool]:
    """An unsigned integer, where it ends, and whether it fits 64 bits."""
    number, end, fits = np.uint64(0), start, True
    while _digit(text, end) < _TEN:
        number = number * _TEN + _digit(text, end)
        end += 1
    if end - start > 19:
        checked = np.uint64(0)
        for position in range(start, end):
            fits &= checked <= (_LARGEST - _digit(text, position)) // _TEN
            checked = checked * _TEN + _digit(text, position)
    return number, end, fits


@inline
def _real(text: np.ndarray, position: int) -> tuple[float, int]:
    """A decimal number that ends its token, and where it ends. NaN if it is anything else, or beyond float32."""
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
    if _byte(text, position) | 32 == _LETTER_E:
        negative = _byte(text, position + 1) == _MINUS
        start = position + (2 if negative or _byte(text, position + 1) == _PLUS else 1)
        power, position, fits = _whole(text, start)
        digits *= position > start and fits
        exponent += np.int64(min(power, np.uint64(999))) * (-1 if negative else 1)
    number = float(mantissa)
    if exponent != 0 and mantissa != 0:
        number = number * 10.0**exponent if exponent > 0 else number / 10.0**-exponent
    return sign * number if digits and number <= _FLOAT32_MAX and _is_gap(
        _byte(text, position)
    ) else np.nan, position


@inline
def _token(text: np.ndarray, position: int, with_fields: bool) -> tuple[int, int, int, float, int]:
    """Fault, field, id, value and end."""
    field = np.uint64(0)
    if with_fields:
        field, end, fits = _whole(text, position)
        if end == position or _byte(text, end) != _COLON:
            return BAD_TOKEN, field, field, 0.0, end
        if not fits or field > np.uint64(MAX_FIELD):
            return BIG_FIELD, field, field, 0.0, end
        position = end + 1
    index, end, fits = _whole(text, position)
    if end == position or _byte(text, end) != _COLON:
        return BAD_TOKEN, field, index, 0.0, end
    if not fits:
        return BIG_INDEX, field, index, 0.0, end
    if (
        _byte(text, end + 1) == 49 and _byte(text, end + 2) == _SPACE
    ):  # The commonest value by far is "1".
        return FINE, field, index, 1.0, end + 2
    value, end = _real(text, end + 1)
    if np.isnan(value):
        return BAD_TOKEN if _byte(text, end) == _COLON else BAD_VALUE, field, index, value, end
    return FINE, field, index, value, end


@inline
def _head(text: np.ndarray, start: int, out: Buffers, row: int) -> tuple[int, int]:
    """Read the label and the qid, if they are there. Gives the fault, and where it lies or the tokens start."""
    end = start
    while not _is_gap(_byte(text, end)) and _byte(text, end) != _COLON:
        end += 1
    out.labels[row], out.queries[row] = np.nan, 0
    if _byte(text, end) != _COLON:
        out.labels[row], end = _real(text, start)
        if np.isnan(out.labels[row]):
            return BAD_LABEL, start
        start = _skip_spaces(text, end)
    if _byte(text, start) == _Q and _byte(text, start + 1) == _I and _byte(text, start + 2) == _D:
        if _byte(text, start + 3) != _COLON:
            return BAD_QUERY, start
        query, end, fits = _whole(text, start + 4)
        if end == start + 4 or not fits or not _is_gap(_byte(text, end)):
            return BAD_QUERY, start
        out.queries[row], start = query + np.uint64(1), _skip_spaces(text, end)
    return FINE, start


@bare_kernel
def _parse(text: np.ndarray, with_fields: bool, out: Buffers) -> Parsed:
    """Fill `out`, which `_count_marks` has sized, or stop at the first fault."""
    position, rows, lines, tokens = 0, 0, 0, 0
    irregular, weighted = False, False
    out.starts[0] = 0
    while position < len(text):
        position = _skip_spaces(text, position)
        if not _is_gap(_byte(text, position)):
            fault, position = _head(text, position, out, rows)
            first = tokens
            while fault == FINE and not _is_gap(_byte(text, position)):
                fault, field, index, value, end = _token(text, position, with_fields)
                if fault == FINE:
                    slot = np.uint64(tokens)
                    out.ids[slot], out.fields[slot], out.values[slot] = index, field, value
                    irregular |= np.int64(field) != tokens - first
                    weighted |= value != 1
                    tokens += 1
                    position = _skip_spaces(text, end)
            if fault != FINE or tokens - first > MAX_ROW_FEATURES:
                return Parsed(
                    fault if fault else LONG_ROW, position, rows, lines, irregular, weighted
                )
            out.lines[rows] = lines
            rows += 1
            out.starts[rows] = tokens
        if _byte(text, position) == _HASH:
            while _byte(text, position) != _NEWLINE and _byte(text, position) != _RETURN:
                position += 1
        if _byte(text, position) != _NEWLINE and _byte(text, position) != _RETURN:
            return Parsed(np.int64(BAD_TOKEN), position, rows, lines, irregular, weighted)
        position += (
            2 if _byte(text, position) == _RETURN and _byte(text, position + 1) == _NEWLINE else 1
        )
        lines += 1
    return Parsed(np.int64(FINE), position, rows, lines, irregular, weighted)
