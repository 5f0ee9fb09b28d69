"""Counting every column's values in Spark. The driver gets the vocabulary, and never the rows."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions

from factorloom._click.data.counting import Tally, count_threshold
from factorloom._click.data.sources import Source
from factorloom._click.data.target import LabelReader
from factorloom._click.encoding.fields import Categories, Field, Numbers
from factorloom._click.encoding.table_encoder import TableEncoder, split_items
from factorloom._click.encoding.vocabulary import FREQUENT_ID, Census
from factorloom.spark._batches import FrameReader
from factorloom.spark._pilot import Outline

MOST_RARE_NUMBERS = 100_000  # of a column. With more, its bins come from a sample of them.
_SCHEMA = pa.schema({"field": pa.int32(), "text": pa.string(), "number": pa.float64(), "count": pa.float64()})


def count_encoder(frame: DataFrame, outline: Outline, max_features: int | None, reading: FrameReader) -> TableEncoder:
    counted = {at: field for at, field in enumerate(outline.fields) if _role(field)}
    min_count = outline.min_count

    def tally(records: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        tallies, rows = {at: Tally(field.column) for at, field in counted.items()}, 0
        for batch in reading.batches(records):
            repeats = None
            if outline.target.weight or outline.target.impressions:
                weights = LabelReader(Source(batch.table), outline.target).read(batch)[1]
                assert weights is not None
                batch, repeats = batch.filter(weights > 0), np.maximum(1, weights[weights > 0].round())
            rows += batch.cells.height
            for at, field in counted.items():
                if separator := getattr(field, "separator", None):
                    items, owners = split_items(batch, field.column, separator)
                    tallies[at].add(items, None if repeats is None else repeats[owners])
                else:
                    tallies[at].add(batch, repeats)
        for at, one in tallies.items() if rows else ():
            yield from _as_records(at, Census.of(one.values(), one.counts.totals, one.cells, _role(counted[at])))

    partial = frame.mapInArrow(tally, "field int, text string, number double, count double")
    keys = "field", "text", "number"
    # A persisted result keeps its partitions, and Spark's usual 200 would cost more than the counting.
    partial = partial.repartition(2 * frame.sparkSession.sparkContext.defaultParallelism, *keys)
    totals = partial.groupBy(*keys).agg(functions.sum("count").alias("count")).persist()
    count, sizes = functions.col("count"), totals.groupBy("field")
    sizes_of = {row[0]: row[1:] for row in sizes.agg(functions.count("*"), functions.sum(count)).collect()}
    strides = functions.lit([-(-sizes_of.get(at, [1])[0] // MOST_RARE_NUMBERS) for at in range(len(outline.fields))])
    sampled = functions.xxhash64("number") % functions.get(strides, "field") == 0
    needed = functions.when(functions.isnull("number"), count >= min_count).otherwise((count >= FREQUENT_ID) | sampled)
    kept = pl.DataFrame(totals.where(needed).toArrow())
    totals.unpersist()
    censuses = {at: _census(field, kept.filter(field=at)) for at, field in counted.items()}
    threshold = count_threshold([census.counts for census in censuses.values()], min_count, max_features)
    fields = list(outline.fields)
    for at, census in censuses.items():
        fields[at] = census.field(threshold)
        if at in sizes_of:  # The values that stayed in Spark are rare too.
            share = 1 - (1 - fields[at].rare_share) * census.counts.sum() / sizes_of[at][1]
            fields[at] = dataclasses.replace(fields[at], rare_share=round(float(share), 4))
    return TableEncoder.canonical(fields)


def _role(field: Field) -> str | None:
    """The role under which a field's values are counted, if they are."""
    if isinstance(field, Categories):
        return None if field.buckets else "category"
    return field.role if isinstance(field, Numbers) else None


def _as_records(field: int, census: Census) -> list[pa.RecordBatch]:
    used, unused = ("text", "number") if census.role == "category" else ("number", "text")
    counts = pl.DataFrame({used: census.values, "count": census.counts})
    counts = counts.with_columns(pl.lit(field).alias("field"), pl.lit(None).alias(unused))
    return counts.select(_SCHEMA.names).to_arrow().cast(_SCHEMA).to_batches()


def _census(field: Field, counts: pl.DataFrame) -> Census:
    counts = counts.sort(value := "text" if isinstance(field, Categories) else "number")
    separator = getattr(field, "separator", None)
    return Census(field.column, str(_role(field)), counts[value], counts["count"].to_numpy(), separator)
