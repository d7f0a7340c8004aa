load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library", "wharf_test")

wharf_library(
    name = "tool_bed",
    testonly = True,
    srcs = ["tool_bed.cc"],
    hdrs = ["tool_bed.h"],
    data = [
        "//client/tools:wharf-cat",
        "//client/tools:wharf-perf",
    ],
    deps = [
        "//tests/support:node",
        "//tests/support:system",
        "@system//:gtest",
    ],
)

wharf_test(
    name = "cat_test",
    size = "medium",
    srcs = [
        "bad_input_test.cc",
        "cat_test.cc",
    ],
    deps = [
        ":tool_bed",
        "//client:wharf",
        "//tests/support:bytes",
        "//transport/os",
    ],
)

wharf_test(
    name = "perf_test",
    size = "medium",
    srcs = [
        "perf_parts_test.cc",
        "perf_test.cc",
    ],
    deps = [
        ":tool_bed",
        "//client/lib:thresholds",
        "//client/tools:perf",
        "//proto:records",
        "//tests/support:bytes",
    ],
)

wharf_test(
    name = "examples_test",
    srcs = ["examples_test.cc"],
    data = [
        "//client/examples:echo",
        "//client/examples:kv_cache",
    ],
    deps = [":tool_bed"],
)

# For tests/guest/mesh_test.sh.
wharf_binary(
    name = "mesh_peer",
    testonly = True,
    srcs = ["mesh_peer.cc"],
    deps = ["//client:wharf"],
)
