"""The measured programs. Each returns its mean seconds per operation over a whole run.

That one figure keeps their units apart: ucx_perftest and ib_read_bw print MiB as "MB", and
ucx_perftest also prints figures for its last interval. A latency is half a round trip in each.
"""

import csv
import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from beds import Bed, Side
from hosts import Argv, BenchError
from rows import KIB, MIB, Row

# Takes the number of operations.
Program = Callable[[int], float]

_UCX_TESTS = {
    "latency": "tag_lat",
    "rate": "tag_bw",
    "bandwidth": "tag_bw",
    "put": "ucp_put_bw",
    "get": "ucp_get",
    "atomic": "ucp_fadd",
}
_UCX_DEFAULT_WINDOW = 32
# Each takes descriptors, of which a process often gets 1,024.
_MAX_UCX_CONNECTIONS = 400


def _window(row: Row) -> int:
    """Operations in flight: wharf-perf's default."""
    if row.is_time:
        return 1
    return 256 if row.size <= 16 * KIB else 32


def wharf_perf(bed: Bed, row: Row, count: int) -> float:
    test = row.test
    if test == "first-message":
        test, count = "connect", 1
    argv = [bed.site.program("wharf-perf"), test, bed.perf_address, "--json", "--count", count]
    options: Argv = [] if row.is_time else ["--window", _window(row)]
    options = [*options, "--size", row.size, "--memory", row.memory, "--wait", row.wait]
    command = bed.client.pinned([*map(str, argv), *options], bed.client_node.environment)
    report = json.loads(bed.client.host.run(command))
    if report["transport"] != row.transport:
        raise BenchError(f"{row.name} ran over {report['transport']}")
    return _seconds_in_report(row, report)


def _seconds_in_report(row: Row, report: dict[str, float]) -> float:
    if row.test == "latency":
        return float(report["mean_ns"]) / 1e9
    if row.test == "first-message":
        return float(report["first_message_us"]) / 1e6
    if row.test == "connect":
        return float(report["connect_us"]) / 1e6
    return 1 / float(report["messages_per_second"])


def _run_pair(bed: Bed, argv: Argv, environment: Callable[[Side], dict[str, str]]) -> str:
    """Runs a program that serves one run, unless it is given a server. Returns the client's."""
    argv = [*argv, "-p", bed.site.peer_port]
    with bed.server.host.running(bed.server.pinned(argv, environment(bed.server))) as server:
        server.await_port(bed.site.peer_port)
        client = bed.client.pinned([*argv, bed.server.host.address], environment(bed.client))
        output = bed.client.host.run(client)
        server.finish()
    return output


def ucx_environment(bed: Bed, side: Side) -> dict[str, str]:
    if bed.transport == "shm":
        return {"UCX_TLS": "sm"}
    if bed.transport == "tcp":
        listing = side.host.run(["ip", "--json", "address", "show", "to", side.host.address])
        device = next(link["ifname"] for link in json.loads(listing) if link)
        return {"UCX_TLS": "tcp", "UCX_NET_DEVICES": device}
    # "rc" lets UCX choose its accelerated transport where the NIC has one.
    environment = {"UCX_TLS": "rc", "UCX_NET_DEVICES": str(bed.site.rdma_device)}
    if bed.site.gid_index is not None:
        environment["UCX_IB_GID_INDEX"] = str(bed.site.gid_index)
    return environment


def ucx_prefix(bed: Bed) -> Path:
    if bed.site.ucx is None:
        raise BenchError(
            "give --ucx DIR, such as from: micromamba create -p DIR -c conda-forge ucx=1.22"
        )
    return bed.site.ucx


def ucx_connect(bed: Bed, row: Row, count: int) -> float:
    ucx = ucx_prefix(bed)
    source = Path(__file__).with_name("ucx_connect.c").read_text()
    flags = ["-O2", f"-I{ucx}/include", f"-L{ucx}/lib", f"-Wl,-rpath,{ucx}/lib", "-lucp"]
    count = 1 if row.test == "first-message" else min(count, _MAX_UCX_CONNECTIONS)
    with ExitStack() as stack:
        environments = {}
        for side in bed.server, bed.client:
            built = stack.enter_context(side.host.scratch_directory())
            side.host.write(built / "main.c", source)
            side.host.run(["cc", built / "main.c", "-o", built / "ucx_connect", *flags])
            environments[side] = ucx_environment(bed, side) | {"PATH": f"{built}:/usr/bin"}
        output = _run_pair(bed, ["ucx_connect", count], environments.__getitem__)
    return _seconds_in_report(row, json.loads(output.splitlines()[-1]))


def ucx_perftest(bed: Bed, row: Row, window: int, count: int) -> float:
    warm_up = max(1, min(count // 10, 10_000))  # As in wharf-perf.
    argv: Argv = [
        *(ucx_prefix(bed) / "bin/ucx_perftest", "-f", "-v", "-t", _UCX_TESTS[row.test]),
        *("-s", row.size, "-n", count, "-w", warm_up, "-O", window),
        *(("-I", "-E", "sleep") if row.wait == "sleep" else ()),
    ]
    output = _run_pair(bed, argv, partial(ucx_environment, bed))
    table = [line for line in output.splitlines() if line.count(",") == 7]
    if len(table) != 2:
        raise BenchError(f"cannot read ucx_perftest's output:\n{output}")
    result = next(csv.DictReader(table))
    if row.test == "latency":
        return float(result["overall_lat"]) / 1e6
    # Of two rounded figures, take the one with more digits.
    if row.size >= 16 * KIB:
        return row.size / (float(result["overall_bw"]) * MIB)
    return 1 / float(result["overall_mr"])


def ib_read_bw(bed: Bed, row: Row, count: int) -> float:
    device, _, port = str(bed.site.rdma_device).partition(":")
    argv: Argv = [
        *("ib_read_bw", "--CPU-freq", "--noPeak", "-d", device, "-i", port or 1),
        *("-s", row.size, "-n", count),
        *(("-x", bed.site.gid_index) if bed.site.gid_index is not None else ()),
    ]
    output = _run_pair(bed, argv, lambda _: {})
    for fields in map(str.split, output.splitlines()):
        # Bytes, iterations, peak and average bandwidth, message rate.
        if len(fields) == 5 and fields[0] == str(row.size):
            return row.size / (float(fields[3]) * MIB)
    raise BenchError(f"cannot read ib_read_bw's output:\n{output}")


def peers_of(bed: Bed, row: Row) -> dict[str, Program]:
    """UCX runs both with its own default window and with Wharf's, and the better one counts."""
    if row.peer == "ucx_connect":
        return {row.peer: partial(ucx_connect, bed, row)}
    if row.peer == "ib_read_bw":
        return {row.peer: partial(ib_read_bw, bed, row)}
    windows = {_window(row)} if row.is_time else {_UCX_DEFAULT_WINDOW, _window(row)}
    return {
        f"{row.peer} -O {window}": partial(ucx_perftest, bed, row, window)
        for window in sorted(windows)
    }
