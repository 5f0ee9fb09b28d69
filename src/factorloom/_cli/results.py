"""Results on standard output, for people or as JSON."""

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
    """Print facts a line each, and lists of records as tables; or all of it as one JSON object."""
    try:
        if as_json:
            print(
                json.dumps(result, indent=2, allow_nan=False, default=lambda number: number.item())
            )
        else:
            _print_for_people(result)
        print(end="", flush=True)
    except OSError as error:
        with contextlib.suppress(OSError):  # Or else Python would try to flush it again at exit.
            sys.stdout.close()
        if "saved" not in result:
            raise
        message = (
            f"{result['saved']} was saved, but the summary could not be printed: {error.strerror}"
        )
        raise FactorloomError(message) from error


def _print_for_people(result: Mapping[str, Any]) -> None:
    tables = {name: value for name, value in result.items() if _is_records(value)}
    facts = {name.replace("_", " "): value for name, value in result.items() if name not in tables}
    for name, value in facts.items():
        print(f"{name:<{max(map(len, facts))}}  {_cell(value)}")
    for name, records in tables.items():
        print(f"\n{name.replace('_', ' ')}")
        print_table(records)


def print_frames(
    frames: "Iterable[pl.DataFrame]", output: Path | None, exact: bool, as_json: bool
) -> None:
    """Write rows to a file, or as CSV to standard output. With JSON, print them by column or say where they went."""
    import polars as pl

    from factorloom._tables import write_rows

    if as_json and output is None:
        print_result(pl.concat(frames).to_dict(as_series=False), True)
        return
    write_rows(frames, output, exact=exact)
    if as_json:
        print_result({"saved": str(output)}, True)


def print_table(records: Sequence[Mapping[str, Any]]) -> None:
    """Print records in aligned columns, numbers to the right. No cell is ever cut short."""
    from rich.cells import cell_len

    columns = []
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record.get(name) for record in records]
        cells = [_cell(name), *map(_cell, values)]
        width = max(map(cell_len, cells))
        numeric = all(isinstance(value, int | float | None) for value in values)
        pads = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append(
            [pad + cell if numeric else cell + pad for cell, pad in zip(cells, pads, strict=True)]
        )
    for line in zip(*columns, strict=True):
        print("  ".join(line).rstrip())


def _is_records(value: Any) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(isinstance(item, Mapping) for item in value)
    )


def _cell(value: Any) -> str:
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
            return ", ".join(f"{_cell(name)}: {_cell(item)}" for name, item in value.items()) or "-"
        case list() | tuple():
            return ", ".join(map(_cell, value)) or "-"
    # Control characters in users' text must not drive the terminal.
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))
