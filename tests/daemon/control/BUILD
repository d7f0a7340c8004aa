load("//deploy/bazel:cc.bzl", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "live_policy_test",
    srcs = ["live_policy_test.cc"],
    deps = [
        "//daemon/control:live_policy",
        "//tests/support:system",
    ],
)

wharf_test(
    name = "policy_traffic_test",
    size = "medium",
    srcs = [
        "administration_test.cc",
        "policy_traffic_test.cc",
    ],
    copts = UNOPTIMISED,
    data = [
        "stock_client.py",
        "//proto/wharf/v1:schemas",
    ],
    deps = [
        "//tests/support:driver",
        "//tests/support:node",
    ],
)

wharf_test(
    name = "wharfd_test",
    srcs = ["wharfd_test.cc"],
    deps = [
        "//tests/support:node",
        "//tests/support:system",
    ],
)
