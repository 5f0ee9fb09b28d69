"""The README's chart. For each piece of work, it has our bar above the best peer's.

The background is clear and the colours are mid-tones, so it reads on light and on dark pages.
"""

from collections.abc import Iterable
from html import escape

from benchmarks.markdown import quantity, times
from benchmarks.results import WORSE_LOSS, Comparison, Measured

_GREEN = "#1f8f6b"
_GREY = "#8c959f"
_TEXT_COLOUR = "#737d89"
_FONT = "system-ui, Helvetica, Arial, sans-serif"
_WIDTH = 860
_ROW_HEIGHT = 46
_BAR_HEIGHT = 14
_BAR_START = 290
_LONGEST_BAR = 300


def chart(comparisons: Iterable[Comparison], caption: str) -> str:
    """Return the chart as SVG."""
    shown = [comparison for comparison in comparisons if comparison.charted and comparison.ratio]
    height = _ROW_HEIGHT * len(shown) + 34
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}"'
        f' role="img" font-family="{_FONT}" font-size="12.5" fill="{_TEXT_COLOUR}">',
        "<title>Factorloom beside its peers</title>",
    ]
    for number, comparison in enumerate(shown):
        top = 6 + _ROW_HEIGHT * number
        lines.append(f'<g transform="translate(0 {top})">{_row(comparison)}</g>')
    lines.append(_text(0, height - 8, f"Shorter is better; each pair has its own scale. {caption}"))
    lines.append("</svg>\n")
    return "\n".join(lines)


def _row(comparison: Comparison) -> str:
    peer = comparison.best_peer
    ratio = comparison.ratio
    assert peer and ratio
    heading, _, detail = comparison.title.replace("`", "").partition(", ")
    better, worse = ("faster", "slower") if comparison.unit == "s" else ("less", "more")
    outcome = f"{times(ratio)} {better}" if ratio >= 1 else f"{times(1 / ratio)} {worse}"
    colour = _GREEN if ratio >= 1 else _TEXT_COLOUR
    if ratio >= 1 and comparison.caveat == WORSE_LOSS:
        detail += f"; {WORSE_LOSS}"
        colour = _TEXT_COLOUR
    outcome_style = f'text-anchor="end" font-size="16" font-weight="700" fill="{colour}"'
    scale = _LONGEST_BAR / max(peer.median, comparison.ours.median)
    return "".join(
        [
            _text(0, 13, heading, 'font-size="14" font-weight="600"'),
            _text(0, 29, detail),
            _bar(comparison.ours, comparison.unit, scale, is_ours=True),
            _bar(peer, comparison.unit, scale, is_ours=False),
            _text(_WIDTH, 22, outcome, outcome_style),
            f'<path d="M0 {_ROW_HEIGHT - 7}H{_WIDTH}" stroke="{_GREY}" stroke-opacity=".25"/>',
        ]
    )


def _bar(measured: Measured, unit: str, scale: float, is_ours: bool) -> str:
    top = 1 if is_ours else 3 + _BAR_HEIGHT
    length = max(2, scale * measured.median)
    bar = (
        f'<rect x="{_BAR_START}" y="{top}" width="{length:.1f}" height="{_BAR_HEIGHT}" rx="2"'
        f' fill="{_GREEN if is_ours else _GREY}"/>'
    )
    label = f"{measured.name} {quantity(measured.median, unit)}"
    style = f'fill="{_GREEN if is_ours else _TEXT_COLOUR}"'
    return bar + _text(_BAR_START + length + 6, top + 11.5, label, style)


def _text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'
