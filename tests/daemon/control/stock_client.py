"""Changes two daemons' policies at random, with nothing of Wharf's but its schemas.

usage: stock_client.py CHANGES RUNTIME_DIR...    from the directory that holds proto/
"""

import importlib
import random
import subprocess
import sys
import tempfile
from typing import Any

grpc = importlib.import_module("grpc")

CLASSES = ("default", "gold", "bulk", "latency")


def load_messages() -> Any:
    with tempfile.TemporaryDirectory() as generated:
        schemas = [f"proto/wharf/v1/{name}.proto" for name in ("config", "control")]
        subprocess.run(["protoc", f"--python_out={generated}", *schemas], check=True)
        sys.path.insert(0, generated)
        return importlib.import_module("proto.wharf.v1.control_pb2")


messages = load_messages()


class Daemon:
    def __init__(self, runtime_dir: str) -> None:
        channel = grpc.insecure_channel(f"unix:{runtime_dir}/admin.sock")
        self.change = channel.unary_unary(
            "/wharf.v1.Admin/ChangePolicy",
            messages.ChangePolicyRequest.SerializeToString,
            messages.PolicyRevision.FromString,
        )
        self.events = channel.unary_stream(
            "/wharf.v1.Control/Watch", messages.Query.SerializeToString, messages.Event.FromString
        )(messages.Query())
        self.revision = int(next(self.events).subject)

    def next_policy_event(self) -> Any:
        return next(event for event in self.events if event.topic == "policy")


def random_change(choose: random.Random, revision: int) -> Any:
    request = messages.ChangePolicyRequest(expected_revision=revision)
    if revision > 1 and choose.random() < 0.1:
        request.rollback.SetInParent()
        return request
    policy, name = request.update.policy, choose.choice(CLASSES)
    of_class, of_tenants = policy.qos.classes[name], policy.tenants["default"]
    of_class.dscp = choose.randrange(64)
    of_class.service_level = choose.randrange(16)
    of_class.priority = choose.randrange(8)
    of_class.weight = choose.randint(1, 1000)
    of_class.rate_limit = choose.choice(["unlimited", "unlimited", "200Mbit", "1GB/s"])
    of_tenants.endpoints = choose.randint(100, 10_000)
    of_tenants.default_class = name
    policy.qos.queue_delay.FromMicroseconds(choose.randint(1, 5000))
    policy.engine.spin.FromMicroseconds(choose.randint(0, 100))
    policy.client.spin.FromMicroseconds(choose.randint(0, 100))
    policy.peer.timeout.FromSeconds(choose.randint(30, 100))
    keys = [f"qos.classes.{name}.{field.name}" for field, _ in of_class.ListFields()]
    keys += ["tenants.default.endpoints", "tenants.default.default_class", "qos.queue_delay"]
    keys += ["engine.spin", "client.spin", "peer.timeout"]
    request.update.update_mask.paths.extend(choose.sample(keys, choose.randint(1, 3)))
    return request


def main() -> None:
    left, daemons = int(sys.argv[1]), [Daemon(directory) for directory in sys.argv[2:]]
    choose = random.Random(1)
    while left > 0:
        daemon = choose.choice(daemons)
        made = daemon.change(random_change(choose, daemon.revision))
        if made.differences:
            assert made.revision == daemon.revision + 1
            assert daemon.next_policy_event().revision == made
            left -= 1
        daemon.revision = made.revision
    try:
        daemons[0].change(random_change(choose, daemons[0].revision - 1))
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.ABORTED
    else:
        sys.exit("a change was made on a stale revision")


if __name__ == "__main__":
    main()
