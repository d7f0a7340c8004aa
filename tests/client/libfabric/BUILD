load("//deploy/bazel:cc.bzl", "wharf_binary", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

wharf_test(
    name = "provider_test",
    size = "medium",
    srcs = [
        "objects_test.cc",
        "party.h",
        "transfers_test.cc",
    ],
    copts = UNOPTIMISED,
    data = ["//client/libfabric:libwharf-fi.so"],
    deps = [
        "//tests/support:bytes",
        "//tests/support:node",
        "//tests/support:system",
        "//transport/os",
        "@system//:libfabric",
    ],
)

wharf_binary(
    name = "mpi_program",
    testonly = True,
    srcs = ["mpi_program.c"],
    linkopts = ["-pthread"],
    deps = ["@mpi"],
)

wharf_test(
    name = "programs_test",
    size = "medium",
    srcs = ["programs_test.cc"],
    copts = UNOPTIMISED,
    data = [
        ":mpi_program",
        "//deploy:prefix",
    ],
    deps = [
        "//tests/support:node",
        "//tests/support:system",
    ],
)
