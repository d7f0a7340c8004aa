load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "os",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//client:__subpackages__",
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
        "//transport:__subpackages__",
    ],
)
