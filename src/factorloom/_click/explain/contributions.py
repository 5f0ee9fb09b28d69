"""Splitting a score exactly into the bias, a term for each field and a term for each pair.

The score is in log odds, in probits for Gibbs sampling, or in the label's own unit for regression.
With a log link it is the logarithm of the prediction. For a model of several samples it is their
mean score.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_link
from factorloom._fm.model import FittedModel
from factorloom._fm.models.tokens import LAST_SLOT, Tokens
from factorloom._runtime.memory import require_memory

_FLOATS_PER_CHUNK = 2**22


class Contributions(NamedTuple):
    """The terms of some rows' scores. A slot is a field, or one feature if rows have no fields."""

    rows: EncodedRows
    slots: np.ndarray  # the slot of each token
    bias: np.ndarray  # for each row, including its offset
    linear: np.ndarray  # rows × slots
    pairs: np.ndarray  # rows × slots × slots, symmetric; the diagonal has the pairs within a slot
    higher: np.ndarray  # rows × slots: crosses of three or more features, split evenly among them

    @property
    def n_slots(self) -> int:
        return self.linear.shape[1]

    @property
    def token_cells(self) -> np.ndarray:
        """The position of each token in a flattened matrix of rows × slots."""
        token_rows = np.repeat(np.arange(self.rows.size), self.rows.lengths)
        return token_rows * self.n_slots + self.slots

    @property
    def by_slot(self) -> np.ndarray:
        """All that each slot adds to the score. A pair counts half for each of its two slots."""
        within_slot = self.pairs.diagonal(axis1=1, axis2=2)
        return self.linear + self.higher + (self.pairs.sum(axis=2) + within_slot) / 2

    @property
    def scores(self) -> np.ndarray:
        return self.bias + self.by_slot.sum(axis=1)


def has_fields(model: FittedModel) -> bool:
    """Return whether the model's features are grouped in fields. Those of libsvm text are not."""
    return isinstance(model.encoder, TableEncoder) or bool(model.encoder.field_ids.size)


def parents_by_field(model: FittedModel) -> dict[int, tuple[int, ...]]:
    """Return, for each field of cells or statistics, the fields that it is made from."""
    if not isinstance(model.encoder, TableEncoder):
        return {}
    return {number: field.parents for number, field in model.encoder.combinations.items()}


def score_unit(model: FittedModel) -> float:
    """Return the factor from the model's internal scores to those that users see."""
    return model.target.deviation if get_link(model.link).standardised else 1.0


def contributions(model: FittedModel, rows: EncodedRows) -> Iterator[Contributions]:
    """Yield the terms of the rows' scores, in chunks of rows that fit in memory."""
    longest_row = int(rows.lengths.max(initial=1))
    n_slots = model.encoder.n_fields if has_fields(model) else min(longest_row, LAST_SLOT + 1)
    factors_per_feature = model.members[0].factors[:1].size
    floats_per_row = 4 * (n_slots**2 + (n_slots + longest_row) * factors_per_feature)
    task = f"explaining a row of {n_slots:,} fields and {longest_row:,} features"
    require_memory(8 * floats_per_row, task, "use fewer fields")
    chunk_size = max(1, _FLOATS_PER_CHUNK // floats_per_row)
    for start in range(0, rows.size, chunk_size):
        chunk = rows.span(start, min(start + chunk_size, rows.size))
        yield _decompose(model, chunk, n_slots)


def field_interactions(model: FittedModel, rows: EncodedRows) -> np.ndarray:
    """Return, as fields × fields, the standard deviation over the rows of each pair's term."""
    total = np.zeros(())
    total_of_squares = np.zeros(())
    for chunk in contributions(model, rows):
        total = total + chunk.pairs.sum(axis=0)
        total_of_squares = total_of_squares + (chunk.pairs**2).sum(axis=0)
    variance = total_of_squares / rows.size - (total / rows.size) ** 2
    return np.sqrt(np.maximum(variance, 0))


def _decompose(model: FittedModel, rows: EncodedRows, n_slots: int) -> Contributions:
    tokens = Tokens(rows, has_fields(model), n_slots)
    members = model.members
    member_unit = score_unit(model) / len(members)

    linear_weights = sum(member.linear[rows.features] for member in members)
    linear = tokens.by_slot(tokens.values * linear_weights) * member_unit

    pairs = sum(member.cross_scale * model.architecture.pairs(member, tokens) for member in members)
    higher = sum(
        member.cross_scale * tokens.by_slot(model.architecture.higher_orders(member, tokens))
        for member in members
    )
    cross_scales = rows.row_scales() * np.float64(member_unit)

    bias = member_unit * sum(float(member.bias[0]) for member in members)
    row_biases = bias + score_unit(model) * rows.row_offsets().astype(np.float64)
    if get_link(model.link).standardised:
        row_biases += model.target.mean
    elif model.link == "log":
        row_biases += np.log(model.target.unit)
    return Contributions(
        rows=rows,
        slots=tokens.slots,
        bias=row_biases,
        linear=linear,
        pairs=pairs * cross_scales[:, None, None],
        higher=higher * cross_scales[:, None],
    )
