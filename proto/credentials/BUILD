load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "credentials",
    srcs = ["credentials.cc"],
    hdrs = ["credentials.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "@system//:absl",
        "@system//:openssl",
    ],
)
