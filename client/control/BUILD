load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "public_headers",
    srcs = ["include/wharf/control.h"],
)

# For the shared library, and for tests that hold the daemon's side too: a process can have only one
# copy of the generated messages.
wharf_library(
    name = "static",
    srcs = ["control.cc"],
    hdrs = [":public_headers"],
    includes = ["include"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//proto:runtime_dir",
        "//proto/credentials",
        "//proto/wharf/v1:control_grpc",
        "//transport/os",
        "//transport/os/files",
        "@system//:absl",
    ],
    alwayslink = True,
)

wharf_binary(
    name = "libwharf_control.so.0",
    linkopts = ["-Wl,-soname,libwharf_control.so.0"],
    linkshared = True,
    deps = [":static"],
)

# libwharf_control, linked dynamically, as applications use it.
wharf_library(
    name = "control",
    srcs = [":libwharf_control.so.0"],
    hdrs = [
        ":public_headers",
        "//proto/wharf/v1:public_headers",
    ],
    includes = ["include"],
    deps = [
        "@system//:absl",
        "@system//:protobuf",
    ],
)

exports_files(["wharf-control.pc"])
