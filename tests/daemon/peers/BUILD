load("//deploy/bazel:cc.bzl", "wharf_test")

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
