load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "printable",
    hdrs = ["printable.h"],
    visibility = ["//:__subpackages__"],
)
