"""Results as Markdown and as JSON."""

import json
from dataclasses import asdict

from compare import WHARF, Result
from rows import Row

_TIME_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))
_RATE_UNITS = ((1e6, "M/s"), (1e3, "k/s"), (1.0, "/s"))
_BANDWIDTH_UNITS = ((1e9, "GB/s"), (1e6, "MB/s"), (1e3, "kB/s"))


def size_text(size: int) -> str:
    for unit, name in (1 << 20, "MiB"), (1 << 10, "KiB"):
        if size >= unit and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def _figure(row: Row, seconds: float) -> float:
    if row.is_time:
        return seconds
    return (row.size if row.is_bandwidth else 1) / seconds


def _figure_text(result: Result, program: str) -> str:
    """The median, and the range of the runs."""
    row = result.row
    units = _TIME_UNITS if row.is_time else _BANDWIDTH_UNITS if row.is_bandwidth else _RATE_UNITS
    middle = _figure(row, result.seconds(program))
    scale, unit = next((each for each in units if middle >= each[0]), units[-1])
    runs = [_figure(row, seconds) / scale for seconds in result.samples[program]]
    return f"{_digits(middle / scale)} {unit} ({_digits(min(runs))}-{_digits(max(runs))})"


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}"


def _target_text(result: Result, target: float | None) -> str:
    if target is None:
        return ""
    sign = "≤" if result.row.is_time else "≥"
    return f"{sign} {target:g}x: {'met' if result.reaches(target) else 'missed'}"


def to_markdown(results: list[Result], setting: dict[str, str]) -> str:
    lines = [f"- {name}: {value}" for name, value in setting.items()]
    lines += ["", "| Row | Size | Wharf | Peer | Peer's program | Ratio | Must reach | Goal |"]
    lines += ["|---|--:|--:|--:|---|--:|---|---|"]
    for result in results:
        peer = result.best_peer
        cells = [
            result.row.name,
            size_text(result.row.size),
            _figure_text(result, WHARF),
            _figure_text(result, peer),
            f"`{peer}`",
            f"{result.ratio:.2f}x",
            _target_text(result, result.row.must_reach),
            _target_text(result, result.row.goal),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    lines += ["", "Medians, with the range of the runs. A GB is 10^9 bytes."]
    return "\n".join(lines) + "\n"


def to_json(results: list[Result], setting: dict[str, str]) -> str:
    rows = [
        asdict(result.row)
        | {
            "seconds_per_operation": result.samples,
            "best_peer": result.best_peer,
            "ratio": result.ratio,
            "reached": result.reaches(result.row.must_reach),
        }
        for result in results
    ]
    return json.dumps({"setting": setting, "rows": rows}, indent=2) + "\n"
