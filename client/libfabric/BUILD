load("//deploy/bazel:cc.bzl", "wharf_binary")

wharf_binary(
    name = "libwharf-fi.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    additional_linker_inputs = ["exports.lds"],
    copts = ["-fvisibility=hidden"],
    linkopts = [
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,--no-undefined",
    ],
    linkshared = True,
    visibility = [
        "//deploy:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//client:wharf",
        "//proto:address",
        "//transport/os",
        "@system//:libfabric",
    ],
)
