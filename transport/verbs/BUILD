load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = ["//transport:daemon_side"])

wharf_library(
    name = "device_report",
    hdrs = ["device_report.h"],
)
