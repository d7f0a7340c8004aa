load("//deploy/bazel:cc.bzl", "wharf_library")

# Apart from //transport/os, because libwharf must not link Abseil.
wharf_library(
    name = "files",
    srcs = ["files.cc"],
    hdrs = ["files.h"],
    visibility = [
        "//client:__subpackages__",
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//transport/os",
        "@system//:absl",
    ],
)
