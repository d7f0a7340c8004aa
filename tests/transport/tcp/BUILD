load("//deploy/bazel:cc.bzl", "wharf_test")

wharf_test(
    name = "tcp_test",
    srcs = ["tcp_test.cc"],
    tags = ["sanitize"],
    deps = [
        "//proto:address",
        "//tests/support:system",
        "//tests/transport/contract",
        "//transport/tcp",
    ],
)
