load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "engine_test",
    srcs = glob(["*.cc"]),
    copts = UNOPTIMISED,
    deps = [
        "//daemon:log_limiter",
        "//daemon/engine",
        "//proto:records",
        "@system//:spdlog",
    ],
)
