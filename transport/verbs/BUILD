load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "verbs",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//transport:daemon_side"],
    deps = [
        "//transport:lane",
        "//transport/os",
        "@system//:absl",
        "@system//:ibverbs",
        "@system//:spdlog",
    ],
)
