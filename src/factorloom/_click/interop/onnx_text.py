"""Operations on a vector of strings in an ONNX graph.

Runtimes match patterns with RE2, and we also match them with Python's `re`, so every pattern must
mean the same to both.
"""

import numpy as np

from factorloom._fm.models.graph import Node

# `StringSplit` pads every row to the longest one, so one long list would make a huge tensor. Lists
# are therefore split in rounds. Each round takes this many items from the rows that still have
# some, and a last round takes the rest.
_ITEMS_PER_ROUND = (16, 128, 1024)


def matches(texts: Node, pattern: str) -> Node:
    return texts.graph("RegexFullMatch", texts, pattern=pattern)


def concat(texts: Node, suffixes: Node | str) -> Node:
    return texts.graph("StringConcat", texts, suffixes)


def strip(texts: Node) -> Node:
    return _split(texts, "", 1).pick(0, 1)


def partition(texts: Node, delimiters: str) -> tuple[Node, Node]:
    """Return what comes before and after the first delimiter.

    Each character of `delimiters` is a delimiter, and one text may hold only one kind of them.
    """
    before = texts
    after = None
    for delimiter in delimiters:
        pieces = _split(before, delimiter, 2)
        before = pieces.pick(0, 1)
        rest = pieces.pick(1, 1)
        after = concat(after, rest) if after else rest
    assert after
    return before, after


def split_lists(texts: Node, separator: str) -> tuple[Node, Node]:
    """Return the items of all the lists end to end, and the row of each item.

    An empty list gives one empty item.
    """
    graph = texts.graph
    # A separator at the end gives every list an item. The padding list lasts through every round,
    # so that no tensor is ever empty.
    padding = separator * sum(_ITEMS_PER_ROUND) + "x"
    texts = concat(texts, separator).appended(np.array([padding], object))
    rows = texts.positions()
    padding_row = rows.pick(-1, 0)
    items = []
    item_rows = []
    for max_items in (*_ITEMS_PER_ROUND, None):
        limit = {"maxsplit": max_items} if max_items else {}
        pieces, counts = graph.with_outputs(2, "StringSplit", texts, delimiter=separator, **limit)
        # A list's last piece is no item: it is the remainder, or the empty piece at the end.
        is_item = pieces.pick(0, 0).positions() < (counts - 1).expanded(1)
        is_kept = (is_item & (rows < padding_row).expanded(1)).reshape(-1)
        items.append(pieces.reshape(-1).filter(is_kept))
        piece_rows = graph("Expand", rows.expanded(1), pieces.shape)
        item_rows.append(piece_rows.reshape(-1).filter(is_kept))
        if max_items:
            has_more = counts > max_items
            texts = pieces.pick(max_items, 1).filter(has_more)
            rows = rows.filter(has_more)
    return graph("Concat", *items, axis=0), graph("Concat", *item_rows, axis=0)


def _split(texts: Node, delimiter: str, n_pieces: int) -> Node:
    """Return a matrix of texts × `n_pieces`. An empty delimiter stands for white space."""
    # One more text, which has all the pieces, makes the result that wide.
    padded = texts.appended(np.array([delimiter.join("x" * n_pieces)], object))
    options = {"delimiter": delimiter} if delimiter else {}
    pieces, _ = texts.graph.with_outputs(2, "StringSplit", padded, maxsplit=n_pieces - 1, **options)
    return pieces.without_last()
