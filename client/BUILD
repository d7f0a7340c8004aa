load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_library")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "public_headers",
    srcs = glob(["include/wharf/*"]),
)

wharf_library(
    name = "headers",
    hdrs = [":public_headers"],
    includes = ["include"],
    deps = ["//proto:status_codes"],
)

wharf_binary(
    name = "libwharf.so.0",
    additional_linker_inputs = ["//client/lib:exports.lds"],
    linkopts = [
        "-Wl,-soname,libwharf.so.0",
        "-Wl,--version-script=$(location //client/lib:exports.lds)",
        "-Wl,--no-undefined",
    ],
    linkshared = True,
    deps = ["//client/lib"],
)

# libwharf, linked dynamically, as applications use it.
wharf_library(
    name = "wharf",
    srcs = [":libwharf.so.0"],
    deps = [":headers"],
)
