load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "proto_test",
    srcs = ["proto_test.cc"],
    copts = UNOPTIMISED,
    deps = [
        "//proto:address",
        "//proto:records",
        "//proto:status",
        "//proto:version",
    ],
)
