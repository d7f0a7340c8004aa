load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "peer_service_test",
    srcs = ["peer_service_test.cc"],
    deps = [
        "//daemon/peers",
        "//daemon/peers:rpc",
        "//proto:version",
        "//proto/credentials",
        "//tests/support:system",
        "//transport/tcp",
        "//transport/verbs:system",
    ],
)

wharf_test(
    name = "rdma_test",
    size = "medium",
    srcs = ["rdma_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//daemon/data_plane",
        "//daemon/engine",
        "//daemon/peers",
        "//proto/credentials",
        "//tests/softnic",
        "//tests/support:driver",
    ],
)
