load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "faults_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = UNOPTIMISED,
    # A sandbox has one user only.
    tags = ["no-sandbox"],
    deps = [
        "//client:wharf",
        "//daemon/handover:conversation",
        "//tests/support:bytes",
        "//tests/support:driver",
        "//tests/support:node",
        "//tests/support:system",
    ],
)
