load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "metrics",
    srcs = ["metrics_server.cc"],
    hdrs = ["metrics_server.h"],
    visibility = ["//daemon:__subpackages__"],
    deps = [
        "//daemon/credentials",
        "//daemon/engine:interfaces",
        "//proto:address",
        "//proto:version",
        "//proto/text:printable",
        "//transport/os",
        "//transport/tcp",
        "@system//:absl",
        "@system//:prometheus",
    ],
)
