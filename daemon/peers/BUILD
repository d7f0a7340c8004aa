load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = ["//transport:daemon_side"])

wharf_library(
    name = "rpc",
    srcs = ["rpc.cc"],
    hdrs = ["rpc.h"],
    deps = [
        "//daemon/credentials:server_tls",
        "//daemon/engine:interfaces",
        "//proto:address",
        "//proto/credentials",
        "//proto/peer",
        "//proto/peer:peer_grpc",
        "//transport/os",
        "//transport/tcp",
        "@system//:absl",
    ],
)

wharf_library(
    name = "peers",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "peer_service.h",
            "rpc.*",
        ],
    ),
    hdrs = ["peer_service.h"],
    deps = [
        ":rpc",
        "//daemon/credentials",
        "//daemon/engine:interfaces",
        "//proto:address",
        "//proto:version",
        "//proto/peer",
        "//transport:lane",
        "//transport/os",
        "//transport/tcp",
        "//transport/verbs",
        "@system//:absl",
        "@system//:spdlog",
    ],
)
