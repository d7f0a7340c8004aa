"""The size sweep as an SVG: bandwidth by message size, with a panel for each transport."""

import math
from collections.abc import Iterator

from compare import WHARF, Result
from tables import size_text

_PANEL_WIDTH, _PANEL_HEIGHT = 520, 380
_LEFT, _RIGHT, _TOP, _BOTTOM = 75, 490, 35, 330
_COLOURS = {"Wharf, regions": "#0072b2", "Wharf, heap": "#009e73", "UCX": "#d55e00"}
_TITLES = {"shm": "One node", "tcp": "Two daemons, TCP"}

# Bytes per second, by size.
Curve = dict[int, float]


def _curves(results: list[Result]) -> dict[str, Curve]:
    curves: dict[str, Curve] = {name: {} for name in _COLOURS}
    for result in results:
        size = result.row.size
        name = "Wharf, regions" if result.row.memory == "region" else "Wharf, heap"
        curves[name][size] = size / result.seconds(WHARF)
        if result.best_peer is not None:
            # UCX ran beside both kinds of memory, and is drawn at its best.
            peer = size / result.seconds(result.best_peer)
            curves["UCX"][size] = max(peer, curves["UCX"].get(size, 0))
    return {name: curve for name, curve in curves.items() if curve}


def _text(x: float, y: float, anchor: str, text: str, colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{text}</text>'


def _panel(title: str, curves: dict[str, Curve]) -> Iterator[str]:
    """Both axes are logarithmic."""
    rates = [rate for curve in curves.values() for rate in curve.values()]
    low, high = math.floor(math.log10(min(rates))), math.floor(math.log10(max(rates))) + 1
    doublings = max(max(curve) for curve in curves.values()).bit_length()

    def x_of(size: int) -> float:
        return _LEFT + (_RIGHT - _LEFT) * math.log2(size) / doublings

    def y_of(rate: float) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (math.log10(rate) - low) / (high - low)

    yield _text((_LEFT + _RIGHT) / 2, _TOP - 14, "middle", title)
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 38, "middle", "Message size")
    for decade in range(low, high + 1):
        y = y_of(10**decade)
        unit = ("B/s", "kB/s", "MB/s", "GB/s", "TB/s")[decade // 3]
        yield f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="#ddd"/>'
        yield _text(_LEFT - 6, y + 4, "end", f"{10 ** (decade % 3)} {unit}")
    for size in (1 << power for power in range(0, doublings + 1, 4)):
        yield f'<path d="M{x_of(size):.1f} {_TOP}V{_BOTTOM}" stroke="#ddd"/>'
        yield _text(x_of(size), _BOTTOM + 18, "middle", size_text(size))
    for index, (name, curve) in enumerate(curves.items()):
        colour = _COLOURS[name]
        points = " ".join(f"{x_of(size):.1f},{y_of(curve[size]):.1f}" for size in sorted(curve))
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
        yield _text(_RIGHT - 8, _BOTTOM - 48 + 18 * index, "end", name, colour)


def to_svg(results: list[Result]) -> str:
    panels: dict[str, list[Result]] = {}
    for result in results:
        if result.row.size > 0:
            panels.setdefault(result.row.transport, []).append(result)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{len(panels) * _PANEL_WIDTH}"'
        + f' height="{_PANEL_HEIGHT}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for index, (transport, shown) in enumerate(panels.items()):
        lines.append(f'<g transform="translate({index * _PANEL_WIDTH})">')
        lines += [*_panel(_TITLES[transport], _curves(shown)), "</g>"]
    return "\n".join([*lines, "</svg>", ""])
