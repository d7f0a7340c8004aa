load("//deploy/bazel:proto.bzl", "wharf_proto_library")

package(default_visibility = ["//:__subpackages__"])

wharf_proto_library(
    name = "config",
    src = "config.proto",
)

wharf_proto_library(
    name = "control",
    src = "control.proto",
    grpc = True,
    deps = [":config"],
)

# For users of libwharf_control, which holds the code of these messages.
filegroup(
    name = "public_headers",
    srcs = [
        "config.pb.h",
        "control.pb.h",
    ],
)

filegroup(
    name = "schemas",
    srcs = glob(["*.proto"]),
)
