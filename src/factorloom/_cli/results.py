"""Printing a command's result on standard output, for people or as JSON."""

import contextlib
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from factorloom.errors import FactorloomError

if TYPE_CHECKING:
    import polars as pl


def print_result(result: Mapping[str, Any], as_json: bool) -> None:
    """Print a result as one JSON object, or else as a line for each value and then its tables."""
    try:
        if as_json:
            print(json.dumps(result, indent=2, allow_nan=False, default=_to_python_number))
        else:
            _print_for_people(result)
        print(end="", flush=True)
    except OSError as error:
        with contextlib.suppress(OSError):  # Otherwise Python would try to flush it again at exit.
            sys.stdout.close()
        if "saved" not in result:
            raise
        raise FactorloomError(
            f"{result['saved']} was saved, but the summary could not be printed: {error.strerror}"
        ) from error


def _to_python_number(numpy_number: Any) -> Any:
    return numpy_number.item()


def _print_for_people(result: Mapping[str, Any]) -> None:
    labelled = {name.replace("_", " "): value for name, value in result.items()}
    tables = {label: value for label, value in labelled.items() if _is_table(value)}
    values = {label: value for label, value in labelled.items() if label not in tables}
    label_width = max(map(len, values), default=0)
    for label, value in values.items():
        print(f"{label:<{label_width}}  {_format_value(value)}")
    for label, records in tables.items():
        print(f"\n{label}")
        print_table(records)


def _is_table(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, Mapping) for item in value)


def print_frames(
    frames: "Iterable[pl.DataFrame]", output: Path | None, exact: bool, as_json: bool
) -> None:
    """Write rows to a file, or as CSV to standard output.

    With `as_json`, standard output gets the rows by column, or else the name of their file.
    """
    import polars as pl

    from factorloom._tables import write_rows

    if as_json and output is None:
        print_result(pl.concat(frames).to_dict(as_series=False), as_json=True)
        return
    write_rows(frames, output, exact=exact)
    if as_json:
        print_result({"saved": str(output)}, as_json=True)


def print_table(records: Sequence[Mapping[str, Any]]) -> None:
    """Print records in aligned columns, with numbers to the right. No cell is wrapped or cut.

    The padding is done here because rich's `Table` is slow: it took 0.45 s for 1,000 rows, against
    0.025 s, and 40 ms more for the first table.
    """
    names: dict[str, None] = {}  # An ordered set.
    for record in records:
        names.update(dict.fromkeys(record))
    columns = [_padded_column(name, [record.get(name) for record in records]) for name in names]
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _padded_column(name: str, values: Sequence[Any]) -> list[str]:
    """Return a column's heading and cells, all of one width on a terminal."""
    from rich.cells import cell_len

    is_numeric = all(isinstance(value, int | float | None) for value in values)
    cells = [_format_value(value) for value in (name, *values)]
    widths = [cell_len(cell) for cell in cells]
    column_width = max(widths)
    padded = []
    for cell, width in zip(cells, widths, strict=True):
        padding = " " * (column_width - width)
        padded.append(padding + cell if is_numeric else cell + padding)
    return padded


def _format_value(value: Any) -> str:
    match value:
        case None:
            return "-"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4f}" if 1e-3 <= abs(value) < 10 else f"{value:.5g}"
        case Mapping():
            pairs = [f"{_format_value(key)}: {_format_value(item)}" for key, item in value.items()]
            return ", ".join(pairs) or "-"
        case list() | tuple():
            return ", ".join(_format_value(item) for item in value) or "-"
    return _escape_unprintable(str(value))


def _escape_unprintable(text: str) -> str:
    """Escape control characters, so that users' text cannot drive the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
