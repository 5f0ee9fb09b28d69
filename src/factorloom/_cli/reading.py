"""The flags that say how a file is read."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from factorloom._cli.options import READING

if TYPE_CHECKING:
    from factorloom._tables import ReadOptions


def _flag(name: str, metavar: str, summary: str, shown: str | bool = "from the file") -> Any:
    return typer.Option(
        name, metavar=metavar, help=summary, show_default=shown, rich_help_panel=READING
    )


_ENCODING = _flag("--encoding", "NAME", "Text encoding, such as cp1252 or utf-16.", shown=True)
_FORMAT = _flag(
    "--format",
    "NAME",
    "csv, unquoted, parquet, arrow, xlsx, json, jsonl, libffm, libsvm, criteo, movielens, snap "
    "or tsmc2014.",
)
_DECIMAL = _flag("--decimal", "MARK", "The decimal mark: '.' or ','.")
_DATE_ORDER = _flag("--date-order", "ORDER", "How to read 03/04/24: dmy, mdy or ymd.")
_SHEET = _flag("--sheet", "NAME", "A workbook's sheet, by name or by number from 1.")
_HEADER = _flag(
    "--header/--no-header", "", "With no header, the columns are named 1, 2, 3 and so on."
)


@dataclass(frozen=True)
class Reading:
    """The flags of every command that reads a file."""

    encoding: Annotated[str, _ENCODING] = "utf-8"
    file_format: Annotated[str | None, _FORMAT] = None
    decimal: Annotated[str | None, _DECIMAL] = None
    date_order: Annotated[str | None, _DATE_ORDER] = None
    sheet: Annotated[str | None, _SHEET] = None
    header: Annotated[bool | None, _HEADER] = None

    @property
    def options(self) -> "ReadOptions":
        from factorloom._tables import ReadOptions

        return ReadOptions(
            encoding=self.encoding,
            format=self.file_format and self.file_format.lower(),
            decimal=self.decimal,
            date_order=self.date_order and self.date_order.lower(),
            sheet=self.sheet,
            header=self.header,
        )
