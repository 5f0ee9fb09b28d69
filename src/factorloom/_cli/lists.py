"""Lists of ids in flags, and ranked lists as results."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from factorloom._cli.options import split_names
from factorloom._cli.results import print_result, print_table
from factorloom._runtime.inputs import InputFile
from factorloom._runtime.messages import notice

if TYPE_CHECKING:
    import polars as pl


def ids_or_file(text: str | None) -> InputFile | list[str] | None:
    """Return the ids in `A,B`, or the file in `@FILE`."""
    if text is None:
        return None
    return InputFile(text[1:]) if text.startswith("@") else split_names([text])


def show_lists(
    table: "pl.DataFrame", noun: str, output: Path | None, exact: bool, as_json: bool
) -> None:
    """Write lists to a file, or print them: as JSON, as a table for a terminal, or as CSV."""
    from factorloom._tables import write_rows

    if table.is_empty():
        notice(f"No {noun} is eligible.")
    if output is None and as_json:
        print_result({f"{noun}s": table.to_dicts()}, as_json)
    elif output is None and sys.stdout.isatty():
        hidden = ["lat", "lon"]
        if "fallback" in table and not table["fallback"].any():
            hidden.append("fallback")
        print_table(table.drop(hidden, strict=False).to_dicts())
    else:
        write_rows([table], output, exact=exact)
        if as_json:
            print_result({"rows": len(table), "saved": str(output)}, as_json)
