load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "data_plane",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//daemon:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//daemon/engine",
        "//daemon/engine:interfaces",
        "//proto:runtime_dir",
        "//transport/os/files",
        "@system//:openssl",
    ],
)
