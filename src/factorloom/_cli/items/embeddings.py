"""`factorloom items embeddings`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from factorloom._cli.flag_groups import with_flag_groups
from factorloom._cli.options import CsvOutput, Exact, Json, ModelFile, Quiet
from factorloom._cli.reading import Reading
from factorloom._cli.recommenders.flags import (
    AllUsers,
    Columns,
    QueriesFile,
    check_any_output,
    named_columns,
    open_recommender,
)
from factorloom._cli.results import print_frames
from factorloom._runtime.messages import showing
from factorloom.errors import InputError

if TYPE_CHECKING:
    import polars as pl

_ROWS_PER_FRAME = 50_000


@with_flag_groups
def embeddings(
    model_file: ModelFile,
    queries: QueriesFile = None,
    all_users: AllUsers = False,
    output: CsvOutput = None,
    exact: Exact = False,
    columns: Columns = None,
    *,
    reading: Reading,
    quiet: Quiet = False,
    as_json: Json = False,
) -> None:
    """Write the items' vectors, or the queries'. The inner product of two is the FM's score."""
    if queries is not None and all_users:
        raise InputError("give one of --queries and --all-users")
    check_any_output(output, model_file, queries)
    with showing(not quiet):
        model = open_recommender(model_file, "items")
        if queries is None and not all_users:
            table = model.item_embeddings()
        else:
            table = model.user_embeddings(
                queries, columns=named_columns(columns), **asdict(reading.options)
            )
        print_frames(_with_a_column_per_factor(table), output, exact, as_json)


def _with_a_column_per_factor(table: "pl.DataFrame") -> "Iterator[pl.DataFrame]":
    """Yield the table in parts, with `vector` split into v1, v2 and so on."""
    import polars as pl

    length = table["vector"].dtype.size  # type: ignore[attr-defined]
    split = pl.col("vector").arr.to_struct([f"v{number + 1}" for number in range(length)])
    # An empty table still yields one part, which gives the header.
    for start in range(0, max(len(table), 1), _ROWS_PER_FRAME):
        yield table.slice(start, _ROWS_PER_FRAME).with_columns(split).unnest("vector")
