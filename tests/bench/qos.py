"""Isolation on a shaped link between two network namespaces of this machine. Needs root."""

import csv
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from statistics import median

from beds import Bed, Site, open_bed
from hosts import Argv, BenchError, Host, Job
from programs import ucx_environment, ucx_prefix
from rows import KIB, MIB

LINK_BYTES_PER_SECOND = 125e6
_SHAPER = ["tbf", "rate", "1gbit", "burst", "32kb", "latency", "50ms"]
_PING_BYTES = 64
_BULK_BYTES = 64 * MIB
_WHARF_PINGS = 20_000
_UCX_PINGS = 1_000  # ucx_perftest takes its percentile of the last 2,048.
_ENDLESS = 10**9
_WAITS = ("spin", "sleep")

_MAX_P99_RATIO = 0.5
_MIN_BULK_SHARE = 0.85
_TOLERANCE = 0.05


@contextmanager
def _shaped_link(site: Site) -> Iterator[Site]:
    here = Host()
    names = [f"wharf-qos-{os.getpid()}-{side}" for side in ("server", "client")]
    hosts = [
        Host(f"192.0.2.{number}", ("ip", "netns", "exec", name, "sh"))
        for number, name in enumerate(names, 1)
    ]
    with ExitStack() as stack:
        for name in names:
            here.run(["ip", "netns", "add", name])
            stack.callback(here.run, ["ip", "netns", "delete", name])
        far_end = ["peer", "name", "wire", "netns", names[1]]
        hosts[0].run(["ip", "link", "add", "wire", "type", "veth", *far_end])
        for host in hosts:
            host.run(["ip", "address", "add", f"{host.address}/24", "dev", "wire"])
            host.run(["tc", "qdisc", "add", "dev", "wire", "root", *_SHAPER])
            for device in "lo", "wire":
                host.run(["ip", "link", "set", device, "up"])
        server, client = replace(site.server, host=hosts[0]), replace(site.client, host=hosts[1])
        yield replace(site, server=server, client=client)


def _wharfctl(bed: Bed, *words: str) -> str:
    argv: Argv = [bed.site.program("wharfctl"), *words]
    return bed.client.host.run(bed.client.pinned(argv, bed.client_node.environment))


def _set_policy(bed: Bed, *settings: str) -> None:
    for side, node in (bed.server, bed.server_node), (bed.client, bed.client_node):
        argv: Argv = [bed.site.program("wharfctl"), "policy", "set", *settings]
        side.host.run(side.pinned(argv, node.environment))


def _bytes_sent(bed: Bed) -> dict[str, int]:
    lanes = json.loads(_wharfctl(bed, "lanes", "--json"))["lanes"]
    return {lane["traffic_class"]: int(lane["bytes_sent"]) for lane in lanes}


def _rates_during(bed: Bed, action: Callable[[], object]) -> dict[str, float]:
    """By class, the bytes per second that the client's daemon sends, without TCP's headers."""
    before, start = _bytes_sent(bed), time.monotonic()
    action()
    after, seconds = _bytes_sent(bed), time.monotonic() - start
    return {name: (sent - before.get(name, 0)) / seconds for name, sent in after.items()}


def _await_traffic(bed: Bed, flow: Job) -> None:
    def sent() -> int:
        return int(bed.client.host.run(["cat", "/sys/class/net/wire/statistics/tx_bytes"]))

    enough = sent() + 16 * MIB
    flow.await_until(lambda: sent() >= enough)


@contextmanager
def _wharf_flow(bed: Bed, traffic_class: str, size: int = _BULK_BYTES) -> Iterator[None]:
    perf = bed.site.program("wharf-perf")
    serve = bed.server.pinned([perf, "serve", traffic_class], bed.server_node.environment)
    address = f"{bed.server.host.address}:{bed.site.port}/{traffic_class}"
    argv: Argv = [
        *(perf, "bandwidth", address, "--class", traffic_class, "--size", size),
        *("--count", _ENDLESS, "--wait", "sleep", "--window", 2 if size > MIB else 256),
    ]
    with bed.server.host.running(serve) as server:
        server.await_output("listening on")
        with bed.client.host.running(bed.client.pinned(argv, bed.client_node.environment)) as flow:
            start = _bytes_sent(bed).get(traffic_class, 0)
            flow.await_until(lambda: _bytes_sent(bed).get(traffic_class, 0) > start + 8 * MIB)
            yield


def _wharf_p99(bed: Bed, wait: str) -> float:
    argv: Argv = [
        *(bed.site.program("wharf-perf"), "latency", bed.perf_address, "--class", "latency"),
        *("--size", _PING_BYTES, "--count", _WHARF_PINGS, "--wait", wait, "--json"),
    ]
    report = json.loads(bed.client.host.run(bed.client.pinned(argv, bed.client_node.environment)))
    return float(report["p99_ns"]) / 1e3


@contextmanager
def _ucx_pair(bed: Bed, port: int, wait: str, options: Argv) -> Iterator[Job]:
    argv: Argv = [
        *(ucx_prefix(bed) / "bin/ucx_perftest", "-f", "-v", "-p", port, *options),
        *(("-I", "-E", "sleep") if wait == "sleep" else ()),
    ]
    serve = bed.server.pinned(argv, ucx_environment(bed, bed.server))
    call = bed.client.pinned([*argv, bed.server.host.address], ucx_environment(bed, bed.client))
    with bed.server.host.running(serve) as server:
        server.await_port(port)
        with bed.client.host.running(call) as client:
            yield client


def _ucx_p99(bed: Bed, wait: str) -> float:
    options: Argv = ["-t", "tag_lat", "-s", _PING_BYTES, "-n", _UCX_PINGS, "-w", 100, "-R", 99]
    with _ucx_pair(bed, bed.site.peer_port, wait, options) as pings:
        output = pings.finish()
    table = list(csv.reader(line for line in output.splitlines() if line.count(",") == 7))
    if len(table) != 2 or "percentile" not in table[0][1]:
        raise BenchError(f"cannot read ucx_perftest's output:\n{output}")
    return float(table[1][1])


def _check_latency(bed: Bed, runs: int) -> bool:
    p99s: dict[tuple[str, str], list[float]] = {}
    shares: dict[str, list[float]] = {wait: [] for wait in _WAITS}

    def ping(program: str, measure: Callable[[Bed, str], float], wait: str) -> None:
        p99s.setdefault((program, wait), []).append(measure(bed, wait))

    for wait in _WAITS:
        ping("Wharf, idle link", _wharf_p99, wait)
        ping("UCX, idle link", _ucx_p99, wait)
    bulk: Argv = ["-t", "tag_bw", "-s", _BULK_BYTES, "-n", _ENDLESS, "-w", 1, "-O", 2]
    for _ in range(runs):
        with _wharf_flow(bed, "bulk"):
            for wait in _WAITS:
                rates = _rates_during(bed, partial(ping, "Wharf", _wharf_p99, wait))
                shares[wait].append(rates["bulk"] / LINK_BYTES_PER_SECOND)
        with _ucx_pair(bed, bed.site.peer_port + 1, "sleep", bulk) as flow:
            _await_traffic(bed, flow)
            for wait in _WAITS:
                ping("UCX", _ucx_p99, wait)

    print("| 64-byte pings | Waiting | p99, one way: median (range) | Bulk's share of the link |")
    print("|---|---|---|---|")
    for (program, wait), samples in p99s.items():
        share = f"{median(shares[wait]):.1%}" if program == "Wharf" else ""
        spread = f"{median(samples):.0f} us ({min(samples):.0f} to {max(samples):.0f})"
        print(f"| {program} | {wait} | {spread} | {share} |")

    ours = max(median(p99s["Wharf", wait]) for wait in _WAITS)
    ratio = ours / min(median(p99s["UCX", wait]) for wait in _WAITS)
    print(f"\nWharf's worse p99 is {ratio:.2f} of UCX's better, and may be {_MAX_P99_RATIO}.\n")
    return ratio <= _MAX_P99_RATIO and min(map(median, shares.values())) >= _MIN_BULK_SHARE


def _check_shares(bed: Bed, seconds: float) -> bool:
    print("| Setting | Messages | Measured over configured | Share of the link |")
    print("|---|---|---|---|")
    errors = []

    def measure(setting: str, size: int, accuracy: Callable[[dict[str, float]], float]) -> None:
        rates = _rates_during(bed, partial(time.sleep, seconds))
        errors.append(abs(accuracy(rates) - 1))
        share = sum(rates.values()) / LINK_BYTES_PER_SECOND
        print(f"| {setting} | {size // KIB} KiB | {accuracy(rates):.3f} | {share:.1%} |")

    _set_policy(bed, "qos.classes.three.weight=3", "qos.classes.one.weight=1")
    _set_policy(bed, "qos.classes.limited.rate_limit=400Mbit")
    for size in _BULK_BYTES, 4 * KIB:
        with _wharf_flow(bed, "three", size), _wharf_flow(bed, "one", size):
            measure("Weights of 3:1", size, lambda rates: rates["three"] / rates["one"] / 3)
        with _wharf_flow(bed, "limited", size):
            measure("A limit of 400 Mbit/s", size, lambda rates: rates["limited"] / 50e6)
    return max(errors) <= _TOLERANCE


def check_isolation(site: Site, runs: int, seconds: float) -> bool:
    if os.geteuid() != 0:
        raise BenchError("making network namespaces needs root")
    with _shaped_link(site) as shaped, open_bed(shaped, "tcp") as bed:
        return all([_check_latency(bed, runs), _check_shares(bed, seconds)])
