"""The encoder as a graph: from raw columns to features. A cell that it cannot read as we do marks its row as unread."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np

from factorloom._click.encoding.fields import FIRST, MISSING, OTHER, Categories, Clock, Field, Numbers
from factorloom._click.models.graph import Node
from factorloom._tables.text import SPACES
from factorloom.errors import InputError

_WHOLE = r"(0|-?[1-9][0-9]*)"
_EDGE = f"[{SPACES[1:]}]"
_RESPELLED = rf"(?s){_EDGE}.*|.*{_EDGE}|.*\x{{a0}}.*|-?[0-9](\.[0-9]+)?[eE]\+[0-9]{{1,2}}|[０-９]+"
_DATE = r"[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_ISO = _DATE + r"([T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]+)?)?(Z|[+-][0-9]{2}(:?[0-9]{2})?)?)?"


class Encoding(NamedTuple):
    features: Node  # rows × items
    values: Node | None  # None for one item of value 1
    unread: Node  # rows


def input_type(field: Field) -> type:
    """`object` stands for strings."""
    if isinstance(field, Categories) and field.buckets:
        raise InputError(f"column {field.column!r} is hashed by `hash_buckets`, and ONNX has no CRC-32")
    if isinstance(field, Clock) and field.date_order:
        raise InputError(f"column {field.column!r} has dates in the order {field.date_order}; ONNX needs ISO 8601")
    return np.float64 if isinstance(field, Numbers) else object


def encoding(field: Field, cells: Node) -> Encoding:
    if isinstance(field, Categories) and field.separator:
        separated = cells.graph("StringConcat", cells, field.separator)
        features, unread = _categories(field, cells.graph("StringSplit", separated, delimiter=field.separator))
        present = (features > MISSING).cast(np.float32)
        values = present / cells.graph("Max", present.sum(1), 1.0).expanded(1)
        return Encoding(features, values, unread.cast(np.int64).sum(1) > 0)
    if isinstance(field, Numbers):
        features, unread = _numbers(field, cells), cells.graph("IsInf", cells)
    else:
        features, unread = _categories(field, cells) if isinstance(field, Categories) else _clock(field, cells)
    return Encoding(features.expanded(1), None, unread)


def _categories(field: Categories, cells: Node) -> tuple[Node, Node]:
    graph, cells, known = cells.graph, _stripped(cells), {"": MISSING}
    for feature, text in enumerate(field.values, FIRST):
        known[text] = known[unicodedata.normalize("NFD", text)] = feature
    known |= {
        spell(word): known[word] for word in ("true", "false") if word in known for spell in (str.title, str.upper)
    }
    if any(re.fullmatch(_WHOLE, text) for text in known):
        cells = _matches(cells, rf"{_WHOLE}\.0+").choose(_piece(cells, ".", 0), cells)
    lookup = {"keys_strings": list(known), "values_int64s": list(known.values()), "default_int64": OTHER}
    features = graph("LabelEncoder", cells, domain="ai.onnx.ml", **lookup)
    return features, _matches(cells, _RESPELLED)


def _numbers(field: Numbers, numbers: Node) -> Node:
    features = _count_below(field.edges, numbers) + FIRST
    if len(field.frequent):
        order, halfway = field.rising
        nearest = _count_below(halfway, numbers).look_up(order)
        value = nearest.look_up(field.frequent)
        far = abs(value - numbers) > abs(value) * np.float64(field.tolerance)
        features = far.choose(features, nearest + field.first_frequent)
    return numbers.graph("IsNaN", numbers).choose(MISSING, features)


def _count_below(rising: np.ndarray, numbers: Node) -> Node:
    """A binary search, unrolled."""
    steps = max(len(rising).bit_length(), 1)
    padded = numbers.graph.node(np.append(rising, np.full(2**steps - len(rising), np.inf)))
    below = numbers.graph.node(0)
    for step in (2**bit for bit in reversed(range(steps))):
        below = below + ((below + (step - 1)).look_up(padded) < numbers).cast(np.int64) * step
    return below


def _clock(field: Clock, cells: Node) -> tuple[Node, Node]:
    cells = _stripped(cells)
    fits = _matches(cells, _ISO)
    text = cells.graph("StringConcat", fits.choose(cells, "1970-01-01"), " 0:")
    dated_with_t = _matches(text, ".*T.*")
    date, clock = (dated_with_t.choose(_piece(text, "T", part), _piece(text, " ", part)) for part in range(2))
    year, month, day = (_piece(date, "-", part).cast(np.int64) for part in range(3))
    hour = _piece(clock, ":", 0).cast(np.int64)
    if field.compact:
        compact = _matches(cells, r"[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])([01][0-9]|2[0-3])(\.0+)?")
        digits = compact.choose(cells, "0").cast(np.float64).cast(np.int64)
        parts = digits / 10**6 + 2000, digits / 10**4 % 100, digits / 100 % 100, digits % 100
        year, month, day, hour = map(compact.choose, parts, (year, month, day, hour))
        fits = fits | compact
    if field.part == "hour":
        value = hour
    else:  # Sakamoto's method, from Monday.
        year = year - (month < 3).cast(np.int64)
        value = (
            year + year / 4 - year / 100 + year / 400 + month.look_up([0, 6, 2, 1, 4, 6, 2, 4, 0, 3, 5, 1, 3]) + day
        ) % 7
    return fits.choose(value + FIRST, MISSING), ~(fits | cells.equals(""))


def _matches(texts: Node, pattern: str) -> Node:
    return texts.graph("RegexFullMatch", texts, pattern=pattern)


def _stripped(texts: Node) -> Node:
    return _pieces(texts, "x", 0, maxsplit=0)


def _piece(texts: Node, delimiter: str, position: int) -> Node:
    return _pieces(texts, f"x{delimiter}" * (position + 1), position, delimiter=delimiter)


def _pieces(texts: Node, spare: str, position: int, **splitting: object) -> Node:
    """One piece of each text, or an empty one. A `spare` text that has it keeps the axis of pieces long enough."""
    graph = texts.graph
    pieces = graph("StringSplit", graph("Concat", texts.reshape(-1), np.array([spare], object), axis=0), **splitting)
    return graph("Reshape", graph("Slice", pieces.pick(position, 1), [0], [-1]), graph("Shape", texts), allowzero=1)
