"""Finding the pairs of columns whose *cells* explain what a model has left over.

A factor model fits smooth or low-rank crosses. Prices over latitude and longitude are neither. A
grid over the two columns gives each cell weights of its own, and lets it be crossed with the rest.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.encoding.fields import FIRST, CellField, DateField, Field, NumberField
from factorloom._fm.encoding.fields.combinations import keys_of
from factorloom._fm.encoding.fields.dates import ELAPSED
from factorloom._fm.encoding.table_encoder import TableEncoder

_RESOLUTIONS = (5, 16, 48, 144)  # the parts into which an ordered field is cut
_MAX_CATEGORIES = 150  # A field with more gets statistics instead.
_MAX_SEARCHED_FIELDS = 24
_SHORTLIST = 24
_MAX_GRIDS = 4  # for the residuals of one model
_SEARCHED_RESIDUALS = 200_000
_MAX_DEVIATIONS = 3.0  # Residuals are clipped, so that a few large ones do not drown the rest.
_MIN_STANDARD_ERRORS = 3.5  # by which the residuals within a grid's cells must agree
_PRIOR_ROWS = 10  # A cell's mean is shrunk as if it had so many more rows of 0.
_MIN_CELL_ROWS = 2


class _Axis(NamedTuple):
    """One field at one resolution."""

    field: int
    codes: np.ndarray  # for each of its features
    row_codes: np.ndarray

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1


@dataclass(frozen=True, eq=False)
class _Grid:
    first: _Axis
    second: _Axis
    resolution: int

    @property
    def row_cells(self) -> np.ndarray:
        return self.first.row_codes * self.second.size + self.second.row_codes

    @property
    def fields(self) -> tuple[int, int]:
        return self.first.field, self.second.field


def find_cells(
    encoder: TableEncoder,
    rows: EncodedRows,
    residuals: Sequence[np.ndarray],
    is_forecast: bool,
    min_count: int,
) -> list[CellField]:
    """Return a field for each grid that is worth having.

    `residuals` has rows × heads for each of some models. A forecast meets no date twice.
    """
    searched = slice(_SEARCHED_RESIDUALS // min(residuals[0].shape[1] + 3, 20))
    numbers = [
        number for number, field in enumerate(encoder.fields) if _is_eligible(field, is_forecast)
    ]
    features = encoder.features_in(rows, numbers)
    axes = {
        number: _axes(number, encoder.fields[number], features[number], searched)
        for number in numbers
    }
    columns = [field.column for field in encoder.fields]
    grids = [grid for grid in _grids(axes) if len({columns[field] for field in grid.fields}) == 2]

    chosen: list[_Grid] = []
    for own in residuals:
        limit = _MAX_DEVIATIONS * own.std()
        remaining = np.ascontiguousarray(own[searched].T.clip(-limit, limit))
        # What one field explains alone, or a chosen grid does, is no reason for another grid.
        for field_axes in axes.values():
            _subtract_means(remaining, field_axes[-1].row_codes)
        for grid in chosen:
            _subtract_means(remaining, grid.row_cells)
        chosen += _choose([grid for grid in grids if grid not in chosen], remaining)
    fields = [_cell_field(encoder, grid, features, min_count) for grid in chosen]
    return [field for field in fields if field.keys.size]


def _is_eligible(field: Field, is_forecast: bool) -> bool:
    if is_forecast and isinstance(field, DateField) and field.part == ELAPSED:
        return False
    return not field.is_multi_valued and (bool(field.ordering()) or field.size <= _MAX_CATEGORIES)


def _axes(number: int, field: Field, features: np.ndarray, searched: slice) -> list[_Axis]:
    """Return the field at each resolution. One that has no order is the same at all of them."""
    ordering = field.ordering()
    if ordering is None:
        return [_Axis(number, np.arange(field.size), features[searched].astype(np.int64))]
    counts = np.bincount(features, minlength=field.size)
    axes: list[_Axis] = []
    for resolution in _RESOLUTIONS:
        codes = ordering.coarse_codes(counts, resolution)
        if not axes or codes.max() > axes[-1].codes.max():
            axes.append(_Axis(number, codes, codes[features[searched]]))
    return axes


def _grids(axes: dict[int, list[_Axis]]) -> list[_Grid]:
    """Return every pair of fields at each resolution. Of many fields, the most varied are used."""
    by_variety = sorted(axes.values(), key=lambda field_axes: -field_axes[-1].size)
    grids = []
    for first, second in itertools.combinations(by_variety[:_MAX_SEARCHED_FIELDS], 2):
        for level in range(max(len(first), len(second))):
            pair = (first[: level + 1][-1], second[: level + 1][-1])
            low, high = sorted(pair, key=lambda axis: axis.field)
            grids.append(_Grid(low, high, level))
    return grids


def _choose(grids: list[_Grid], residuals: np.ndarray) -> list[_Grid]:
    """Take the best grid, remove what it explains from the residuals, and look again."""

    def agreement(grid: _Grid) -> float:
        return _agreement(residuals, grid.row_cells)

    shortlist = sorted(grids, key=agreement, reverse=True)[:_SHORTLIST]
    chosen: list[_Grid] = []
    while shortlist and len(chosen) < _MAX_GRIDS:
        best = max(shortlist, key=agreement)
        if agreement(best) < _MIN_STANDARD_ERRORS:
            break
        _subtract_means(residuals, best.row_cells)
        # The coarser grids of the same pair serve the rows whose fine cell is new.
        family = [
            grid
            for grid in grids
            if grid.fields == best.fields
            and min(best.resolution, 1) <= grid.resolution <= best.resolution
        ]
        chosen += [grid for grid in family if grid not in chosen]
        shortlist = [grid for grid in shortlist if grid not in family]
    return chosen


def _agreement(residuals: np.ndarray, cells: np.ndarray) -> float:
    """Return by how many standard errors the residuals of rows in one cell have the same sign."""
    shrinkage = 1 / (np.bincount(cells) + _PRIOR_ROWS)
    products = 0.0
    variance = 1e-30
    for own in residuals:
        squares = own * own
        cell_squares = np.bincount(cells, squares)
        products += ((np.bincount(cells, own) ** 2 - cell_squares) * shrinkage).sum()
        pair_squares = cell_squares**2 - np.bincount(cells, squares * squares)
        variance += 2 * (pair_squares * shrinkage**2).sum()
    return products / abs(variance) ** 0.5


def _subtract_means(residuals: np.ndarray, cells: np.ndarray) -> None:
    sizes = np.bincount(cells) + _PRIOR_ROWS
    for own in residuals:
        own -= (np.bincount(cells, own) / sizes)[cells]


def _cell_field(
    encoder: TableEncoder, grid: _Grid, features: dict[int, np.ndarray], min_count: int
) -> CellField:
    axes = sorted(
        [grid.first, grid.second], key=lambda axis: encoder.column_order.index(axis.field)
    )
    parents = [encoder.fields[axis.field] for axis in axes]
    row_codes = [axis.codes[features[axis.field]] for axis in axes]
    keys, first_rows, counts = np.unique(keys_of(row_codes), return_index=True, return_counts=True)
    is_kept = counts >= max(_MIN_CELL_ROWS, min_count)
    labels = [
        _code_labels(parent, axis.codes)[codes[first_rows[is_kept]]]
        for parent, axis, codes in zip(parents, axes, row_codes, strict=True)
    ]
    return CellField(
        column=parents[0].column,
        title=" & ".join(parent.name for parent in parents),
        parents=tuple(axis.field for axis in axes),
        codes=tuple(axis.codes for axis in axes),
        keys=keys[is_kept],
        features=np.arange(FIRST, FIRST + is_kept.sum(), dtype=np.uint32),
        cell_labels=list(map(" & ".join, zip(*labels, strict=True))),
    )


def _code_labels(field: Field, codes: np.ndarray) -> np.ndarray:
    """Return what each code stands for: one value, or a range from its first to its last."""
    labels = np.array(field.labels(), object)
    ordering = field.ordering()
    if ordering is None:
        return labels
    ends = labels[ordering.features]
    if isinstance(field, NumberField):
        ends = np.array([f"{position:.6g}" for position in ordering.positions], object)
    ranges = [labels[0]]
    for code in range(1, codes.max() + 1):
        first, last = ends[codes[ordering.features] == code][[0, -1]]
        ranges.append(first if first == last else f"{first} to {last}")
    return np.array(ranges, object)
