#!/usr/bin/env python3
"""Measures Wharf beside UCX, and checks what it costs when idle and per connection.

The exit status is 1 if a "must reach" or a limit is missed, and 2 if it could not be measured.
"""

import argparse
import os
import shlex
import signal
import sys
from pathlib import Path

import fabric
import footprint
import qos
import rows
from beds import Side, Site
from compare import compare
from guests import compare_in_guests
from hosts import BenchError, Host
from plot import to_svg
from tables import to_json, to_markdown

MIN_RUNS = 5


def _absolute(path: str) -> Path:
    return Path(path).absolute()


def _parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add("--prefix", type=_absolute, required=True, help="from deploy/install.sh --prefix")
    add("--cpus", nargs=2, metavar=("SERVER", "CLIENT"), help="default: the first two")
    add("--daemon-cpus", nargs=2, metavar=("SERVER", "CLIENT"), help="default: as --cpus")
    add("--port", type=int, default=17420, help="the first of five TCP ports")
    common.set_defaults(ucx=None, hosts=None, device=None, gid_index=None)

    timing = argparse.ArgumentParser(add_help=False)
    add = timing.add_argument
    add("rows", nargs="*", metavar="ROW", help="a name, or a pattern such as 'tcp-*'")
    add("--ucx", type=_absolute, help="from: micromamba create -p UCX -c conda-forge ucx=1.22")
    add("--runs", type=int, default=MIN_RUNS, help=f"of each program; at least {MIN_RUNS}")
    add("--seconds", type=float, default=1, help="about how long each run lasts")
    add("--json", type=Path, metavar="FILE", help="write every run's figure here")
    add("--hosts", nargs=2, metavar="[USER@]HOST[=IP]", help="server and client, reached by ssh")
    add("--device", metavar="NAME:PORT", help="the hosts' RDMA device, such as mlx5_0:1")
    add("--gid-index", type=int, help="for UCX and ib_read_bw")

    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("table", parents=[common, timing], help="latency, rate and bandwidth")
    sweep = commands.add_parser("sweep", parents=[common, timing], help="bandwidth by size")
    sweep.add_argument("--plot", type=Path, metavar="FILE", help="write an SVG here")
    commands.add_parser("fabric", parents=[common, timing], help="libfabric and MPI on one node")
    idle = commands.add_parser("idle", parents=[common], help="an idle daemon's CPU share")
    idle.add_argument("--clients", type=int, default=100)
    idle.add_argument("--seconds", type=float, default=20)
    memory = commands.add_parser("memory", parents=[common], help="memory per connection")
    memory.add_argument("--connections", type=int, default=1_000_000)
    shaped = commands.add_parser("qos", parents=[common], help="isolation on a shaped link")
    shaped.add_argument("--ucx", type=_absolute, required=True)
    shaped.add_argument("--runs", type=int, default=MIN_RUNS, help="of each program's pings")
    shaped.add_argument("--seconds", type=float, default=3, help="for each weight and limit")

    arguments = parser.parse_args()
    if "runs" in arguments and arguments.runs < MIN_RUNS:
        parser.error(f"a median needs at least {MIN_RUNS} runs")
    return arguments


def _make_site(arguments: argparse.Namespace) -> Site:
    hosts = list(map(Host.over_ssh, arguments.hosts)) if arguments.hosts else [Host(), Host()]
    allowed = [0, 1] if arguments.hosts else 2 * sorted(os.sched_getaffinity(0))
    cpus = arguments.cpus or list(map(str, allowed[:2]))
    server, client = map(Side, hosts, cpus, arguments.daemon_cpus or cpus)
    return Site(
        server,
        client,
        prefix=arguments.prefix,
        ucx=arguments.ucx,
        port=arguments.port,
        rdma_device=arguments.device,
        gid_index=arguments.gid_index,
    )


def _describe(site: Site, runs: int) -> dict[str, str]:
    run = site.server.host.run
    model = run(["sed", "-n", "/^model name/{s/.*: //p;q}", "/proc/cpuinfo"]).strip()
    setting = {
        "Command": f"`{shlex.join(sys.argv)}`",
        "Machine": f"{run(['nproc']).strip()} x {model}, {run(['uname', '-sr']).strip()}",
        "Wharf": run([site.program("wharfd"), "--version"]).strip(),
        "CPUs": f"server {site.server.cpus} with its daemon on {site.server.daemon_cpus},"
        f" client {site.client.cpus} with its daemon on {site.client.daemon_cpus}",
        "Runs": f"{runs} of each program, in turn",
    }
    if site.ucx is not None:
        setting["UCX"] = run([site.ucx / "bin/ucx_info", "-v"]).splitlines()[0].split()[-1]
    return setting


def _run_rows(site: Site, arguments: argparse.Namespace) -> bool:
    if arguments.command == "sweep":
        chosen = rows.select(rows.SWEEP, arguments.rows or ["*"])
    elif arguments.command == "fabric":
        chosen = rows.select(fabric.ROWS, arguments.rows or ["*"])
    else:
        chosen = rows.select(rows.TABLE + rows.FURTHER, arguments.rows) or rows.TABLE
    over_rc = [row for row in chosen if row.transport == "rc"]
    if over_rc and arguments.hosts and site.rdma_device is None:
        raise BenchError("the rc rows need --device")

    setting = _describe(site, arguments.runs)
    emulated = [] if arguments.hosts else over_rc
    direct = [row for row in chosen if row not in emulated]
    run = fabric.compare_fabric if arguments.command == "fabric" else compare
    results = run(site, direct, arguments.runs, arguments.seconds)
    if emulated:
        setting["RC"] = "Soft-RoCE, between two emulated guests with one CPU each"
        results += compare_in_guests(site, emulated, arguments.runs, arguments.seconds)

    print(to_markdown(results, setting), end="")
    if arguments.json:
        arguments.json.write_text(to_json(results, setting))
    if arguments.command == "sweep" and arguments.plot:
        arguments.plot.write_text(to_svg(results))
    return all(result.reaches(result.row.must_reach) is not False for result in results)


def main() -> int:
    arguments = _parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it, too, cleans up.
    site = _make_site(arguments)
    try:
        if arguments.command == "idle":
            passed = footprint.check_idle(site, arguments.clients, arguments.seconds)
        elif arguments.command == "memory":
            passed = footprint.check_memory(site, arguments.connections)
        elif arguments.command == "qos":
            passed = qos.check_isolation(site, arguments.runs, arguments.seconds)
        else:
            passed = _run_rows(site, arguments)
    except BenchError as error:
        print(f"bench.py: {error}", file=sys.stderr)
        return 2
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
