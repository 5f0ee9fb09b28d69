"""Flags that say how a file is read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import READING

if TYPE_CHECKING:
    from factorloom._tables import ReadOptions

_FORMATS = "csv, unquoted, parquet, xlsx, json, jsonl, libffm, libsvm, criteo, movielens, snap or tsmc2014."


def _flag(name: str, metavar: str, summary: str, default: str | bool = "from the file") -> Any:
    return typer.Option(
        name, metavar=metavar, help=summary, show_default=default, rich_help_panel=READING
    )


@dataclass(frozen=True)
class Reading:
    """The flags of every command that reads a file."""

    encoding: Annotated[
        str, _flag("--encoding", "NAME", "Text encoding, such as cp1252 or utf-16.", True)
    ] = "utf-8"
    file_format: Annotated[str | None, _flag("--format", "NAME", _FORMATS)] = None
    decimal: Annotated[str | None, _flag("--decimal", "MARK", "The decimal mark: '.' or ','.")] = (
        None
    )
    date_order: Annotated[
        str | None, _flag("--date-order", "ORDER", "How to read 03/04/24: dmy, mdy or ymd.")
    ] = None
    sheet: Annotated[
        str | None, _flag("--sheet", "NAME", "A workbook's sheet, by name or by number from 1.")
    ] = None
    header: Annotated[
        bool | None,
        _flag(
            "--header/--no-header", "", "With no header, the columns are named 1, 2, 3 and so on."
        ),
    ] = None

    @property
    def options(self) -> "ReadOptions":
        from factorloom._tables import ReadOptions

        file_format, date_order = (
            text and text.lower() for text in (self.file_format, self.date_order)
        )
        return ReadOptions(
            self.encoding, file_format, self.decimal, date_order, self.sheet, self.header
        )
