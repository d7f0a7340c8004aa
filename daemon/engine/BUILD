load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tests:__subpackages__",
])

wharf_library(
    name = "interfaces",
    hdrs = [
        "administration.h",
        "dialer.h",
        "journal.h",
        "locked_memory.h",
        "policy.h",
        "probe.h",
        "report.h",
        "traffic.h",
    ],
    deps = [
        "//proto:status_codes",
        "//transport:lane",
        "//transport/verbs:policy",
    ],
)

wharf_library(
    name = "engine",
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = [
            "administration.h",
            "dialer.h",
            "journal.h",
            "locked_memory.h",
            "policy.h",
            "probe.h",
            "report.h",
            "traffic.h",
        ],
    ),
    deps = [
        ":interfaces",
        "//proto:address",
        "//proto:records",
        "//proto:status",
        "//transport/shm",
        "@system//:absl",
        "@system//:spdlog",
    ],
)
