"""Steps on a vector of strings in an ONNX graph. Patterns must mean the same to RE2 and to Python's `re`."""

import numpy as np

from factorloom._fm.models.graph import Node

# `StringSplit` pads each row to the longest. So a list is split in rounds, which take this many items of each row
# that still has some; the last takes all.
_ITEMS_IN_A_ROUND = (16, 128, 1024)


def matches(texts: Node, pattern: str) -> Node:
    return texts.graph("RegexFullMatch", texts, pattern=pattern)


def joined(texts: Node, endings: Node | str) -> Node:
    return texts.graph("StringConcat", texts, endings)


def stripped(texts: Node) -> Node:
    return _split(texts, "", 1).pick(0, 1)


def cut(texts: Node, delimiters: str) -> tuple[Node, Node]:
    """What comes before and after the first delimiter. A text may hold only one kind of these characters."""
    after = None
    for delimiter in delimiters:
        pieces = _split(texts, delimiter, 2)
        texts = pieces.pick(0, 1)
        after = joined(after, pieces.pick(1, 1)) if after else pieces.pick(1, 1)
    assert after
    return texts, after


def split_lists(texts: Node, separator: str) -> tuple[Node, Node]:
    """The items of all the lists, end to end, and the position of each one's list. An empty list has an empty item."""
    graph = texts.graph
    # The spare list lasts through every round, and the separator at the end gives each list an item.
    spare = separator * sum(_ITEMS_IN_A_ROUND) + "x"
    texts = joined(texts, separator).appended(np.array([spare], object))
    owners = texts.positions()
    spare_owner = owners.pick(-1, 0)
    found_items, found_owners = [], []
    for most in (*_ITEMS_IN_A_ROUND, None):
        limit = {"maxsplit": most} if most else {}
        pieces, counts = graph.with_outputs(2, "StringSplit", texts, delimiter=separator, **limit)
        # A list's last piece is what remains for the next round, or else the empty one that was added.
        is_item = pieces.pick(0, 0).positions() < (counts - 1).expanded(1)
        is_kept = (is_item & (owners < spare_owner).expanded(1)).reshape(-1)
        found_items.append(pieces.reshape(-1).filter(is_kept))
        found_owners.append(
            graph("Expand", owners.expanded(1), pieces.shape).reshape(-1).filter(is_kept)
        )
        if most:
            texts = pieces.pick(most, 1).filter(counts > most)
            owners = owners.filter(counts > most)
    return graph("Concat", *found_items, axis=0), graph("Concat", *found_owners, axis=0)


def _split(texts: Node, delimiter: str, width: int) -> Node:
    """Texts × `width` pieces. A spare text that has them all keeps the result that wide."""
    spare = np.array([delimiter.join("x" * width)], object)
    splitting = {"delimiter": delimiter} if delimiter else {}
    pieces, _ = texts.graph.with_outputs(
        2, "StringSplit", texts.appended(spare), maxsplit=width - 1, **splitting
    )
    return pieces.without_last()
