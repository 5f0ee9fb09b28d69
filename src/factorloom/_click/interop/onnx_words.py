"""Splitting free text into words in an ONNX graph, and looking them up."""

import numpy as np

from factorloom._click.interop.onnx_categories import NOT_FOUND, look_up, look_up_caseless
from factorloom._click.interop.onnx_text import matches, split_lists
from factorloom._fm.encoding.fields import FIRST, MISSING, WordField
from factorloom._fm.models.graph import Node
from factorloom._tables.words import WORD_PATTERN, WORD_SEPARATORS, spellings_of


def read_words(field: WordField, cells: Node) -> tuple[Node, Node]:
    """Return the feature of each word, which is MISSING for an unknown one, and its row."""
    words, rows = _split_words(cells)
    caseless = {"": MISSING}
    exact = {"": MISSING}
    for feature, word in reversed(list(enumerate(field.values, FIRST))):
        if word.isascii():
            caseless[word] = feature
        exact |= dict.fromkeys(spellings_of(word), feature)
    features = look_up(words, exact)
    features = features.equals(NOT_FOUND).choose(look_up_caseless(words, caseless), features)
    return cells.graph("Max", features, MISSING), rows


def _split_words(cells: Node) -> tuple[Node, Node]:
    """Split at spaces. Only the few pieces with another separator are split by each of those."""
    pieces, rows = split_lists(cells, " ")
    is_word = matches(pieces, WORD_PATTERN)
    words, word_rows = pieces.filter(is_word), rows.filter(is_word)

    # The last cell is padding. Given a piece that always leaves something, no tensor is ever empty.
    pieces = pieces.filter(~is_word).appended(np.array(["x"], object))
    rows = rows.filter(~is_word).appended(cells.shape - 1)
    for separator in WORD_SEPARATORS.replace(" ", ""):
        matrix, _ = cells.graph.with_outputs(2, "StringSplit", pieces, delimiter=separator)
        is_kept = ~matrix.reshape(-1).equals("")
        pieces = matrix.reshape(-1).filter(is_kept)
        rows = cells.graph("Expand", rows.expanded(1), matrix.shape).reshape(-1).filter(is_kept)
    return words.appended(pieces), word_rows.appended(rows)
