load("//deploy/bazel:cc.bzl", "wharf_test")

wharf_test(
    name = "verbs_test",
    srcs = [
        "path_test.cc",
        "rc_lane_test.cc",
    ],
    deps = [
        "//tests/transport/contract",
        "//transport/verbs",
    ],
)
