load("//deploy/bazel:cc.bzl", "wharf_binary")

package(default_visibility = ["//tests:__subpackages__"])

wharf_binary(
    name = "echo",
    srcs = ["echo.c"],
    copts = ["-Wpedantic"],
    deps = ["//client:wharf"],
)

wharf_binary(
    name = "kv_cache",
    srcs = ["kv_cache.cc"],
    deps = ["//client:wharf"],
)

filegroup(
    name = "sources",
    srcs = glob([
        "*.c",
        "*.cc",
    ]),
    visibility = ["//deploy:__pkg__"],
)
