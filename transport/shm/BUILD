load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "shm",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//client:__subpackages__",
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//proto:records",
        "//proto:status",
        "//transport/os",
    ],
)
