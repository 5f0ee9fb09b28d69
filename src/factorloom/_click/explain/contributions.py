"""A score taken apart, exactly: the bias, each field alone, and each pair of fields.

The score is in log odds, in probits for Gibbs sampling, or in the label's own unit. Of several samples it is the mean.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import FittedModel
from factorloom._fm.models.tokens import LAST_SLOT, Tokens
from factorloom._runtime.memory import require_memory

_FLOATS_AT_ONCE = 2**22


class Contributions(NamedTuple):
    """For some rows. A slot is a field, or in rows without fields one feature."""

    rows: EncodedRows
    slots: np.ndarray  # of each token
    bias: np.ndarray  # for each row, with its offset
    linear: np.ndarray  # rows × slots
    pairs: np.ndarray  # rows × slots × slots, symmetric; the diagonal has the pairs within a slot
    higher: np.ndarray  # rows × slots: each cross of t > 2 features, split evenly among them

    @property
    def by_slot(self) -> np.ndarray:
        """All that each slot adds, with half of each pair that it shares."""
        return (
            self.linear + self.higher + (self.pairs.sum(axis=2) + self.pairs.diagonal(0, 1, 2)) / 2
        )

    @property
    def scores(self) -> np.ndarray:
        return self.bias + self.by_slot.sum(axis=1)


def has_fields(model: FittedModel) -> bool:
    return isinstance(model.encoder, TableEncoder) or bool(model.encoder.field_ids.size)


def score_unit(model: FittedModel) -> float:
    """What a score of 1 is worth as it is shown."""
    return model.target.deviation if model.link == "identity" else 1.0


def contributions(model: FittedModel, rows: EncodedRows) -> Iterator[Contributions]:
    """The contributions of the rows, a few at a time."""
    first, longest = model.members[0], int(rows.lengths.max(initial=1))
    width = model.encoder.n_fields if has_fields(model) else min(longest, LAST_SLOT + 1)
    floats = 4 * (width * width + (width + longest) * first.factors[:1].size)
    require_memory(
        8 * floats,
        f"explaining a row of {width:,} fields and {longest:,} features",
        "use fewer fields",
    )
    step = max(1, _FLOATS_AT_ONCE // floats)
    for start in range(0, rows.size, step):
        yield _take_apart(model, rows.span(start, min(start + step, rows.size)), width)


def field_interactions(model: FittedModel, rows: EncodedRows) -> np.ndarray:
    """Fields × fields: the standard deviation, over the rows, of what each pair of fields adds to the score."""
    sums = sum(
        np.stack([part.pairs.sum(axis=0), (part.pairs**2).sum(axis=0)])
        for part in contributions(model, rows)
    )
    mean, square = np.asarray(sums) / rows.size
    return np.sqrt(np.maximum(square - mean**2, 0))


def _take_apart(model: FittedModel, rows: EncodedRows, width: int) -> Contributions:
    tokens, members = Tokens(rows, has_fields(model), width), model.members
    unit = score_unit(model) / len(members)
    linear = (
        tokens.by_slot(tokens.values * sum(member.linear[rows.features] for member in members))
        * unit
    )
    scales = rows.row_scales()[:, None] * np.float64(unit)
    pairs = (
        sum(member.cross_scale * member.architecture.pairs(member, tokens) for member in members)
        * scales[:, None]
    )
    higher = (
        sum(
            member.cross_scale * tokens.by_slot(member.architecture.higher_orders(member, tokens))
            for member in members
        )
        * scales
    )
    bias = unit * sum(float(member.bias[0]) for member in members) + score_unit(
        model
    ) * rows.row_offsets().astype(np.float64)
    return Contributions(
        rows,
        tokens.slots,
        bias + model.target.mean * (model.link == "identity"),
        linear,
        pairs,
        higher,
    )
