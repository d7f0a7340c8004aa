load("//deploy/bazel:cc.bzl", "wharf_library", "wharf_test")
load("//tests/support:copts.bzl", "UNOPTIMISED")

_STRICT = [
    "-pedantic-errors",
    "-Wshadow",
    "-Wsign-conversion",
    "-Wundef",
]

wharf_library(
    name = "strict_c11",
    srcs = ["strict_c11.c"],
    copts = _STRICT + ["-Wstrict-prototypes"],
    deps = ["//client:headers"],
)

wharf_library(
    name = "strict_cxx20",
    srcs = ["strict_cxx20.cc"],
    copts = _STRICT + ["-Wold-style-cast"],
    deps = ["//client:headers"],
)

wharf_test(
    name = "library_test",
    srcs = [
        "library_test.cc",
        "range_cache_test.cc",
    ],
    copts = UNOPTIMISED,
    data = ["//client:public_headers"],
    deps = [
        ":strict_c11",
        ":strict_cxx20",
        "//client:wharf",
        "//client/lib:range_cache",
        "//tests/support:bytes",
        "//tests/support:driver",
        "//tests/support:system",
    ],
)
