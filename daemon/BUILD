load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

wharf_library(
    name = "directories",
    srcs = ["directories.cc"],
    hdrs = ["directories.h"],
    deps = [
        "//proto:runtime_dir",
        "//transport/os",
        "//transport/os/files",
        "@system//:absl",
    ],
)

wharf_binary(
    name = "wharfd",
    srcs = [
        "daemon.cc",
        "daemon.h",
        "logging.cc",
        "logging.h",
        "main.cc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":directories",
        "//daemon/config",
        "//daemon/config:listen",
        "//daemon/control:live_policy",
        "//daemon/control:server",
        "//daemon/credentials",
        "//daemon/data_plane",
        "//daemon/peers",
        "//proto:version",
        "//proto/text:printable",
        "//transport/os",
        "@system//:absl",
        "@system//:cli11",
        "@system//:grpc",
        "@system//:spdlog",
        "@system//:systemd",
    ],
)
