"""Summing the batches' counts into a vocabulary. The driver gets the counts, and never the rows."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from factorloom._fm.data.counting import count_threshold
from factorloom._fm.encoding.fields import MIN_COUNT_FOR_ID, CategoryField, Field, NumberField
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.value_counts import ValueCounts
from factorloom.spark._coding import counted_role
from factorloom.spark._packets import Packet, collect, group_by_key, map_packets, shuffle_by_key
from factorloom.spark._pilot import Outline

MAX_RARE_NUMBERS = 100_000  # If a column has more, its bins come from a sample of them.
_CLIPPED_KEY = -1
_SPELLINGS_KEY = -2


class _PartCounts(NamedTuple):
    """The counts of those values of a field that one task has summed."""

    kept: pl.DataFrame  # `value` and `count`, for the values that the driver needs
    n_cells: float  # including those whose values were not kept


def build_encoder(
    coded: DataFrame, outline: Outline, n_parts: int, max_features: int | None
) -> tuple[TableEncoder, int]:
    """Return the encoder of the outline's fields, and the number of labels that were clipped.

    Each value's hash assigns it to one of `n_parts` tasks, which sums its counts.
    """
    max_rare = max(1, MAX_RARE_NUMBERS // n_parts)
    split = map_packets(coded, partial(_split_counts, n_parts=n_parts))
    sum_part = partial(_sum_counts, min_count=outline.min_count, max_rare=max_rare)
    parts_by_field = group_by_key(collect(map_packets(shuffle_by_key(split, n_parts), sum_part)))
    spellings = _merge_spellings([outline.spellings, *parts_by_field.pop(_SPELLINGS_KEY)])
    n_clipped = sum(parts_by_field.pop(_CLIPPED_KEY))

    fields = list(outline.fields)
    value_counts = {
        number: _join_parts(fields[number], parts) for number, parts in parts_by_field.items()
    }
    all_counts = [counted.counts for counted in value_counts.values()]
    threshold = count_threshold(all_counts, outline.min_count, max_features)
    for number, counted in value_counts.items():
        field = counted.to_field(threshold, outline.binning)
        assert isinstance(field, CategoryField | NumberField)
        n_cells = sum(part.n_cells for part in parts_by_field[number])
        if n_cells:  # The values that stayed on the executors are rare too.
            rare_share = 1 - (1 - field.rare_share) * counted.counts.sum() / n_cells
            field = dataclasses.replace(field, rare_share=round(float(rare_share), 4))
        fields[number] = field
    encoder = TableEncoder.canonical(
        fields, outline.offset, sums_items=outline.sums_items, spellings=spellings
    )
    return encoder, n_clipped


def _split_counts(coded: Iterator[Packet], n_parts: int) -> Iterator[Packet]:
    """Split each batch's counts by the hash of the value. A packet's key is its part's number."""
    partition = 0
    spellings: dict[str, Spelling] = {}
    for partition, _, batch in coded:
        spellings = _merge_spellings([spellings, batch.spellings])
        yield Packet(_CLIPPED_KEY, partition, batch.n_clipped_labels)
        parts: list[dict[int, pl.DataFrame]] = [{} for _ in range(n_parts)]
        for number, counts in batch.counts.items():
            counts = counts.drop_nulls()
            part_of_value = _hash_values(counts["value"]) % n_parts
            for part in range(n_parts):
                parts[part][number] = counts.filter(part_of_value == part)
        for part, counts_by_field in enumerate(parts):
            yield Packet(part, partition, counts_by_field)
    yield Packet(_SPELLINGS_KEY, partition, spellings)


def _sum_counts(packets: Iterator[Packet], min_count: int, max_rare: int) -> Iterator[Packet]:
    """Sum one part's counts. Yield a `_PartCounts` for each field, with its number as the key."""
    contents = group_by_key(packets)
    yield Packet(_CLIPPED_KEY, 0, sum(contents.pop(_CLIPPED_KEY, ())))
    yield Packet(_SPELLINGS_KEY, 0, _merge_spellings(contents.pop(_SPELLINGS_KEY, ())))
    for part, batches in contents.items():
        for number in batches[0]:
            counts = pl.concat(batch[number] for batch in batches)
            totals = counts.group_by("value").sum().filter(pl.col("count") > 0)
            if totals["value"].dtype == pl.String:
                is_kept = totals["count"] >= min_count
            else:
                # The bins need the rare numbers too, but an evenly spaced sample will do.
                totals = totals.sort("value")
                step = max(1, math.ceil(len(totals) / max_rare))
                is_sampled = pl.Series(np.arange(len(totals)) % step == 0)
                is_kept = (totals["count"] >= MIN_COUNT_FOR_ID) | is_sampled
            yield Packet(number, part, _PartCounts(totals.filter(is_kept), totals["count"].sum()))


def _join_parts(field: Field, parts: list[_PartCounts]) -> ValueCounts:
    kept = pl.concat(part.kept for part in parts).sort("value")
    role = str(counted_role(field))
    separator = getattr(field, "separator", None)
    return ValueCounts(field.column, role, kept["value"], kept["count"].to_numpy(), separator)


def _merge_spellings(parts: Iterable[dict[str, Spelling]]) -> dict[str, Spelling]:
    merged: dict[str, Spelling] = {}
    for part in parts:
        for column, spelling in part.items():
            merged.setdefault(column, Spelling(spelling.decimal)).merge(spelling)
    return merged


def _hash_values(values: pl.Series) -> np.ndarray:
    if values.dtype == pl.String:
        return values.hash().to_numpy()
    # The hashes of numbers decide which are sampled, and Polars' may change between versions.
    bits = values.to_numpy().view(np.uint64)
    half = np.uint64(32)
    return ((bits ^ (bits >> half)) * np.uint64(0x9E3779B97F4A7C15)) >> half
