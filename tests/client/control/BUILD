load("//deploy/bazel:cc.bzl", "wharf_test")

wharf_test(
    name = "control_test",
    srcs = ["control_test.cc"],
    data = ["//client/tools/wharfctl"],
    deps = [
        "//client/control:static",
        "//daemon/control:live_policy",
        "//daemon/control:server",
        "//tests/support:system",
        "@system//:grpc",
    ],
)
