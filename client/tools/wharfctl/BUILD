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
        "credentials.cc",
        "doctor.h",
        "doctor_node.cc",
        "doctor_path.cc",
        "inspect.cc",
        "main.cc",
        "rates.cc",
        "rates.h",
        "render.cc",
        "render.h",
        "screen.cc",
        "screen.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":table",
        "//client/control",
        "//proto:address",
        "//proto:runtime_dir",
        "//proto:version",
        "//proto/credentials",
        "//proto/text:human",
        "//proto/text:manual",
        "//proto/text:printable",
        "//transport/os",
        "//transport/os/files",
        "@system//:absl",
        "@system//:cli11",
    ],
)
