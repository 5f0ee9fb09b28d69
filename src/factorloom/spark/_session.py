"""Starting Spark for a command, and bringing its executors' errors home."""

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

_OURS = re.compile(r"^factorloom\.errors\.(\w+): (.*)$", re.MULTILINE)
_THEIRS = re.compile(r"\[[A-Z_.]{8,}\] .*")
_CONNECT = "sc://"
_JAVA_ADVICE = "install Java 17 or later (on Debian or Ubuntu: apt install openjdk-17-jre-headless), or set JAVA_HOME"


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    return shutil.which("java", path=str(Path(home, "bin")) if home else None) is not None


@contextlib.contextmanager
def session(master: str) -> Iterator[SparkSession]:
    """A quiet session on this master, in which any failure is one message. A session that was there already is used."""
    if not (has_java() or master.startswith(_CONNECT)):
        raise errors.MissingExtraError(f"Spark needs Java: {_JAVA_ADVICE}")
    running = SparkSession.getActiveSession()
    try:
        spark = running or _start(master)
        try:
            yield spark
        finally:
            if not running:
                spark.stop()
    except (PySparkException, Py4JError) as error:
        if "JAVA_GATEWAY_EXITED" in str(error):
            raise errors.MissingExtraError(f"Spark could not start Java: {_JAVA_ADVICE}") from error
        causes = (
            _THEIRS.findall(str(error))
            or re.findall(r"\w+(?:Exception|Error): .*", str(error))
            or [str(error)]
        )
        raise errors.InputError(f"Spark failed: {causes[-1][:500]}") from error


def _start(master: str) -> SparkSession:
    if master.startswith(_CONNECT):
        return SparkSession.builder.remote(master).getOrCreate()
    builder = (
        SparkSession.builder.master(master).appName("factorloom").config("spark.log.level", "OFF")
    )
    builder = builder.config("spark.ui.showConsoleProgress", "false").config(
        "spark.driver.maxResultSize", "0"
    )
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        builder = builder.config(
            "spark.driver.memory", f"{int(min(memory_limit(), 2**40) / 3) >> 20}m"
        )
        builder = builder.config("spark.driver.host", "127.0.0.1").config(
            "spark.ui.enabled", "false"
        )
    return builder.getOrCreate()


def is_connected(spark: SparkSession) -> bool:
    """Whether the session is one of Spark Connect, whose class is another."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def require_classic(spark: SparkSession, what: str, advice: str) -> None:
    if is_connected(spark):
        raise errors.InputError(f"{what} is not available under Spark Connect; {advice}")


def cores(spark: SparkSession) -> int:
    if not is_connected(spark):
        return spark.sparkContext.defaultParallelism
    return spark.range(100_000).select(functions.spark_partition_id()).distinct().count()


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """Raise, as itself, any Factorloom error that made a task fail."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        if found := _OURS.search(str(error)):
            raise getattr(errors, found[1])(found[2]) from error
        raise
