"""Explaining each row's score as a list of named terms that add up to it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, NotRequired, TypedDict, cast

import numpy as np
import polars as pl

from factorloom._click.explain.contributions import (
    Contributions,
    contributions,
    has_fields,
    parents_by_field,
)
from factorloom._click.explain.names import TIMES, field_positions, order_pairs
from factorloom._fm.data.rows import EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.model import FittedModel
from factorloom._fm.models.tokens import LAST_SLOT
from factorloom._runtime.threads import Workers
from factorloom.errors import InputError

Parents = Mapping[int, Sequence[int]]


class _Kind(IntEnum):
    BIAS = 0
    LINEAR = 1
    PAIR = 2
    HIGHER = 3  # a slot's share of the crosses of three or more features
    FIELD = 4  # all that one field adds
    REST = 5  # the sum of the terms that are not shown


_ROW_COLUMNS = ("row", "class", "score", "prediction")
_ROWS_AT_ONCE = 2000
_MAX_ITEMS_NAMED = 30
_KIND_NAMES = pl.Series([kind.name.lower() for kind in _Kind])


class Term(TypedDict):
    term: str
    contribution: float
    kind: str
    field: str | None
    other_field: str | None


ExplainedRow = TypedDict(
    "ExplainedRow",
    {
        "row": int,
        "score": float,
        "prediction": float,
        "terms": list[Term],
        "class": NotRequired[Any],
    },
)


class _Terms(NamedTuple):
    """The terms to show, as parallel arrays. Unless a term is a pair, its two slots are equal."""

    rows: np.ndarray
    amounts: np.ndarray
    kinds: np.ndarray
    left_slots: np.ndarray
    right_slots: np.ndarray


class Explainer:
    """Explains the rows of one model. Threads may share it.

    Each row gets its bias, its `top` largest terms (all of them for 0), and the sum of the rest.
    With `by_field` there is one term for each field, which includes its share of the crosses, cells
    and statistics. Of many classes, a row's likeliest is explained.
    """

    def __init__(self, model: FittedModel) -> None:
        self._model = model
        self._has_fields = has_fields(model)
        self._field_names = pl.Series(model.encoder.field_names, dtype=pl.String)

    def frames(
        self, source: Source, top: int, by_field: bool = False, threads: int | None = None
    ) -> Iterator[pl.DataFrame]:
        """Yield tables with a line for each term of each row. Rows are numbered from 1."""
        first_row = 1
        with Workers(threads) as workers:
            for _, rows in self._model.encode(source, (), workers):
                yield from self._explain(rows, first_row, top, by_field)
                first_row += rows.size
        if first_row == 1:
            raise InputError(f"{source.name} has no rows to explain")

    def raw_rows(
        self, rows: Sequence[Mapping[str, Any]], top: int, by_field: bool = False
    ) -> list[ExplainedRow]:
        """Explain rows that are given as `predict_row` takes them."""
        encoded = self._model.encoder.encode_rows(rows)
        return self.records(self._explain(encoded, 1, top, by_field))

    @staticmethod
    def records(frames: Iterable[pl.DataFrame]) -> list[ExplainedRow]:
        """Regroup the lines of `frames` as one record for each row."""
        rows: dict[int, ExplainedRow] = {}
        for frame in frames:
            for line in frame.iter_rows(named=True):
                own = {name: line.pop(name) for name in _ROW_COLUMNS if name in line}
                row = rows.setdefault(own["row"], cast(ExplainedRow, own | {"terms": []}))
                row["terms"].append(cast(Term, line))
        return list(rows.values())

    def _explain(
        self, rows: EncodedRows, first_row: int, top: int, by_field: bool
    ) -> Iterator[pl.DataFrame]:
        if not isinstance(top, int | np.integer) or top < 0:
            raise InputError(f"top takes a number of terms, or 0 for all of them, not {top!r}")
        if self._model.target.is_multiclass:
            yield from self._explain_classes(rows, first_row, top, by_field)
            return
        parents = parents_by_field(self._model)
        for chunk in contributions(self._model, rows):
            yield self._frame(chunk, _largest_terms(chunk, top, by_field, parents), first_row)
            first_row += chunk.rows.size

    def _explain_classes(
        self, rows: EncodedRows, first_row: int, top: int, by_field: bool
    ) -> Iterator[pl.DataFrame]:
        """The prediction is the probability of the row's `class`, and the score is that class's."""
        classes = pl.Series("class", self._model.target.classes)
        for start in range(0, rows.size, _ROWS_AT_ONCE):
            part = rows.span(start, min(start + _ROWS_AT_ONCE, rows.size))
            probabilities = self._model.predict_rows(part)
            likeliest = probabilities.argmax(axis=1)
            frames = []
            for number in np.unique(likeliest).tolist():
                positions = np.flatnonzero(likeliest == number)
                explainer = Explainer(self._model.for_class(number))
                frame = pl.concat(explainer._explain(part.take(positions), 0, top, by_field))
                own_rows = positions[frame["row"].to_numpy()]
                frames.append(
                    frame.with_columns(
                        classes.gather(likeliest[own_rows]),
                        row=first_row + start + own_rows,
                        prediction=probabilities[own_rows, number],
                    )
                )
            yield pl.concat(frames).sort("row", maintain_order=True)

    def _frame(self, chunk: Contributions, terms: _Terms, first_row: int) -> pl.DataFrame:
        if self._has_fields:
            positions = field_positions(self._model)
            left, right = order_pairs(terms.left_slots, terms.right_slots, positions)
            terms = terms._replace(left_slots=left, right_slots=right)
        has_field = (terms.kinds != _Kind.BIAS) & (terms.kinds != _Kind.REST)
        predictions = self._model.predict_rows(chunk.rows)
        return pl.DataFrame(
            {
                "row": first_row + terms.rows,
                "term": self._term_names(chunk, terms),
                "contribution": terms.amounts,
                "kind": _KIND_NAMES.gather(terms.kinds),
                "field": self._fields(terms.left_slots, has_field),
                "other_field": self._fields(terms.right_slots, terms.kinds == _Kind.PAIR),
                "score": chunk.scores[terms.rows],
                "prediction": predictions[terms.rows],
            }
        )

    def _fields(self, slots: np.ndarray, is_shown: np.ndarray) -> pl.Series:
        """Return the name of each slot's field, or null where there is none to show."""
        names = self._field_names.extend_constant(None, 1)
        return names.gather(np.where(is_shown & self._has_fields, slots, len(names) - 1))

    def _term_names(self, chunk: Contributions, terms: _Terms) -> pl.Series:
        cell_names = self._cell_names(chunk)
        left = cell_names.gather(terms.rows * chunk.n_slots + terms.left_slots)
        right = cell_names.gather(terms.rows * chunk.n_slots + terms.right_slots)
        is_pair = terms.kinds == _Kind.PAIR
        bias = "(bias and offset)" if chunk.rows.offsets.size else "(bias)"
        special_names = [
            (is_pair, left + TIMES + right),
            (is_pair & (terms.left_slots == terms.right_slots), left + " (with each other)"),
            (terms.kinds == _Kind.HIGHER, left + TIMES + "two or more others"),
            (terms.kinds == _Kind.BIAS, pl.Series([bias])),
            (terms.kinds == _Kind.REST, pl.Series(["(all other terms)"])),
        ]
        names = left
        for applies, special in special_names:
            if applies.any():
                names = special.zip_with(pl.Series(applies), names)
        return names

    def _cell_names(self, chunk: Contributions) -> pl.Series:
        """Name what is in each slot of each row as `field=value`, or `field=a|b` for a list."""
        cells = chunk.token_cells
        values = self._model.encoder.labels_of(chunk.rows.features)
        if np.bincount(cells).max(initial=0) > 1:
            tokens = pl.DataFrame({"cell": cells, "value": values})
            first_items = pl.col("value").head(_MAX_ITEMS_NAMED).str.join("|")
            more = pl.when(pl.len() > _MAX_ITEMS_NAMED).then(pl.lit("|…")).otherwise(pl.lit(""))
            lists = tokens.group_by("cell").agg(first_items + more).sort("cell")
            cells = lists["cell"].to_numpy()
            values = lists["value"]
        positions = np.full(chunk.linear.size, len(values))  # An empty cell gets the added "".
        positions[cells] = np.arange(len(values))
        names = values.extend_constant("", 1).gather(positions)

        slots = np.tile(np.arange(chunk.n_slots), chunk.rows.size)
        if self._has_fields:
            return self._field_names.gather(slots) + "=" + names
        return names.zip_with(pl.Series(slots != LAST_SLOT), pl.Series(["(later features)"]))


def _largest_terms(chunk: Contributions, top: int, by_field: bool, parents: Parents) -> _Terms:
    """Choose each row's bias, its largest terms and the sum of the rest. Zeros are left out."""
    amounts, meanings = _all_terms(chunk, by_field, parents)
    n_rows, n_terms = amounts.shape
    bias_term = n_terms
    rest_term = n_terms + 1
    meanings = np.vstack([meanings, [_Kind.BIAS, 0, 0], [_Kind.REST, 0, 0]])

    n_shown = min(top or n_terms, n_terms)
    order = np.argsort(-np.abs(amounts), axis=1)
    ranked = np.take_along_axis(amounts, order, axis=1)
    rest = ranked[:, n_shown:].sum(axis=1)
    shown_amounts = np.column_stack([chunk.bias, ranked[:, :n_shown], rest])
    shown_terms = np.column_stack(
        [np.full(n_rows, bias_term), order[:, :n_shown], np.full(n_rows, rest_term)]
    )

    rows, columns = np.nonzero((shown_amounts != 0) | (shown_terms == bias_term))
    kinds, left_slots, right_slots = meanings[shown_terms[rows, columns]].T
    return _Terms(rows, shown_amounts[rows, columns], kinds, left_slots, right_slots)


def _all_terms(
    chunk: Contributions, by_field: bool, parents: Parents
) -> tuple[np.ndarray, np.ndarray]:
    """Return the amounts as rows × terms, and for each term its kind and its two slots."""
    slots = np.arange(chunk.n_slots)
    if by_field:
        totals = chunk.by_slot
        for child, fields in parents.items():  # Its parents share it evenly.
            totals[:, fields] += totals[:, [child]] / len(fields)
            totals[:, child] = 0
        return totals, _meanings(_Kind.FIELD, slots, slots)
    left, right = np.triu_indices(chunk.n_slots)
    amounts = [chunk.linear, chunk.pairs[:, left, right]]
    meanings = [_meanings(_Kind.LINEAR, slots, slots), _meanings(_Kind.PAIR, left, right)]
    if chunk.higher.any():
        amounts.append(chunk.higher)
        meanings.append(_meanings(_Kind.HIGHER, slots, slots))
    return np.hstack(amounts), np.vstack(meanings)


def _meanings(kind: _Kind, left_slots: np.ndarray, right_slots: np.ndarray) -> np.ndarray:
    return np.column_stack([np.full(len(left_slots), kind), left_slots, right_slots])
