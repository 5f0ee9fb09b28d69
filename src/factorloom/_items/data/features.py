"""Features of items, users and contexts, by the click job's encoder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from factorloom._click.data.sources import Source
from factorloom._click.encoding.fields import FIRST, Field, Numbers
from factorloom._click.encoding.table_encoder import TableEncoder
from factorloom._click.encoding.table_survey import TableSurvey
from factorloom._click.params import Roles
from factorloom._items.params import ItemRoles
from factorloom._query.sparse import unit_rows, with_values
from factorloom._runtime.messages import notice
from factorloom._runtime.threads import Workers
from factorloom._storage import Contents
from factorloom._tables import Batch

_MIN_COUNT = 2
_COARSE_BINS = (4, 12)  # A quantity is also cut into these, so that near values share features.


@dataclass(frozen=True, eq=False)
class FeatureCoder:
    """Turns rows of a table into rows of ones. Missing, rare and unseen values give nothing."""

    encoder: TableEncoder
    rarity: np.ndarray  # Each feature's inverse document frequency, at the fit.

    @classmethod
    def empty(cls) -> Self:
        return cls(TableEncoder([]), np.zeros(0, np.float32))

    @classmethod
    def learn(cls, batch: Batch, columns: Sequence[str], roles: ItemRoles, dates: Sequence[str] = ()) -> Self:
        table = batch.table
        multi = {column: mark for name, mark in roles.multi.items() if (column := table.find(name)) in columns}
        categorical = [column for name in roles.categorical if (column := table.find(name)) in columns]
        others = [column for column in table.columns if column not in columns]
        asked = Roles(multi=multi, categorical=categorical, dates=dates, ignore=others)  # type: ignore[arg-type]
        survey = TableSurvey(Source(table), asked, [""], None)
        if not (columns and batch.cells.height):
            return cls.empty()
        with Workers(1) as workers:
            survey.add(batch, None, workers)
            survey.close(workers)
            for column in (column for column in columns if column in survey.left_out):
                notice(f"{table.name}: column {column!r} is {survey.left_out[column]}, so it is no feature")
            if not survey.count_fields():
                return cls.empty()
            fields = survey.build(_MIN_COUNT, workers)[0].fields
        encoder = TableEncoder(fields + [coarse for field in fields for coarse in _coarser(field, batch)])
        counts = np.bincount(_ones(encoder, batch).indices, minlength=encoder.n_features)
        return cls(encoder, np.log((1 + batch.cells.height) / np.maximum(counts, 1)).astype(np.float32))

    @property
    def size(self) -> int:
        return self.encoder.n_features

    @property
    def columns(self) -> list[str]:
        return sorted(self.encoder.columns)

    @cached_property
    def labels(self) -> list[str]:
        return [f"{field.name} {label}" for field in self.encoder.fields for label in field.labels()]

    def rows(self, batch: Batch) -> csr_array:
        """It warns of a column whose values are nearly all unknown, or only spelled differently."""
        if not self.size:
            return csr_array((batch.cells.height, 0), dtype=np.float32)
        rows = _ones(self.encoder, batch, unknown := Counter[str]())
        self.encoder.report(unknown, batch.table.name)
        return rows

    def values(self, rows: csr_array) -> csr_array:
        """The rows as the FM takes them: of unit length, with rare features weighing more."""
        return unit_rows(with_values(rows, np.sqrt(self.rarity)[rows.indices]))

    def to_contents(self) -> Contents:
        contents = self.encoder.to_contents()
        contents.arrays["rarity"] = self.rarity
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        encoder = TableEncoder.from_contents(contents)
        return cls(encoder, contents.array("rarity", np.float32, encoder.n_features))


def _ones(encoder: TableEncoder, batch: Batch, unknown: Counter[str] | None = None) -> csr_array:
    rows, shape = encoder.encode(batch, unknown), (batch.cells.height, encoder.n_features)
    known = np.arange(encoder.n_features) - encoder.offsets[encoder.feature_fields()] >= FIRST
    matrix = csr_array((known[rows.features].astype(np.float32), rows.features.astype(np.int32), rows.starts), shape)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix.sign()


def _coarser(field: Field, batch: Batch) -> list[Field]:
    if not isinstance(field, Numbers):
        return []
    numbers = field.numbers_in(batch, field.column)
    numbers = numbers[~np.isnan(numbers)]
    distinct = np.unique(numbers)
    cuts = []
    for bins in (bins for bins in _COARSE_BINS if 2 * bins <= min(len(distinct), field.size - FIRST)):
        lasts = np.unique(np.searchsorted(distinct, np.quantile(numbers, np.arange(1, bins) / bins, method="lower")))
        lasts = lasts[lasts < len(distinct) - 1]
        cuts.append(distinct[lasts] / 2 + distinct[lasts + 1] / 2)
    return [
        replace(field, edges=edges, frequent=np.zeros(0), strict=True, binned=True, rare_share=1.0) for edges in cuts
    ]
