"""Sending one Python object to every task. Whatever is returned has that object as its `value`."""

import functools
import hashlib
import pickle
import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pyspark.sql import SparkSession

from factorloom.spark._session import is_connected

_MOST_BYTES_IN_A_REQUEST = (
    2**22
)  # Spark Connect takes 128 MiB in all, and one plan may hold many models.


def shipped(spark: SparkSession, value: Any) -> Any:
    """A broadcast, to `destroy` after use. Spark Connect has none, so there the value travels in each request."""
    if is_connected(spark):
        return SimpleNamespace(value=value, destroy=lambda: None)
    return spark.sparkContext.broadcast(value)


def shipped_for_good(spark: SparkSession, value: Any) -> Any:
    """For a value of any size. Under Spark Connect a large one is uploaded, and stays until the session ends."""
    if not is_connected(spark):
        return shipped(spark, value)
    pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    if len(pickled) <= _MOST_BYTES_IN_A_REQUEST:
        return shipped(spark, value)
    name = f"factorloom-{hashlib.sha256(pickled).hexdigest()}.pickle"  # The session keeps one copy of each value.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(pickled)
        spark.addArtifact(path.as_uri(), file=True)
    return _Uploaded(name)


@dataclass
class _Uploaded:
    name: str

    @functools.cached_property
    def value(self) -> Any:
        from pyspark import SparkFiles  # The executors have it; a client may not.

        with Path(SparkFiles.get(self.name)).open("rb") as file:
            return pickle.load(file)
