load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tests:__subpackages__",
])

wharf_library(
    name = "interfaces",
    hdrs = [
        "dialer.h",
        "policy.h",
        "report.h",
    ],
    deps = [
        "//proto:status_codes",
        "//transport:lane",
    ],
)
