"""The libfabric provider on one node, beside libfabric's and Open MPI's own shared memory."""

from functools import partial

from beds import Bed, Site, open_bed
from compare import WHARF, Result, measure
from hosts import Argv, BenchError
from programs import Program
from rows import KIB, MIB, Row

_PINGPONG = Row("fi-latency", "shm", "latency", must_reach=0.5)

ROWS = [
    _PINGPONG,
    Row("mpi-latency", "shm", "latency", must_reach=1.2),
    *(
        Row(f"mpi-bandwidth-{size}", "shm", "bandwidth", size, must_reach=round(1 / 1.2, 3))
        for size in (256, 2 * KIB, 16 * KIB, 16 * KIB + 1, MIB, 16 * MIB)
    ),
]

_MCA_COMMON = {"plm": "isolated", "oob_tcp_if_include": "lo"}
_MCA_SHARED_MEMORY = {"pml": "ob1", "btl": "self,vader", "btl_vader_single_copy_mechanism": "cma"}
_MCA_WHARF = {
    "pml": "cm",
    "btl": "self",
    "mtl": "ofi",
    "mtl_ofi_provider_include": "wharf",
}


def _environment(bed: Bed) -> dict[str, str]:
    providers = bed.site.prefix / "lib/libfabric"
    return bed.server_node.environment | {"FI_PROVIDER_PATH": str(providers)}


def _fi_pingpong(bed: Bed, row: Row, provider: str, count: int) -> float:
    port = bed.site.peer_port
    argv: Argv = ["fi_pingpong", "-p", provider, "-e", "rdm", "-S", row.size, "-I", count]
    with bed.server.host.running(bed.server.pinned([*argv, "-B", port], _environment(bed))) as job:
        job.await_port(port)
        client = bed.client.pinned([*argv, "-P", port, "127.0.0.1"], _environment(bed))
        output = bed.client.host.run(client)
        job.finish()
    fields = output.splitlines()[-1].split()
    if len(fields) != 8:
        raise BenchError(f"cannot read fi_pingpong's output:\n{output}")
    # Of two rounded figures, take the one with more digits.
    microseconds, millions_per_second = float(fields[6]), float(fields[7])
    return (microseconds if microseconds > 1 else 1 / millions_per_second) / 1e6


def _netpipe(bed: Bed, row: Row, parameters: dict[str, str], count: int) -> float:
    """NetPIPE reports the best of three trials."""
    host = bed.server.host
    with host.scratch_directory() as directory:
        netpipe: Argv = [
            *("NPopenmpi", "-l", row.size, "-u", row.size, "-p", 0),
            *("-n", max(count // 3, 1), "-o", directory / "result"),
        ]
        mca = {f"OMPI_MCA_{name}": value for name, value in (_MCA_COMMON | parameters).items()}
        output = host.run(
            [
                *("env", *(f"{name}={value}" for name, value in mca.items())),
                *("mpirun", "--allow-run-as-root", "--bind-to", "none"),
                *("--host", "localhost:2"),
                *("-n", 1, *bed.server.pinned(netpipe, _environment(bed)), ":"),
                *("-n", 1, *bed.client.pinned(netpipe, _environment(bed))),
            ]
        )
        if "CMA" in output:
            raise BenchError(f"Open MPI cannot use its single copy here:\n{output}")
        mebibits_per_second = float(host.run(["cat", directory / "result"]).split()[1])
    return 8 * row.size / (mebibits_per_second * MIB)


def _programs(bed: Bed, row: Row) -> dict[str, Program]:
    if row == _PINGPONG:
        return {
            WHARF: partial(_fi_pingpong, bed, row, "wharf"),
            "fi_pingpong -p shm": partial(_fi_pingpong, bed, row, "shm"),
        }
    return {
        WHARF: partial(_netpipe, bed, row, _MCA_WHARF),
        "NPopenmpi on btl vader": partial(_netpipe, bed, row, _MCA_SHARED_MEMORY),
    }


def compare_fabric(site: Site, rows: list[Row], runs: int, seconds: float) -> list[Result]:
    with open_bed(site, "shm") as bed:
        return [measure(_programs(bed, row), row, runs, seconds) for row in rows]
