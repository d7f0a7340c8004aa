load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

wharf_library(
    name = "table",
    srcs = ["table.cc"],
    hdrs = ["table.h"],
    deps = ["@system//:absl"],
)

wharf_binary(
    name = "wharfctl",
    srcs = [
        "commands.cc",
        "commands.h",
        "main.cc",
        "render.cc",
        "render.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":table",
        "//client/control",
        "//proto:version",
        "//proto/credentials",
        "//proto/text:manual",
        "//proto/text:printable",
        "//transport/os/files",
        "@system//:absl",
        "@system//:cli11",
    ],
)
