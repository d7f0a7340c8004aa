load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = [
    "//daemon:__subpackages__",
    "//tests:__subpackages__",
])

wharf_library(
    name = "live_policy",
    srcs = [
        "live_policy.cc",
        "policy_change.cc",
    ],
    hdrs = [
        "live_policy.h",
        "policy_change.h",
    ],
    deps = [
        "//daemon/config",
        "//daemon/config:words",
        "//daemon/engine:interfaces",
        "//proto/wharf/v1:control",
        "//transport/os/files",
        "@system//:absl",
        "@system//:spdlog",
    ],
)

wharf_library(
    name = "server",
    srcs = [
        "control_server.cc",
        "health_views.cc",
        "services.cc",
        "views.cc",
    ],
    hdrs = [
        "control_server.h",
        "health_views.h",
        "services.h",
        "views.h",
    ],
    deps = [
        ":live_policy",
        "//daemon/config",
        "//daemon/config:words",
        "//daemon/credentials:server_tls",
        "//daemon/engine:interfaces",
        "//proto:runtime_dir",
        "//proto:version",
        "//proto/credentials",
        "//proto/text:printable",
        "//proto/wharf/v1:control_grpc",
        "//transport/os/files",
        "//transport/verbs",
        "@system//:absl",
        "@system//:grpc_reflection",
    ],
)
