"""A report as Markdown, for the terminal and the docs."""

from typing import Any

from benchmarks.results import Comparison, Measured, Report, Table

_SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "bytes": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")],
}


def markdown(report: Report) -> str:
    tables = list(report.tables)
    if report.comparisons:
        rows = [_row(comparison) for comparison in report.comparisons]
        tables.insert(0, Table("Medians, with the lowest and highest in brackets", rows))
    sides = [
        side for comparison in report.comparisons for side in (comparison.ours, *comparison.peers)
    ]
    problems = dict.fromkeys(f"{side.name} {side.problem}" for side in sides if side.problem)
    notes = "\n".join(f"- {note}" for note in (*report.notes, *problems))
    return "\n\n".join([*(_table(table) for table in tables if table.rows), notes]) + "\n"


def quantity(value: float, unit: str, *spread: float) -> str:
    """Three significant digits in a fitting unit, such as `1.25 ms`, or `1.25 ms (1.2–1.31)` with a spread."""
    size, symbol = next((scale for scale in _SCALES[unit] if value >= scale[0]), _SCALES[unit][-1])
    number, *ends = (f"{float(f'{each / size:.3g}'):g}" for each in (value, *spread))
    return f"{number} {symbol}" + (f" ({'–'.join(ends)})" if ends else "")


def times(ratio: float) -> str:
    return f"{ratio:.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}×"


def _row(comparison: Comparison) -> dict[str, str]:
    pair = (comparison.ours, comparison.rival or Measured(""))
    return {
        "Work": comparison.title,
        "Factorloom": _figure(comparison.ours, comparison.unit),
        "Peers": "; ".join(
            f"{peer.name} {_figure(peer, comparison.unit)}" for peer in comparison.peers
        ),
        "Ratio": ", ".join(
            filter(None, [comparison.ratio and times(comparison.ratio), comparison.caveat])
        ),
        "Held-out loss, ours / best peer's": " / ".join(
            f"{side.loss:.4f}" for side in pair if side.loss is not None
        ),
        "Peak memory, likewise": " / ".join(
            quantity(side.peak_bytes, "bytes") for side in pair if side.peak_bytes
        ),
    }


def _figure(side: Measured, unit: str) -> str:
    if side.problem:
        return side.problem.partition(":")[0]
    spread = (min(side.samples), max(side.samples)) if len(side.samples) > 1 else ()
    return quantity(side.median, unit, *spread)


def _table(table: Table) -> str:
    lines = [
        list(table.rows[0]),
        ["---"] * len(table.rows[0]),
        *(map(_cell, row.values()) for row in table.rows),
    ]
    return f"{table.title}:\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: Any) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value).replace("|", "\\|")
