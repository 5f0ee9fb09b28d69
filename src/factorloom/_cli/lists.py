"""Lists of ids in flags, and ranked lists as results."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from factorloom._cli.options import split_names
from factorloom._cli.results import print_result, print_table
from factorloom._runtime.messages import notice
from factorloom._runtime.pipes import InputFile

if TYPE_CHECKING:
    import polars as pl

IDS = "A,B|@FILE"


def ids_or_file(text: str | None) -> InputFile | list[str] | None:
    """The ids in `A,B`, or the file in `@FILE`."""
    return (
        None
        if text is None
        else InputFile(text[1:])
        if text.startswith("@")
        else split_names([text])
    )


def show_lists(
    table: "pl.DataFrame", noun: str, output: Path | None, exact: bool, as_json: bool
) -> None:
    """To a file, or else as CSV, unless it is for a terminal or JSON was asked for."""
    from factorloom._tables import write_rows

    if table.is_empty():
        notice(f"No {noun} is eligible.")
    if output is None and as_json:
        print_result({f"{noun}s": table.to_dicts()}, as_json)
    elif output is None and sys.stdout.isatty():
        dull = ["lat", "lon"] + ["fallback"] * ("fallback" in table and not table["fallback"].any())
        print_table(table.drop(dull, strict=False).to_dicts())
    else:
        write_rows([table], output, exact=exact)
        if as_json:
            print_result({"rows": len(table), "saved": str(output)}, as_json)
