"""Contributions in the user's own words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import Contributions, contributions, has_fields
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.model import FittedModel
from factorloom._fm.models.tokens import LAST_SLOT
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError

TIMES = " × "
_KINDS = pl.Series(["bias", "linear", "pair", "higher", "field", "rest"])
_BIAS, _LINEAR, _PAIR, _HIGHER, _FIELD, _REST = range(6)
_OF_THE_ROW = ("row", "score", "prediction")
_OF_THE_TERM = ("term", "contribution", "kind", "field", "other_field")
_COLUMNS = ("row", *_OF_THE_TERM, "score", "prediction")


class Explainer:
    """Explains the rows of one model. Threads may share it.

    Each row gets its bias, its `top` largest terms (all of them for 0), and the sum of the rest. With `by_field`
    there is one term for each field, which holds its even share of every cross that it is in.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model, self._has_fields = model, has_fields(model)
        self._fields = pl.Series(model.encoder.field_names, dtype=pl.String)

    def frames(
        self, source: Source, top: int, by_field: bool = False, threads: int | None = None
    ) -> Iterator[pl.DataFrame]:
        """A line for each term of each row. Rows are numbered from 1."""
        done = 0
        with Workers(threads) as workers:
            for _, rows in self._model.encode(source, (), workers):
                yield from self._frames(rows, done, top, by_field)
                done += rows.size
        if not done:
            raise InputError(f"{source.name} has no rows to explain")

    def raw_rows(
        self, rows: Sequence[Mapping[str, Any]], top: int, by_field: bool = False
    ) -> list[dict[str, Any]]:
        """For rows as `predict_row` takes them, what `records` gives."""
        return self.records(self._frames(self._model.encoder.encode_rows(rows), 0, top, by_field))

    @staticmethod
    def records(frames: Iterator[pl.DataFrame]) -> list[dict[str, Any]]:
        """For each row, its `row`, `score`, `prediction` and `terms`."""
        rows: dict[int, dict[str, Any]] = {}
        for line in (line for frame in frames for line in frame.iter_rows(named=True)):
            row = rows.setdefault(
                line["row"], {name: line[name] for name in _OF_THE_ROW} | {"terms": []}
            )
            row["terms"].append({name: line[name] for name in _OF_THE_TERM})
        return list(rows.values())

    def _frames(
        self, rows: EncodedRows, done: int, top: int, by_field: bool
    ) -> Iterator[pl.DataFrame]:
        if not isinstance(top, int | np.integer) or top < 0:
            raise InputError(f"top takes a number of terms, or 0 for all of them, not {top!r}")
        for part in contributions(self._model, rows):
            yield self._frame(part, done, top, by_field)
            done += part.rows.size

    def _frame(self, part: Contributions, done: int, top: int, by_field: bool) -> pl.DataFrame:
        width = part.linear.shape[1]
        owners, amounts, (kinds, left, right) = _largest(part, top, by_field)
        if self._has_fields:
            positions = np.argsort(self._model.encoder.column_order)
            left, right = np.where(positions[left] > positions[right], (right, left), (left, right))
        names, fields = self._slot_names(part)
        first, second = names.gather(owners * width + left), names.gather(owners * width + right)
        terms = first.zip_with(pl.Series(kinds != _PAIR), first + TIMES + second)
        for chosen, words in (
            ((kinds == _PAIR) & (left == right), first + " (with each other)"),
            (kinds == _HIGHER, first + TIMES + "two or more others"),
            (
                kinds == _BIAS,
                pl.Series(["(bias and offset)" if part.rows.offsets.size else "(bias)"]),
            ),
            (kinds == _REST, pl.Series(["(all other terms)"])),
        ):
            terms = words.zip_with(pl.Series(chosen), terms) if chosen.any() else terms
        unnamed = len(fields) - 1
        columns = (
            done + 1 + owners,
            terms,
            amounts,
            _KINDS.gather(kinds),
            fields.gather(np.where((kinds == _BIAS) | (kinds == _REST), unnamed, left)),
            fields.gather(np.where(kinds == _PAIR, right, unnamed)),
            part.scores[owners],
            self._model.predict_rows(part.rows).mean(axis=0)[owners],
        )
        return pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))

    def _slot_names(self, part: Contributions) -> tuple[pl.Series, pl.Series]:
        """What stands in each slot of each row, as `field=value`; and each slot's field, followed by a null."""
        size, width = part.linear.shape
        cells = np.repeat(np.arange(size), part.rows.lengths) * width + part.slots
        values = self._model.encoder.labels_of(part.rows.features)
        if np.bincount(cells).max(initial=0) > 1:
            tokens = pl.DataFrame({"cell": cells, "value": values})
            grouped = tokens.group_by("cell").agg(pl.col("value").str.join("|")).sort("cell")
            cells, values = grouped["cell"].to_numpy(), grouped["value"]
        positions = np.full(size * width, len(values))
        positions[cells] = np.arange(len(values))
        names, nothing = (
            pl.concat([values, pl.Series([""])]).gather(positions),
            pl.Series([None], dtype=pl.String),
        )
        slots = np.tile(np.arange(width), size)
        if self._has_fields:
            return self._fields.gather(slots) + "=" + names, pl.concat([self._fields, nothing])
        names = names.zip_with(pl.Series(slots != LAST_SLOT), pl.Series(["(later features)"]))
        return names, nothing.new_from_index(0, width + 1)


def _largest(
    part: Contributions, top: int, by_field: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms to show, in order: each one's row, its amount, and its kind and two slots. Zeros are left out."""
    size, width = part.linear.shape
    slots = np.arange(width)
    if by_field:
        groups = [(_FIELD, slots, slots, part.by_slot)]
    else:
        left, right = np.triu_indices(width)
        groups = [
            (_LINEAR, slots, slots, part.linear),
            (_PAIR, left, right, part.pairs[:, left, right]),
        ]
        groups += [(_HIGHER, slots, slots, part.higher)] if part.higher.any() else []
    amounts = np.hstack([group[3] for group in groups])
    meanings = [np.stack(np.broadcast_arrays(*group[:3])) for group in groups]
    count = amounts.shape[1]
    order = np.argsort(-np.abs(amounts), axis=1)
    ranked, shown = np.take_along_axis(amounts, order, axis=1), min(top or count, count)
    listed = np.column_stack([part.bias, ranked[:, :shown], ranked[:, shown:].sum(axis=1)])
    which = np.column_stack([np.full(size, count), order[:, :shown], np.full(size, count + 1)])
    owners, places = np.nonzero((listed != 0) | (which == count))
    table = np.hstack([*meanings, np.array([[_BIAS, _REST], [0, 0], [0, 0]])])
    return owners, listed[owners, places], table[:, which[owners, places]]
