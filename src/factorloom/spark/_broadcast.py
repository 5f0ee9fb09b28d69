"""Sending one Python object to every task. The handle that is returned has it as its `value`."""

import functools
import hashlib
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pyspark.sql import SparkSession

from factorloom.spark._session import is_spark_connect

# Spark Connect limits a request to 128 MiB, and one query plan may hold many models.
_MAX_INLINE_BYTES = 2**22


def broadcast(spark: SparkSession, value: Any) -> Any:
    """Return a handle, to `destroy` after use. Under Spark Connect, each request has the value."""
    if is_spark_connect(spark):
        return SimpleNamespace(value=value, destroy=lambda: None)
    return spark.sparkContext.broadcast(value)


def broadcast_for_session(spark: SparkSession, value: Any) -> Any:
    """Return a handle on a value of any size, which stays until the session ends."""
    if not is_spark_connect(spark):
        return broadcast(spark, value)
    pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    if len(pickled) <= _MAX_INLINE_BYTES:
        return broadcast(spark, value)
    # The file is named after its contents, so the session keeps one copy of each value.
    name = f"factorloom-{hashlib.sha256(pickled).hexdigest()}.pickle"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(pickled)
        spark.addArtifact(path.as_uri(), file=True)
    return _UploadedValue(name)


@dataclass
class _UploadedValue:
    name: str

    @functools.cached_property
    def value(self) -> Any:
        from pyspark import SparkFiles  # The executors have it; a client may not.

        with Path(SparkFiles.get(self.name)).open("rb") as file:
            return pickle.load(file)
