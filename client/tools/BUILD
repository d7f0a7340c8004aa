load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

package(default_visibility = [
    "//deploy:__pkg__",
    "//tests:__subpackages__",
])

wharf_library(
    name = "failure",
    srcs = ["common/failure.cc"],
    hdrs = ["common/failure.h"],
    deps = ["//client:wharf"],
)

wharf_library(
    name = "cuda_device",
    srcs = ["common/cuda_device.cc"],
    hdrs = ["common/cuda_device.h"],
    deps = ["//client/lib:cuda_api"],
)

wharf_library(
    name = "command_line",
    hdrs = ["common/command_line.h"],
    deps = [
        "//proto:version",
        "//proto/text:manual",
        "@system//:cli11",
    ],
)

wharf_library(
    name = "progress",
    srcs = ["common/progress.cc"],
    hdrs = ["common/progress.h"],
    deps = [
        "//proto/text:human",
        "//transport/os/periodic",
    ],
)

wharf_binary(
    name = "wharf-cat",
    srcs = glob(["cat/*"]),
    deps = [
        ":command_line",
        ":failure",
        ":progress",
        "//client:wharf",
    ],
)

wharf_library(
    name = "perf",
    srcs = glob(
        ["perf/*.cc"],
        exclude = ["perf/main.cc"],
    ),
    hdrs = glob(["perf/*.h"]),
    linkopts = ["-pthread"],
    deps = [
        ":cuda_device",
        ":failure",
        ":progress",
        "//client:wharf",
    ],
)

wharf_binary(
    name = "wharf-perf",
    srcs = ["perf/main.cc"],
    deps = [
        ":command_line",
        ":perf",
    ],
)
