load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "shm_test",
    srcs = ["shm_test.cc"],
    copts = UNOPTIMISED,
    tags = ["sanitize"],
    deps = ["//transport/shm"],
)
