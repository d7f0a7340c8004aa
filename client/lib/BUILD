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
    name = "cuda_api",
    hdrs = ["cuda_api.h"],
    visibility = [
        "//client/tools:__pkg__",
        "//tests:__subpackages__",
    ],
)

wharf_library(
    name = "range_cache",
    srcs = ["range_cache.cc"],
    hdrs = [
        "address_index.h",
        "range_cache.h",
    ],
    deps = ["//client:headers"],
)

wharf_library(
    name = "lib",
    srcs = glob(
        ["*.cc"],
        exclude = ["range_cache.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "address_index.h",
            "cuda_api.h",
            "range_cache.h",
            "thresholds.h",
        ],
    ),
    # That packs neighbouring counters into vectors, which lengthens the path of each message.
    copts = ["-fno-tree-slp-vectorize"],
    deps = [
        ":cuda_api",
        ":range_cache",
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
