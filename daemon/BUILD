load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

wharf_library(
    name = "directories",
    srcs = ["directories.cc"],
    hdrs = ["directories.h"],
    visibility = ["//daemon/handover:__pkg__"],
    deps = [
        "//proto:runtime_dir",
        "//transport/os",
        "//transport/os/files",
        "@system//:absl",
    ],
)

wharf_library(
    name = "log_limiter",
    hdrs = ["log_limiter.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["@system//:spdlog"],
)

wharf_library(
    name = "main",
    srcs = [
        "check.cc",
        "daemon.cc",
        "daemon.h",
        "logging.cc",
        "logging.h",
        "main.cc",
        "site.cc",
        "site.h",
        "watchdog.cc",
        "watchdog.h",
    ],
    visibility = ["//tests/softnic:__pkg__"],
    deps = [
        ":directories",
        ":log_limiter",
        "//daemon/config",
        "//daemon/config:listen",
        "//daemon/control:live_policy",
        "//daemon/control:server",
        "//daemon/credentials",
        "//daemon/data_plane",
        "//daemon/handover",
        "//daemon/metrics",
        "//daemon/peers",
        "//proto:version",
        "//proto/text:manual",
        "//proto/text:printable",
        "//transport/os",
        "//transport/os/periodic",
        "//transport/tcp",
        "//transport/verbs",
        "@system//:absl",
        "@system//:cli11",
        "@system//:grpc",
        "@system//:spdlog",
        "@system//:systemd",
    ],
    alwayslink = True,
)

wharf_binary(
    name = "wharfd",
    visibility = ["//visibility:public"],
    deps = [
        ":main",
        "//transport/verbs:system",
    ],
)
