"""Build a `TableEncoder` from one pass over a training table."""

import math
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from factorloom._fm.data.counting import count_threshold
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.backlog import WARM_UP_ROWS, Backlog
from factorloom._fm.encoding.column_scans import (
    ColumnScan,
    CountingScan,
    DateScan,
    FixedScan,
    plan_scans,
)
from factorloom._fm.encoding.fields import (
    COARSE,
    OTHER,
    Binning,
    CategoryField,
    DateField,
    Field,
    FieldFeatures,
    NumberField,
    is_scalar_number,
)
from factorloom._fm.encoding.fields.base import DeclaredRole
from factorloom._fm.encoding.offset import Offset
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.value_counts import ValueCounts
from factorloom._fm.params import ClickColumns
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._tables import Batch, to_text
from factorloom.errors import InputError

_UNIQUE = "unique for each row"
UNIQUE_ROLE = f"left out, {_UNIQUE}"
# With fewer rows, a column that is unique for each row may yet turn out to hold categories.
_MIN_ROWS_TO_DROP_FOR_GOOD = 1000


class TableEncoderBuilder:
    """Call `add` for each batch, then `finish`, and then `build_encoder` and `recoder`.

    `reserved` columns, such as the weights, become features only if the user gave them a role.
    With an `earlier` encoder nothing is counted, and that encoder is the result. With `basic`,
    text gives no words, and a date gives only its hour and weekday.
    """

    def __init__(
        self,
        source: Source,
        roles: ClickColumns,
        reserved: Sequence[str] = (),
        earlier: TableEncoder | None = None,
        *,
        label: str | None = None,
        basic: bool = False,
    ) -> None:
        self._basic = basic
        self._source = source
        self._roles = roles
        self._earlier = earlier
        self._declared = _declared_roles(source, roles, label)
        self._scans: list[ColumnScan] = []
        self._scan_of: dict[Field, ColumnScan] = {}
        self._has_planned = False
        # The unused columns, each with the reason.
        self.left_out = {
            column: "ignored" for column, (role, _) in self._declared.items() if role == "ignored"
        }
        if earlier:
            names = dict.fromkeys(field.column for field in earlier.fields)
            self.columns = source.table.require(list(names))
        else:
            excluded = {*reserved}.difference(self._declared).union(self.left_out)
            self.columns = [column for column in source.table.columns if column not in excluded]

    def add(
        self, batch: Batch, repeats: np.ndarray | None, workers: Workers
    ) -> list[np.ndarray | None]:
        """Count a batch, in which each row stands for `repeats` rows, or else for one.

        Return its provisional codes as a flat list of arrays, which `recoder` reads.
        """
        if not self._has_planned:
            self._plan(batch, workers)
        codes = workers.map(lambda scan: scan.add(batch, repeats), self._scans)
        return list(chain.from_iterable(codes))

    def finish(self, workers: Workers) -> None:
        """Settle the role of each column, now that all its cells are counted."""
        workers.map(lambda scan: scan.finish(), self._scans)
        for scan in self._scans:
            if scan.role == "id":
                self.left_out[scan.column] = _UNIQUE

    def build_encoder(
        self,
        min_count: int,
        workers: Workers,
        offset: Offset | None = None,
        sums_items: bool = False,
        binning: Binning = COARSE,
    ) -> TableEncoder:
        """Return an encoder in which values seen fewer than `min_count` times are pooled."""
        scans = self._used_scans()
        if not scans:
            reasons = "".join(f"; {name!r} is {reason}" for name, reason in self.left_out.items())
            raise InputError(
                f"{self._source.name} has no column to learn from beside the label{reasons}"
            )
        if self._earlier:
            return self._earlier
        counts = [scan.value_counts.counts for scan in scans if scan.value_counts]
        threshold = count_threshold(counts, min_count, self._roles.max_features)
        built = workers.map(lambda scan: scan.build_fields(threshold, binning), scans)
        for scan, scan_fields in zip(scans, built, strict=True):
            self._scan_of |= dict.fromkeys(scan_fields, scan)
        fields = list(chain.from_iterable(built))
        spellings = {scan.column: scan.spelling for scan in scans if scan.spelling}
        return TableEncoder.canonical(fields, offset, sums_items=sums_items, spellings=spellings)

    def recoder(
        self, encoder: TableEncoder, workers: Workers
    ) -> Callable[[list[np.ndarray], int], EncodedRows]:
        """Return the function from what `add` returned, and its number of rows, to encoded rows."""
        fields = encoder.column_fields
        recoders = workers.map(lambda field: self._scan_of[field].recoder(field), fields.values())
        # `add` returned the arrays of one `FieldFeatures` for each scan, whether or not it is used.
        width = len(FieldFeatures._fields)
        starts = [width * self._scans.index(self._scan_of[field]) for field in fields.values()]

        def recode(arrays: list[np.ndarray], n_rows: int) -> EncodedRows:
            by_field = {}
            for number, start, recode_scan in zip(fields, starts, recoders, strict=True):
                codes, *others = arrays[start : start + width]
                by_field[number] = FieldFeatures(recode_scan(codes), *others)
            return encoder.assemble(encoder.with_combinations(by_field), n_rows)

        return recode

    def roles(self) -> dict[str, list[str]]:
        """Return the columns of each role, including those that are left out."""
        pairs = [(scan.column, scan.role) for scan in self._used_scans()]
        pairs += [(name, f"left out, {reason}") for name, reason in self.left_out.items()]
        columns_by_role: dict[str, list[str]] = {}
        for column, role in dict.fromkeys(pairs):
            columns_by_role.setdefault(role, []).append(column)
        return columns_by_role

    def date_readers(self) -> list[DateField]:
        """Return a field for each column of dates, with which its times can be read."""
        return [scan.reader for scan in self._scans if isinstance(scan, DateScan)]

    def count_fields(self) -> int:
        scans = self._used_scans()
        dates = [scan for scan in scans if isinstance(scan, DateScan)]
        return len(scans) + sum(len(scan.build_fields(1, COARSE)) - 1 for scan in dates)

    def empty_fields(self) -> list[Field]:
        """Return the fields with their roles, but with no values in their vocabularies."""
        scans = self._used_scans()
        return [field for scan in scans for field in scan.build_fields(math.inf, COARSE)]

    def backlog(self, encoder: TableEncoder, n_rows: int) -> Backlog:
        """Return the counts that the encoder left unused, for continued training to add to."""
        backlog = Backlog(settled_at=n_rows)
        field_of_scan = {self._scan_of[field]: field for field in encoder.column_fields.values()}
        rare_values = []
        for scan in sorted(self._scans, key=lambda scan: scan.column):
            counted = scan.value_counts
            if counted is None:
                continue
            field = field_of_scan.get(scan)
            if field:
                rare_values.append((counted, _rare_positions(counted, field)))
            elif n_rows < _MIN_ROWS_TO_DROP_FOR_GOOD:
                backlog.repeats[scan.column] = 0
                rare_values.append((counted, np.arange(len(counted.counts))))

            has_no_role = isinstance(scan, CountingScan) and scan.known_role is None
            is_undecided = has_no_role and not len(counted.counts)
            if n_rows < WARM_UP_ROWS and (is_scalar_number(field) or is_undecided):
                counts = counted.counts.clip(max=n_rows).astype(int).tolist()
                cells = to_text(counted.values)
                backlog.open_columns[scan.column] = dict(zip(cells, counts, strict=True))
        backlog.set_rare_values(rare_values)
        return backlog

    def _used_scans(self) -> list[ColumnScan]:
        return [scan for scan in self._scans if scan.column not in self.left_out]

    def _plan(self, first_batch: Batch, workers: Workers) -> None:
        """Decide from the first batch how to scan each column."""
        self._has_planned = True
        if self._earlier:
            for field in self._earlier.column_fields.values():
                self._scan_of[field] = FixedScan(self._source.require(field.column), field)
            self._scans = list(self._scan_of.values())
            return

        def plan(column: str) -> list[ColumnScan]:
            declared = self._declared.get(column, DeclaredRole())
            return plan_scans(first_batch, column, declared, self._roles.hash_buckets, self._basic)

        for column, scans in zip(self.columns, workers.map(plan, self.columns), strict=True):
            self._scans += scans
            if not scans:
                self.left_out[column] = _UNIQUE


def _declared_roles(
    source: Source, roles: ClickColumns, label: str | None
) -> dict[str, DeclaredRole]:
    """Return the roles that the user gave, by the source's spelling of each column."""
    given = [(name, DeclaredRole("category")) for name in roles.categorical]
    given += [(name, DeclaredRole("number")) for name in roles.numeric]
    given += [(name, DeclaredRole("date")) for name in roles.dates]
    given += [(name, DeclaredRole("text")) for name in roles.text]
    given += [(name, DeclaredRole("vector")) for name in roles.vectors]
    given += [(name, DeclaredRole("ignored")) for name in roles.ignore]
    given += [(name, DeclaredRole("multi", separator)) for name, separator in roles.multi.items()]
    by_column: dict[str, DeclaredRole] = {}
    for name, declared in given:
        column = source.require(name)
        first = by_column.setdefault(column, declared)
        if first != declared:
            raise InputError(
                f"column {column!r} was given two roles, {first.role} and {declared.role}"
            )
        if column == label and declared.role != "ignored":
            raise InputError(
                Message(
                    "column {column!r} is the label, so it cannot be a feature too; see `label`",
                    column=column,
                )
            )
    return by_column


def _rare_positions(counted: ValueCounts, field: Field) -> np.ndarray:
    """Return the positions of the counted values that have no feature, but could earn one."""
    if isinstance(field, CategoryField):
        return np.flatnonzero(field.encode_texts(counted.values) == OTHER)
    if isinstance(field, NumberField) and field.min_count_for_new_value(1):
        return np.flatnonzero(~np.isin(counted.values.to_numpy(), field.frequent))
    return np.zeros(0, np.int64)
