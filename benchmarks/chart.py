"""Figures as an SVG of bar charts, side by side: a bar for the median, a line for the spread."""

from collections.abc import Iterator
from html import escape

from benchmarks.report import number
from benchmarks.results import Figure
from benchmarks.systems import DISPATCHER

_PANEL, _LABEL, _BAR, _ROW, _TOP = 440, 90, 280, 26, 62


def _panel(figure: Figure, higher_is_better: bool) -> Iterator[str]:
    sign, better = (-1, "higher") if higher_is_better else (1, "lower")
    rows = sorted(
        figure.cells.items(), key=lambda row: (row[1].median is None, sign * (row[1].median or 0))
    )
    scale = _BAR / max((value for _, cell in rows for value in cell.samples), default=1)
    yield f'<text x="{_LABEL}" y="26" font-weight="600">{escape(figure.name)}</text>'
    caption = f"{escape(figure.unit)}, {better} is better"
    yield f'<text x="{_LABEL}" y="44" fill="#59636e">{caption}</text>'
    for position, (name, cell) in enumerate(rows):
        top = _TOP + position * _ROW
        yield f'<text x="{_LABEL - 8}" y="{top + 14}" text-anchor="end">{escape(name)}</text>'
        if cell.median is None:
            yield f'<text x="{_LABEL}" y="{top + 14}">{escape(cell.absent or "failed")}</text>'
            continue
        colour = "#2f7fe8" if name == DISPATCHER.name else "#b6bec8"
        low, high = (_LABEL + scale * pick(cell.samples) for pick in (min, max))
        width = scale * cell.median
        yield f'<rect x="{_LABEL}" y="{top}" width="{width:.1f}" height="18" fill="{colour}"/>'
        yield f'<path d="M{low:.1f} {top + 9}H{high:.1f}" stroke="#1f2328"/>'
        yield f'<text x="{high + 6:.1f}" y="{top + 14}">{number(cell.median)}</text>'


def chart(rate: Figure, cost: Figure) -> str:
    width, height = 2 * _PANEL, _TOP + _ROW * len(rate.cells) + 10
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape(rate.name)} and {escape(cost.name)}, by system</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        *_panel(rate, higher_is_better=True),
        f'<g transform="translate({_PANEL})">',
        *_panel(cost, higher_is_better=False),
        "</g></svg>",
    ]
    return "\n".join(lines) + "\n"
