"""Runs RC rows between two Soft-RoCE guests. As a program, this is guest 1's part."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from beds import Side, Site
from compare import Result, compare
from hosts import BenchError, Host
from rows import BY_NAME, Row

_HERE = Path(__file__).resolve().parent
_SHELL_PORT = "2222"


def compare_in_guests(site: Site, rows: list[Row], runs: int, seconds: float) -> list[Result]:
    request = {
        "prefix": str(site.prefix),
        "ucx": site.ucx and str(site.ucx),
        "port": site.port,
        "rows": [row.name for row in rows],
        "runs": runs,
        "seconds": seconds,
    }
    job = _HERE / "guest_job.sh"
    with tempfile.TemporaryDirectory() as out:
        Path(out, "request.json").write_text(json.dumps(request))
        print("booting two guests", file=sys.stderr, flush=True)
        command: list[str | Path] = [_HERE.parent / "guest/softroce.sh", "--out", out]
        command += ["--timeout", str(int(120 + len(rows) * (runs + 4) * 3 * (seconds + 20)))]
        command += ["--env", f"PYTHON={sys.executable}", "--env", f"SHELL_PORT={_SHELL_PORT}"]
        if subprocess.run([*command, job, job], stdout=sys.stderr, check=False).returncode != 0:
            raise BenchError("the run in the guests failed")
        samples = json.loads(Path(out, "samples.json").read_text())
    return [Result(row, samples[row.name]) for row in rows]


def _run_request(out: Path) -> None:
    request = json.loads((out / "request.json").read_text())
    other_guest = Host("192.0.2.2", ("busybox", "nc", "192.0.2.2", _SHELL_PORT))
    site = Site(
        server=Side(other_guest, cpus="0", daemon_cpus="0"),
        client=Side(Host("192.0.2.1"), cpus="0", daemon_cpus="0"),
        prefix=Path(request["prefix"]),
        ucx=request["ucx"] and Path(request["ucx"]),
        port=request["port"],
        rdma_device="rxe0:1",
        gid_index=1,
    )
    rows = [BY_NAME[name] for name in request["rows"]]
    results = compare(site, rows, request["runs"], request["seconds"])
    samples = {result.row.name: result.samples for result in results}
    (out / "samples.json").write_text(json.dumps(samples))


if __name__ == "__main__":
    _run_request(Path(os.environ["OUT"]))
