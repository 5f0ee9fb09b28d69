"""Neighbouring values of a quantity should act alike, so after each epoch their weights are drawn together."""

import numpy as np

from factorloom._fm.data.dataset import ExampleTotals
from factorloom._fm.encoding.fields import FIRST, NumberField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import Encoder
from factorloom._fm.models.weights import Weights
from factorloom._fm.training_data import MIN_ROWS_FOR_HOLDOUT

_LONGEST_CHAIN = 500
_STRENGTH = 400.0  # the rows' worth of evidence that it takes to part neighbours; a handful of rows is left alone


class Smoother:
    """Solves (counts + strength × the chain's Laplacian) new = counts × old, so well-known values hardly move."""

    def __init__(self, encoder: Encoder, rows: ExampleTotals) -> None:
        counts, strength = (
            rows.counts,
            min(_STRENGTH, rows.size / 8) * (rows.size >= MIN_ROWS_FOR_HOLDOUT),
        )
        self._mixers: list[tuple[np.ndarray, np.ndarray]] = []
        if not (strength and isinstance(encoder, TableEncoder)):
            return
        for field, offset in zip(encoder.fields, encoder.field_starts, strict=False):
            if isinstance(field, NumberField) and field.is_quantity:
                chain = offset + _in_order(field)
                if 2 < len(chain := chain[counts[chain] > 0]) <= _LONGEST_CHAIN:
                    steps, own = np.diff(np.eye(len(chain)), axis=0), np.diag(counts[chain])
                    self._mixers.append(
                        (chain, np.linalg.solve(own + strength * steps.T @ steps, own))
                    )

    def __call__(self, weights: Weights) -> None:
        for chain, mixer in self._mixers:
            weights.linear[chain] = mixer @ weights.linear[chain]
            if weights.shape.factors:
                weights.factors[chain] = np.tensordot(mixer, weights.factors[chain], 1)


def _in_order(field: NumberField) -> np.ndarray:
    """The field's bins and frequent values, by rising value."""
    edges = (
        field.edges
    )  # An outer bin stands at its edge: all the values beyond that may be frequent ones.
    middles = (
        np.concatenate([edges[:1], edges[:-1] / 2 + edges[1:] / 2, edges[-1:]])
        if edges.size
        else [-np.inf]
    )
    return FIRST + np.argsort(np.concatenate([middles, field.frequent]), kind="stable")
