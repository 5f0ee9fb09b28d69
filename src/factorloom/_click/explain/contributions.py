"""A score taken apart, exactly: the bias, each field alone, and each pair of fields.

The score is in log odds, in probits for Gibbs sampling, or in the label's own unit. Of several samples it is the mean.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorloom._click.data.rows import Rows
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.model import FittedModel
from factorloom._click.models import fwfm, hofm, poly2
from factorloom._click.models.weights import Weights
from factorloom._runtime.memory import require_memory

LAST_SLOT = 255  # In a row without fields, the features from here on are taken together.
_FLOATS_AT_ONCE = 2**22


class Contributions(NamedTuple):
    """For some rows. A slot is a field, or in rows without fields one feature."""

    rows: Rows
    slots: np.ndarray  # of each token
    bias: float
    linear: np.ndarray  # rows × slots
    pairs: np.ndarray  # rows × slots × slots, symmetric; the diagonal has the pairs within a slot
    higher: np.ndarray  # rows × slots: each of hofm's crosses of t > 2 features, split evenly among them

    @property
    def by_slot(self) -> np.ndarray:
        """All that each slot adds, with half of each pair that it shares."""
        return self.linear + self.higher + (self.pairs.sum(axis=2) + self.pairs.diagonal(0, 1, 2)) / 2

    @property
    def scores(self) -> np.ndarray:
        return self.bias + self.by_slot.sum(axis=1)


def has_fields(model: FittedModel) -> bool:
    return isinstance(model.encoder, TableEncoder) or bool(model.encoder.field_ids.size)


def score_unit(model: FittedModel) -> float:
    """What a score of 1 is worth as it is shown."""
    return model.target.deviation if model.link == "identity" else 1.0


def contributions(model: FittedModel, rows: Rows) -> Iterator[Contributions]:
    """The contributions of the rows, a few at a time."""
    first, longest = model.members[0], int(rows.lengths.max(initial=1))
    width = model.encoder.n_fields if has_fields(model) else min(longest, LAST_SLOT + 1)
    floats = 4 * (width * width + (width + longest) * first.factors[:1].size)
    require_memory(8 * floats, f"explaining a row of {width:,} fields and {longest:,} features", "use fewer fields")
    step = max(1, _FLOATS_AT_ONCE // floats)
    for start in range(0, rows.size, step):
        yield _take_apart(model, rows.span(start, min(start + step, rows.size)), width)


def field_interactions(model: FittedModel, rows: Rows) -> np.ndarray:
    """Fields × fields: the standard deviation, over the rows, of what each pair of fields adds to the score."""
    sums = sum(np.stack([part.pairs.sum(axis=0), (part.pairs**2).sum(axis=0)]) for part in contributions(model, rows))
    mean, square = np.asarray(sums) / rows.size
    return np.sqrt(np.maximum(square - mean**2, 0))


class _Tokens:
    def __init__(self, rows: Rows, by_field: bool, width: int) -> None:
        self.rows, self.width = rows, width
        self.owners = np.repeat(np.arange(rows.size), rows.lengths)
        self.fields, self.values = rows.token_fields().astype(np.int64), rows.token_values().astype(np.float64)
        positions = np.arange(len(self.owners)) - rows.starts[self.owners]
        self.slots = self.fields if by_field else np.minimum(positions, LAST_SLOT)
        self._cells = self.owners * width + self.slots
        self._alone = np.bincount(self._cells).max(initial=0) <= 1

    def by_slot(self, amounts: np.ndarray) -> np.ndarray:
        """Sums of something given for each token."""
        sums = np.zeros((self.rows.size * self.width, *amounts.shape[1:]))
        if self._alone:
            sums[self._cells] = amounts
        else:
            np.add.at(sums, self._cells, amounts)
        return sums.reshape(self.rows.size, self.width, *amounts.shape[1:])

    def with_own_pairs(self, products: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """The diagonal of products of sums has each pair twice, and each feature with itself."""
        slots = np.arange(self.width)
        within = (products[:, slots, slots] - self.by_slot((vectors**2).sum(axis=1))) / 2
        products[:, slots, slots] = np.where(self.by_slot(np.ones(len(vectors))) > 1, within, 0)
        return products


def _take_apart(model: FittedModel, rows: Rows, width: int) -> Contributions:
    tokens, members = _Tokens(rows, has_fields(model), width), model.members
    unit = score_unit(model) / len(members)
    linear = tokens.by_slot(tokens.values * sum(member.linear[rows.features] for member in members)) * unit
    scales = rows.row_scales()[:, None] * np.float64(unit)
    pairs = sum(member.cross_scale * _pairs(member, tokens) for member in members) * scales[:, None]
    higher = sum(member.cross_scale * _higher(member, tokens) for member in members) * scales
    bias = unit * sum(float(member.bias[0]) for member in members)
    return Contributions(
        rows, tokens.slots, bias + model.target.mean * (model.link == "identity"), linear, pairs, higher
    )


def _pairs(weights: Weights, tokens: _Tokens) -> np.ndarray:
    name, factors = weights.shape.model, weights.factors[tokens.rows.features]
    if name == "poly2":
        return _hashed_pairs(weights, tokens)
    if not weights.shape.factors:
        return np.zeros((tokens.rows.size, tokens.width, tokens.width))
    if name == "ffm":
        vectors = factors * tokens.values[:, None, None]
        sums, own = tokens.by_slot(vectors), vectors[np.arange(len(vectors)), tokens.fields]
        return tokens.with_own_pairs(np.einsum("rfgk,rgfk->rfg", sums, sums), own)
    vectors = (factors[:, 0] if name == "hofm" else factors) * tokens.values[:, None]
    sums = tokens.by_slot(vectors)
    pairs = tokens.with_own_pairs(sums @ sums.transpose(0, 2, 1), vectors)
    return pairs * fwfm.strengths_of(weights.shared, tokens.width) if name == "fwfm" else pairs


def _hashed_pairs(weights: Weights, tokens: _Tokens) -> np.ndarray:
    rows, slots, values = tokens.rows, tokens.slots, tokens.values
    keys = poly2.keys_of(weights.factors[rows.features], tokens.fields)
    pairs, following = np.zeros((rows.size, tokens.width, tokens.width)), rows.starts[tokens.owners + 1]
    left = np.arange(len(keys))
    for gap in range(1, int(rows.lengths.max())):
        left = left[left + gap < following[left]]
        right = left + gap
        amounts = poly2.pair_weights(weights.shared[0], keys[left], keys[right]) * values[left] * values[right]
        np.add.at(pairs, (tokens.owners[left], slots[left], slots[right]), amounts)
    return pairs + pairs.transpose(0, 2, 1) * (1 - np.eye(tokens.width))


def _higher(weights: Weights, tokens: _Tokens) -> np.ndarray:
    """z_i times the derivative of e_t by z_i is the sum of the crosses that feature i is in."""
    rows, owners, shares = tokens.rows, tokens.owners, np.zeros(len(tokens.owners))
    for order in range(3, weights.shape.order + 1 if weights.shape.model == "hofm" and weights.shape.factors else 0):
        gains = hofm.GAIN / np.sqrt(np.maximum(rows.row_sums(tokens.values**2), 1))
        z = weights.factors[rows.features, order - 2] * (tokens.values * gains[owners])[:, None]
        without = np.ones_like(z)  # e of the degree reached, over the row's other features
        for degree in range(1, order):
            whole = tokens.by_slot(z * without).sum(axis=1) / degree
            without = whole[owners] - z * without
        shares += (z * without).sum(axis=1) / order * (rows.lengths[owners] >= order)
    return tokens.by_slot(shares)
