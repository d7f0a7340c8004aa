load("//deploy/bazel:cc.bzl", "wharf_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

wharf_library(
    name = "system",
    srcs = [
        "files.cc",
        "ports.cc",
        "process.cc",
    ],
    hdrs = [
        "files.h",
        "patience.h",
        "ports.h",
        "process.h",
        "sanitizers.h",
        "system_call.h",
    ],
    deps = [
        "//transport/os",
        "@system//:gtest",
    ],
)

wharf_library(
    name = "node",
    srcs = ["node.cc"],
    hdrs = ["node.h"],
    data = [
        "tsan_suppressions.txt",
        "//client/tools/wharfctl",
        "//daemon:wharfd",
        "//tests/softnic:wharfd",
    ],
    deps = [
        ":system",
        "//proto:runtime_dir",
        "@system//:gtest",
    ],
)

wharf_library(
    name = "bytes",
    srcs = [
        "bytes.cc",
        "gpu.cc",
    ],
    hdrs = [
        "bytes.h",
        "gpu.h",
    ],
    deps = [
        "//client/tools:cuda_device",
        "@system//:gtest",
    ],
)

wharf_library(
    name = "driver",
    srcs = [
        "driver.cc",
        "test_endpoint.cc",
        "traffic.cc",
    ],
    hdrs = [
        "driver.h",
        "test_endpoint.h",
        "traffic.h",
    ],
    deps = [
        ":bytes",
        ":node",
        ":system",
        "//client:wharf",
        "@system//:gtest",
    ],
)
