load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "periodic",
    hdrs = ["periodic.h"],
    linkopts = ["-pthread"],
    visibility = ["//:__subpackages__"],
    deps = ["//transport/os"],
)
