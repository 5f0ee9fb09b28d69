"""Build a `SparseEncoder` from one pass over sparse training rows."""

import dataclasses
from collections.abc import Callable

import numpy as np

from factorloom._fm.data.counting import CodeCounts, count_threshold
from factorloom._fm.data.rows import ALL_ONES, NO_FIELDS, EncodedRows
from factorloom._fm.data.sources import Source
from factorloom._fm.data.sparse_parser import MAX_FIELD
from factorloom._fm.data.sparse_sources import SparseBatch
from factorloom._fm.encoding.backlog import MAX_RARE_COUNT, MAX_RARE_VALUES, Backlog
from factorloom._fm.encoding.magnitudes import Magnitudes
from factorloom._fm.encoding.sparse_encoder import SparseEncoder, hash_ids
from factorloom._fm.params import ClickColumns
from factorloom._runtime.factorize import ABSENT, Interner, recode
from factorloom._runtime.threads import Workers
from factorloom._runtime.wording import Message
from factorloom._tables import Batch
from factorloom.errors import InputError

_CAP_OVER_MEAN = 8  # A row's squared norm is clipped to this many times the mean.


class SparseEncoderBuilder:
    """It is used as `TableEncoderBuilder` is. A provisional code is the number of a distinct id.

    With an `earlier` encoder, new features are added after its own. The counts in its `backlog`
    help rare ids to reach `min_count`.
    """

    def __init__(
        self,
        source: Source,
        roles: ClickColumns,
        earlier: SparseEncoder | None = None,
        backlog: Backlog | None = None,
    ) -> None:
        named = (roles.categorical, roles.numeric, roles.dates, roles.multi, roles.ignore)
        if any(named) or roles.offset:
            raise InputError(f"{source.name} is sparse, and has no named columns to give roles to")
        self.columns: list[str] = []
        self.left_out: dict[str, str] = {}
        self._source_name = source.name
        self._max_features = roles.max_features
        self._earlier = earlier
        self._backlog = backlog or Backlog()
        self._has_fields = bool(earlier.field_ids.size) if earlier else source.has_fields
        self._buckets = earlier.buckets if earlier else roles.hash_buckets or 0

        self._interner = Interner()
        self._counts = CodeCounts()
        self._magnitudes = Magnitudes()
        self._n_rows = 0.0
        # For each code, its id and the field in which it first stood. Each batch adds a part.
        self._id_parts = [np.zeros(0, np.uint64)]
        self._field_parts = [np.zeros(0, np.uint16)]
        self._is_field_seen = np.zeros(MAX_FIELD + 1, bool)

    def add(
        self, batch: Batch, repeats: np.ndarray | None, workers: Workers
    ) -> list[np.ndarray | None]:
        """Count a batch, and return its tokens with provisional codes in place of their ids."""
        assert isinstance(batch, SparseBatch)
        tokens = batch.tokens
        ids = hash_ids(tokens.features, self._buckets)
        codes, first_tokens = self._interner.add(ids)
        self._id_parts.append(ids[first_tokens])
        self._note_fields(tokens, first_tokens)

        token_repeats = None if repeats is None else np.repeat(repeats, tokens.lengths)
        self._n_rows += tokens.size if repeats is None else repeats.sum()
        self._counts.add(codes, self._interner.size, token_repeats)
        self._magnitudes.add(codes, self._interner.size, tokens.values, token_repeats)
        return [tokens.starts, codes, tokens.fields, tokens.values]

    def finish(self, workers: Workers) -> None:
        if not self._interner.size:
            raise InputError(f"{self._source_name} has no features to learn from")

    def build_encoder(self, min_count: int, workers: Workers) -> SparseEncoder:
        """Return an encoder that has the ids seen at least `min_count` times."""
        ids = np.concatenate(self._id_parts)
        new_codes = self._codes_of_new_features(ids, min_count)
        base = self._earlier or self._empty_encoder(new_codes)

        field_ids = base.field_ids
        if self._has_fields:
            new_fields = np.setdiff1d(np.flatnonzero(self._is_field_seen), field_ids)
            field_ids = np.concatenate([field_ids, new_fields.astype(np.uint16)])
        field_numbers = np.zeros(MAX_FIELD + 1, np.uint16)
        field_numbers[field_ids] = np.arange(len(field_ids))
        written_fields = np.concatenate(self._field_parts)[new_codes]

        return dataclasses.replace(
            base,
            ids=np.concatenate([base.ids, ids[new_codes]]),
            id_fields=np.concatenate([base.id_fields, field_numbers[written_fields]]),
            field_ids=field_ids,
            scales=self._extended_scales(base, new_codes),
        )

    def recoder(
        self, encoder: SparseEncoder, workers: Workers
    ) -> Callable[[list[np.ndarray], int], EncodedRows]:
        """Return the function from what `add` returned, and its number of rows, to encoded rows."""
        feature_of_code = self._features_in(encoder)

        def encode(arrays: list[np.ndarray], n_rows: int) -> EncodedRows:
            starts, codes, fields, values = arrays
            rows = EncodedRows(starts, recode(feature_of_code, codes), fields, values)
            return encoder.filter_and_scale(rows)

        return encode

    def roles(self) -> dict[str, list[str]]:
        return {}

    def count_fields(self) -> int:
        return int(self._is_field_seen.sum()) if self._has_fields else 1

    def backlog(self, encoder: SparseEncoder, n_rows: int) -> Backlog:
        """Return the counts of the ids that have no feature yet, from these and earlier rows."""
        earlier = self._backlog
        if self._earlier is None and encoder.n_features == self._interner.size:
            return earlier
        is_rare = self._features_in(encoder) == ABSENT
        rare_ids = np.concatenate(self._id_parts)[is_rare]
        rare_counts = self._counts_with_backlog()[is_rare].clip(max=MAX_RARE_COUNT)
        is_only_earlier = self._interner.find(earlier.keys) == ABSENT
        keys = np.append(earlier.keys[is_only_earlier], rare_ids)
        counts = np.append(earlier.counts[is_only_earlier], rare_counts.astype(np.uint8))
        return Backlog(keys[-MAX_RARE_VALUES:], counts[-MAX_RARE_VALUES:])

    def _note_fields(self, tokens: EncodedRows, first_tokens: np.ndarray) -> None:
        if tokens.fields.size:
            self._field_parts.append(tokens.fields[first_tokens])
            self._is_field_seen[tokens.fields] = True
        else:  # A token's field is its position in its row.
            rows = np.searchsorted(tokens.starts, first_tokens, "right") - 1
            self._field_parts.append((first_tokens - tokens.starts[rows]).astype(np.uint16))
            self._is_field_seen[: tokens.lengths.max()] = True

    def _features_in(self, encoder: SparseEncoder) -> np.ndarray:
        """Return the encoder's feature for each code, or ABSENT."""
        codes = self._interner.find(encoder.ids)
        is_seen = codes != ABSENT
        features = np.full(self._interner.size, ABSENT)
        features[codes[is_seen]] = np.flatnonzero(is_seen)
        return features

    def _counts_with_backlog(self) -> np.ndarray:
        counts = self._counts.totals.copy()
        codes = self._interner.find(self._backlog.keys)
        is_seen = codes != ABSENT
        counts[codes[is_seen]] += self._backlog.counts[is_seen]
        return counts

    def _codes_of_new_features(self, ids: np.ndarray, min_count: int) -> np.ndarray:
        """Return the codes that are frequent enough and have no feature yet, in order of id."""
        threshold = count_threshold([self._counts.totals], min_count, self._max_features)
        is_new = self._counts_with_backlog() >= threshold
        if self._earlier:
            is_new &= self._features_in(self._earlier) == ABSENT
        elif not is_new.any():
            raise InputError(
                Message(
                    "{source}: no feature occurs often enough; "
                    "lower `min_count` or raise `max_features`",
                    source=self._source_name,
                )
            )
        codes = np.flatnonzero(is_new)
        return codes[np.argsort(ids[codes])]

    def _empty_encoder(self, codes: np.ndarray) -> SparseEncoder:
        """Return an encoder with no features yet, whose cap suits rows of these features."""
        n_nonzero = self._counts.totals[codes].sum() - self._magnitudes.count_zeros(codes)
        mean_squared_norm = max(1.0, float(n_nonzero / self._n_rows))
        return SparseEncoder(
            ids=np.zeros(0, np.uint64),
            id_fields=NO_FIELDS,
            field_ids=NO_FIELDS,
            scales=ALL_ONES,
            norm="cap",
            cap=round(_CAP_OVER_MEAN * mean_squared_norm),
            buckets=self._buckets,
        )

    def _extended_scales(self, base: SparseEncoder, new_codes: np.ndarray) -> np.ndarray:
        """Return the base's scales, then those that give each new feature a mean square of 1."""
        if base.norm != "cap":  # An imported model takes its values as they are.
            return ALL_ONES
        mean_squares = self._magnitudes.mean_squares(new_codes, self._counts.totals[new_codes])
        old_scales = base.scales if base.scales.size else np.ones(base.n_features, np.float32)
        scales = np.concatenate([old_scales, (mean_squares**-0.5).astype(np.float32)])
        return scales if np.any(scales != 1) else ALL_ONES
