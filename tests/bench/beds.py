"""Where a measurement runs: its two sides, their daemons, and wharf-perf's server."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hosts import Argv, Host, Job

# Named as wharf-perf reports them.
Transport = Literal["shm", "tcp", "rc"]


@dataclass(frozen=True)
class Side:
    host: Host
    cpus: str  # For the measured program, whichever it is.
    daemon_cpus: str

    def pinned(self, argv: Argv, environment: dict[str, str]) -> Argv:
        settings = [f"{name}={value}" for name, value in environment.items()]
        return ["env", *settings, "taskset", "--cpu-list", self.cpus, *argv]


@dataclass(frozen=True)
class Site:
    """The machines and what is installed on them, at the same paths on each."""

    server: Side
    client: Side
    prefix: Path
    ucx: Path | None
    port: int  # The first of five.
    rdma_device: str | None = None  # As in mlx5_0:1.
    gid_index: int | None = None

    @property
    def peer_port(self) -> int:
        return self.port + 4

    def program(self, name: str) -> Path:
        return self.prefix / "bin" / name


@dataclass(frozen=True)
class Node:
    daemon: Job
    environment: dict[str, str]  # Makes a program its client.


@dataclass(frozen=True)
class Bed:
    site: Site
    transport: Transport
    server: Side
    client: Side
    server_node: Node
    client_node: Node
    perf_server: Job
    perf_address: str


@contextmanager
def start_node(site: Site, side: Side, config: str, files: dict[str, str]) -> Iterator[Node]:
    """Runs a wharfd. In `config`, {directory} stands for where `files` are put."""
    with side.host.scratch_directory() as directory:
        for name, text in (files | {"wharfd.toml": config.format(directory=directory)}).items():
            side.host.write(directory / name, text)
        environment = {"WHARF_RUNTIME_DIR": str(directory / "run")}
        wharfd: Argv = [site.program("wharfd"), "--config", directory / "wharfd.toml"]
        pinned = Side(side.host, side.daemon_cpus, "").pinned(wharfd, environment)
        with side.host.running(pinned) as daemon:
            sockets: Argv = ["find", directory, "-name", "attach.sock"]
            daemon.await_until(lambda: bool(side.host.run(sockets)))
            yield Node(daemon, environment)


def _create_credentials(site: Site) -> dict[str, str]:
    host = site.server.host
    with host.scratch_directory() as directory:
        cluster = directory / "cluster"
        host.run([site.program("wharfctl"), "credentials", "create", cluster])
        names = host.run(["ls", cluster]).split()
        return {name: host.run(["cat", cluster / name]) for name in names}


@contextmanager
def open_bed(site: Site, transport: Transport) -> Iterator[Bed]:
    """Apart from their addresses and the transport, the daemons have the default config."""
    server, client, address = site.server, site.client, "perf"
    with ExitStack() as stack:
        if transport == "shm":
            client = Side(server.host, client.cpus, client.daemon_cpus)
            nodes = 2 * [stack.enter_context(start_node(site, server, "", {}))]
        else:
            credentials = _create_credentials(site)
            nodes = []
            for side, port in (server, site.port), (client, site.port + 2):
                config = (
                    f'[node]\nlisten = "{side.host.address}:{port}"\n'
                    f'credentials = "{{directory}}"\ntransports = ["{transport}"]\n'
                )
                if transport == "rc":
                    config += f'devices = ["{site.rdma_device}"]\n'
                nodes.append(stack.enter_context(start_node(site, side, config, credentials)))
            address = f"{server.host.address}:{site.port}/perf"

        serve = server.pinned([site.program("wharf-perf"), "serve", "perf"], nodes[0].environment)
        perf_server = stack.enter_context(server.host.running(serve))
        perf_server.await_output("listening on")
        yield Bed(site, transport, server, client, nodes[0], nodes[1], perf_server, address)
