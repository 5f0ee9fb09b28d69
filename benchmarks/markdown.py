"""A report as Markdown, for the terminal and the docs."""

from typing import Any

from benchmarks.results import Comparison, Measured, Report, Table

_SCALES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")],
    "bytes": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")],
}


def markdown(report: Report) -> str:
    rows = [_comparison_row(comparison) for comparison in report.comparisons]
    tables = [Table("Medians, with the lowest and highest in brackets", rows), *report.tables]
    problems = []
    for comparison in report.comparisons:
        for measured in (comparison.ours, *comparison.peers):
            if measured.problem:
                problems.append(f"{measured.name} {measured.problem}")
    notes = [*report.notes, *dict.fromkeys(problems)]
    paragraphs = [_table(table) for table in tables if table.rows]
    paragraphs.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(paragraphs) + "\n"


def quantity(value: float, unit: str, *spread: float) -> str:
    """Return three digits in a fitting unit: `1.25 ms`, or with a spread `1.25 ms (1.2–1.31)`."""
    scales = _SCALES[unit]
    size, symbol = next((scale for scale in scales if value >= scale[0]), scales[-1])

    def three_digits(number: float) -> str:
        rounded = float(f"{number / size:.3g}")
        return f"{rounded:g}"  # This writes 1230, and not 1.23e+03.

    text = f"{three_digits(value)} {symbol}"
    if spread:
        text += f" ({'–'.join(map(three_digits, spread))})"
    return text


def times(ratio: float) -> str:
    if ratio >= 20:
        return f"{ratio:.0f}×"
    return f"{ratio:.1f}×" if ratio >= 2 else f"{ratio:.2f}×"


def threads_text(threads: int) -> str:
    return "1 thread" if threads == 1 else f"{threads} threads"


def settings_text(settings: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in settings.items())


def _comparison_row(comparison: Comparison) -> dict[str, str]:
    unit = comparison.unit
    pair = [side for side in (comparison.ours, comparison.best_peer) if side]
    losses = [f"{side.loss:.4f}" for side in pair if side.loss is not None]
    peaks = [quantity(side.peak_bytes, "bytes") for side in pair if side.peak_bytes]
    ratio = times(comparison.ratio) if comparison.ratio else ""
    return {
        "Work": comparison.title,
        "Factorloom": _figure(comparison.ours, unit),
        "Peers": "; ".join(f"{peer.name} {_figure(peer, unit)}" for peer in comparison.peers),
        "Ratio": ", ".join(text for text in (ratio, comparison.caveat) if text),
        "Held-out loss, ours / best peer's": " / ".join(losses),
        "Peak memory, likewise": " / ".join(peaks),
    }


def _figure(measured: Measured, unit: str) -> str:
    if measured.problem:
        return measured.problem.partition(":")[0]
    if len(measured.samples) == 1:
        return quantity(measured.median, unit)
    return quantity(measured.median, unit, min(measured.samples), max(measured.samples))


def _table(table: Table) -> str:
    headings = list(table.rows[0])
    lines = [headings, ["---"] * len(headings)]
    for row in table.rows:
        lines.append([_cell(value) for value in row.values()])
    return f"{table.title}:\n\n" + "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(value: Any) -> str:
    return f"{value:.4f}" if isinstance(value, float) else str(value).replace("|", "\\|")
