"""Spark's timestamps on the clock that a local fit would use. Spark itself keeps no zone with a column."""

import base64
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types

from factorloom._tables.zones import offsets_at
from factorloom.spark._session import is_connected

_SESSION_ZONE = "spark.sql.session.timeZone"


def wall_clock(column: Column, zone: str) -> Column:
    """The instants of a column as times with no zone. A cast would follow Java's rules for the zone."""
    offsets_at(np.zeros(1), zone)  # An unknown zone is refused here, and not on an executor.

    def convert(instants: pa.Array) -> pa.Array:
        micros = instants.fill_null(0).to_numpy()
        wall = micros + offsets_at(micros // 10**6, zone).astype(np.int64) * 10**6
        return pa.array(
            wall, pa.timestamp("us"), mask=instants.is_null().to_numpy(zero_copy_only=False)
        )

    return functions.arrow_udf(convert, types.TimestampNTZType())(functions.unix_micros(column))  # type: ignore[call-overload]


def with_offset(column: Column, zone: str) -> Column:
    """The instants of a column as text, such as 2024-03-31 19:30:00-04:00, so that they stay instants."""
    wall, utc = wall_clock(column, zone), wall_clock(column, "UTC")
    minutes = functions.timestamp_diff("MINUTE", utc, wall)
    size = functions.abs(minutes)
    sign, hours = functions.when(minutes < 0, "-").otherwise("+"), functions.floor(size / 60)
    return functions.concat(
        wall.cast("string"), functions.format_string("%s%02d:%02d", sign, hours, size % 60)
    )


def zone_of(frame: DataFrame, name: str) -> str:
    """The zone of a timestamp column: the one recorded in the Parquet that it comes from, or else the session's."""
    spark = frame.sparkSession
    if is_connected(spark):  # Its plans and files are out of reach.
        return str(spark.conf.get(_SESSION_ZONE))
    plan = frame._jdf.queryExecution().analyzed()
    column, leaves = plan.output().apply(frame.columns.index(name)), plan.collectLeaves()
    for leaf in map(leaves.apply, range(leaves.size())):
        from_files = leaf.nodeName() == "LogicalRelation" and leaf.outputSet().contains(column)
        if (
            from_files
            and leaf.relation().toString() == "parquet"
            and (files := leaf.relation().inputFiles())
        ):
            return _recorded_zone(spark.sparkContext, files[0], name)
    return str(spark.conf.get(_SESSION_ZONE))


def _recorded_zone(context: Any, uri: str, name: str) -> str:
    """Parquet holds instants in UTC. Writers built on Arrow add each column's zone to the footer."""
    apache = context._jvm.org.apache
    path = apache.hadoop.fs.Path(context._jvm.java.net.URI(uri))
    file = apache.parquet.hadoop.util.HadoopInputFile.fromPath(
        path, context._jsc.hadoopConfiguration()
    )
    reader = apache.parquet.hadoop.ParquetFileReader.open(file)
    try:
        recorded = reader.getFileMetaData().getKeyValueMetaData().get("ARROW:schema")
    finally:
        reader.close()
    fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(recorded))) if recorded else []
    return (
        next(
            (
                getattr(field.type, "tz", None)
                for field in fields
                if field.name.lower() == name.lower()
            ),
            None,
        )
        or "UTC"
    )
