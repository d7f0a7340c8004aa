load("//deploy/bazel:proto.bzl", "wharf_proto_library")

wharf_proto_library(
    name = "peer",
    src = "peer.proto",
    grpc = True,
    visibility = ["//transport:daemon_side"],
)
