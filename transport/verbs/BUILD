load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = ["//transport:daemon_side"])

wharf_library(
    name = "policy",
    hdrs = ["rdma_policy.h"],
)

# A program that uses this also links :system, or the model that takes its place in tests.
wharf_library(
    name = "verbs",
    srcs = glob(
        ["*.cc"],
        exclude = ["linux_host.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = ["rdma_policy.h"],
    ),
    deps = [
        ":policy",
        "//transport:lane",
        "//transport/os",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

wharf_library(
    name = "system",
    srcs = ["linux_host.cc"],
    deps = [
        ":verbs",
        "@system//:ibverbs",
        "@system//:libnl",
    ],
    alwayslink = True,
)
