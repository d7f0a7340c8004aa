load("//deploy/bazel:cc.bzl", "wharf_test")

wharf_test(
    name = "credentials_test",
    srcs = ["credentials_test.cc"],
    deps = [
        "//daemon/credentials",
        "//tests/support:system",
    ],
)
