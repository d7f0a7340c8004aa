load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tests:__subpackages__",
])

wharf_library(
    name = "words",
    srcs = [
        "units.cc",
        "words.cc",
    ],
    hdrs = [
        "units.h",
        "words.h",
    ],
    deps = [
        "//daemon/engine:interfaces",
        "//proto/text:printable",
        "@system//:absl",
    ],
)

wharf_library(
    name = "listen",
    srcs = ["listen.cc"],
    hdrs = ["listen.h"],
    deps = [
        ":words",
        "//proto:address",
        "//transport/os",
        "@system//:absl",
    ],
)

wharf_library(
    name = "config",
    srcs = [
        "config_file.cc",
        "engine_policy.cc",
        "settings.cc",
        "validate.cc",
    ],
    hdrs = [
        "config_file.h",
        "settings.h",
        "validate.h",
    ],
    deps = [
        ":listen",
        ":words",
        "//daemon/engine:interfaces",
        "//proto:address",
        "//proto/text:printable",
        "//proto/wharf/v1:config",
        "//transport/os/files",
        "@system//:absl",
        "@system//:tomlplusplus",
    ],
)
