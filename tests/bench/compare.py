"""Runs Wharf and its peers in turn, and compares their medians."""

import sys
from dataclasses import dataclass
from functools import partial
from statistics import median

from beds import Site, open_bed
from programs import Program, peers_of, wharf_perf
from rows import Row

WHARF = "wharf-perf"
_MIN_COUNT = 8
_MAX_CONNECTIONS = 100_000


@dataclass(frozen=True)
class Result:
    row: Row
    # By program, the seconds per operation of each run.
    samples: dict[str, list[float]]

    def seconds(self, program: str) -> float:
        return median(self.samples[program])

    @property
    def best_peer(self) -> str:
        return min((name for name in self.samples if name != WHARF), key=self.seconds)

    @property
    def ratio(self) -> float:
        """Wharf's figure over the best peer's."""
        time_ratio = self.seconds(WHARF) / self.seconds(self.best_peer)
        return time_ratio if self.row.is_time else 1 / time_ratio

    def reaches(self, target: float | None) -> bool | None:
        if target is None:
            return None
        return self.ratio <= target if self.row.is_time else self.ratio >= target


def _choose_count(program: Program, row: Row, seconds: float) -> int:
    """Finds, by runs that are thrown away, how many operations take about that long."""
    count = _MIN_COUNT
    if row.test == "first-message":
        program(count)  # Makes the peer a known one.
        return count
    limit = _MAX_CONNECTIONS if row.test == "connect" else sys.maxsize
    while True:
        fitting = min(max(int(seconds / program(count)), _MIN_COUNT), limit)
        if fitting <= 3 * count:
            return fitting
        count = min(fitting // 2, 1000 * count)


def measure(programs: dict[str, Program], row: Row, runs: int, seconds: float) -> Result:
    print(f"measuring {row.name}", file=sys.stderr, flush=True)
    counts = {name: _choose_count(program, row, seconds) for name, program in programs.items()}
    samples: dict[str, list[float]] = {name: [] for name in programs}
    order = list(programs)
    for _ in range(runs):
        for name in order:
            samples[name].append(programs[name](counts[name]))
        order.reverse()
    return Result(row, samples)


def compare(site: Site, rows: list[Row], runs: int, seconds: float) -> list[Result]:
    results = []
    for transport in dict.fromkeys(row.transport for row in rows):
        with open_bed(site, transport) as bed:
            for row in rows:
                if row.transport == transport:
                    wharf: Program = partial(wharf_perf, bed, row)
                    programs = {WHARF: wharf, **peers_of(bed, row)}
                    results.append(measure(programs, row, runs, seconds))
    return results
