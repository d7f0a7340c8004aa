"""Prints the keys of [node] and [policy], given config.proto as a descriptor set."""

import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any


def _messages(scope: str, messages: Any) -> Iterator[tuple[str, Any]]:
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name, message
        yield from _messages(name, message.nested_type)


def _keys(types: dict[str, Any], message: Any, prefix: str) -> Iterator[str]:
    for field in message.field:
        key = prefix + field.name
        inner = types.get(field.type_name)
        if inner is not None and inner.options.map_entry:
            key += ".NAME"
            inner = types.get(inner.field[1].type_name)
        if inner is None:
            yield key
        else:
            yield from _keys(types, inner, key + ".")


def main() -> None:
    # Debian's protobuf has no type annotations.
    descriptors = import_module("google.protobuf.descriptor_pb2")
    schema = descriptors.FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()).file[0]
    types = dict(_messages(".wharf.v1", schema.message_type))
    for table in ("Node", "Policy"):
        print(*_keys(types, types[f".wharf.v1.{table}"], ""), sep="\n")


if __name__ == "__main__":
    main()
