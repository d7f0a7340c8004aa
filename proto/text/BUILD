load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "printable",
    hdrs = ["printable.h"],
    visibility = ["//:__subpackages__"],
)

wharf_library(
    name = "human",
    hdrs = ["human.h"],
    visibility = ["//:__subpackages__"],
)

wharf_library(
    name = "manual",
    hdrs = ["manual.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//proto:version",
        "@system//:cli11",
    ],
)
