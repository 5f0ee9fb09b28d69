"""Candidates, encoded once, and their ranking."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.ranking.scorers import split_scorer
from factorloom._fm.data.rows import NO_OFFSETS, EncodedRows, join_rows, with_context
from factorloom._fm.data.sources import Source
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.unknown import UnknownCounts
from factorloom._fm.model import FittedModel
from factorloom._runtime.parameters import check_number
from factorloom._tables import Batch, name_key
from factorloom.errors import InputError

_OWN_COLUMNS = ("context", "rank", "candidate", "prediction")
_CONTEXTS_AT_ONCE = 1024
_CONTEXT_TOKENS_AT_ONCE = 2**20  # where the context is copied into each candidate's row


class _TablePart:
    """Encodes some of a table's columns, with the features and fields that they have in the whole."""

    def __init__(self, encoder: TableEncoder, columns: Sequence[str]) -> None:
        self.fields = np.flatnonzero([field.column in columns for field in encoder.fields])
        offset = encoder.offset if encoder.offset and encoder.offset.column in columns else None
        self.encoder = TableEncoder(
            [encoder.fields[field] for field in self.fields],
            offset=offset,
            sums_items=encoder.sums_items,
        )
        self._shifts = (encoder.field_starts[self.fields] - self.encoder.field_starts[:-1]).astype(
            np.uint32
        )

    def of_rows(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        return self._in_whole(self.encoder.encode_rows(rows))

    def of_source(
        self, source: Source, also: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, EncodedRows]]:
        unknown = UnknownCounts()
        for batch in source.batches(
            [*self.encoder.columns_in(source), *also] or source.table.columns[:1], "Reading"
        ):
            yield batch, self._in_whole(self.encoder.encode(batch, unknown))
        self.encoder.warn_of_unknown(unknown, source.name)

    def _in_whole(self, rows: EncodedRows) -> EncodedRows:
        own = rows.token_fields()
        return rows._replace(
            features=rows.features + self._shifts[own], fields=self.fields[own].astype(np.uint16)
        )


class _SparsePart:
    """Tokens that are not yet scaled, since a row's norm needs the whole row."""

    def __init__(self, encoder: SparseEncoder) -> None:
        self.encoder, self.fields, self.of_rows = (
            encoder,
            np.zeros(0, np.int64),
            encoder.look_up_rows,
        )

    def of_source(
        self, source: Source, also: Sequence[str] = ()
    ) -> Iterator[tuple[Batch, EncodedRows]]:
        text = [] if source.is_sparse else [source.require("features")]
        for batch in source.batches([*(text or self.encoder.columns_in(source)), *also], "Reading"):
            rows = [{"features": cell or ""} for cell in batch.cells[text[0]]] if text else []
            yield batch, self.of_rows(rows) if text else self.encoder.look_up(batch)


class Candidates:
    """Candidates that are ready to be ranked by one model. Threads may share them."""

    def __init__(
        self,
        model: FittedModel,
        rows: Source | Sequence[Mapping[str, Any]],
        keep: Sequence[str] = (),
    ) -> None:
        self._model, encoder = model, model.encoder
        self._own: _TablePart | _SparsePart
        self._context: _TablePart | _SparsePart
        if isinstance(encoder, TableEncoder):
            given = set(
                map(
                    name_key,
                    map(
                        str, rows.table.columns if isinstance(rows, Source) else set().union(*rows)
                    ),
                )
            )
            own = [column for column in encoder.columns if name_key(column) in given]
            if not own:
                raise InputError(
                    f"the candidates have none of the model's columns: {', '.join(encoder.columns[:30])}"
                )
            self._own = _TablePart(encoder, own)
            self._context = _TablePart(
                encoder, [column for column in encoder.columns if column not in own]
            )
            self._columns = {name_key(column): column for column in own}
        else:
            self._own = self._context = _SparsePart(encoder)
            self._columns = {}
        self._rows, self._kept = (
            self._read(rows, keep) if isinstance(rows, Source) else (self._encode(rows), [])
        )
        splits = isinstance(encoder, TableEncoder) and model.architecture.is_pairwise
        self._scorer = (
            split_scorer(model.members, self._rows, self._context.fields) if splits else None
        )

    def __len__(self) -> int:
        return self._rows.size

    def __repr__(self) -> str:
        return f"<{len(self):,} prepared candidates>"

    def _encode(self, rows: Sequence[Mapping[str, Any]]) -> EncodedRows:
        try:
            return self._own.of_rows(rows)
        except InputError:
            for number, row in enumerate(rows):
                with _naming(f"candidates[{number}]"):
                    self._own.of_rows([row])
            raise

    def _read(self, source: Source, keep: Sequence[str]) -> tuple[EncodedRows, list[pl.Series]]:
        kept = list(dict.fromkeys(map(source.require, keep)))
        if clashes := set(kept) & set(_OWN_COLUMNS):
            raise InputError(
                f"cannot keep the column {clashes.pop()!r}: the output has its own of that name"
            )
        parts = [(batch.cells[kept], rows) for batch, rows in self._own.of_source(source, kept)]
        if not parts:
            return self._own.of_rows([]), [pl.Series(name, dtype=pl.String) for name in kept]
        return join_rows([rows for _, rows in parts]), pl.concat(
            cells for cells, _ in parts
        ).get_columns() if kept else []

    def belong_to(self, model: FittedModel) -> bool:
        return model is self._model or _version(model) == _version(self._model)

    def rank(self, context: Mapping[str, Any], k: int) -> pl.DataFrame:
        """The best k for one raw row. Ties go to the earlier candidate."""
        self._check_context_columns(context)
        with _naming("context"):
            encoded = self._context.of_rows([context])
        return self._frame(self._best(encoded, k))

    def rank_each(self, contexts: Source, k: int) -> Iterator[pl.DataFrame]:
        """The same for each row of `contexts`, which are numbered from 0."""
        self._check_context_columns(contexts.table.columns)
        done = 0
        for _, rows in self._context.of_source(contexts):
            for start in range(0, rows.size, _CONTEXTS_AT_ONCE):
                numbers = range(start, min(start + _CONTEXTS_AT_ONCE, rows.size))
                lists = [self._best(rows.span(row, row + 1), k) for row in numbers]
                columns = {
                    name: np.concatenate([each[name] for each in lists]) for name in lists[0]
                }
                yield self._frame(
                    {"context": done + np.repeat(numbers, min(k, len(self)))} | columns
                )
            done += rows.size
        if not done:
            raise InputError(f"{contexts.name} has no rows to rank for")

    def _frame(self, columns: dict[str, np.ndarray]) -> pl.DataFrame:
        return pl.DataFrame(
            [
                *map(pl.Series, columns, columns.values()),
                *(series[columns["candidate"]] for series in self._kept),
            ]
        )

    def _check_context_columns(self, names: Collection[str]) -> None:
        """Each of the model's columns must be in the context or in the candidates, and not in both."""
        if not isinstance(self._context.encoder, TableEncoder):
            return
        needed = self._context.encoder.columns
        others = [name_key(str(name)) for name in names if name not in needed]
        shared = [self._columns[key] for key in others if key in self._columns]
        if shared:
            raise InputError(
                f"the column {shared[0]!r} is in both the context and the candidates; give it once"
            )
        missing = [
            column for column in needed if column not in names and name_key(column) not in others
        ]
        if missing:
            listed = ", ".join(map(repr, missing[:30]))
            raise InputError(
                f"neither the context nor the candidates have the model's column {listed}"
            )

    def _best(self, context: EncodedRows, k: int) -> dict[str, Any]:
        check_number("k", k, 1, 2**31)
        predictions = self._predictions(context)
        least = np.partition(predictions, -k)[-k] if k < len(self) else -np.inf
        best = np.flatnonzero(predictions >= least)
        best = best[np.argsort(-predictions[best], kind="stable")[:k]]
        return {
            "rank": np.arange(1, len(best) + 1),
            "candidate": best,
            "prediction": predictions[best],
        }

    def _predictions(self, context: EncodedRows) -> np.ndarray:
        model = self._model
        if self._scorer:
            scores = self._scorer(context._replace(offsets=NO_OFFSETS))
            return model.outputs(scores + context.offsets if context.offsets.size else scores).mean(
                axis=0
            )
        predictions = np.empty(len(self))
        step = max(1, _CONTEXT_TOKENS_AT_ONCE // max(1, len(context.features)))
        for start in range(0, len(self), step):
            joined = with_context(context, self._rows.span(start, start + step))
            if isinstance(model.encoder, SparseEncoder):
                joined = model.encoder.filter_and_scale(joined)
            predictions[start : start + step] = model.predict_rows(joined).mean(axis=0)
        return predictions


@contextlib.contextmanager
def _naming(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


def _version(model: FittedModel) -> tuple[Any, ...]:
    return (
        model.encoder.n_features,
        model.members[0].bias[0],
        model.members[0].linear[:1024].tobytes(),
    )
