load("//deploy/bazel:cc.bzl", "wharf_library")

package_group(
    name = "daemon_side",
    packages = [
        "//daemon/...",
        "//tests/...",
        "//transport/...",
    ],
)

wharf_library(
    name = "lane",
    hdrs = ["lane.h"],
    visibility = [":daemon_side"],
    deps = [
        "//transport/os",
        "@system//:absl",
    ],
)
