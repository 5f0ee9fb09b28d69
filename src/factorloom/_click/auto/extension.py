"""The fields that `auto` adds to a table's encoder: first any cells, and then any statistics."""

import dataclasses
from dataclasses import dataclass
from typing import Self

import numpy as np

from factorloom._click.auto.cells import find_cells
from factorloom._click.auto.recipes import Fields
from factorloom._click.auto.statistics import LabelledKeys, choose_statistics, refit
from factorloom._fm.data.dataset import Dataset
from factorloom._fm.data.rows import Examples, with_tokens
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.fields import CellField, StatisticField
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.losses import get_loss
from factorloom._fm.training_data import EncodedSplit

# A count's total must match on the training rows, whose statistics then hold their own labels. And
# one mean says too little of many classes, or of a query.
_LOSSES_WITH_STATISTICS = ("logistic", "squared")


@dataclass(frozen=True)
class Extension:
    target: Target
    seed: int
    min_count: int  # the fewest rows that a combination of values needs in order to be stored
    cells: tuple[CellField, ...] = ()
    statistics: tuple[StatisticField, ...] = ()

    def found_in(
        self, split: EncodedSplit, train_scores: list[np.ndarray], is_forecast: bool
    ) -> Self:
        """Return the extension that suits the training rows, given some models' scores for them."""
        encoder = split.encoder
        if not isinstance(encoder, TableEncoder):
            return self
        train = split.train.whole()
        loss = get_loss(self.target.loss)
        residuals = [loss.gradients(own, train).reshape(train.size, -1) for own in train_scores]
        cells = find_cells(encoder, train.rows, residuals, is_forecast, self.min_count)
        statistics = []
        if self.target.loss in _LOSSES_WITH_STATISTICS and not encoder.offset:
            statistics = choose_statistics(encoder, train, self._keys(encoder, train))
        return dataclasses.replace(self, cells=tuple(cells), statistics=tuple(statistics))

    def count(self, fields: Fields) -> int:
        """Return how many of the added fields a member with this choice uses."""
        n_cells = len(self.cells)
        return {
            Fields.COLUMNS: 0,
            Fields.BEST_CELLS: (n_cells + 1) // 2,
            Fields.CELLS: n_cells,
            Fields.STATISTICS: n_cells + len(self.statistics),
        }[fields]

    def first(self, n_fields: int) -> Self:
        statistics = self.statistics[: max(n_fields - len(self.cells), 0)]
        return dataclasses.replace(self, cells=self.cells[:n_fields], statistics=statistics)

    def applied_to(self, split: EncodedSplit, learns_holdout: bool = False) -> EncodedSplit:
        """Return the split with these fields. The statistics are of the rows that it will learn."""
        encoder = split.encoder
        if not (self.cells or self.statistics):
            return split
        assert isinstance(encoder, TableEncoder) and split.valid
        learned = (split.learned_rows if learns_holdout else split.train).whole()
        keys = self._keys(encoder, learned)
        fitted = [refit(field, keys) for field in self.statistics]
        with_cells = encoder.with_fields([*encoder.fields, *self.cells])
        extended = with_cells.with_fields([*with_cells.fields, *(field for field, _ in fitted)])

        out_of_fold = {
            number: extended.field_starts[number] + features
            for number, (_, features) in enumerate(fitted, with_cells.n_fields)
        }
        rows = with_tokens(with_cells.add_combinations(learned.rows), out_of_fold)
        learned = learned._replace(rows=rows)
        train = learned.span(0, split.train.size)
        valid = learned.span(split.train.size, learned.size)
        if not valid.size:
            valid = split.valid.whole()
            valid = valid._replace(rows=extended.add_combinations(valid.rows))
        size = extended.n_features
        return EncodedSplit(
            extended, Dataset.of(train, size), Dataset.of(valid, size), split.held_out
        )

    def _keys(self, encoder: TableEncoder, examples: Examples) -> LabelledKeys:
        link = get_loss(self.target.loss).link
        return LabelledKeys.of(encoder, examples, link, self.min_count, self.seed)
