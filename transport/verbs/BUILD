load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = ["//transport:daemon_side"])

wharf_library(
    name = "discovery",
    srcs = [
        "gid.cc",
        "port.cc",
    ],
    hdrs = [
        "gid.h",
        "handles.h",
        "port.h",
    ],
    deps = [
        "//transport/os",
        "@system//:absl",
        "@system//:ibverbs",
    ],
)

wharf_library(
    name = "device_report",
    srcs = ["device_report.cc"],
    hdrs = ["device_report.h"],
    deps = [":discovery"],
)
