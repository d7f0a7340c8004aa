load("//deploy/bazel:cc.bzl", "wharf_library")

package(default_visibility = ["//:__subpackages__"])

filegroup(
    name = "public_headers",
    srcs = ["include/wharf/status.h"],
)

wharf_library(
    name = "status_codes",
    hdrs = [":public_headers"],
    includes = ["include"],
)

wharf_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
)

wharf_library(
    name = "runtime_dir",
    hdrs = ["runtime_dir.h"],
)

wharf_library(
    name = "version",
    hdrs = ["version.h"],
)

wharf_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = [":status_codes"],
)

wharf_library(
    name = "records",
    hdrs = [
        "access_records.h",
        "attach_records.h",
        "credit.h",
        "daemon_records.h",
        "link_records.h",
        "peer_records.h",
        "record.h",
        "segments.h",
    ],
    deps = [":version"],
)
