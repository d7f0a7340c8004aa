load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = [
    "//client:__pkg__",
    "//tests:__subpackages__",
])

exports_files(["exports.lds"])

wharf_library(
    name = "thresholds",
    hdrs = ["thresholds.h"],
)

wharf_library(
    name = "lib",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["thresholds.h"],
    ),
    deps = [
        ":thresholds",
        "//client:headers",
        "//proto:address",
        "//proto:records",
        "//proto:runtime_dir",
        "//proto:status",
        "//transport/os",
        "//transport/shm",
    ],
    alwayslink = True,
)
