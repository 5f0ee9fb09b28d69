"""The README's chart: for each piece of work, our bar above the best peer's.

The background is clear and the colours are mid-tones, so that one file reads on light and on dark pages.
"""

from collections.abc import Iterable
from html import escape

from benchmarks.markdown import quantity, times
from benchmarks.results import Comparison, Measured

_OURS, _PEER, _INK = "#1f8f6b", "#8c959f", "#737d89"
_WIDTH, _ROW, _BAR = 860, 46, 14
_BARS_START, _BARS_LENGTH = 290, 300


def chart(comparisons: Iterable[Comparison], caption: str) -> str:
    shown = [comparison for comparison in comparisons if comparison.charted and comparison.ratio]
    height = _ROW * len(shown) + 34
    rows = [
        f'<g transform="translate(0 {6 + _ROW * row})">{_row(each)}</g>'
        for row, each in enumerate(shown)
    ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img"'
            f' font-family="system-ui, Helvetica, Arial, sans-serif" font-size="12.5" fill="{_INK}">',
            "<title>Factorloom beside its peers</title>",
            *rows,
            _text(0, height - 8, f"Shorter is better; each pair has its own scale. {caption}"),
            "</svg>\n",
        ]
    )


def _row(comparison: Comparison) -> str:
    rival, ratio = comparison.rival, comparison.ratio
    assert rival and ratio
    longest = max(rival.median, comparison.ours.median)
    words = ("faster", "slower") if comparison.unit == "s" else ("less", "more")
    outcome = f"{times(max(ratio, 1 / ratio))} {words[ratio < 1]}"
    work, _, detail = comparison.title.replace("`", "").partition(", ")
    ahead = ratio >= 1 and "worse loss" not in comparison.caveat
    return "".join(
        [
            _text(0, 13, work, 'font-size="14" font-weight="600"'),
            _text(0, 29, detail + ("" if ahead or ratio < 1 else "; at a worse loss")),
            _bar(comparison.ours, comparison.unit, longest, 1, _OURS, _OURS),
            _bar(rival, comparison.unit, longest, 3 + _BAR, _PEER, _INK),
            _text(
                _WIDTH,
                22,
                outcome,
                f'text-anchor="end" font-size="16" font-weight="700" fill="{_OURS if ahead else _INK}"',
            ),
            f'<path d="M0 {_ROW - 7}H{_WIDTH}" stroke="{_PEER}" stroke-opacity=".25"/>',
        ]
    )


def _bar(side: Measured, unit: str, longest: float, top: int, colour: str, ink: str) -> str:
    length = max(2, _BARS_LENGTH * side.median / longest)
    label = _text(
        _BARS_START + length + 6,
        top + 11.5,
        f"{side.name} {quantity(side.median, unit)}",
        f'fill="{ink}"',
    )
    return f'<rect x="{_BARS_START}" y="{top}" width="{length:.1f}" height="{_BAR}" rx="2" fill="{colour}"/>{label}'


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'
