"""New values. They take spare rows at the end of the weights, so that a small batch moves nothing."""

import dataclasses
from collections import Counter
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from factorloom._fm.encoding.backlog import Backlog, hash_values
from factorloom._fm.encoding.fields import (
    MISSING,
    OTHER,
    CategoryField,
    Field,
    FieldFeatures,
    NumberField,
    split_items,
)
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.vocabulary import Vocabulary
from factorloom._tables import Batch, to_numbers, to_text


class Strangers(NamedTuple):
    """One field's cells in a batch whose values have no feature."""

    field: int
    positions: np.ndarray
    values: list[Any]


class Newcomer(NamedTuple):
    field: int
    stand_in: int  # the feature that it had until now
    earlier_count: int


class Newcomers:
    def __init__(self, encoder: TableEncoder, backlog: Backlog, min_count: int) -> None:
        self.encoder, self.size, self._backlog = encoder, encoder.n_features, backlog
        self._needed = [field.min_count_for_new_value(min_count) for field in encoder.fields]
        self._offsets: list[int] = encoder.field_starts.tolist()
        self._own: list[dict[Any, int]] = [
            {} for _ in encoder.fields
        ]  # Features are counted from the field's first.

    def look_up(self, batch: Batch) -> tuple[list[FieldFeatures], list[Strangers]]:
        """It changes nothing."""
        cells, strangers = list[FieldFeatures](), []
        for number, field in enumerate(self.encoder.fields):
            column = batch.table.require([field.column])[0]
            if not self._needed[number]:
                cells.append(field.encode_column(batch, column))
                continue
            own, positions, values = _with_unknown(field, batch, column)
            cells.append(own)
            if values and self._own[number]:
                left = _give_features(own.features, positions, values, self._own[number])
                positions, values = positions[left], list(compress(values, left.tolist()))
            if values:
                strangers.append(Strangers(number, positions, values))
        return cells, strangers

    def admit(
        self, cells: list[FieldFeatures], strangers: list[Strangers], repeats: np.ndarray | None
    ) -> list[Newcomer]:
        """Count the strangers. Those that have now been seen often enough get the next rows, in `cells` too."""
        arrivals, rare = [], self._backlog.rare
        for number, positions, values in strangers:
            (features, owners), joined, offset = (
                cells[number],
                self._own[number],
                self._offsets[number],
            )
            counts = Counter(values)
            if repeats is not None:
                for value, times in zip(
                    values,
                    repeats[positions if owners is None else owners[positions]].tolist(),
                    strict=True,
                ):
                    counts[value] += int(times) - 1
            keys = hash_values((field := self.encoder.fields[number]).column, counts)
            earlier = np.fromiter(map(rare.pop, keys, repeat(0)), np.int64, len(keys))
            totals = earlier + np.fromiter(counts.values(), np.int64, len(keys))
            enough = totals >= (self._needed[number] or 0)
            rare.update(compress(zip(keys, totals.tolist(), strict=True), (~enough).tolist()))
            for value, count in zip(
                compress(counts, enough.tolist()), earlier[enough].tolist(), strict=True
            ):
                joined[value], self.size = self.size - offset, self.size + 1
                arrivals.append(
                    Newcomer(
                        number,
                        offset + (OTHER if isinstance(value, str) else field.encode_one(value)),
                        count,
                    )
                )
            if enough.any():
                _give_features(features, positions, values, joined)
        return arrivals

    def merged(self) -> tuple[TableEncoder, np.ndarray]:
        """The encoder with the new values in their fields, and the row that holds each of its features."""
        if self.size == self.encoder.n_features:
            return self.encoder, np.arange(self.size)
        fields, rows = [], []
        for field, joined, offset in zip(
            self.encoder.fields, self._own, self._offsets, strict=False
        ):
            fields.append(_extended(field, list(joined)) if joined else field)
            rows += [
                offset + np.arange(field.size),
                offset + np.array(list(joined.values()), np.int64),
            ]
        return self.encoder.with_fields(fields), np.concatenate(rows)


def _give_features(
    features: np.ndarray, positions: np.ndarray, values: list[Any], joined: dict[Any, int]
) -> np.ndarray:
    """Gives a mask of the values that have not joined."""
    found = np.fromiter(map(joined.get, values, repeat(MISSING)), np.uint32, len(values))
    features[positions[found != MISSING]] = found[found != MISSING]
    return found == MISSING


def _with_unknown(
    field: Field, batch: Batch, column: str
) -> tuple[FieldFeatures, np.ndarray, list[Any]]:
    """A field's features, and the positions and values of the cells that have none of their own."""
    if isinstance(field, NumberField):
        features = field.encode_numbers(numbers := to_numbers(batch, column))
        if field.binned:
            positions = (features - 1 < field.first_frequent - 1).nonzero()[
                0
            ]  # MISSING wraps round.
        else:
            positions = np.flatnonzero((features != MISSING) & ~np.isin(numbers, field.frequent))
        return (
            FieldFeatures(features),
            positions,
            (numbers[positions] + 0.0).tolist() if positions.size else [],
        )
    assert isinstance(field, CategoryField)
    batch, owners = (
        split_items(batch, column, field.separator) if field.separator else (batch, None)
    )
    features = field.encode(batch, column)
    places = np.flatnonzero(features == OTHER)
    values = (
        to_text(batch.cells.get_column(column).gather(places), batch.decimal).to_list()
        if places.size
        else []
    )
    return FieldFeatures(features, owners), places, values


def _extended(field: Field, values: list[Any]) -> Field:
    if isinstance(field, CategoryField):
        return dataclasses.replace(field, values=field.values + Vocabulary(values))
    assert isinstance(field, NumberField)
    return dataclasses.replace(field, frequent=np.append(field.frequent, values))
