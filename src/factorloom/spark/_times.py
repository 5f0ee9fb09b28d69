"""Reading Spark's timestamps in the time zone that a local fit would use.

Spark itself keeps no zone with a column.
"""

import base64
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types

from factorloom._tables.zones import offsets_at
from factorloom.spark._session import is_spark_connect

_SESSION_ZONE = "spark.sql.session.timeZone"
_MICROSECONDS = 10**6  # in a second


def wall_clock(column: Column, zone: str) -> Column:
    """Convert instants to local times with no zone. A cast would use Java's rules for the zone."""
    offsets_at(np.zeros(1), zone)  # An unknown zone is refused here, and not on an executor.

    def convert(instants: pa.Array) -> pa.Array:
        utc = instants.fill_null(0).to_numpy()
        offset_seconds = offsets_at(utc // _MICROSECONDS, zone).astype(np.int64)
        is_null = instants.is_null().to_numpy(zero_copy_only=False)
        return pa.array(utc + offset_seconds * _MICROSECONDS, pa.timestamp("us"), mask=is_null)

    udf = functions.arrow_udf(convert, types.TimestampNTZType())  # type: ignore[call-overload]
    return udf(functions.unix_micros(column))


def with_offset(column: Column, zone: str) -> Column:
    """Convert instants to text with an offset from UTC, such as 2024-03-31 19:30:00-04:00."""
    local = wall_clock(column, zone)
    signed_minutes = functions.timestamp_diff("MINUTE", wall_clock(column, "UTC"), local)
    sign = functions.when(signed_minutes < 0, "-").otherwise("+")
    minutes = functions.abs(signed_minutes)
    hours = functions.floor(minutes / 60)
    offset = functions.format_string("%s%02d:%02d", sign, hours, minutes % 60)
    return functions.concat(local.cast("string"), offset)


def zone_of(frame: DataFrame, name: str) -> str:
    """Return a column's zone: that of the Parquet file it comes from, or else the session's."""
    spark = frame.sparkSession
    # Under Spark Connect, the query plan and the files are out of reach.
    file = None if is_spark_connect(spark) else _parquet_file_of(frame, name)
    if file is None:
        return str(spark.conf.get(_SESSION_ZONE))
    return _recorded_zone(spark.sparkContext, file, name)


def _parquet_file_of(frame: DataFrame, name: str) -> str | None:
    """Return the URI of a Parquet file from which a column comes unchanged, if there is one."""
    plan = frame._jdf.queryExecution().analyzed()
    column = plan.output().apply(frame.columns.index(name))
    leaves = plan.collectLeaves()
    for position in range(leaves.size()):
        leaf = leaves.apply(position)
        is_from_files = leaf.nodeName() == "LogicalRelation" and leaf.outputSet().contains(column)
        if is_from_files and leaf.relation().toString() == "parquet":
            files = leaf.relation().inputFiles()
            if files:
                return files[0]
    return None


def _recorded_zone(context: Any, uri: str, name: str) -> str:
    """Return the zone that an Arrow writer put in a Parquet file's footer, or else UTC."""
    apache = context._jvm.org.apache
    path = apache.hadoop.fs.Path(context._jvm.java.net.URI(uri))
    configuration = context._jsc.hadoopConfiguration()
    file = apache.parquet.hadoop.util.HadoopInputFile.fromPath(path, configuration)
    reader = apache.parquet.hadoop.ParquetFileReader.open(file)
    try:
        encoded_schema = reader.getFileMetaData().getKeyValueMetaData().get("ARROW:schema")
    finally:
        reader.close()
    if encoded_schema:
        for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded_schema))):
            if field.name.lower() == name.lower():
                return getattr(field.type, "tz", None) or "UTC"
    return "UTC"
