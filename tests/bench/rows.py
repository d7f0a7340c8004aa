"""What is measured, and the ratios that Wharf is held to."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from beds import Transport
from hosts import BenchError

KIB = 1 << 10
MIB = 1 << 20

Test = Literal["latency", "rate", "bandwidth", "put", "get", "atomic", "first-message", "connect"]


@dataclass(frozen=True)
class Row:
    name: str
    transport: Transport
    test: Test
    size: int = 8
    memory: Literal["heap", "region"] = "heap"
    wait: Literal["spin", "sleep"] = "spin"
    peer: Literal["ucx_perftest", "ucx_connect", "ib_read_bw"] = "ucx_perftest"
    # Wharf's figure over the peer's.
    must_reach: float | None = None
    goal: float | None = None

    @property
    def is_time(self) -> bool:
        """Whether its figure is a time, and so lower is better."""
        return self.test in ("latency", "first-message", "connect")

    @property
    def is_bandwidth(self) -> bool:
        return not self.is_time and self.size > 8


TABLE = [
    Row("shm-latency", "shm", "latency", must_reach=0.85, goal=0.5),
    Row("shm-rate", "shm", "rate", must_reach=2, goal=4),
    Row("shm-heap", "shm", "bandwidth", MIB, must_reach=1.25, goal=2),
    Row("shm-region", "shm", "bandwidth", MIB, "region", must_reach=3, goal=5),
    Row("tcp-rate", "tcp", "rate", must_reach=20, goal=50),
    Row("tcp-region", "tcp", "bandwidth", MIB, "region", must_reach=2, goal=3.5),
    Row("tcp-latency", "tcp", "latency", must_reach=1.75, goal=1),
    Row("tcp-first-message", "tcp", "first-message", peer="ucx_connect", must_reach=0.2, goal=0.05),
    Row("tcp-connect", "tcp", "connect", peer="ucx_connect", must_reach=0.25, goal=0.08),
    Row("rc-rate", "rc", "rate", must_reach=10, goal=30),
    Row("rc-region", "rc", "bandwidth", MIB, "region", peer="ib_read_bw", must_reach=0.9, goal=1),
]

_HOST_TRANSPORTS: tuple[Transport, ...] = ("shm", "tcp")
_ONE_SIDED: tuple[tuple[str, Test, int], ...] = (
    ("put-rate", "put", 8),
    ("put-bandwidth", "put", MIB),
    ("get-rate", "get", 8),
    ("get-bandwidth", "get", MIB),
    ("atomic", "atomic", 8),
)

# These run only when named.
FURTHER = [
    Row("rc-latency", "rc", "latency"),
    *(Row(f"{over}-sleep", over, "latency", wait="sleep") for over in _HOST_TRANSPORTS),
    *(
        Row(f"{over}-{name}", over, test, size, "region")
        for over in _HOST_TRANSPORTS
        for name, test, size in _ONE_SIDED
    ),
]

# Powers of four, and odd sizes: some just past a threshold of Wharf's or of UCX's.
_SWEEP_SIZES = sorted(
    [0, *(4**power for power in range(15))]
    + [101, 8 * KIB + 301, 16 * KIB + 1, 40_001, 64 * KIB - 1, 256 * KIB + 1, 3 * MIB + 5]
)

SWEEP = [
    row
    for over in _HOST_TRANSPORTS
    for size in _SWEEP_SIZES
    for row in (
        Row(f"{over}-heap-{size}", over, "bandwidth", size, "heap", must_reach=0.8),
        Row(f"{over}-region-{size}", over, "bandwidth", size, "region", must_reach=1),
    )
]

BY_NAME = {row.name: row for row in TABLE + FURTHER + SWEEP}


def select(rows: list[Row], patterns: list[str]) -> list[Row]:
    for pattern in patterns:
        if not any(fnmatchcase(row.name, pattern) for row in rows):
            names = ", ".join(row.name for row in rows)
            raise BenchError(f"no row matches {pattern!r}; the rows are: {names}")
    return [row for row in rows if any(fnmatchcase(row.name, pattern) for pattern in patterns)]
