"""A set of candidates that is encoded once, and then ranked for any number of contexts."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from factorloom._click.predictions import columns_to_keep
from factorloom._click.ranking.partial_encoders import (
    PartialEncoder,
    PartialSparseEncoder,
    PartialTableEncoder,
)
from factorloom._click.ranking.scorers import Scorer, make_scorer
from factorloom._fm.data.labels import find_class
from factorloom._fm.data.rows import NO_OFFSETS, EncodedRows, join_rows, with_context
from factorloom._fm.data.sources import Source
from factorloom._fm.data.target import Target
from factorloom._fm.encoding.sparse_encoder import SparseEncoder
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.model import Encoder, FittedModel
from factorloom._runtime.parameters import check_number
from factorloom._runtime.wording import Message, message_of
from factorloom._tables import name_key, open_table, to_numbers
from factorloom.errors import InputError

RawRows = Sequence[Mapping[str, Any]]

_OUTPUT_COLUMNS = ("context", "rank", "candidate", "prediction", "expected_value")
_CONTEXTS_PER_FRAME = 1024
_CONTEXT_TOKENS_PER_CHUNK = 2**20  # when the context is copied into each candidate's row


class Candidates:
    """Candidates that are ready to be ranked by one model. Threads may share them.

    The columns in `keep` are copied from the candidates to the rankings. With a `value` column,
    they are ranked by their expected value, which is the prediction times that column.
    """

    def __init__(
        self,
        model: FittedModel,
        rows: Source | RawRows,
        keep: Sequence[str] = (),
        value: str | None = None,
    ) -> None:
        self._model = model
        self._candidate_encoder, self._context_encoder = _split_encoder(model.encoder, rows)
        self._columns_by_key = {name_key(name): name for name in self._candidate_encoder.columns}
        if isinstance(rows, Source):
            self._rows, self._kept_columns = self._read(rows, keep)
        else:
            self._rows = self._encode(rows)
            self._kept_columns = []
        self.value = value
        self._values = None if value is None else _read_values(rows, value)
        self._scorer: Scorer | None = None
        if isinstance(self._context_encoder, PartialTableEncoder) and _can_be_split(model):
            self._scorer = make_scorer(model.members, self._rows, self._context_encoder.fields)

    def __len__(self) -> int:
        return self._rows.size

    def __repr__(self) -> str:
        return f"<{len(self):,} prepared candidates>"

    def belong_to(self, model: FittedModel) -> bool:
        """Return whether these were prepared for this model, or for a copy of it."""
        return model is self._model or _fingerprint(model) == _fingerprint(self._model)

    def rank(self, context: Mapping[str, Any], k: int, positive: Any = None) -> pl.DataFrame:
        """Return the best k candidates for one raw row. Ties go to the earlier candidate.

        Of many classes, they are ranked by the probability of `positive`.
        """
        self._check_context_columns(context)
        with _prefix_errors("context"):
            encoded = self._context_encoder.encode_rows([context])
        return self._frame(self._top_k(encoded, k, positive))

    def rank_each(self, contexts: Source, k: int, positive: Any = None) -> Iterator[pl.DataFrame]:
        """Yield the best k candidates for each row of `contexts`, which are numbered from 0."""
        self._check_context_columns(contexts.table.columns)
        n_done = 0
        for _, rows in self._context_encoder.encode_source(contexts):
            for start in range(0, rows.size, _CONTEXTS_PER_FRAME):
                chunk = range(start, min(start + _CONTEXTS_PER_FRAME, rows.size))
                rankings = [self._top_k(rows.span(row, row + 1), k, positive) for row in chunk]
                columns = {"context": n_done + np.repeat(chunk, min(k, len(self)))}
                for name in rankings[0]:
                    columns[name] = np.concatenate([ranking[name] for ranking in rankings])
                yield self._frame(columns)
            n_done += rows.size
        if not n_done:
            raise InputError(f"{contexts.name} has no rows to rank for")

    def _encode(self, rows: RawRows) -> EncodedRows:
        try:
            return self._candidate_encoder.encode_rows(rows)
        except InputError:
            # Encode them again one by one, to name the candidate at fault.
            for number, row in enumerate(rows):
                with _prefix_errors(f"candidates[{number}]"):
                    self._candidate_encoder.encode_rows([row])
            raise

    def _read(self, source: Source, keep: Sequence[str]) -> tuple[EncodedRows, list[pl.Series]]:
        """Return the encoded candidates, and the columns to keep."""
        kept = columns_to_keep(source, keep, _OUTPUT_COLUMNS)
        row_batches = []
        kept_batches = []
        for batch, rows in self._candidate_encoder.encode_source(source, kept):
            row_batches.append(rows)
            kept_batches.append(batch.cells[kept])
        if not row_batches:
            return self._encode([]), [pl.Series(name, dtype=pl.String) for name in kept]
        kept_columns = pl.concat(kept_batches).get_columns() if kept else []
        return join_rows(row_batches), kept_columns

    def _frame(self, columns: dict[str, np.ndarray]) -> pl.DataFrame:
        results = [pl.Series(name, values) for name, values in columns.items()]
        kept = [column[columns["candidate"]] for column in self._kept_columns]
        return pl.DataFrame(results + kept)

    def _check_context_columns(self, names: Collection[str]) -> None:
        """Each of the model's columns must be in the context or in the candidates, but not both."""
        needed = self._context_encoder.columns
        other_keys = [name_key(str(name)) for name in names if name not in needed]
        shared = [self._columns_by_key[key] for key in other_keys if key in self._columns_by_key]
        if shared:
            raise InputError(
                f"the column {shared[0]!r} is in both the context and the candidates; give it once"
            )
        missing = [
            name for name in needed if name not in names and name_key(name) not in other_keys
        ]
        if missing:
            listed = ", ".join(map(repr, missing[:30]))
            raise InputError(
                f"neither the context nor the candidates have the model's column {listed}"
            )

    def _top_k(self, context: EncodedRows, k: int, positive: Any) -> dict[str, np.ndarray]:
        check_number("k", k, 1, 2**31)
        column = _column_to_rank_by(self._model.target, positive)
        predictions = self._predict(context).reshape(len(self), self._model.target.n_heads)[
            :, column
        ]
        scores = predictions if self._values is None else predictions * self._values
        threshold = np.partition(scores, -k)[-k] if k < len(self) else -np.inf
        best = np.flatnonzero(scores >= threshold)
        best = best[np.argsort(-scores[best], kind="stable")[:k]]
        ranks = np.arange(1, len(best) + 1)
        columns = {"rank": ranks, "candidate": best, "prediction": predictions[best]}
        return columns if self._values is None else columns | {"expected_value": scores[best]}

    def _predict(self, context: EncodedRows) -> np.ndarray:
        if not self._scorer:
            return self._predict_whole_rows(context)
        scores = self._scorer(context._replace(offsets=NO_OFFSETS))
        if context.offsets.size:
            scores = scores + context.offsets
        return self._model.outputs(scores).mean(axis=0)

    def _predict_whole_rows(self, context: EncodedRows) -> np.ndarray:
        """Join the context to each candidate. This is slower, but works for every model."""
        model = self._model
        predictions = np.empty((len(self), model.target.n_heads))
        chunk_size = max(1, _CONTEXT_TOKENS_PER_CHUNK // max(1, len(context.features)))
        for start in range(0, len(self), chunk_size):
            stop = start + chunk_size
            rows = with_context(context, self._rows.span(start, stop))
            if isinstance(model.encoder, SparseEncoder):
                rows = model.encoder.filter_and_scale(rows)
            else:
                rows = model.encoder.add_combinations(rows)
            predictions[start:stop] = model.predict_rows(rows).reshape(rows.size, -1)
        return predictions


def _read_values(rows: Source | RawRows, column: str) -> np.ndarray:
    table = rows.table if isinstance(rows, Source) else open_table(list(rows))
    batch = table.read([column])
    (name,) = batch.cells.columns
    values = to_numbers(batch, name)
    if np.isnan(values).any():
        raise batch.refuse(int(np.isnan(values).argmax()), name, "gives the candidate no value")
    return values


def _can_be_split(model: FittedModel) -> bool:
    """Whether the score is a sum over pairs of fields, each of them on one side or the other."""
    has_combinations = isinstance(model.encoder, TableEncoder) and model.encoder.combinations
    return model.architecture.is_pairwise and not (has_combinations or model.target.is_multiclass)


def _column_to_rank_by(target: Target, positive: Any) -> int:
    if not target.is_multiclass:
        if positive is not None:
            raise InputError(Message("ranking takes `positive` only for three or more classes"))
        return 0
    number = None if positive is None else find_class(positive, target.classes)
    if number is None:
        raise InputError(
            Message(
                "name in `positive` the class to rank by, which is one of {classes}",
                classes=", ".join(map(str, target.classes)),
            )
        )
    return number


def _split_encoder(
    encoder: Encoder, candidates: Source | RawRows
) -> tuple[PartialEncoder, PartialEncoder]:
    """Return an encoder for the columns that the candidates have, and one for all the others."""
    if not isinstance(encoder, TableEncoder):
        return PartialSparseEncoder(encoder), PartialSparseEncoder(encoder)
    names = candidates.table.columns if isinstance(candidates, Source) else set().union(*candidates)
    keys = {name_key(str(name)) for name in names}
    candidate_columns = [column for column in encoder.columns if name_key(column) in keys]
    if not candidate_columns:
        listed = ", ".join(encoder.columns[:30])
        raise InputError(f"the candidates have none of the model's columns: {listed}")
    context_columns = [column for column in encoder.columns if column not in candidate_columns]
    candidate_encoder = PartialTableEncoder(encoder, candidate_columns)
    return candidate_encoder, PartialTableEncoder(encoder, context_columns)


@contextlib.contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: " + message_of(error)) from None


def _fingerprint(model: FittedModel) -> tuple[int, float, bytes]:
    """Return a few values that any further training would change."""
    weights = model.members[0]
    return model.encoder.n_features, weights.bias[0], weights.linear[:1024].tobytes()
