load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "data_plane_test",
    srcs = [
        "cluster.h",
        "data_plane_test.cc",
    ],
    copts = UNOPTIMISED,
    tags = ["sanitize"],
    deps = [
        "//daemon/data_plane",
        "//proto:records",
        "//proto:runtime_dir",
        "//tests/support:driver",
        "//transport/tcp",
        "@system//:spdlog",
    ],
)
