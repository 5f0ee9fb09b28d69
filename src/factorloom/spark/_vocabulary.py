"""Adding up the batches' counts in Spark. The driver gets the vocabulary, and never the rows."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from pyspark.sql import DataFrame

from factorloom._fm.data.counting import count_threshold
from factorloom._fm.encoding.fields import MIN_COUNT_FOR_ID
from factorloom._fm.encoding.spellings import Spelling
from factorloom._fm.encoding.table_encoder import TableEncoder
from factorloom._fm.encoding.value_counts import ValueCounts
from factorloom.spark._coding import counted_role
from factorloom.spark._messages import Message, answered, by_key, collected, routed
from factorloom.spark._pilot import Outline

MOST_RARE_NUMBERS = 100_000  # of a column. With more, its bins come from a sample of them.
_STRAYS, _SPELLINGS = -1, -2  # keys


def build_encoder(
    coded: DataFrame, outline: Outline, parts: int, max_features: int | None
) -> tuple[TableEncoder, int]:
    """The encoder of the outline's fields, and the number of stray labels. Each value is summed in one part."""
    min_count, most_rare = outline.min_count, max(1, MOST_RARE_NUMBERS // parts)

    def spread(batches: Iterator[Message]) -> Iterator[Message]:
        partition, spellings = 0, dict[str, Spelling]()
        for partition, _, batch in batches:
            spellings = _merged([spellings, batch.spellings])
            yield Message(_STRAYS, partition, batch.strays)
            tallies = {at: tally.drop_nulls() for at, tally in batch.tallies.items()}
            homes = {at: _hashes(tally["value"]) % parts for at, tally in tallies.items()}
            for part in range(parts):
                yield Message(
                    part,
                    partition,
                    {at: tally.filter(homes[at] == part) for at, tally in tallies.items()},
                )
        yield Message(_SPELLINGS, partition, spellings)

    def add_up(messages: Iterator[Message]) -> Iterator[Message]:
        arrived = by_key(messages)
        yield Message(_STRAYS, 0, sum(arrived.pop(_STRAYS, ())))
        yield Message(_SPELLINGS, 0, _merged(arrived.pop(_SPELLINGS, ())))
        for part, tallies in arrived.items():
            for at in tallies[0]:
                total = _total(each[at] for each in tallies)
                needed = total["count"] >= (
                    min_count if total["value"].dtype == pl.String else MIN_COUNT_FOR_ID
                )
                if total["value"].dtype != pl.String:
                    needed |= pl.Series(
                        np.arange(len(total)) % max(1, -(-len(total) // most_rare)) == 0
                    )
                yield Message(at, part, (total.filter(needed), total["count"].sum()))

    totals = by_key(collected(answered(routed(answered(coded, spread), parts), add_up)))
    spellings = _merged([outline.spellings, *totals.pop(_SPELLINGS)])
    strays, fields, censuses = sum(totals.pop(_STRAYS)), list(outline.fields), {}
    for at, found in totals.items():
        kept, separator = (
            pl.concat(part for part, _ in found).sort("value"),
            getattr(fields[at], "separator", None),
        )
        role = str(counted_role(fields[at]))
        censuses[at] = ValueCounts(
            fields[at].column, role, kept["value"], kept["count"].to_numpy(), separator
        )
    threshold = count_threshold(
        [census.counts for census in censuses.values()], min_count, max_features
    )
    for at, census in censuses.items():
        fields[at] = census.to_field(threshold)
        if cells := sum(
            count for _, count in totals[at]
        ):  # The values that stayed in Spark are rare too.
            share = 1 - (1 - fields[at].rare_share) * census.counts.sum() / cells
            fields[at] = dataclasses.replace(fields[at], rare_share=round(float(share), 4))
    return TableEncoder.canonical(
        fields, sums_items=outline.sums_items, spellings=spellings
    ), strays


def _merged(parts: Iterable[dict[str, Spelling]]) -> dict[str, Spelling]:
    merged: dict[str, Spelling] = {}
    for part in parts:
        for column, spelling in part.items():
            merged.setdefault(column, Spelling(spelling.decimal)).merge(spelling)
    return merged


def _hashes(values: pl.Series) -> np.ndarray:
    """Which numbers are sampled depends on these, so theirs are our own. Polars' may change between versions."""
    if values.dtype == pl.String:
        return values.hash().to_numpy()
    bits = values.to_numpy().view(np.uint64)
    return (bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)


def _total(tallies: Iterable[pl.DataFrame]) -> pl.DataFrame:
    total = pl.concat(tallies).group_by("value").sum().filter(pl.col("count") > 0)
    return total if total["value"].dtype == pl.String else total.sort("value")
