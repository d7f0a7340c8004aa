load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "credentials",
    srcs = ["credentials.cc"],
    hdrs = ["credentials.h"],
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//proto/credentials",
        "//transport/os/files",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

wharf_library(
    name = "server_tls",
    hdrs = ["server_tls.h"],
    visibility = ["//daemon:__subpackages__"],
    deps = [
        ":credentials",
        "@system//:grpc",
    ],
)
