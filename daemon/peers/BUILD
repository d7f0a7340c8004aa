load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = ["//transport:daemon_side"])

wharf_library(
    name = "peers",
    hdrs = ["peer_service.h"],
    deps = [
        "//daemon/engine:interfaces",
        "//transport:lane",
        "//transport/verbs:device_report",
        "@system//:absl",
    ],
)
