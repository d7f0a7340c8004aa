load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "link_test",
    srcs = ["link_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//daemon/engine",
        "//proto:records",
        "@system//:spdlog",
    ],
)
