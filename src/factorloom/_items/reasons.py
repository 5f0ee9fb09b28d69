"""Why an item is listed, from the largest terms of its score."""

import numpy as np
from scipy.sparse import csr_array

from factorloom._items.data.dataset import Side
from factorloom._items.fm.machine import Machine
from factorloom._query.catalog import texts_at

_WORTH_SAYING = 0.2  # of the largest term
_BLOCK = 4096


def explained(
    side: Side,
    machine: Machine,
    links: csr_array,
    gains: np.ndarray,
    histories: csr_array,
    vectors: np.ndarray,
    query: np.ndarray,
    items: np.ndarray,
    pulls: np.ndarray,
) -> list[str]:
    """A reason for each item, whose `query` is a row of `histories` and `vectors`. `pulls` are the FM's cross terms."""
    shown = side.ids if side.names is None else side.names.fill_null(side.ids)
    reasons = []
    for start in range(0, len(items), _BLOCK):
        rows, listed = query[start : start + _BLOCK], items[start : start + _BLOCK]
        liked, features = histories[rows].tocoo(), side.coder.values(side.features[listed]).tocoo()
        liked.data = liked.data * links[liked.col, listed[liked.row]] if liked.nnz else liked.data
        crossed = vectors[rows[features.row], :-1], machine.item_features[features.col, :-1]
        features.data = features.data * np.einsum("ij,ij->i", *crossed)
        linked, fitting = gains[listed] * np.log1p(liked.sum(axis=1)), np.maximum(features.sum(axis=1), 0)
        sources, matches = texts_at(shown, _largest(liked)).to_list(), _largest(features)
        for at, pull in enumerate(pulls[start : start + _BLOCK]):
            terms = {f"goes with {sources[at]}": linked[at], "liked by similar users": pull - fitting[at]}
            if fitting[at]:
                terms[f"matches {side.coder.labels[matches[at]]}"] = fitting[at]
            floor = max(_WORTH_SAYING * max(terms.values()), 0)
            main = sorted((text for text, size in terms.items() if size > floor), key=terms.__getitem__, reverse=True)
            reasons.append("; ".join(main[:2]) or "popular")
    return reasons


def _largest(terms: csr_array) -> np.ndarray:
    """The column of each row's largest cell; 0 for an empty row."""
    columns, order = np.zeros(terms.shape[0], np.int64), np.argsort(terms.data, kind="stable")
    columns[terms.row[order]] = terms.col[order]
    return columns
