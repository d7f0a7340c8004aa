load("//deploy/bazel:cc.bzl", "wharf_library", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

# For whichever device the program finds, so that the model cannot drift from a real one.
wharf_library(
    name = "any_device",
    testonly = True,
    srcs = [
        "path_test.cc",
        "rdma_lane_test.cc",
        "verbs_rules_test.cc",
    ],
    hdrs = [
        "lane_pair.h",
        "raw_nic.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        "//tests/transport/contract",
        "//transport/verbs",
    ],
    alwayslink = True,
)

wharf_test(
    name = "verbs_test",
    srcs = ["linux_host_test.cc"],
    deps = [
        ":any_device",
        "//transport/verbs:system",
    ],
)

wharf_test(
    name = "softnic_test",
    srcs = [
        "ah_cache_test.cc",
        "datagram_lane_test.cc",
        "dci_pool_test.cc",
        "dci_simulation_test.cc",
        "model_rules_test.cc",
        "rc_budget_test.cc",
        "stepped_cluster.h",
    ],
    copts = UNOPTIMISED,
    deps = [
        ":any_device",
        "//tests/softnic",
        "//tests/softnic:from_environment",
    ],
)
