"""Starting Spark for a command, and turning its failures into Factorloom's errors."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession, functions

from factorloom import errors
from factorloom._runtime.memory import memory_limit
from factorloom._runtime.wording import Message

# Spark reports a failed task as a long text. These patterns find the cause in it.
_FACTORLOOM_ERROR = re.compile(r"^factorloom\.errors\.(\w+): (.*)$", re.MULTILINE)
_SPARK_ERROR = re.compile(r"\[[A-Z_.]{8,}\] .*")
_ANY_ERROR = re.compile(r"\w+(?:Exception|Error): .*")

_CONNECT_SCHEME = "sc://"
_JAVA_ADVICE = (
    "install Java 17 or later (on Debian or Ubuntu: apt install openjdk-17-jre-headless), "
    "or set JAVA_HOME"
)


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=str(Path(home, "bin")) if home else None) is not None


@contextlib.contextmanager
def session(master: str) -> Iterator[SparkSession]:
    """Use the active session, or start a quiet one. A failure of Spark becomes a short error."""
    if not (has_java() or master.startswith(_CONNECT_SCHEME)):
        raise errors.MissingExtraError(f"Spark needs Java: {_JAVA_ADVICE}")
    active = SparkSession.getActiveSession()
    try:
        spark = active or _start(master)
        try:
            yield spark
        finally:
            if not active:
                spark.stop()
    except (PySparkException, Py4JError) as error:
        text = str(error)
        if "JAVA_GATEWAY_EXITED" in text:
            raise errors.MissingExtraError(f"Spark could not start Java: {_JAVA_ADVICE}") from error
        causes = _SPARK_ERROR.findall(text) or _ANY_ERROR.findall(text) or [text]
        raise errors.InputError(f"Spark failed: {causes[-1][:500]}") from error


def _start(master: str) -> SparkSession:
    if master.startswith(_CONNECT_SCHEME):
        return SparkSession.builder.remote(master).getOrCreate()
    settings = {
        "spark.log.level": "OFF",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.maxResultSize": "0",
    }
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        driver_bytes = min(memory_limit(), 2**40) / 3
        settings |= {
            "spark.driver.memory": f"{int(driver_bytes / 2**20)}m",
            "spark.driver.host": "127.0.0.1",
            "spark.ui.enabled": "false",
        }
    builder = SparkSession.builder.master(master).appName("factorloom")
    return builder.config(map=dict(settings)).getOrCreate()


def is_spark_connect(spark: SparkSession) -> bool:
    return type(spark).__module__.startswith("pyspark.sql.connect")


def require_classic(spark: SparkSession, action: str, advice: str) -> None:
    if is_spark_connect(spark):
        raise errors.InputError(f"{action} is not available under Spark Connect; {advice}")


def count_cores(spark: SparkSession) -> int:
    if not is_spark_connect(spark):
        return spark.sparkContext.defaultParallelism
    # Spark Connect does not tell, but by default a range has one partition for each core.
    return spark.range(100_000).select(functions.spark_partition_id()).distinct().count()


@contextlib.contextmanager
def unwrapping_errors() -> Iterator[None]:
    """If a Factorloom error made a task fail, raise that error in place of Spark's."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        cause = _FACTORLOOM_ERROR.search(str(error))
        if not cause:
            raise
        class_name, text = cause.groups()
        # Only the text has survived, so any parameters in it must be marked again.
        raise getattr(errors, class_name)(Message(text)) from error
