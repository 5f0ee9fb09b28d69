"""The faults that show in one column: it is stuck, its ids are all new, or its unit has changed.

A batch is compared with the model's own count of each feature, so any resumable model is guarded.
"""

from collections.abc import Iterator

import numpy as np

from factorloom._click.online.guard.evidence import ColumnEvidence
from factorloom._click.online.guard.faults import Fault
from factorloom._click.online.guard.habits import follows_the_clock, has_passing_values
from factorloom._fm.data.counting import StreamSample
from factorloom._fm.encoding.fields import FIRST, MISSING, CategoryField, Field, NumberField
from factorloom._fm.training_record import LogHabits

_LEAST_EARLIER_ROWS = 1000
_LEAST_MISSED_ROWS = 100  # A fault must explain the absence of this many expected rows.
_STUCK_FACTOR = 0.02  # Of the usual share of all other values.
_KNOWN_FACTOR = 0.3  # Of the usual share of known values.
_LEAST_ID_VALUES = 50  # Fewer integers are more likely to be a count, such as an age in days.
_UNIT_FACTOR = 4.0
_QUARTILES = (0.25, 0.5, 0.75)


def column_faults(
    evidence: ColumnEvidence, all_counts: np.ndarray, habits: LogHabits
) -> Iterator[Fault]:
    """`all_counts` holds the number of earlier rows with each of the encoder's features."""
    encoder = evidence.vocabulary.encoder
    for index, counts in evidence.feature_counts.items():
        field = encoder.fields[index]
        earlier = all_counts[encoder.field_starts[index] :][: field.size]
        if earlier.sum() < _LEAST_EARLIER_ROWS or not isinstance(
            field, CategoryField | NumberField
        ):
            continue
        is_clock = follows_the_clock(field.column, habits)
        fault = None
        if isinstance(field, NumberField) and index in evidence.numbers:
            # A counter rises further in a longer batch, and in the later of several files.
            growth = 1 + (min(counts.sum(), earlier.sum()) + evidence.rows_before) / earlier.sum()
            numbers = evidence.numbers[index].numbers
            fault = _changed_unit(field, numbers, counts, earlier, growth, is_clock)
        if not (fault or is_clock or has_passing_values(field.column, habits, counts.sum())):
            fault = _unknown_ids(field, counts, earlier)
        if not (fault or is_clock):
            fault = _stuck(field, counts, earlier, evidence.numbers.get(index))
        if fault:
            yield fault


def _first_known(field: Field) -> int:
    """Return the first feature that stands for one value of its own."""
    return field.first_frequent if isinstance(field, NumberField) else FIRST


def _known_share(field: Field, counts: np.ndarray) -> float:
    """Return the share of the filled cells whose value has a feature of its own."""
    return float(counts[_first_known(field) :].sum() / max(counts.sum() - counts[MISSING], 1))


def _stuck(
    field: Field, counts: np.ndarray, earlier: np.ndarray, sample: StreamSample | None
) -> Fault | None:
    top = int(counts[:-1].argmax())
    if top < _first_known(field):  # It stands for many values, unless the numbers show otherwise.
        numbers = np.unique(sample.numbers) if sample else np.zeros(0)
        if top == MISSING or len(numbers) != 1:
            return None
        value = f"{numbers[0]:g}"
    else:
        value = repr(field.label_of(top))
    share = counts[top] / counts.sum()
    usual_share = earlier[top] / earlier.sum()
    is_stuck = 1 - share <= _STUCK_FACTOR * (1 - usual_share)
    if not is_stuck or (1 - usual_share) * counts.sum() < _LEAST_MISSED_ROWS:
        return None
    shares = f"{share:.0%} of the rows, against {usual_share:.0%} before"
    return Fault("stuck", f"column {field.column!r} is stuck at {value}: {shares}", field.column)


def _unknown_ids(field: Field, counts: np.ndarray, earlier: np.ndarray) -> Fault | None:
    if isinstance(field, NumberField) and not _may_hold_ids(field):
        return None
    share = _known_share(field, counts)
    usual_share = _known_share(field, earlier)
    n_filled = counts.sum() - counts[MISSING]
    if share > _KNOWN_FACTOR * usual_share or usual_share * n_filled < _LEAST_MISSED_ROWS:
        return None
    text = (
        f"in column {field.column!r} the share of unseen values is {1 - share:.0%}, against "
        f"{1 - usual_share:.0%} before, as if they were hashed or spelled anew"
    )
    return Fault("unseen", text, field.column)


def _may_hold_ids(field: NumberField) -> bool:
    return not field.is_quantity and len(field.frequent) >= _LEAST_ID_VALUES


def _changed_unit(
    field: NumberField,
    numbers: np.ndarray,
    counts: np.ndarray,
    earlier: np.ndarray,
    growth: float,
    is_clock: bool,
) -> Fault | None:
    """A change of unit multiplies all three quartiles of the sizes. Zeros do not show it."""
    are_known_codes = not field.is_quantity and _known_share(field, counts) > 0.5
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    features, positions = field.ordering()
    is_sized = (positions != 0) & (earlier[features] > 0)
    if are_known_codes or len(sizes) < _LEAST_MISSED_ROWS or not is_sized.any():
        return None
    earlier_sizes = np.abs(positions[is_sized])
    before = np.quantile(
        earlier_sizes, _QUARTILES, weights=earlier[features[is_sized]], method="inverted_cdf"
    )
    now = np.quantile(sizes, _QUARTILES)
    # One batch covers only a part of a clock's range.
    lowest, highest = (earlier_sizes.min(), earlier_sizes.max()) if is_clock else (before, before)
    if not ((now > _UNIT_FACTOR * growth * highest).all() or (now < lowest / _UNIT_FACTOR).all()):
        return None
    medians = f"its median size is {now[1]:.4g}, against {before[1]:.4g} before"
    return Fault(
        "unit", f"column {field.column!r} seems to have a new unit: {medians}", field.column
    )
