load("//deploy/bazel:cc.bzl", "wharf_library")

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

# libwharf, linked dynamically, as applications use it.
wharf_library(
    name = "wharf",
    deps = [":headers"],
)
