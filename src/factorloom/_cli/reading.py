"""Flags that say how a file is read."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import READING

if TYPE_CHECKING:
    from factorloom._tables import ReadOptions


def _flag(name: str, metavar: str, summary: str) -> Any:
    return typer.Option(name, metavar=metavar, help=summary, show_default="from the file", rich_help_panel=READING)


Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="Text encoding, such as cp1252 or utf-16.", rich_help_panel=READING)
]
Format = Annotated[
    str | None, _flag("--format", "NAME", "csv, parquet, xlsx, jsonl, libffm, libsvm, criteo, snap or tsmc2014.")
]
Decimal = Annotated[str | None, _flag("--decimal", "MARK", "The decimal mark: '.' or ','.")]
DateOrder = Annotated[str | None, _flag("--date-order", "ORDER", "How to read 03/04/24: dmy, mdy or ymd.")]


def read_options(
    encoding: str, file_format: str | None, decimal: str | None, date_order: str | None = None
) -> "ReadOptions":
    """The reader's options, from the flags above."""
    from factorloom._tables import ReadOptions

    return ReadOptions(encoding, file_format and file_format.lower(), decimal, date_order and date_order.lower())
