"""What Wharf costs on this machine besides time: an idle daemon's CPU, a connection's memory."""

import json
import os
import time
from contextlib import ExitStack
from pathlib import Path

from beds import Site, open_bed, start_node
from hosts import BenchError

MAX_IDLE_PERCENT = 0.5
MAX_BYTES_PER_CONNECTION = 256


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = int(fields[11]), int(fields[12])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def _memory_bytes(pid: int, field: str) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.partition(f"\n{field}:")[2].split()[0])


def check_idle(site: Site, clients: int, seconds: float) -> bool:
    side = site.server
    with start_node(site, side, "", {}) as node, ExitStack() as stack:
        for index in range(clients):
            listen = side.pinned([site.program("wharf-cat"), "listen", index], node.environment)
            stack.enter_context(side.host.running(listen)).await_output("listening on")
        before = _cpu_seconds(node.daemon.pid)
        time.sleep(seconds)
        percent = 100 * (_cpu_seconds(node.daemon.pid) - before) / seconds
        status = side.pinned([site.program("wharfctl"), "status", "--json"], node.environment)
        if json.loads(side.host.run(status))["clients"] != clients:
            raise BenchError("not all clients stayed attached")
    print(
        f"With {clients} attached clients, wharfd used {percent:.2f}% of a core"
        f" over {seconds:g} s (limit: {MAX_IDLE_PERCENT}%)."
    )
    return percent < MAX_IDLE_PERCENT


def check_memory(site: Site, connections: int) -> bool:
    """Growth is from before the first connection to the peak. The client counts in full."""
    with open_bed(site, "tcp") as bed:
        pids = {
            "wharf-perf serve": bed.perf_server.pid,
            "the server's wharfd": bed.server_node.daemon.pid,
            "the client's wharfd": bed.client_node.daemon.pid,
        }
        before = {name: _memory_bytes(pid, "VmRSS") for name, pid in pids.items()}
        connect = [str(site.program("wharf-perf")), "connect", bed.perf_address]
        argv = bed.client.pinned([*connect, "--count", connections], bed.client_node.environment)
        client = os.posix_spawnp(str(argv[0]), list(map(str, argv)), os.environ)
        _, status, usage = os.wait4(client, 0)
        if status != 0:
            raise BenchError("wharf-perf connect failed")
        growth = {name: _memory_bytes(pid, "VmHWM") - before[name] for name, pid in pids.items()}
    growth["wharf-perf connect"] = 1024 * usage.ru_maxrss
    total = sum(growth.values())

    print("\n| Process | Growth in resident memory | Per connection |\n|---|--:|--:|")
    for name, grown in (growth | {"all four": total}).items():
        print(f"| {name} | {grown / 1e6:.1f} MB | {grown / connections:.1f} B |")
    print(f"\nThe limit is {MAX_BYTES_PER_CONNECTION} B per connection.")
    return total <= MAX_BYTES_PER_CONNECTION * connections
