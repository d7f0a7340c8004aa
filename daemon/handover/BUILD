load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tests:__subpackages__",
])

wharf_library(
    name = "conversation",
    srcs = ["conversation.cc"],
    hdrs = [
        "conversation.h",
        "encoding.h",
    ],
    deps = [
        "//proto:records",
        "//proto:status",
        "//transport/os",
    ],
)

wharf_library(
    name = "handover",
    srcs = glob(
        ["*.cc"],
        exclude = ["conversation.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "conversation.h",
            "encoding.h",
        ],
    ),
    deps = [
        ":conversation",
        "//daemon:directories",
        "//daemon/data_plane",
        "//daemon/engine",
        "@system//:absl",
        "@system//:spdlog",
        "@system//:systemd",
    ],
)
