load("//deploy/bazel:cc.bzl", "wharf_library")

wharf_library(
    name = "contract",
    testonly = True,
    srcs = ["lane_contract.cc"],
    hdrs = [
        "lane_contract.h",
        "lane_end.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//tests/support:system",
        "//transport:lane",
        "@system//:gtest",
    ],
    alwayslink = True,
)
