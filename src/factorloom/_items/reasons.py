"""Why an item is listed, from the largest terms of its score."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from factorloom._items.data.dataset import Side
from factorloom._items.fm.machine import ItemFM
from factorloom._recommend.ids import texts_at

_WORTH_SAYING = 0.2  # of the largest term
_BLOCK = 4096


class Scoring(NamedTuple):
    """The parts of a model that reasons are drawn from."""

    items: Side
    machine: ItemFM
    item_vectors: np.ndarray
    incoming_links: csr_array  # Row i holds the links to item i.
    gains: np.ndarray


def explained(
    scoring: Scoring,
    histories: csr_array,
    query_vectors: np.ndarray,
    queries: np.ndarray,
    items: np.ndarray,
) -> list[str]:
    """Return a reason for each of `items`, which is empty if no term is worth saying.

    An item's query is a row of `histories` and of `query_vectors`.
    """
    histories.sort_indices()  # Looking up a cell is then a binary search.
    reasons = []
    for start in range(0, len(items), _BLOCK):
        block = slice(start, start + _BLOCK)
        vectors = query_vectors[queries[block], :-1]
        reasons += _block_reasons(scoring, histories, vectors, queries[block], items[block])
    return reasons


def _block_reasons(
    scoring: Scoring,
    histories: csr_array,
    vectors: np.ndarray,
    queries: np.ndarray,
    items: np.ndarray,
) -> list[str]:
    side = scoring.items
    link_terms = scoring.incoming_links[items].tocoo()
    if link_terms.nnz:
        link_terms.data = link_terms.data * histories[queries[link_terms.row], link_terms.col]
    link_scores = scoring.gains[items] * np.log1p(link_terms.sum(axis=1))

    feature_terms = side.coder.values(side.features[items]).tocoo()
    feature_vectors = scoring.machine.item_features[feature_terms.col, :-1]
    feature_terms.data = feature_terms.data * np.einsum(
        "ij,ij->i", vectors[feature_terms.row], feature_vectors
    )
    feature_scores = np.maximum(feature_terms.sum(axis=1), 0)
    id_scores = np.einsum("ij,ij->i", vectors, scoring.item_vectors[items, :-1]) - feature_scores

    shown = side.ids if side.names is None else side.names.fill_null(side.ids)
    best_sources = texts_at(shown, _largest(link_terms)).to_list()
    best_features = _largest(feature_terms)
    reasons = []
    for row in range(len(items)):
        terms = {
            f"goes with {best_sources[row]}": link_scores[row],
            "liked by similar users": id_scores[row],
        }
        if feature_scores[row]:
            subject = side.coder.in_words(int(best_features[row]))
            text = f"suits your taste in {subject}" if subject else "suits your taste"
            terms[text] = feature_scores[row]
        reasons.append(_main_terms(terms))
    return reasons


def _main_terms(terms: dict[str, float]) -> str:
    floor = max(_WORTH_SAYING * max(terms.values()), 0)
    worth_saying = [text for text, size in terms.items() if size > floor]
    worth_saying.sort(key=terms.__getitem__, reverse=True)
    return "; ".join(worth_saying[:2])


def _largest(terms: coo_array) -> np.ndarray:
    """The column of each row's largest cell; 0 for an empty row."""
    columns = np.zeros(terms.shape[0], np.int64)
    order = np.argsort(terms.data, kind="stable")
    columns[terms.row[order]] = terms.col[order]
    return columns
